package dev.ratelimit;

import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.concurrent.CompletableFuture;

/**
 * Hands out permits under a {@link RateLimit}. It is safe for any number of threads.
 *
 * <p>A refusal changes nothing. A call that may wait reserves its permits once and sleeps once, first come first served;
 * one whose wait would be too long is refused at once. Zero permits pass free, and fewer is an
 * {@link IllegalArgumentException}.
 */
public interface RateLimiter {
    /** A limiter in memory, on the real clock. */
    static ConfigurableRateLimiter create(RateLimit limit) {
        return create(limit, TimeSource.system());
    }

    /** A limiter in memory, on the given clock. */
    static ConfigurableRateLimiter create(RateLimit limit, TimeSource timeSource) {
        return new MemoryLimiter.Keyless(new MemoryStore(limit, 1, timeSource));
    }

    /** Waits for one permit, and returns how long that took. */
    default Duration acquire() throws InterruptedException {
        return acquire(1);
    }

    /**
     * Waits for the permits, and returns how long that took.
     *
     * @throws IllegalArgumentException if the limit can never hold that many
     * @throws IllegalStateException if waiting cannot help for another reason
     * @throws InterruptedException if interrupted while waiting; the permits stay spent
     */
    default Duration acquire(long permits) throws InterruptedException {
        Decision decision = tryAcquire(permits, ChronoUnit.FOREVER.getDuration());
        if (decision.allowed()) {
            return decision.waited();
        }
        String message = "Waiting cannot get " + permits + " permits: " + decision;
        throw decision.reason() == Decision.Reason.TOO_LARGE
                ? new IllegalArgumentException(message)
                : new IllegalStateException(message);
    }

    /** Takes one permit if it is there. Never sleeps. */
    default Decision tryAcquire() {
        return tryAcquire(1);
    }

    /** Takes the permits if they are there. Never sleeps. */
    Decision tryAcquire(long permits);

    /**
     * Takes the permits if they will be there within {@code maxWait}, and sleeps until they are.
     *
     * @throws InterruptedException if interrupted while waiting; the permits stay spent
     */
    Decision tryAcquire(long permits, Duration maxWait) throws InterruptedException;

    /** Like {@link #tryAcquire(long, Duration)} without blocking. Cancelling ends the wait; the permits stay spent. */
    CompletableFuture<Decision> tryAcquireAsync(long permits, Duration maxWait);

    /** Whether one permit would pass now. Takes nothing. */
    Decision peek();

    /**
     * Corrects a grant of this limiter to what it really cost. Extra cost is never refused and may leave debt. A refund
     * gives back only what the bound allows. Does nothing for a refusal, a peek, or a grant that was settled before.
     */
    void settle(Decision grant, long actualPermits);

    /** Grants nothing new for that long, as when a vendor answers {@code Retry-After}. It never shortens a pause. */
    void pause(Duration duration);

    /** The limit now in force. */
    RateLimit limit();

    /** Forgets all usage and any pause. Callers that are already waiting keep their times. */
    void reset();
}
