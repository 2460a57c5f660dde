package dev.ratelimit;

import static dev.ratelimit.RateLimit.perSecond;
import static dev.ratelimit.RateLimit.tokenBucket;
import static java.time.Duration.ofHours;
import static java.time.Duration.ofMillis;
import static java.time.Duration.ofNanos;
import static java.time.Duration.ofSeconds;
import static java.util.concurrent.CompletableFuture.failedFuture;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import dev.ratelimit.Decision.Reason;
import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;

/** The seam that integrations build on. */
class RateLimitStoreTest {
    private static final String KEY = "key";

    private final WatchedTime time = new WatchedTime();
    private final RateLimitStore store = RateLimitStore.inMemory(perSecond(10), 10, time);

    @Test
    void theAsynchronousStepsAreDoneAtOnceInMemory() {
        Decision grant = store.reserveAsync(KEY, null, 4, 0).getNow(null);
        assertThat(grant.remaining()).isEqualTo(6);
        assertThat(store.settleAsync(KEY, null, grant, 7)).isCompleted();
        assertThat(store.peekAsync(KEY, null, 1).getNow(null).remaining()).isEqualTo(3);
    }

    @Test
    void theShortcutTakesWhatAHeldKeyHasLeft() {
        store.reserve(KEY, null, 1, 0);
        time.manual.advance(ofSeconds(1));
        assertThat(store.tryTake(KEY, null, 11)).isFalse();
        assertThat(store.tryTake(KEY, null, 10)).isTrue();
        assertThat(store.tryTake(KEY, null, 1)).isFalse();
        assertThat(store.peek(KEY, null, 1).retryAfter()).contains(ofMillis(100));
    }

    @Test
    void aDecisionMadeByAStoreReportsItsFigures() {
        Decision grant = Decision.of(Reason.ALLOWED, perSecond(10), 2, 7, 30, 500, null);
        assertThat(grant.limit()).isEqualTo(perSecond(10));
        assertThat(grant.remaining()).isEqualTo(7);
        assertThat(grant.waited()).isEqualTo(ofNanos(30));
        assertThat(grant.resetAfter()).isEqualTo(ofNanos(500));

        Decision refusal = Decision.of(Reason.EXHAUSTED, perSecond(10), 2, 1, 30, 500, null);
        assertThat(refusal.retryAfter()).contains(ofNanos(30));
        assertThat(refusal.resetAfter()).isEqualTo(ofNanos(500));
    }

    @Test
    void aDecisionThatStandsForAnotherSettlesIt() {
        Decision original = store.reserve(KEY, null, 4, 0);
        store.settle(KEY, null, Decision.of(Reason.ALLOWED, perSecond(10), 4, 6, 0, 0, original), 1);
        store.settle(KEY, null, original, 9);
        assertThat(store.peek(KEY, null, 1).remaining()).isEqualTo(9);
    }

    @Test
    void aLimitThatChangesDuringASettleStaysChanged() {
        RateLimit upgraded = tokenBucket(1000, ofHours(1));
        Decision grant = store.reserve(KEY, tokenBucket(10, ofHours(1)), 1, 0);
        time.atNextReading = () -> store.reserve(KEY, upgraded, 990, 0);
        store.settle(KEY, null, grant, 3);
        assertThat(store.peek(KEY, upgraded, 1).remaining()).isEqualTo(7);
    }

    @Test
    void extraCostBringsAKeyBackButARefundDoesNot() {
        Decision overpaid = store.reserve(KEY, null, 2, 0);
        Decision underpaid = store.reserve(KEY, null, 1, 0);
        store.reset(KEY, null);
        store.settle(KEY, null, overpaid, 0);
        assertThat(store.keyCount()).isZero();
        store.settle(KEY, null, underpaid, 5);
        assertThat(store.peek(KEY, null, 1).remaining()).isEqualTo(6);
    }

    @Test
    void aKeyWithItsOwnLimitIsLeftAloneWhenTheStoresChanges() {
        store.reserve(KEY, perSecond(100), 90, 0);
        store.setLimit(perSecond(5));
        assertThat(store.peek(KEY, perSecond(100), 1).remaining()).isEqualTo(10);
    }

    @Test
    void aNewMaximumOfKeysAppliesAtOnce() {
        store.reserve(KEY, null, 1, 0);
        store.setMaxKeys(1);
        assertThat(store.reserve("new", null, 1, 0).reason()).isEqualTo(Reason.TOO_MANY_KEYS);
        store.setMaxKeys(2);
        assertThat(store.reserve("new", null, 1, 0).allowed()).isTrue();
    }

    @Test
    void aLimiterInFrontOfAStoreNeverWaitsUnlessAsked() {
        var limiter = new Front();
        assertThat(limiter.tryAcquire(10).allowed()).isTrue();
        assertThat(limiter.tryAcquire().retryAfter()).contains(ofMillis(100));
        assertThatIllegalArgumentException().isThrownBy(() -> limiter.tryAcquire(-1));
    }

    @Test
    void aStoresFailureReachesTheFuture() {
        var failure = new IOException("down");
        var limiter = new Front() {
            @Override
            protected CompletableFuture<Decision> reserveAsync(long permits, long maxWaitNanos) {
                return failedFuture(failure);
            }
        };
        assertThat(limiter.tryAcquireAsync(1, ofSeconds(1))
                        .handle((decision, thrown) -> thrown)
                        .getNow(null))
                .isSameAs(failure);
    }

    @Test
    void aCancelledWaitLeavesNoAlarmBehind() {
        var limiter = new Front();
        assertThat(limiter.tryAcquireAsync(10, ofSeconds(1))).isCompleted();
        limiter.tryAcquireAsync(1, ofSeconds(1)).cancel(false);
        assertThat(time.alarms).singleElement().matches(Future::isCancelled);
    }

    private class Front extends ReservingRateLimiter {
        Front() {
            super(time);
        }

        @Override
        protected Decision reserve(long permits, long maxWaitNanos) {
            return store.reserve(KEY, null, permits, maxWaitNanos);
        }

        @Override
        public Decision peek() {
            return store.peek(KEY, null, 1);
        }

        @Override
        public void settle(Decision grant, long actualPermits) {
            store.settle(KEY, null, grant, actualPermits);
        }

        @Override
        public void pause(Duration duration) {
            store.pause(KEY, null, duration);
        }

        @Override
        public RateLimit limit() {
            return store.limit();
        }

        @Override
        public void reset() {
            store.reset(KEY, null);
        }
    }
}
