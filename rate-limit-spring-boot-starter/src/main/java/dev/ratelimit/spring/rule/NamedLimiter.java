package dev.ratelimit.spring.rule;

import static java.util.Objects.requireNonNullElse;
import static java.util.concurrent.CompletableFuture.completedFuture;

import dev.ratelimit.Decision;
import dev.ratelimit.Decision.Reason;
import dev.ratelimit.RateLimit;
import dev.ratelimit.RateLimitStore;
import dev.ratelimit.ReservingRateLimiter;
import dev.ratelimit.TimeSource;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** One key of a named limit, for use in code. It follows the policy as an annotated call does. */
final class NamedLimiter extends ReservingRateLimiter {
    private final NamedLimit limit;
    private final RateLimitStore store;
    private final @Nullable String key;
    private final Object storeKey;

    NamedLimiter(NamedLimit limit, @Nullable String key, TimeSource time) {
        super(time);
        this.limit = limit;
        this.store = limit.store();
        this.key = key;
        this.storeKey = Keys.forStore(key);
    }

    @Override
    protected Decision reserve(long permits, long maxWaitNanos) {
        return limit.policy().enabled()
                ? recorded(store.reserve(storeKey, limit.keyLimit(key), permits, maxWaitNanos))
                : free(permits);
    }

    @Override
    protected CompletableFuture<Decision> reserveAsync(long permits, long maxWaitNanos) {
        return limit.policy().enabled()
                ? store.reserveAsync(storeKey, limit.keyLimit(key), permits, maxWaitNanos)
                        .thenApply(this::recorded)
                : completedFuture(free(permits));
    }

    @Override
    public Decision peek() {
        if (!limit.policy().enabled()) {
            return free(1);
        }
        Decision decision = limit.peek(key);
        return limit.policy().dryRun() ? waived(decision) : decision;
    }

    @Override
    public void settle(Decision grant, long actualPermits) {
        store.settle(storeKey, limit.keyLimit(key), grant, actualPermits);
    }

    @Override
    public void pause(Duration duration) {
        store.pause(storeKey, limit.keyLimit(key), duration);
    }

    @Override
    public RateLimit limit() {
        return requireNonNullElse(limit.keyLimit(key), store.limit());
    }

    @Override
    public void reset() {
        store.reset(storeKey, limit.keyLimit(key));
    }

    @Override
    public String toString() {
        return "RateLimiter(" + limit.name() + ")";
    }

    private Decision recorded(Decision decision) {
        boolean dryRun = limit.policy().dryRun();
        if (decision.allowed()) {
            limit.counts().countAllowed(dryRun ? 0 : decision.waited().toNanos());
        } else {
            limit.recordRefusal(decision, dryRun);
        }
        return dryRun ? waived(decision) : decision;
    }

    private Decision free(long permits) {
        return Decision.of(Reason.ALLOWED, store.limit(), permits, Long.MAX_VALUE, 0, 0, null);
    }

    private static Decision waived(Decision real) {
        return Decision.of(
                Reason.ALLOWED,
                real.limit(),
                real.permits(),
                real.remaining(),
                0,
                real.resetAfter().toNanos(),
                real);
    }
}
