package dev.ratelimit;

import static dev.ratelimit.RateLimit.slidingWindow;
import static dev.ratelimit.RateLimit.smoothBursty;
import static dev.ratelimit.RateLimit.smoothWarmingUp;
import static java.time.Duration.ofHours;
import static java.time.Duration.ofMillis;
import static java.time.Duration.ofNanos;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.google.common.util.concurrent.ManualGuava;
import dev.ratelimit.contract.OneLimit;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.function.DoubleFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Seeded random timelines beside the real Guava, and beside a window that is too simple to be wrong. */
class ReferenceTimelinesTest {
    // Their intervals are whole microseconds, where Guava's rounding is at its smallest.
    private static final double[] RATES = {0.5, 2, 5, 40, 125};

    private final ManualTimeSource time = new ManualTimeSource();

    static IntStream seeds() {
        return IntStream.range(0, 40);
    }

    @ParameterizedTest
    @MethodSource("seeds")
    void smoothBurstyWaitsAsGuavaDoes(int seed) {
        compare(seed, RateLimit::smoothBursty, rate -> ManualGuava.bursty(rate, time::nanoTime));
    }

    @ParameterizedTest
    @MethodSource("seeds")
    void warmingUpWaitsAsGuavaDoes(int seed) {
        Duration warmup = ofMillis(500 + 250L * seed);
        compare(
                seed,
                rate -> smoothWarmingUp(rate, warmup),
                rate -> ManualGuava.warmingUp(rate, warmup, time::nanoTime));
    }

    @ParameterizedTest
    @MethodSource("seeds")
    void aLineOfWaitersStartsAndIsRefusedAsGuavasAre(int seed) {
        Random random = new Random(seed);
        double rate = RATES[seed % RATES.length];
        Duration warmup = ofMillis(500 + 250L * seed);
        var limiter = RateLimiter.create(seed % 2 == 0 ? smoothBursty(rate) : smoothWarmingUp(rate, warmup), time);
        var guava = seed % 2 == 0
                ? ManualGuava.bursty(rate, time::nanoTime)
                : ManualGuava.warmingUp(rate, warmup, time::nanoTime);
        Map<CompletableFuture<Long>, Double> startSeconds = new LinkedHashMap<>();
        for (int step = 0; step < 200; step++) {
            time.advance(ofNanos(1000 * random.nextLong((long) (random.nextInt(50) == 0 ? 2e7 : 3e6 / rate))));
            int permits = 1 + random.nextInt(4);
            double waitSeconds = guava.acquire(permits);
            if (waitSeconds > 0.001) {
                assertThat(limiter.tryAcquireAsync(permits, ofNanos((long) (waitSeconds * 1e9) - 1_000_000))
                                .getNow(null)
                                .allowed())
                        .isFalse();
            }
            startSeconds.put(
                    limiter.acquireAsync(permits).thenApply(waited -> time.nanoTime()),
                    (double) time.nanoTime() / 1e9 + waitSeconds);
        }
        time.advance(ofHours(1));
        startSeconds.forEach(
                (start, expected) -> assertThat((double) start.join() / 1e9).isCloseTo(expected, within(6e-4)));
    }

    private void compare(
            int seed,
            DoubleFunction<RateLimit> limitAt,
            DoubleFunction<com.google.common.util.concurrent.RateLimiter> guavaAt) {
        Random random = new Random(seed);
        double rate = RATES[seed % RATES.length];
        var store = OneLimit.inMemory(limitAt.apply(rate), 1, time);
        var guava = guavaAt.apply(rate);
        for (int step = 0; step < 200; step++) {
            time.advance(ofNanos(1000 * random.nextLong((long) (random.nextInt(15) == 0 ? 2e7 : 5e6 / rate))));
            // Only out of debt, since Guava keeps old debt at the old rate.
            if (random.nextInt(10) == 0 && store.peek(LiveLimit.NO_KEY, null, 1).allowed()) {
                rate = RATES[random.nextInt(RATES.length)];
                store.live().setLimit(limitAt.apply(rate));
                guava.setRate(rate);
            }
            int permits = 1 + random.nextInt(4);
            Duration wait = store.reserve(LiveLimit.NO_KEY, null, permits, Long.MAX_VALUE)
                    .waited();
            // Guava drops up to a microsecond a call, and a warm-up's slope can triple that.
            assertThat((double) wait.toNanos() / 1e9).isCloseTo(guava.acquire(permits), within(3e-6 * (step + 1)));
        }
    }

    @ParameterizedTest
    @MethodSource("seeds")
    void theWindowAgreesWithAListOfTimestamps(int seed) {
        Random random = new Random(seed);
        int permits = 1 + random.nextInt(seed % 2 == 0 ? 6 : 300);
        long windowNanos = 1000;
        var store = OneLimit.inMemory(slidingWindow(permits, ofNanos(windowNanos)), 1, time);
        List<Long> starts = new ArrayList<>();
        for (int step = 0; step < 1500; step++) {
            time.advance(ofNanos(random.nextInt(random.nextInt(200) == 0 ? 2000 : 4000 / permits)));
            long now = time.nanoTime();
            int asked = 1 + random.nextInt(Math.min(permits, 4));
            long maxWait = random.nextInt(5) == 0 ? random.nextInt(1500) : 0;
            int mustExpire = starts.size() + asked - permits - 1;
            long start = Math.max(now, mustExpire < 0 ? 0 : starts.get(mustExpire) + windowNanos);

            Decision decision = store.reserve("key", null, asked, maxWait);

            assertThat(decision.allowed()).isEqualTo(start - now <= maxWait);
            assertThat(decision.retryAfter().orElse(decision.waited())).isEqualTo(ofNanos(start - now));
            if (decision.allowed()) {
                starts.addAll(Collections.nCopies(asked, start));
                assertThat(decision.remaining())
                        .isEqualTo(permits
                                - starts.stream()
                                        .filter(t -> t > start - windowNanos)
                                        .count());
            }
        }
    }
}
