package dev.ratelimit;

import static dev.ratelimit.RateLimit.perSecond;
import static dev.ratelimit.RateLimit.slidingWindow;
import static dev.ratelimit.RateLimit.smoothBursty;
import static dev.ratelimit.RateLimit.smoothWarmingUp;
import static dev.ratelimit.RateLimit.tokenBucket;
import static dev.ratelimit.RateLimiterTest.passing;
import static java.time.Duration.ofHours;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

@Tag("slow")
@Timeout(120)
class RacingTest {
    private final ManualTimeSource time = new ManualTimeSource();

    static Stream<Arguments> limitsAndWhatPasses() {
        return Stream.of(
                Arguments.of(slidingWindow(100, ofHours(1)), 100),
                Arguments.of(tokenBucket(100, ofHours(1)), 100),
                Arguments.of(smoothBursty(99), 100),
                Arguments.of(smoothWarmingUp(100, ofHours(1)), 1));
    }

    @ParameterizedTest
    @MethodSource("limitsAndWhatPasses")
    void exactlyTheLimitPasses(RateLimit limit, long expected) throws Exception {
        var keyless = RateLimiter.create(limit, time);
        var keyed = KeyedRateLimiter.builder(limit).timeSource(time).build();
        time.advance(ofSeconds(1));
        assertThat(race(16, thread -> passing(keyless, 10_000))).isEqualTo(expected);
        assertThat(race(16, thread -> passing(keyed.forKey("one"), 10_000))).isEqualTo(expected);
    }

    @Test
    void limitChangesLoseNoUsage() throws Exception {
        for (Function<Duration, RateLimit> per : List.<Function<Duration, RateLimit>>of(
                period -> tokenBucket(50_000, period), period -> slidingWindow(50_000, period))) {
            var limiter = RateLimiter.create(per.apply(ofHours(1)), time);
            long passed = race(
                    4,
                    thread -> IntStream.range(0, 2000)
                            .mapToLong(round -> {
                                limiter.setLimit(per.apply(ofHours(1 + (round + thread) % 2)));
                                return passing(limiter, 10);
                            })
                            .sum());
            assertThat(passed).isEqualTo(50_000);
        }
    }

    @Test
    void refundsLoseNoUsage() throws Exception {
        for (RateLimit limit : List.of(tokenBucket(100_000, ofHours(1)), slidingWindow(100_000, ofHours(1)))) {
            var limiter = RateLimiter.create(limit, time);
            race(4, thread -> {
                for (int i = 0; i < 20_000; i++) {
                    limiter.settle(limiter.tryAcquire(3), 1);
                }
                return 0;
            });
            assertThat(limiter.peek().remaining()).isEqualTo(20_000);
        }
    }

    @Test
    void droppingARestedKeyNeverDoublesItsAllowance() throws Exception {
        var limiter = KeyedRateLimiter.builder(perSecond(1))
                .maxKeys(3)
                .timeSource(time)
                .build();
        var barrier = new CyclicBarrier(4, () -> time.advance(ofSeconds(1)));
        var mostForOneKey = new ConcurrentHashMap<List<Integer>, Integer>();
        race(4, thread -> {
            for (int round = 0; round < 3000; round++) {
                barrier.await();
                for (int i = 0; i < 12; i++) {
                    int key = (thread + i + round) % 6;
                    if (limiter.forKey(key).tryAcquire().allowed()) {
                        mostForOneKey.merge(List.of(round, key), 1, Integer::sum);
                    }
                }
            }
            return 0;
        });
        assertThat(mostForOneKey).hasSize(3 * 3000);
        assertThat(Set.copyOf(mostForOneKey.values())).containsExactly(1);
    }

    private interface Runner {
        long run(int thread) throws Exception;
    }

    private static long race(int threads, Runner runner) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(threads);
        try {
            long sum = 0;
            for (Future<Long> result : pool.invokeAll(IntStream.range(0, threads)
                    .<Callable<Long>>mapToObj(i -> () -> runner.run(i))
                    .toList())) {
                sum += result.get();
            }
            return sum;
        } finally {
            pool.shutdownNow();
        }
    }
}
