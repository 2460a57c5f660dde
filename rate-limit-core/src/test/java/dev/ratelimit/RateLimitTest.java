package dev.ratelimit;

import static dev.ratelimit.RateLimit.perSecond;
import static dev.ratelimit.RateLimit.slidingWindow;
import static dev.ratelimit.RateLimit.smoothBursty;
import static dev.ratelimit.RateLimit.smoothWarmingUp;
import static dev.ratelimit.RateLimit.tokenBucket;
import static java.time.Duration.ofDays;
import static java.time.Duration.ofHours;
import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.withinPercentage;

import java.time.Duration;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class RateLimitTest {
    @ParameterizedTest
    @ValueSource(doubles = {0, -1, Double.NaN, Double.NEGATIVE_INFINITY})
    void aRateMustBePositive(double rate) {
        assertThatIllegalArgumentException().isThrownBy(() -> perSecond(rate)).withMessageContaining("above zero");
        assertThatIllegalArgumentException().isThrownBy(() -> smoothBursty(rate));
        assertThatIllegalArgumentException().isThrownBy(() -> smoothWarmingUp(rate, ofSeconds(1)));
    }

    @Test
    void settingsOutOfRangeAreRefused() {
        long most = 1_000_000_000_000_000_000L;
        assertThat(tokenBucket(most, ofSeconds(1)).withBurst(most).permitsPerSecond())
                .isEqualTo(1e18);
        assertThatIllegalArgumentException().isThrownBy(() -> tokenBucket(most + 1, ofDays(1)));
        assertThatIllegalArgumentException().isThrownBy(() -> tokenBucket(0, ofSeconds(1)));
        assertThatIllegalArgumentException().isThrownBy(() -> slidingWindow(1, Duration.ZERO));
        assertThatIllegalArgumentException().isThrownBy(() -> slidingWindow(1, ofSeconds(-1)));
        assertThatIllegalArgumentException().isThrownBy(() -> slidingWindow(1, ofDays(365_000)));
        assertThatIllegalArgumentException().isThrownBy(() -> smoothWarmingUp(1, ofSeconds(-1)));
        assertThatIllegalArgumentException().isThrownBy(() -> perSecond(1).withBurst(0));
        assertThatIllegalArgumentException().isThrownBy(() -> perSecond(1).withBurst(most + 1));
        assertThatIllegalArgumentException()
                .isThrownBy(() -> slidingWindow(1, ofSeconds(1)).withBurst(2));
        assertThatIllegalArgumentException()
                .isThrownBy(() -> smoothWarmingUp(1, ofSeconds(1)).withBurst(2));
    }

    @Test
    void theDefaultBurstIsOnePeriodRoundedDown() {
        assertThat(Stream.of(
                        perSecond(0.1), perSecond(2.9), perSecond(10), tokenBucket(90, ofHours(1)), smoothBursty(2.5)))
                .extracting(RateLimit::burst)
                .containsExactly(1L, 2L, 10L, 90L, 2L);
        assertThat(smoothBursty(2.5).capacity()).isEqualTo(2.5);
    }

    @Test
    void aDoubleIsReadAsTheFractionThatWasMeant() {
        for (long seconds : new long[] {3, 7, 60, 3600, 86_400}) {
            for (long permits = 1; permits < 2000; permits++) {
                RateLimit limit = perSecond((double) permits / (double) seconds);
                assertThat(limit.permits() * seconds)
                        .isEqualTo(permits * limit.period().toSeconds());
            }
        }
        new Random(1)
                .doubles(5000, -7, 18)
                .map(power -> Math.pow(10, power))
                .forEach(
                        rate -> assertThat(perSecond(rate).permitsPerSecond()).isCloseTo(rate, withinPercentage(1e-7)));
    }

    @Test
    void isAValue() {
        assertThat(perSecond(1.0 / 60))
                .isEqualTo(tokenBucket(1, ofMinutes(1)))
                .hasSameHashCodeAs(tokenBucket(1, ofMinutes(1)));
        assertThat(perSecond(Double.MAX_VALUE)).isEqualTo(perSecond(Double.POSITIVE_INFINITY));
        assertThat(perSecond(2))
                .isNotEqualTo(perSecond(3).withBurst(2))
                .isNotEqualTo(perSecond(2).withBurst(3))
                .isNotEqualTo(slidingWindow(2, ofSeconds(1)))
                .doesNotHaveSameHashCodeAs(perSecond(3));
        assertThat(smoothWarmingUp(1, ofSeconds(1))).isNotEqualTo(smoothWarmingUp(1, ofSeconds(2)));
    }

    @Test
    void readsWell() {
        assertThat(Stream.of(
                                perSecond(2.5),
                                smoothBursty(5),
                                smoothBursty(5).withBurst(9),
                                smoothWarmingUp(2, ofSeconds(90)),
                                slidingWindow(5, ofMinutes(1)),
                                perSecond(Double.POSITIVE_INFINITY))
                        .map(RateLimit::toString))
                .containsExactly(
                        "token bucket, 5 per 2s, burst 2",
                        "smooth bursty, 5 per 1s",
                        "smooth bursty, 5 per 1s, burst 9",
                        "smooth warming up, 2 per 1s, warm-up 1m30s",
                        "sliding window, 5 per 1m",
                        "unlimited");
    }
}
