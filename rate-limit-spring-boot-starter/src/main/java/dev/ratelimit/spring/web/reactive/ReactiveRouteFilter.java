package dev.ratelimit.spring.web.reactive;

import dev.ratelimit.spring.call.Admission;
import dev.ratelimit.spring.call.RequestUse;
import dev.ratelimit.spring.call.Rule;
import dev.ratelimit.spring.expression.Caller;
import dev.ratelimit.spring.expression.HttpCall;
import dev.ratelimit.spring.web.WebRules;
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
        if (rules.hasRoutes(side) && !isOnManagementPort(exchange)) {
            ServerHttpRequest request = exchange.getRequest();
            rules.addMatches(
                    side,
                    CorsUtils.isPreFlightRequest(request)
                            ? WebRules.PREFLIGHT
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
            rest = Mono.fromFuture(() -> rules.guardOf(matching).admitAsync(new Object[0], call))
                    .flatMap(admission -> admission.isAdmitted()
                            ? finishing(admitted, admission)
                            : refusals.handle(exchange, admission.refusal()));
        }
        // An expression cannot wait, so what arrives later is fetched first, and only if one reads it.
        if (isRead(Caller.PARAM, matching)) {
            rest = ReactiveCall.resolveForm(exchange).then(rest);
        }
        return isRead(Caller.PRINCIPAL_NAME, matching)
                ? ReactiveCall.resolvePrincipal(exchange).then(rest)
                : rest;
    }

    private static Mono<Void> finishing(Mono<Void> response, Admission admission) {
        return admission.needsFinishing()
                ? response.doFinally(signal -> admission.finish()).doFirst(admission::start)
                : response;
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
