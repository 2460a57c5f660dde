package dev.ratelimit.spring.rule;

import static java.util.Objects.requireNonNull;

import dev.ratelimit.RateLimit;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** One annotation or route, resolved: its limit, and how a call's key, cost and condition are found. */
public final class Rule {
    private final NamedLimit limit;
    private final String maxWait;
    private final @Nullable CallExpression key;
    private final @Nullable CallExpression cost;
    private final @Nullable CallExpression condition;
    private final @Nullable CallExpression actualCost;
    private final Set<String> usedOfCaller = new HashSet<>();

    /**
     * A rule as written. Each part is empty if unset.
     *
     * @param where the method or route, for messages
     * @param maxWait the annotation's attribute, placeholders and all
     * @param key an expression
     * @param cost an expression
     * @param condition an expression
     * @param actualCost an expression
     */
    public record Text(String where, String maxWait, String key, String cost, String condition, String actualCost) {}

    /** Parses a rule whose expressions see arguments by these names and indexes. */
    public Rule(NamedLimit limit, Text text, Map<String, Integer> parameters, Expressions expressions) {
        Map<String, Integer> withResult = new HashMap<>(parameters);
        withResult.put("result", CallExpression.RESULT);
        this.limit = limit;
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

    @Nullable
    CallExpression actualCost() {
        return actualCost;
    }

    /**
     * What a call asks of the limit, or null if there is nothing more to do for it.
     *
     * @param takeIfThere whether to take the permits on the spot if that needs no wait, which allocates nothing
     */
    @Nullable
    Claim claim(@Nullable Object[] arguments, @Nullable HttpCall request, boolean takeIfThere) {
        Policy policy = limit.policy();
        if (!policy.enabled() || (condition != null && !condition.holds(arguments, request))) {
            return null;
        }
        String keyText = key == null ? null : key.key(arguments, request);
        long permits = cost == null ? 1 : cost.permits(arguments, request, null);
        RateLimit keyLimit = limit.keyLimit(keyText);
        Object storeKey = Keys.forStore(keyText);
        if (takeIfThere && limit.store().tryTake(storeKey, keyLimit, permits)) {
            limit.counts().countAllowed(0);
            return null;
        }
        return new Claim(
                this,
                storeKey,
                keyLimit,
                permits,
                requireNonNull(policy.maxWaits().get(maxWait)).toNanos(),
                policy.dryRun());
    }
}
