package dev.ratelimit.spring.web.reactive;

import dev.ratelimit.spring.RateLimitExceededException;
import dev.ratelimit.spring.web.RefusalHandlers;
import org.springframework.core.Ordered;
import org.springframework.core.annotation.Order;
import org.springframework.web.bind.annotation.ControllerAdvice;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;

/** On WebFlux, comes before the application's advice and takes each refusal, so that no catch-all sees it. */
@ControllerAdvice
@Order(Ordered.HIGHEST_PRECEDENCE)
final class CatchAllShield {
    private final ReactiveRefusals refusals;

    CatchAllShield(ReactiveRefusals refusals) {
        this.refusals = refusals;
    }

    /** Spring also brings here any exception that only has a refusal as its cause. */
    @ExceptionHandler(RateLimitExceededException.class)
    Mono<Void> answer(Throwable failure, ServerWebExchange exchange) {
        return RefusalHandlers.refusalIn(failure) != null
                ? refusals.handle(exchange, failure)
                : refusals.handOn(exchange, failure);
    }
}
