package dev.ratelimit.spring.web;

import dev.ratelimit.spring.rule.Caller;
import dev.ratelimit.spring.rule.Guard;
import dev.ratelimit.spring.rule.HttpCall;
import dev.ratelimit.spring.rule.RequestUse;
import dev.ratelimit.spring.rule.Rule;
import java.util.ArrayList;
import java.util.List;
import org.springframework.context.ApplicationContext;
import org.springframework.core.Ordered;
import org.springframework.http.server.reactive.ServerHttpRequest;
import org.springframework.web.cors.reactive.CorsUtils;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilter;
import org.springframework.web.server.WebFilterChain;
import reactor.core.publisher.Mono;
import reactor.util.context.Context;

/** Applies routes on WebFlux, and puts the request in the Reactor context for limited methods further in. */
final class ReactiveRouteFilter implements WebFilter, Ordered {
    private final WebRules rules;
    private final ReactiveRefusals refusals;
    private final RequestUse methods;
    private final WebRules.Side side;

    ReactiveRouteFilter(WebRules rules, ReactiveRefusals refusals, RequestUse methods, WebRules.Side side) {
        this.rules = rules;
        this.refusals = refusals;
        this.methods = methods;
        this.side = side;
    }

    @Override
    public int getOrder() {
        return side.orderBeside(WebRules.SECURITY_ORDER);
    }

    @Override
    public Mono<Void> filter(ServerWebExchange exchange, WebFilterChain chain) {
        List<Rule> matching = new ArrayList<>();
        Routes routes = rules.routes(side);
        if (!routes.all().isEmpty() && !isOnManagementPort(exchange)) {
            ServerHttpRequest request = exchange.getRequest();
            routes.addMatches(
                    CorsUtils.isPreFlightRequest(request)
                            ? Routes.PREFLIGHT
                            : request.getMethod().name(),
                    request.getPath().pathWithinApplication(),
                    matching);
        }
        ReactiveCall call = new ReactiveCall(rules, exchange);
        Mono<Void> rest = chain.filter(exchange);
        if (methods.anyNeedsRequest()) {
            rest = rest.contextWrite(Context.of(HttpCall.class, call));
        }
        if (!matching.isEmpty()) {
            Mono<Void> admitted = rest;
            rest = Mono.fromFuture(() -> new Guard(matching, true, rules.limits()).admitAsync(new Object[0], call))
                    .flatMap(admission ->
                            admission.isAdmitted() ? admitted : refusals.handle(exchange, admission.refusal()));
        }
        // An expression cannot wait, so what arrives later is fetched first, and only if one reads it.
        if (isRead(Caller.PARAM, matching)) {
            rest = ReactiveCall.resolveForm(exchange).then(rest);
        }
        return isRead(Caller.PRINCIPAL_NAME, matching)
                ? ReactiveCall.resolvePrincipal(exchange).then(rest)
                : rest;
    }

    private boolean isRead(String ofCaller, List<Rule> matching) {
        return (side == WebRules.Side.AFTER_SECURITY && methods.anyReads(ofCaller))
                || (!matching.isEmpty()
                        && matching.stream()
                                .anyMatch(rule -> rule.readOfCaller().contains(ofCaller)));
    }

    // Boot gives that server the application's filters too, but a flood must not fail its health probes.
    private static boolean isOnManagementPort(ServerWebExchange exchange) {
        ApplicationContext context = exchange.getApplicationContext();
        return context != null
                && context.getParent() != null
                && String.valueOf(context.getId()).endsWith(":management");
    }
}
