package dev.ratelimit.spring.web;

import static java.util.Objects.requireNonNull;

import dev.ratelimit.spring.RateLimitExceededException;
import dev.ratelimit.spring.rule.Caller;
import jakarta.servlet.http.HttpServletRequest;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.util.Collections;
import java.util.List;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.http.server.reactive.ServerHttpRequest;
import org.springframework.http.server.reactive.ServerHttpRequestDecorator;
import org.springframework.util.ClassUtils;
import org.springframework.util.MultiValueMap;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;
import reactor.netty.http.server.HttpServerRequest;

/** A request on WebFlux. */
final class ReactiveCall extends WebCall {
    static final String THROWN_REFUSAL = ReactiveCall.class.getName() + ".thrownRefusal";

    private static final boolean HAS_NETTY = isPresent("reactor.netty.http.server.HttpServerRequest");
    private static final boolean HAS_SERVLET = isPresent("jakarta.servlet.http.HttpServletRequest");
    private static final String PRINCIPAL_NAME = ReactiveCall.class.getName() + ".principalName";

    private static final String FORM = ReactiveCall.class.getName() + ".form";

    private final ServerWebExchange exchange;

    private record Connection(@Nullable InetAddress peer, List<String> forwardedFor) {}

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
    @Nullable
    InetAddress peer() {
        return connection().peer();
    }

    @Override
    List<String> forwardedFor() {
        return connection().forwardedFor();
    }

    @Override
    @SuppressWarnings("unchecked")
    <T> T attribute(String name, Supplier<T> ifAbsent) {
        return (T) exchange.getAttributes().computeIfAbsent(name, absent -> requireNonNull(ifAbsent.get()));
    }

    @Override
    void setHeader(String name, String value) {
        if (!exchange.getResponse().isCommitted()) {
            exchange.getResponse().getHeaders().set(name, value);
        }
    }

    // Spring's ForwardedHeaderTransformer and Netty's own both report the leftmost address, which any client can forge.
    private Connection connection() {
        ServerHttpRequest request = exchange.getRequest();
        Object server = serversOwn(request);
        Connection connection = HAS_NETTY ? Netty.connectionOf(server) : null;
        if (connection == null && HAS_SERVLET) {
            connection = Servlet.connectionOf(server);
        }
        return connection != null
                ? connection
                : new Connection(
                        addressOf(request.getRemoteAddress()),
                        request.getHeaders().getOrEmpty(ClientAddresses.FORWARDED_FOR));
    }

    private static @Nullable Object serversOwn(ServerHttpRequest request) {
        try {
            return ServerHttpRequestDecorator.getNativeRequest(request);
        } catch (IllegalStateException | IllegalArgumentException mockRequest) {
            return null;
        }
    }

    private static @Nullable InetAddress addressOf(@Nullable SocketAddress socket) {
        return socket instanceof InetSocketAddress inet ? inet.getAddress() : null;
    }

    private static boolean isPresent(String className) {
        return ClassUtils.isPresent(className, ReactiveCall.class.getClassLoader());
    }

    private static final class Netty {
        static @Nullable Connection connectionOf(@Nullable Object server) {
            return server instanceof HttpServerRequest request
                    ? new Connection(
                            addressOf(request.connectionRemoteAddress()),
                            request.requestHeaders().getAll(ClientAddresses.FORWARDED_FOR))
                    : null;
        }
    }

    private static final class Servlet {
        static @Nullable Connection connectionOf(@Nullable Object server) {
            return server instanceof HttpServletRequest request
                    ? new Connection(
                            AddressRange.parseAddress(request.getRemoteAddr()),
                            Collections.list(request.getHeaders(ClientAddresses.FORWARDED_FOR)))
                    : null;
        }
    }
}
