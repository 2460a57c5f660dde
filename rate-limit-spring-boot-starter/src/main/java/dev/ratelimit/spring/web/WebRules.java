package dev.ratelimit.spring.web;

import static java.util.Objects.requireNonNull;

import dev.ratelimit.spring.call.Guard;
import dev.ratelimit.spring.call.Rule;
import dev.ratelimit.spring.config.RateLimitProperties;
import dev.ratelimit.spring.config.RateLimitProperties.Headers;
import dev.ratelimit.spring.expression.Caller;
import dev.ratelimit.spring.expression.Expressions;
import dev.ratelimit.spring.limit.Limits;
import dev.ratelimit.spring.limit.Refreshable;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.springframework.http.server.PathContainer;

/** The routes and web settings now in force. */
public final class WebRules implements Refreshable {
    /** Where Boot puts Spring Security's filter, on both stacks. */
    public static final int SECURITY_ORDER = -100;

    /** A browser's CORS question reaches no handler and has no credentials, so only a route that lists OPTIONS counts it. */
    public static final String PREFLIGHT = "preflight";

    /** On which side of Spring Security a route runs. */
    public enum Side {
        /** Every request gets this far. */
        BEFORE_SECURITY,
        /** The user is known here. */
        AFTER_SECURITY;

        /** The order of this side's filter. */
        public int orderBeside(int security) {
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
    private volatile @Nullable State state;

    /** Reads and checks the routes. */
    WebRules(Limits limits, Expressions expressions) {
        this.limits = limits;
        this.expressions = expressions;
        limits.extend(List.of(), this);
    }

    @Override
    public Runnable prepare(Limits.Draft draft) {
        State next = read(draft);
        return () -> state = next;
    }

    /** Whether any route runs on that side. */
    public boolean hasRoutes(Side side) {
        return !routes(side).isEmpty();
    }

    /** Adds the rules of the matching routes that are not there yet. The method may be {@link #PREFLIGHT}. */
    public void addMatches(Side side, String method, PathContainer path, List<Rule> rules) {
        routes(side).addMatches(method, path, rules);
    }

    /** The guard of a request that these routes match. */
    public Guard guardOf(List<Rule> matching) {
        return new Guard(matching, true, limits.line());
    }

    private Routes routes(Side side) {
        State current = requireNonNull(state);
        return side == Side.BEFORE_SECURITY ? current.beforeSecurity() : current.afterSecurity();
    }

    Limits limits() {
        return limits;
    }

    ClientAddresses addresses() {
        return requireNonNull(state).addresses();
    }

    Headers headers() {
        return requireNonNull(state).headers();
    }

    int defaultStatus() {
        return requireNonNull(state).defaultStatus();
    }

    private State read(Limits.Draft draft) {
        RateLimitProperties properties = draft.policies().settings().properties();
        List<Routes.Route> before = new ArrayList<>();
        List<Routes.Route> after = new ArrayList<>();
        for (RateLimitProperties.Route written : properties.routes()) {
            String where = RateLimitProperties.PREFIX + ".routes[" + (before.size() + after.size()) + "]";
            Routes.Route route = Routes.Route.of(written, where, draft, expressions);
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
