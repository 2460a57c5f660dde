package dev.ratelimit.spring.web.reactive;

import dev.ratelimit.spring.RateLimitExceededException;
import dev.ratelimit.spring.web.Problem;
import dev.ratelimit.spring.web.RefusalHandlers;
import dev.ratelimit.spring.web.WebRules;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.Ordered;
import org.springframework.core.ReactiveAdapterRegistry;
import org.springframework.http.HttpStatusCode;
import org.springframework.http.MediaType;
import org.springframework.http.server.reactive.ServerHttpResponse;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.reactive.BindingContext;
import org.springframework.web.reactive.HandlerMapping;
import org.springframework.web.reactive.HandlerResultHandler;
import org.springframework.web.reactive.result.method.HandlerMethodArgumentResolver;
import org.springframework.web.reactive.result.method.InvocableHandlerMethod;
import org.springframework.web.reactive.result.method.annotation.ContinuationHandlerMethodArgumentResolver;
import org.springframework.web.reactive.result.method.annotation.CookieValueMethodArgumentResolver;
import org.springframework.web.reactive.result.method.annotation.ModelMethodArgumentResolver;
import org.springframework.web.reactive.result.method.annotation.PrincipalMethodArgumentResolver;
import org.springframework.web.reactive.result.method.annotation.RequestAttributeMethodArgumentResolver;
import org.springframework.web.reactive.result.method.annotation.RequestHeaderMethodArgumentResolver;
import org.springframework.web.reactive.result.method.annotation.ServerWebExchangeMethodArgumentResolver;
import org.springframework.web.reactive.result.method.annotation.WebSessionMethodArgumentResolver;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebExceptionHandler;
import reactor.core.publisher.Mono;

/** Answers refusals on WebFlux: with the application's own handler if it has one, and else with a problem. */
final class ReactiveRefusals implements WebExceptionHandler, Ordered {
    private final WebRules rules;
    private final RefusalHandlers handlers;
    private final List<HandlerMethodArgumentResolver> arguments;
    private final SingletonSupplier<List<HandlerResultHandler>> renderers;

    ReactiveRefusals(WebRules rules, ConfigurableApplicationContext context) {
        this.rules = rules;
        this.handlers = new RefusalHandlers(context);
        this.renderers = SingletonSupplier.of(() -> context.getBeanProvider(HandlerResultHandler.class)
                .orderedStream()
                .toList());
        ReactiveAdapterRegistry adapters = ReactiveAdapterRegistry.getSharedInstance();
        this.arguments = List.of(
                new ServerWebExchangeMethodArgumentResolver(adapters),
                new ModelMethodArgumentResolver(adapters),
                new PrincipalMethodArgumentResolver(adapters),
                new WebSessionMethodArgumentResolver(adapters),
                new RequestHeaderMethodArgumentResolver(context.getBeanFactory(), adapters),
                new RequestAttributeMethodArgumentResolver(context.getBeanFactory(), adapters),
                new CookieValueMethodArgumentResolver(context.getBeanFactory(), adapters),
                new ContinuationHandlerMethodArgumentResolver());
    }

    @Override
    public int getOrder() {
        return HIGHEST_PRECEDENCE;
    }

    @Override
    public Mono<Void> handle(ServerWebExchange exchange, Throwable failure) {
        RateLimitExceededException refusal = RefusalHandlers.refusalIn(failure);
        if (refusal == null || exchange.getResponse().isCommitted()) {
            return Mono.error(failure);
        }
        exchange.getAttributes().remove(HandlerMapping.PRODUCIBLE_MEDIA_TYPES_ATTRIBUTE);
        exchange.getResponse().getHeaders().clearContentHeaders();
        HandlerMethod own = handlers.naming(refusal, handlerOf(exchange));
        return own == null
                ? sendProblem(exchange, refusal)
                : invoke(own, exchange, refusal)
                        .onErrorResume(RateLimitExceededException.class, rethrown -> sendProblem(exchange, refusal));
    }

    /** Gives a failure that is no refusal to the advice that would have had it without the shield. */
    Mono<Void> handOn(ServerWebExchange exchange, Throwable failure) {
        HandlerMethod advice = handlers.adviceFor(failure, handlerOf(exchange));
        return advice == null ? Mono.error(failure) : invoke(advice, exchange, failure);
    }

    private Mono<Void> invoke(HandlerMethod handler, ServerWebExchange exchange, Throwable failure) {
        InvocableHandlerMethod method = new InvocableHandlerMethod(handler);
        method.setArgumentResolvers(arguments);
        Object[] provided = Stream.concat(
                        Stream.iterate(failure, Objects::nonNull, Throwable::getCause),
                        Stream.ofNullable(handlerOf(exchange)))
                .toArray();
        return method.invoke(exchange, new BindingContext(), provided)
                .flatMap(result -> renderers.obtain().stream()
                        .filter(renderer -> renderer.supports(result))
                        .findFirst()
                        .map(renderer -> renderer.handleResult(exchange, result))
                        .orElseGet(() -> Mono.error(failure)));
    }

    private Mono<Void> sendProblem(ServerWebExchange exchange, RateLimitExceededException refusal) {
        Problem problem = new ReactiveCall(rules, exchange).problemFor(refusal);
        byte[] body = problem.json();
        ServerHttpResponse response = exchange.getResponse();
        response.setStatusCode(HttpStatusCode.valueOf(problem.status()));
        response.getHeaders().setContentType(MediaType.APPLICATION_PROBLEM_JSON);
        response.getHeaders().setContentLength(body.length);
        return response.writeWith(Mono.just(response.bufferFactory().wrap(body)));
    }

    private static @Nullable Object handlerOf(ServerWebExchange exchange) {
        return exchange.getAttribute(HandlerMapping.BEST_MATCHING_HANDLER_ATTRIBUTE);
    }
}
