package dev.ratelimit;

import static dev.ratelimit.RateLimit.tokenBucket;
import static java.time.Duration.ofHours;
import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofNanos;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(30)
class TimeSourceTest {
    @Test
    void anInterruptEndsAWaitAtOnceAndSpendsNothing() throws InterruptedException {
        for (TimeSource time : List.of(TimeSource.system(), new ManualTimeSource())) {
            var limiter = RateLimiter.create(tokenBucket(1, ofHours(1)), time);
            limiter.acquire();
            Thread.currentThread().interrupt();
            assertThatExceptionOfType(InterruptedException.class).isThrownBy(limiter::acquire);
            assertThat(Thread.interrupted()).isFalse();
            assertThat(limiter.peek().retryAfter().orElseThrow()).isBetween(ofMinutes(59), ofMinutes(60));
        }
    }

    @Test
    void aRealSleepOutlastsASpuriousWakeUp() throws InterruptedException {
        long startNanos = TimeSource.system().nanoTime();
        LockSupport.unpark(Thread.currentThread());
        TimeSource.system().sleep(20_000_000);
        assertThat(TimeSource.system().nanoTime() - startNanos).isGreaterThanOrEqualTo(20_000_000);
    }

    @ParameterizedTest
    @ValueSource(longs = {0, 50_000_000})
    void realTasksRunOnDaemonWorkers(long delayNanos) {
        long startNanos = System.nanoTime();
        var ran = new CompletableFuture<Thread>();
        assertThat(TimeSource.system()
                        .schedule(delayNanos, () -> ran.complete(Thread.currentThread()))
                        .isCancelled())
                .isFalse();
        assertThat(ran.join().getName()).isEqualTo("rate-limit-worker");
        assertThat(ran.join().isDaemon()).isTrue();
        assertThat(System.nanoTime() - startNanos).isGreaterThanOrEqualTo(delayNanos);
    }

    @Test
    void manualTasksRunInOrderAndAnyChainOfThemFitsTheStack() {
        var time = new ManualTimeSource();
        List<Integer> order = new ArrayList<>();
        List<Future<?>> alarms = IntStream.range(0, 9)
                .<Future<?>>mapToObj(i -> time.schedule(5, () -> order.add(i)))
                .toList();
        alarms.get(4).cancel(false);
        time.advance(ofNanos(5));
        assertThat(order).containsExactly(0, 1, 2, 3, 5, 6, 7, 8);

        var left = new AtomicInteger(100_000);
        assertThat(chain(time, left).isDone()).isTrue();
        assertThat(left).hasValue(0);
        assertThatIllegalArgumentException().isThrownBy(() -> time.advance(ofNanos(-1)));
    }

    private static Future<?> chain(TimeSource time, AtomicInteger left) {
        return time.schedule(0, () -> {
            if (left.decrementAndGet() > 0) {
                var unused = chain(time, left);
            }
        });
    }
}
