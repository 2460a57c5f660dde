package dev.ratelimit.spring.web;

import dev.ratelimit.spring.rule.Caller;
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
    /** Where Boot puts Spring Security's filter, on both stacks. */
    static final int SECURITY_ORDER = -100;

    /** On which side of Spring Security a route runs. */
    enum Side {
        BEFORE_SECURITY,
        AFTER_SECURITY;

        int orderBeside(int security) {
            long order = security + (this == BEFORE_SECURITY ? -1L : 1L);
            return order == (int) order ? (int) order : security;
        }
    }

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

    Routes routes(Side side) {
        return side == Side.BEFORE_SECURITY ? state.beforeSecurity() : state.afterSecurity();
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
            (route.rule().readOfCaller().contains(Caller.PRINCIPAL_NAME) ? after : before).add(route);
        }
        return new State(
                new Routes(before),
                new Routes(after),
                new ClientAddresses(properties.web()),
                properties.web().headers(),
                properties.defaults().httpStatus());
    }
}
