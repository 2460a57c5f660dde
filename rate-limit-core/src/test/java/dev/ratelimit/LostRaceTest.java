package dev.ratelimit;

import static dev.ratelimit.RateLimit.perSecond;
import static dev.ratelimit.RateLimit.slidingWindow;
import static dev.ratelimit.RateLimit.smoothWarmingUp;
import static dev.ratelimit.RateLimit.tokenBucket;
import static java.time.Duration.ofHours;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import dev.ratelimit.contract.OneLimit;
import java.time.Duration;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** A rival call gets in after a step has read its state, so the step must start again. */
class LostRaceTest {
    private final WatchedTime time = new WatchedTime();

    static Stream<RateLimit> tenAnHour() {
        return Stream.of(tokenBucket(10, ofHours(1)), slidingWindow(10, ofHours(1)));
    }

    @ParameterizedTest
    @MethodSource("tenAnHour")
    void aGrantCountsItsRival(RateLimit limit) throws InterruptedException {
        var limiter = RateLimiter.create(limit, time);
        time.atNextReading = limiter::tryAcquire;
        assertThat(limiter.tryAcquire(2).remaining()).isEqualTo(7);
        time.atNextReading = limiter::tryAcquire;
        assertThat(limiter.tryAcquire(2, ofSeconds(1)).remaining()).isEqualTo(4);
    }

    @ParameterizedTest
    @MethodSource("tenAnHour")
    void theShortcutTakesNothing(RateLimit limit) {
        var store = OneLimit.inMemory(limit, 1, time);
        store.reserve("key", null, 1, 0);
        time.atNextReading = () -> store.reserve("key", null, 9, 0);
        assertThat(store.tryTake("key", 1)).isFalse();
    }

    @ParameterizedTest
    @MethodSource("tenAnHour")
    void aSettleIsNotLost(RateLimit limit) {
        var limiter = RateLimiter.create(limit, time);
        Decision overpaid = limiter.tryAcquire(4);
        time.atNextReading = limiter::tryAcquire;
        limiter.settle(overpaid, 1);
        assertThat(limiter.peek().remaining()).isEqualTo(8);

        Decision underpaid = limiter.tryAcquire();
        time.atNextReading = limiter::tryAcquire;
        limiter.settle(underpaid, 3);
        assertThat(limiter.peek().remaining()).isEqualTo(4);
    }

    @ParameterizedTest
    @MethodSource("tenAnHour")
    void aPauseAndAResetAreNotLost(RateLimit limit) {
        var limiter = RateLimiter.create(limit, time);
        time.atNextReading = limiter::tryAcquire;
        limiter.reset();
        assertThat(limiter.peek().remaining()).isEqualTo(10);

        time.atNextReading = limiter::tryAcquire;
        limiter.pause(ofSeconds(30));
        assertThat(limiter.peek().retryAfter()).contains(ofSeconds(30));
        time.manual.advance(ofSeconds(30));
        assertThat(limiter.peek().remaining()).isEqualTo(9);
    }

    @ParameterizedTest
    @MethodSource("tenAnHour")
    void theExtraCostOfAnOldGrantIsNotLost(RateLimit limit) {
        var limiter = RateLimiter.create(limit, time);
        Decision old = limiter.tryAcquire(10);
        assertThat(old.resetAfter()).isEqualTo(ofHours(1));
        time.manual.advance(ofHours(1));
        time.atNextReading = limiter::tryAcquire;
        limiter.settle(old, 13);
        assertThat(limiter.peek().remaining()).isEqualTo(6);
    }

    @Test
    void aWindowsRefusalIsNotJudgedByTheOldLimit() {
        var limiter = RateLimiter.create(slidingWindow(1, ofHours(1)), time);
        limiter.tryAcquire();
        time.atNextReading = () -> limiter.setLimit(slidingWindow(2, ofHours(1)));
        assertThat(limiter.tryAcquire().allowed()).isTrue();
    }

    @Test
    void aKeyThatItsRivalAddedIsNotOneTooMany() {
        var store = OneLimit.inMemory(perSecond(10), 1, time);
        time.atNextReading = () -> store.reserve("key", null, 1, 0);
        assertThat(store.reserve("key", null, 1, 0).remaining()).isEqualTo(8);
    }

    @Test
    void warmingUpLetsOnlyOneOfTwoGo() {
        var limiter = RateLimiter.create(smoothWarmingUp(1, Duration.ZERO), time);
        time.atNextReading = limiter::tryAcquire;
        assertThat(limiter.tryAcquire().retryAfter()).contains(ofSeconds(1));
    }

    @Test
    void warmingUpStillRefunds() {
        var limiter = RateLimiter.create(smoothWarmingUp(1, Duration.ZERO), time);
        Decision earlier = limiter.tryAcquire();
        time.manual.advance(ofSeconds(1));
        Decision last = limiter.tryAcquire(5);
        time.atNextReading = () -> limiter.settle(earlier, 0);
        limiter.settle(last, 2);
        assertThat(limiter.peek().retryAfter()).contains(ofSeconds(2));
    }
}
