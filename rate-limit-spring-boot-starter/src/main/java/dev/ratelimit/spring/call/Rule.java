package dev.ratelimit.spring.call;

import static java.util.Objects.requireNonNull;

import dev.ratelimit.Allowance;
import dev.ratelimit.Claim;
import dev.ratelimit.spring.config.Policy;
import dev.ratelimit.spring.expression.CallExpression;
import dev.ratelimit.spring.expression.Caller;
import dev.ratelimit.spring.expression.Expressions;
import dev.ratelimit.spring.expression.HttpCall;
import dev.ratelimit.spring.limit.Limits;
import dev.ratelimit.spring.limit.NamedLimit;
import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.jspecify.annotations.Nullable;

/** One annotation or route, resolved: its limit, and how a call's key, cost and condition are found. */
public final class Rule {
    private static final Log log = LogFactory.getLog(Rule.class);

    private final NamedLimit limit;
    private final @Nullable Duration maxWait;
    private final boolean mayWait;
    private final @Nullable CallExpression key;
    private final @Nullable CallExpression cost;
    private final @Nullable CallExpression condition;
    private final @Nullable CallExpression actualCost;
    private final Set<String> usedOfCaller = new HashSet<>();

    /**
     * A rule as written. Each part is empty if unset.
     *
     * @param where the method or route, for messages
     * @param maxWait the annotation's attribute, or null
     * @param key an expression
     * @param cost an expression
     * @param condition an expression
     * @param actualCost an expression
     */
    public record Text(
            String where, @Nullable Duration maxWait, String key, String cost, String condition, String actualCost) {}

    /** Parses a rule whose expressions see arguments by these names and indexes. */
    public Rule(
            Limits.Draft draft, Policy policy, Text text, Map<String, Integer> parameters, Expressions expressions) {
        Map<String, Integer> withResult = new HashMap<>(parameters);
        withResult.put("result", CallExpression.RESULT);
        this.limit = draft.limitOf(policy);
        this.mayWait = !policy.maxWait(text.maxWait()).isZero();
        this.maxWait = text.maxWait();
        this.key = expressions.parse("key", text.key(), parameters, text.where());
        this.cost = expressions.parse("cost", text.cost(), parameters, text.where());
        this.condition = expressions.parse("condition", text.condition(), parameters, text.where());
        this.actualCost = expressions.parse("actualCost", text.actualCost(), withResult, text.where());
        Stream.of(key, cost, condition, actualCost)
                .filter(Objects::nonNull)
                .forEach(expression -> usedOfCaller.addAll(expression.usedOfCaller()));
    }

    /** The limit that it charges. */
    public NamedLimit limit() {
        return limit;
    }

    /** The parts of the {@link Caller} that its expressions read. */
    public Set<String> readOfCaller() {
        return usedOfCaller;
    }

    /** A waiter must be known for a request's, which is refused sooner at a shutdown. */
    boolean needsRequest() {
        return mayWait || !usedOfCaller.isEmpty();
    }

    boolean settles() {
        return actualCost != null;
    }

    /**
     * What a call asks of the limit, or null if there is nothing more to do for it.
     *
     * @param takeIfThere whether to try the direct path
     */
    @Nullable
    Claim claim(@Nullable Object[] arguments, @Nullable HttpCall request, boolean takeIfThere) {
        Policy policy = limit.policy();
        if (!policy.enabled() || (condition != null && !condition.holds(arguments, request))) {
            return null;
        }
        String keyText = key == null ? null : key.key(arguments, request);
        long permits = cost == null ? 1 : cost.permits(arguments, request, null);
        Allowance allowance = limit.allowanceUnlessTaken(keyText, takeIfThere ? permits : 0);
        return allowance == null ? null : new Claim(allowance, permits, policy.maxWait(maxWait));
    }

    /** What a call really cost. The work is done by now, so a failure must not cost the caller its result. */
    long actualPermits(
            @Nullable Object[] arguments, @Nullable HttpCall request, @Nullable Object result, long chargedPermits) {
        try {
            return requireNonNull(actualCost).permits(arguments, request, result);
        } catch (RuntimeException e) {
            log.warn(e.getMessage() + ". The call keeps its cost of " + chargedPermits + ".");
            return chargedPermits;
        }
    }
}
