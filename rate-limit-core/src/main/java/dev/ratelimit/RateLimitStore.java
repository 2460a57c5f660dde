package dev.ratelimit;

import static java.util.concurrent.CompletableFuture.completedFuture;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * Where the usage of one limit is kept, key by key. Each method is one atomic step that never sleeps. This is the seam
 * between the engine and its integrations; applications use a {@link RateLimiter}.
 *
 * <p>{@code keyLimit} is a key's own limit, or null for the store's. Usage carries over to whichever limit a step brings.
 * Permits must not be negative.
 */
public abstract class RateLimitStore {
    /** The key of calls that have none. It does not count as a key held. */
    public static final Object NO_KEY = new Object();

    /** For subclasses. */
    protected RateLimitStore() {}

    /** A store in this JVM that holds at most {@code maxKeys} keys. */
    public static RateLimitStore inMemory(RateLimit limit, long maxKeys, TimeSource timeSource) {
        return new MemoryStore(limit, maxKeys, timeSource);
    }

    /** One key for each KiB of the JVM's maximum heap. */
    public static long defaultMaxKeys() {
        return Runtime.getRuntime().maxMemory() / 1024;
    }

    /** The limit of keys that have none of their own. */
    public abstract RateLimit limit();

    /** Changes {@link #limit()} from now on. */
    public abstract void setLimit(RateLimit limit);

    /** Books the permits for a start at most {@code maxWaitNanos} away. The caller then waits {@link Decision#waited()}. */
    public abstract Decision reserve(Object key, @Nullable RateLimit keyLimit, long permits, long maxWaitNanos);

    /** Like {@link #reserve}, without blocking on I/O. */
    public CompletableFuture<Decision> reserveAsync(
            Object key, @Nullable RateLimit keyLimit, long permits, long maxWaitNanos) {
        return completedFuture(reserve(key, keyLimit, permits, maxWaitNanos));
    }

    /** A shortcut that takes the permits without making a {@link Decision}. False is no refusal: ask {@link #reserve}. */
    public boolean tryTake(Object key, @Nullable RateLimit keyLimit, long permits) {
        return false;
    }

    /** Whether the permits would pass now. Takes nothing. */
    public abstract Decision peek(Object key, @Nullable RateLimit keyLimit, long permits);

    /** Like {@link #peek}, without blocking on I/O. */
    public CompletableFuture<Decision> peekAsync(Object key, @Nullable RateLimit keyLimit, long permits) {
        return completedFuture(peek(key, keyLimit, permits));
    }

    /** As {@link RateLimiter#settle}. */
    public final void settle(Object key, @Nullable RateLimit keyLimit, Decision grant, long actualPermits) {
        redeem(key, keyLimit, grant, actualPermits).join();
    }

    /** Like {@link #settle}, without blocking on I/O. */
    public final CompletableFuture<Void> settleAsync(
            Object key, @Nullable RateLimit keyLimit, Decision grant, long actualPermits) {
        return forCaller(redeem(key, keyLimit, grant, actualPermits));
    }

    /** A step's future as callers may have it: one that does not complete on a thread which the store needs. */
    protected <T> CompletableFuture<T> forCaller(CompletableFuture<T> step) {
        return step;
    }

    // A receipt that is itself a decision stands for that one.
    private CompletableFuture<Void> redeem(
            Object key, @Nullable RateLimit keyLimit, Decision grant, long actualPermits) {
        ReservingRateLimiter.checked(actualPermits);
        Object receipt = grant.redeemReceipt();
        if (receipt == null || actualPermits == grant.permits()) {
            return completedFuture(null);
        }
        return receipt instanceof Decision original
                ? redeem(key, keyLimit, original, actualPermits)
                : amend(key, keyLimit, grant, receipt, actualPermits);
    }

    /** Changes the cost of a grant. It is called at most once for each, with the receipt that the grant was made with. */
    protected abstract CompletableFuture<Void> amend(
            Object key, @Nullable RateLimit keyLimit, Decision grant, Object receipt, long actualPermits);

    /** Grants that key nothing new for that long. */
    public abstract void pause(Object key, @Nullable RateLimit keyLimit, Duration duration);

    /** Grants no key anything new for that long. */
    public abstract void pauseAll(Duration duration);

    /** Forgets one key's usage and its pause. */
    public abstract void reset(Object key, @Nullable RateLimit keyLimit);

    /** Forgets all usage and all pauses. */
    public abstract void resetAll();

    /** Changes how many keys may be held in this JVM. Keys over a lower maximum stay until they are rested. */
    public abstract void setMaxKeys(long maxKeys);

    /** How many keys are held in this JVM. */
    public abstract long keyCount();
}
