package dev.ratelimit;

import static dev.ratelimit.Saturating.NEVER;

import java.math.BigInteger;

/**
 * Ticks per nanosecond in fixed point: {@code whole + fraction / 2^64}, with a signed fraction. It is rounded up, by
 * under one tick in 292 years, so that a period never holds a tick too few.
 *
 * @param maxNanos the longest time whose ticks fit in a long
 */
record TickRate(long whole, long fraction, long maxNanos, double nanosPerTick) {
    static final TickRate ONE_PER_NANO = new TickRate(1, 0, NEVER, 1);

    /** The speed at which permits of {@code permitTicks} each are earned at {@code rate}. */
    static TickRate of(long permitTicks, Rate rate) {
        BigInteger periodTicks = BigInteger.valueOf(permitTicks).multiply(BigInteger.valueOf(rate.permits()));
        BigInteger fixed = Saturating.divideUp(periodTicks.shiftLeft(Long.SIZE), rate.periodNanos());
        long fraction = fixed.longValue();
        long whole = fixed.shiftRight(Long.SIZE).longValueExact() + (fraction < 0 ? 1 : 0);
        long maxNanos =
                Saturating.toLong(BigInteger.valueOf(NEVER).shiftLeft(Long.SIZE).divide(fixed));
        return new TickRate(whole, fraction, maxNanos, 0x1p64 / fixed.doubleValue());
    }

    long ticksIn(long nanos) {
        if (whole == 1 && fraction == 0) {
            return nanos;
        }
        return nanos > maxNanos ? NEVER : nanos * whole + Math.multiplyHigh(nanos, fraction);
    }

    /** The shortest time that holds {@code ticks}. */
    long nanosFor(long ticks) {
        if (ticks == NEVER || (whole == 1 && fraction == 0)) {
            return ticks;
        }
        // A double comes close, and a search within its error is exact without a 128-bit division.
        long estimate = (long) ((double) ticks * nanosPerTick);
        long error = 1 + (estimate >> 50);
        long low = Math.max(0, estimate - error);
        long high = Saturating.add(estimate, error);
        while (low < high) {
            long middle = (low + high) >>> 1;
            if (ticksIn(middle) >= ticks) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        return low;
    }
}
