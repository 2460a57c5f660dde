package dev.ratelimit.sample;

import dev.ratelimit.spring.RateLimitExceededException;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpStatus;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.RestControllerAdvice;

@RestControllerAdvice
class RefusalHandler {
    @ExceptionHandler
    ResponseEntity<Void> refuse(RateLimitExceededException refusal) {
        var response = ResponseEntity.status(HttpStatus.TOO_MANY_REQUESTS);
        refusal.decision()
                .retryAfter()
                .ifPresent(wait -> response.header(
                        HttpHeaders.RETRY_AFTER,
                        Long.toString(wait.plusNanos(999_999_999).toSeconds())));
        return response.build();
    }
}
