package dev.ratelimit.benchmarks;

import static dev.ratelimit.RateLimit.slidingWindow;
import static dev.ratelimit.RateLimit.smoothBursty;
import static dev.ratelimit.RateLimit.smoothWarmingUp;
import static dev.ratelimit.RateLimit.tokenBucket;
import static java.time.Duration.ofDays;
import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;

import dev.ratelimit.RateLimiter;
import io.github.bucket4j.Bucket;
import io.github.resilience4j.ratelimiter.RateLimiterConfig;
import java.time.Duration;
import java.util.List;
import java.util.function.BooleanSupplier;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.springframework.util.Assert;

/** One shared limiter that admits every call, or refuses every call. */
@State(Scope.Benchmark)
public class EngineBenchmark {
    /** Its interval is no whole number of nanoseconds, so the engine has to scale its clock. */
    static final int PLENTY_PER_SECOND = 700_000_001;

    @Param({"admit", "refuse"})
    public String outcome;

    private RateLimiter bucket;
    private RateLimiter bursty;
    private RateLimiter warmingUp;
    private RateLimiter window;
    private com.google.common.util.concurrent.RateLimiter guava;
    private Bucket bucket4j;
    private io.github.resilience4j.ratelimiter.RateLimiter resilience4j;
    private dev.failsafe.RateLimiter<Object> failsafe;

    @Setup
    public void setUp() throws InterruptedException {
        boolean admit = outcome.equals("admit");
        int permits = admit ? PLENTY_PER_SECOND : 7;
        Duration period = admit ? ofSeconds(1) : ofDays(1);
        double rate = (double) permits / period.toSeconds();

        bucket = RateLimiter.create(tokenBucket(permits, period));
        bursty = RateLimiter.create(smoothBursty(rate));
        warmingUp = RateLimiter.create(smoothWarmingUp(rate, ofMillis(100)));
        window =
                RateLimiter.create(admit ? slidingWindow(permits / 1000, ofMillis(1)) : slidingWindow(permits, period));
        guava = com.google.common.util.concurrent.RateLimiter.create(rate);
        bucket4j = Bucket.builder()
                .addLimit(limit -> limit.capacity(permits).refillGreedy(permits, period))
                .build();
        resilience4j = io.github.resilience4j.ratelimiter.RateLimiter.of(
                "peer",
                RateLimiterConfig.custom()
                        .limitForPeriod(permits)
                        .limitRefreshPeriod(period)
                        .timeoutDuration(Duration.ZERO)
                        .build());
        failsafe = dev.failsafe.RateLimiter.burstyBuilder(permits, period).build();

        List<BooleanSupplier> all = List.of(
                this::oursTokenBucket,
                this::oursSmoothBursty,
                this::oursWarmingUp,
                this::oursWindow,
                this::guava,
                this::bucket4j,
                this::resilience4j,
                this::failsafe);
        for (BooleanSupplier call : all) {
            boolean admitted = false;
            for (int i = 0; i < 10; i++) {
                Thread.sleep(1);
                admitted = call.getAsBoolean();
            }
            Assert.state(admitted == admit, "A limiter is not set up to " + outcome);
        }
    }

    @Benchmark
    public long clockAlone() {
        return System.nanoTime();
    }

    @Benchmark
    public boolean oursTokenBucket() {
        return bucket.tryAcquire().allowed();
    }

    @Benchmark
    public boolean oursSmoothBursty() {
        return bursty.tryAcquire().allowed();
    }

    @Benchmark
    public boolean oursWarmingUp() {
        return warmingUp.tryAcquire().allowed();
    }

    @Benchmark
    public boolean oursWindow() {
        return window.tryAcquire().allowed();
    }

    @Benchmark
    public boolean guava() {
        return guava.tryAcquire();
    }

    @Benchmark
    public boolean bucket4j() {
        return bucket4j.tryConsume(1);
    }

    @Benchmark
    public boolean resilience4j() {
        return resilience4j.acquirePermission();
    }

    @Benchmark
    public boolean failsafe() {
        return failsafe.tryAcquirePermit();
    }
}
