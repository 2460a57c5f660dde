package dev.ratelimit;

import java.time.Duration;

/** A rate as an exact fraction, so that no rounding builds up. */
record Rate(long permits, long periodNanos) {
    static final long NANOS_PER_SECOND = 1_000_000_000;

    /** Leaves room in a long for a full bucket, a call's cost and the clock. */
    static final long MAX_PERMITS = 1_000_000_000_000_000_000L;

    static final Rate UNLIMITED = new Rate(Long.MAX_VALUE, NANOS_PER_SECOND);

    private static final long MAX_SECONDS = Long.MAX_VALUE / NANOS_PER_SECOND;

    static Rate of(long permits, Duration period) {
        if (permits < 1 || permits > MAX_PERMITS) {
            throw new IllegalArgumentException("permits must be from 1 to 10^18, but is " + permits);
        }
        long periodNanos = Saturating.toNanos(period);
        if (periodNanos == 0 || periodNanos == Saturating.NEVER) {
            throw new IllegalArgumentException("the period must be above zero and under 292 years, but is " + period);
        }
        Rate rate = new Rate(permits, periodNanos);
        return rate.perSecond() > (double) MAX_PERMITS ? UNLIMITED : rate;
    }

    /** The fraction that the caller meant: {@code 1.0 / 60} is one a minute, though the double is a little less. */
    static Rate ofPerSecond(double perSecond) {
        if (Double.isNaN(perSecond) || perSecond <= 0) {
            throw new IllegalArgumentException("permits per second must be above zero, but is " + perSecond);
        }
        if (perSecond > (double) MAX_PERMITS) {
            return UNLIMITED;
        }
        // Walks the continued fraction until a convergent is as close as a double can tell.
        long permits = (long) perSecond;
        long seconds = 1;
        long previousPermits = 1;
        long previousSeconds = 0;
        double rest = perSecond - (double) permits;
        while (permits == 0 || Math.abs((double) permits / seconds - perSecond) > 2 * Math.ulp(perSecond)) {
            long term = (long) (1 / rest);
            if (term > (MAX_SECONDS - previousSeconds) / seconds) {
                break;
            }
            rest = 1 / rest - (double) term;
            long nextPermits = term * permits + previousPermits;
            long nextSeconds = term * seconds + previousSeconds;
            previousPermits = permits;
            previousSeconds = seconds;
            permits = nextPermits;
            seconds = nextSeconds;
        }
        return permits == 0 ? new Rate(1, Saturating.NEVER) : new Rate(permits, seconds * NANOS_PER_SECOND);
    }

    boolean isUnlimited() {
        return permits == Long.MAX_VALUE;
    }

    double perSecond() {
        return isUnlimited() ? Double.POSITIVE_INFINITY : (double) permits / ((double) periodNanos / NANOS_PER_SECOND);
    }
}
