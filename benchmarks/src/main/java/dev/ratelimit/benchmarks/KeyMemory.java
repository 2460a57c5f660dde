package dev.ratelimit.benchmarks;

import static dev.ratelimit.RateLimit.perSecond;
import static dev.ratelimit.RateLimit.tokenBucket;
import static java.time.Duration.ofHours;
import static java.util.Objects.requireNonNull;

import dev.ratelimit.KeyedRateLimiter;
import java.lang.management.ManagementFactory;
import java.lang.ref.Reference;
import java.util.List;
import java.util.Locale;
import java.util.function.Function;
import java.util.stream.IntStream;

/** The heap that a key takes, and whether a stream of keys that are used once fits in a small one. */
@SuppressWarnings("ReachabilityFenceUsage") // They only keep what is measured alive until it has been.
public final class KeyMemory {
    private static final int KEYS = 1_000_000;
    private static final int STREAMED_KEYS = 50_000_000;

    private KeyMemory() {}

    static void run() throws Exception {
        Programs.java(List.of("-Xmx4g"), KeyMemory.class, "size").waitFor();
        Programs.java(List.of("-Xmx256m"), KeyMemory.class, "stream").waitFor();
    }

    public static void main(String[] arguments) {
        if (arguments[0].equals("size")) {
            KeyedRateLimiter<String> ours =
                    KeyedRateLimiter.builder(tokenBucket(10, ofHours(1))).build();
            printSize("ours", key -> ours.forKey(key).tryAcquire());
            printSize(
                    "cachedBucket4j",
                    KeysBenchmark.cache().executor(Runnable::run).build(key -> KeysBenchmark.bucket4j())::get);
            printSize(
                    "cachedGuava",
                    KeysBenchmark.cache()
                            .executor(Runnable::run)
                            .build(key -> com.google.common.util.concurrent.RateLimiter.create(10))::get);
        } else {
            stream();
        }
    }

    private static void printSize(String subject, Function<String, ?> use) {
        List<String> keys =
                IntStream.range(0, KEYS).mapToObj(i -> "customer-" + i).toList();
        long before = usedHeapBytes();
        keys.forEach(key -> requireNonNull(use.apply(key)));
        long bytes = usedHeapBytes() - before;
        Reference.reachabilityFence(use);
        Reference.reachabilityFence(keys);
        System.out.printf(Locale.ROOT, "- %s: %.1f B a key, without the key itself%n", subject, (double) bytes / KEYS);
    }

    private static void stream() {
        KeyedRateLimiter<String> limiter =
                KeyedRateLimiter.builder(perSecond(10)).build();
        long startNanos = System.nanoTime();
        long refused = 0;
        for (int i = 0; i < STREAMED_KEYS; i++) {
            while (System.nanoTime() - startNanos < i * 1000L) {
                Thread.onSpinWait();
            }
            refused += limiter.forKey("customer-" + i).tryAcquire().allowed() ? 0 : 1;
        }
        System.out.printf(
                Locale.ROOT,
                "- %,d keys used once in %.1f s, in a 256 MB heap: %d refused, %,d held, %d MB in use%n",
                STREAMED_KEYS,
                (double) (System.nanoTime() - startNanos) / 1e9,
                refused,
                limiter.keyCount(),
                usedHeapBytes() >> 20);
        Reference.reachabilityFence(limiter);
    }

    private static long usedHeapBytes() {
        ManagementFactory.getMemoryMXBean().gc();
        return ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed();
    }
}
