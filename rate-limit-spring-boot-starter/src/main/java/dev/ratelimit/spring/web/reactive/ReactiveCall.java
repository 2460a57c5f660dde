package dev.ratelimit.spring.web.reactive;

import static java.util.Objects.requireNonNull;

import dev.ratelimit.spring.RateLimitExceededException;
import dev.ratelimit.spring.expression.Caller;
import dev.ratelimit.spring.web.Connection;
import dev.ratelimit.spring.web.WebCall;
import dev.ratelimit.spring.web.WebRules;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.http.server.reactive.ServerHttpRequest;
import org.springframework.http.server.reactive.ServerHttpRequestDecorator;
import org.springframework.util.MultiValueMap;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;

/** A request on WebFlux. */
final class ReactiveCall extends WebCall {
    static final String THROWN_REFUSAL = ReactiveCall.class.getName() + ".thrownRefusal";

    private static final String PRINCIPAL_NAME = ReactiveCall.class.getName() + ".principalName";

    private static final String FORM = ReactiveCall.class.getName() + ".form";

    private final ServerWebExchange exchange;

    ReactiveCall(WebRules rules, ServerWebExchange exchange) {
        super(rules);
        this.exchange = exchange;
    }

    static Mono<Void> resolveForm(ServerWebExchange exchange) {
        return exchange.getFormData()
                .doOnNext(form -> exchange.getAttributes().put(FORM, form))
                .then();
    }

    static Mono<Void> resolvePrincipal(ServerWebExchange exchange) {
        return exchange.getPrincipal()
                .filter(user -> !Caller.isAnonymous(user))
                .doOnNext(user -> exchange.getAttributes().put(PRINCIPAL_NAME, user.getName()))
                .then();
    }

    @Override
    public @Nullable String principalName() {
        return exchange.getAttribute(PRINCIPAL_NAME);
    }

    @Override
    public @Nullable String header(String name) {
        return exchange.getRequest().getHeaders().getFirst(name);
    }

    @Override
    public @Nullable String param(String name) {
        // The form first, since that is where Spring Security reads a login from.
        MultiValueMap<String, String> form = exchange.getAttribute(FORM);
        return (form != null && form.containsKey(name)
                        ? form
                        : exchange.getRequest().getQueryParams())
                .getFirst(name);
    }

    @Override
    public void threw(RateLimitExceededException refusal) {
        exchange.getAttributes().put(THROWN_REFUSAL, refusal);
    }

    @Override
    @SuppressWarnings("unchecked")
    protected <T> T attribute(String name, Supplier<T> ifAbsent) {
        return (T) exchange.getAttributes().computeIfAbsent(name, absent -> requireNonNull(ifAbsent.get()));
    }

    @Override
    protected void setHeader(String name, String value) {
        if (!exchange.getResponse().isCommitted()) {
            exchange.getResponse().getHeaders().set(name, value);
        }
    }

    @Override
    protected Connection connection() {
        ServerHttpRequest request = exchange.getRequest();
        Connection connection = Connection.of(serversOwn(request));
        return connection != null
                ? connection
                : new Connection(
                        Connection.addressOf(request.getRemoteAddress()),
                        request.getHeaders().getOrEmpty(Connection.FORWARDED_FOR));
    }

    private static @Nullable Object serversOwn(ServerHttpRequest request) {
        try {
            return ServerHttpRequestDecorator.getNativeRequest(request);
        } catch (IllegalStateException | IllegalArgumentException mockRequest) {
            return null;
        }
    }
}
