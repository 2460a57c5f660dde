package dev.ratelimit.benchmarks;

import static java.time.Duration.ofMillis;
import static java.util.concurrent.CompletableFuture.completedFuture;

import dev.ratelimit.spring.RateLimited;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.IntFunction;

/** The share of its rate that a limit on Redis, a millisecond away, passes while calls are always waiting. */
final class LongLine {
    private static final int RATE = 5000;
    private static final int WAITERS = 2000;
    private static final long SECONDS = 5;

    private LongLine() {}

    public static class Calls {
        @RateLimited(name = "paced", permitsPerSecond = RATE, maxWait = "forever")
        public CompletableFuture<Boolean> single(int user) {
            return completedFuture(true);
        }

        @RateLimited(name = "user", permitsPerSecond = RATE, key = "#user", maxWait = "forever")
        @RateLimited(name = "paced", maxWait = "forever")
        public CompletableFuture<Boolean> stacked(int user) {
            return completedFuture(true);
        }
    }

    static void run() throws Exception {
        System.out.println("| Burst | One limit | A stack |\n|---|---|---|");
        int port = Programs.freePort();
        Process redis = Programs.redis(port);
        try (var relay = new Relay(port, ofMillis(1))) {
            for (int burst : new int[] {RATE, 1}) {
                List<String> properties = List.of(
                        "spring.data.redis.url=redis://127.0.0.1:" + relay.port(),
                        "rate-limit.store=redis",
                        "rate-limit.redis.timeout=10s",
                        "rate-limit.defaults.on-store-failure=reject",
                        "rate-limit.limits.paced.burst=" + burst);
                try (var context = Applications.start(properties, Calls.class)) {
                    Calls calls = context.getBean(Calls.class);
                    System.out.printf(
                            Locale.ROOT,
                            "| %d | %.1f%% | %.1f%% |%n",
                            burst,
                            percentOfRate(calls::single),
                            percentOfRate(calls::stacked));
                }
            }
        } finally {
            redis.destroy();
        }
    }

    /** Each call that passes is replaced by another. The first half of the time is for warming up. */
    @SuppressWarnings("FutureReturnValueIgnored")
    private static double percentOfRate(IntFunction<CompletableFuture<Boolean>> method) throws InterruptedException {
        var room = new Semaphore(WAITERS);
        var passed = new LongAdder();
        long startNanos = 0;
        for (int half = 0; half < 2; half++) {
            passed.reset();
            startNanos = System.nanoTime();
            for (int user = 0; System.nanoTime() - startNanos < TimeUnit.SECONDS.toNanos(SECONDS); user++) {
                room.acquire();
                method.apply(user % 100).thenRun(passed::increment).whenComplete((done, failure) -> room.release());
            }
        }
        double percent = 100e9 * (double) passed.sum() / (double) (System.nanoTime() - startNanos) / RATE;
        room.acquire(WAITERS);
        return percent;
    }
}
