package dev.ratelimit.benchmarks;

import static dev.ratelimit.RateLimit.perSecond;
import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofSeconds;

import com.github.benmanes.caffeine.cache.Caffeine;
import com.github.benmanes.caffeine.cache.LoadingCache;
import dev.ratelimit.KeyedRateLimiter;
import io.github.bucket4j.Bucket;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;

/** Admitted calls on keys drawn at random, beside the usual recipe: a bounded, expiring cache of limiters. */
@State(Scope.Benchmark)
public class KeysBenchmark {
    private static final int RATE = EngineBenchmark.PLENTY_PER_SECOND;

    @Param({"1000", "1000000"})
    public int keyCount;

    private final Map<String, AtomicLong> words = new ConcurrentHashMap<>();
    private String[] keys;
    private KeyedRateLimiter<String> ours;
    private LoadingCache<String, Bucket> buckets;
    private LoadingCache<String, com.google.common.util.concurrent.RateLimiter> guavas;

    @Setup
    public void setUp(org.openjdk.jmh.infra.BenchmarkParams run) {
        keys = IntStream.range(0, keyCount).mapToObj(i -> "customer-" + i).toArray(String[]::new);
        ours = KeyedRateLimiter.builder(perSecond(RATE)).build();
        buckets = cache().build(key -> bucket4j());
        guavas = cache().build(key -> com.google.common.util.concurrent.RateLimiter.create(RATE));
        String subject = run.getBenchmark().substring(run.getBenchmark().lastIndexOf('.') + 1);
        for (String key : keys) {
            Object unused = switch (subject) {
                case "ours" -> ours.forKey(key).tryAcquire();
                case "cachedGuava" -> guavas.get(key);
                case "cachedBucket4j" -> buckets.get(key);
                default -> words.put(key, new AtomicLong());
            };
        }
        // Long-lived keys are in the old generation. Left young, they would be copied again at each collection.
        java.lang.management.ManagementFactory.getMemoryMXBean().gc();
    }

    static Caffeine<Object, Object> cache() {
        return Caffeine.newBuilder().maximumSize(2_000_000).expireAfterAccess(ofMinutes(10));
    }

    static Bucket bucket4j() {
        return Bucket.builder()
                .addLimit(limit -> limit.capacity(RATE).refillGreedy(RATE, ofSeconds(1)))
                .build();
    }

    @Benchmark
    public boolean ours() {
        return ours.forKey(anyKey()).tryAcquire().allowed();
    }

    @Benchmark
    public boolean cachedBucket4j() {
        return buckets.get(anyKey()).tryConsume(1);
    }

    @Benchmark
    public boolean cachedGuava() {
        return guavas.get(anyKey()).tryAcquire();
    }

    /** The floor: finding one word for the key, and reading the clock. */
    @Benchmark
    public long mapAndClockAlone() {
        return words.get(anyKey()).get() + System.nanoTime();
    }

    private String anyKey() {
        return keys[ThreadLocalRandom.current().nextInt(keyCount)];
    }
}
