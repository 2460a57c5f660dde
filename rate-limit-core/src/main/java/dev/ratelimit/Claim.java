package dev.ratelimit;

import java.time.Duration;

/**
 * What a call asks of one allowance. This is for the starter.
 *
 * @param allowance the limit and the key
 * @param permits what the call costs
 * @param maxWaitNanos how long the call may wait for this allowance
 * @param permitsAhead what earlier callers are waiting for. A store answers as if they had been granted first.
 */
public record Claim(Allowance allowance, long permits, long maxWaitNanos, long permitsAhead) {
    /** Refuses negative permits. */
    public Claim {
        checkPermits(permits);
    }

    /** A claim as a call makes it. The line adds what is ahead. */
    public Claim(Allowance allowance, long permits, Duration maxWait) {
        this(allowance, permits, Saturating.toNanos(maxWait), 0);
    }

    static void checkPermits(long permits) {
        if (permits < 0) {
            throw new IllegalArgumentException("permits must not be negative, but is " + permits);
        }
    }
}
