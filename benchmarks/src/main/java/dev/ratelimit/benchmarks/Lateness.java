package dev.ratelimit.benchmarks;

import static dev.ratelimit.RateLimit.perSecond;
import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofNanos;
import static java.time.Duration.ofSeconds;

import dev.ratelimit.RateLimit;
import dev.ratelimit.RateLimiter;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.stream.Stream;

/** How long after its scheduled time a waiter wakes, when many are booked a millisecond apart. */
final class Lateness {
    private static final Duration LONG = ofMinutes(1);

    private Lateness() {}

    /** Waits for one permit, and returns the scheduled wait. */
    private interface Waiter {
        Duration await() throws Exception;
    }

    static void run() throws Exception {
        System.out.println("| Waiters | Subject | Median | 99th percentile |\n|---|---|---|---|");
        RateLimit limit = perSecond(1000).withBurst(1);
        for (int waiters : new int[] {1000, 10_000}) {
            var blocking = RateLimiter.create(limit);
            print(
                    waiters,
                    "ours, threads",
                    onThreads(waiters, () -> blocking.acquire(1), () -> blocking.pause(ofMillis(waiters))));
            var guava = com.google.common.util.concurrent.RateLimiter.create(1000);
            print(
                    waiters,
                    "Guava, threads",
                    onThreads(waiters, () -> ofNanos((long) (guava.acquire() * 1e9)), () -> guava.acquire(waiters)));

            var async = RateLimiter.create(limit);
            async.pause(ofSeconds(1));
            List<CompletableFuture<Long>> lateness = new ArrayList<>();
            for (int i = 0; i < waiters; i++) {
                long startNanos = System.nanoTime();
                lateness.add(async.tryAcquireAsync(1, LONG)
                        .thenApply(grant ->
                                System.nanoTime() - startNanos - grant.waited().toNanos()));
            }
            print(waiters, "ours, futures", lateness);
        }
    }

    /** The hold gives the threads time to start before the first falls due. */
    private static List<CompletableFuture<Long>> onThreads(int waiters, Waiter waiter, Runnable hold) {
        hold.run();
        return Stream.generate(() -> CompletableFuture.supplyAsync(
                        () -> {
                            try {
                                long startNanos = System.nanoTime();
                                Duration scheduled = waiter.await();
                                return System.nanoTime() - startNanos - scheduled.toNanos();
                            } catch (Exception e) {
                                throw new CompletionException(e);
                            }
                        },
                        task -> new Thread(task).start()))
                .limit(waiters)
                .toList();
    }

    private static void print(int waiters, String subject, List<CompletableFuture<Long>> lateness) {
        long[] micros =
                lateness.stream().mapToLong(late -> late.join() / 1000).sorted().toArray();
        System.out.printf(
                Locale.ROOT,
                "| %,d | %s | %,d µs | %,d µs |%n",
                waiters,
                subject,
                micros[waiters / 2],
                micros[waiters * 99 / 100]);
    }
}
