package dev.ratelimit.spring.rule;

import static java.util.Objects.requireNonNull;

import dev.ratelimit.Decision;
import dev.ratelimit.RateLimit;
import dev.ratelimit.RateLimitStore;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** What one call asks of one limit, and the latest answer. */
final class Claim {
    final Rule rule;
    final Object key;
    final long permits;
    final long maxWaitNanos;
    final boolean dryRun;
    private final @Nullable RateLimit keyLimit;
    private final RateLimitStore store;
    private @Nullable Decision decision;

    Claim(Rule rule, Object key, @Nullable RateLimit keyLimit, long permits, long maxWaitNanos, boolean dryRun) {
        this.rule = rule;
        this.key = key;
        this.keyLimit = keyLimit;
        this.permits = permits;
        this.maxWaitNanos = maxWaitNanos;
        this.dryRun = dryRun;
        this.store = rule.limit().store();
    }

    /** Asks the store. Returns null if the answer is in, which it always is when blocking or in memory. */
    @Nullable
    CompletableFuture<?> reserve(long waitNanos, boolean blocking) {
        return blocking
                ? keep(store.reserve(key, keyLimit, permits, waitNanos))
                : keep(store.reserveAsync(key, keyLimit, permits, waitNanos));
    }

    @Nullable
    CompletableFuture<?> peek(boolean blocking) {
        return blocking ? keep(store.peek(key, keyLimit, permits)) : keep(store.peekAsync(key, keyLimit, permits));
    }

    @Nullable
    CompletableFuture<?> settle(long actualPermits, boolean blocking) {
        if (blocking) {
            store.settle(key, keyLimit, decision(), actualPermits);
            return null;
        }
        return store.settleAsync(key, keyLimit, decision(), actualPermits);
    }

    Decision decision() {
        return requireNonNull(decision);
    }

    boolean isAllowed() {
        return decision().allowed();
    }

    /** How long until a refused claim would pass; the maximum if waiting cannot help. */
    long retryNanos() {
        return decision().retryAfter().map(Duration::toNanos).orElse(Long.MAX_VALUE);
    }

    boolean sharesAllowanceWith(Claim other) {
        return rule.limit() == other.rule.limit() && key.equals(other.key);
    }

    private @Nullable CompletableFuture<?> keep(Decision answer) {
        decision = answer;
        return null;
    }

    private @Nullable CompletableFuture<?> keep(CompletableFuture<Decision> answer) {
        return answer.isDone() ? keep(answer.join()) : answer.thenAccept(late -> decision = late);
    }
}
