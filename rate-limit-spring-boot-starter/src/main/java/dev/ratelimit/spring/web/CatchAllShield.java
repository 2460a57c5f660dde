package dev.ratelimit.spring.web;

import dev.ratelimit.spring.RateLimitExceededException;
import org.springframework.core.Ordered;
import org.springframework.core.annotation.Order;
import org.springframework.web.bind.annotation.ControllerAdvice;
import org.springframework.web.bind.annotation.ExceptionHandler;

/**
 * On WebFlux, comes before the application's advice and throws each refusal on, so that no catch-all sees it.
 * {@link ReactiveRefusals} then answers it.
 */
@ControllerAdvice
@Order(Ordered.HIGHEST_PRECEDENCE)
final class CatchAllShield {
    @ExceptionHandler
    @SuppressWarnings("DoNotCallSuggester")
    void passOn(RateLimitExceededException refusal) {
        throw refusal;
    }
}
