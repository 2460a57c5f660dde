package com.google.common.util.concurrent;

import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/** Guava's limiters on a manual clock, which only its own package can set up. */
public final class ManualGuava {
    private ManualGuava() {}

    public static RateLimiter bursty(double rate, LongSupplier nanoTime) {
        return RateLimiter.create(rate, stopwatch(nanoTime));
    }

    public static RateLimiter warmingUp(double rate, Duration warmup, LongSupplier nanoTime) {
        return RateLimiter.create(rate, warmup.toNanos(), TimeUnit.NANOSECONDS, 3.0, stopwatch(nanoTime));
    }

    private static RateLimiter.SleepingStopwatch stopwatch(LongSupplier nanoTime) {
        return new RateLimiter.SleepingStopwatch() {
            @Override
            protected long readMicros() {
                return nanoTime.getAsLong() / 1000;
            }

            @Override
            protected void sleepMicrosUninterruptibly(long micros) {}
        };
    }
}
