package dev.ratelimit.spring.web;

import dev.ratelimit.spring.rule.Guard;
import dev.ratelimit.spring.rule.HttpCall;
import dev.ratelimit.spring.rule.RequestUse;
import dev.ratelimit.spring.rule.Rule;
import java.util.ArrayList;
import java.util.List;
import org.springframework.core.Ordered;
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
    private final int order;

    ReactiveRouteFilter(WebRules rules, ReactiveRefusals refusals, RequestUse methods, int order) {
        this.rules = rules;
        this.refusals = refusals;
        this.methods = methods;
        this.order = order;
    }

    @Override
    public int getOrder() {
        return order;
    }

    @Override
    public Mono<Void> filter(ServerWebExchange exchange, WebFilterChain chain) {
        List<Rule> matching = new ArrayList<>();
        Routes routes = rules.routes(order);
        if (!routes.all().isEmpty()) {
            routes.addMatches(
                    exchange.getRequest().getMethod().name(),
                    exchange.getRequest().getPath().pathWithinApplication(),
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
        boolean needsPrincipal =
                order == WebRules.AFTER_SECURITY && (!matching.isEmpty() || methods.anyReadsPrincipal());
        return needsPrincipal ? ReactiveCall.resolvePrincipal(exchange).then(rest) : rest;
    }
}
