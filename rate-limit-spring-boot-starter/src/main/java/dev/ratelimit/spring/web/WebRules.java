package dev.ratelimit.spring.web;

import dev.ratelimit.spring.rule.Expressions;
import dev.ratelimit.spring.rule.Limits;
import dev.ratelimit.spring.rule.NamedLimit;
import dev.ratelimit.spring.rule.RateLimitProperties;
import dev.ratelimit.spring.rule.RateLimitProperties.Headers;
import dev.ratelimit.spring.rule.Refreshable;
import dev.ratelimit.spring.rule.RouteListing;
import dev.ratelimit.spring.rule.Settings;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/** The routes and web settings now in force. */
public final class WebRules implements Refreshable, RouteListing {
    /** Just outside Spring Security's filter, which is at -100 on both stacks. */
    static final int BEFORE_SECURITY = -101;

    /** Just inside it. */
    static final int AFTER_SECURITY = -99;

    private record State(
            Routes beforeSecurity,
            Routes afterSecurity,
            ClientAddresses addresses,
            Headers headers,
            int defaultStatus) {}

    private final Limits limits;
    private final Expressions expressions;
    private volatile State state;

    /** Reads and checks the routes. */
    public WebRules(Limits limits, Expressions expressions) {
        this.limits = limits;
        this.expressions = expressions;
        this.state = read(limits.settings());
    }

    @Override
    public Runnable prepare(Settings next) {
        State nextState = read(next);
        return () -> state = nextState;
    }

    @Override
    public List<String> routesOf(NamedLimit limit) {
        State current = state;
        return Stream.of(current.beforeSecurity(), current.afterSecurity())
                .flatMap(routes -> routes.all().stream())
                .filter(route -> route.rule().limit() == limit)
                .map(Routes.Route::description)
                .toList();
    }

    /** The routes of the filter with that order. */
    Routes routes(int order) {
        return order == BEFORE_SECURITY ? state.beforeSecurity() : state.afterSecurity();
    }

    Limits limits() {
        return limits;
    }

    ClientAddresses addresses() {
        return state.addresses();
    }

    Headers headers() {
        return state.headers();
    }

    int defaultStatus() {
        return state.defaultStatus();
    }

    private State read(Settings settings) {
        RateLimitProperties properties = settings.properties();
        List<Routes.Route> before = new ArrayList<>();
        List<Routes.Route> after = new ArrayList<>();
        for (RateLimitProperties.Route written : properties.routes()) {
            String where = RateLimitProperties.PREFIX + ".routes[" + (before.size() + after.size()) + "]";
            Routes.Route route = Routes.Route.of(written, where, settings, limits, expressions);
            (route.rule().readsPrincipal() ? after : before).add(route);
        }
        return new State(
                new Routes(before),
                new Routes(after),
                new ClientAddresses(properties.web()),
                properties.web().headers(),
                properties.defaults().httpStatus());
    }
}
