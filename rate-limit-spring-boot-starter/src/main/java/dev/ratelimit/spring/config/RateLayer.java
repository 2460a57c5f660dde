package dev.ratelimit.spring.config;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import dev.ratelimit.Algorithm;
import dev.ratelimit.RateLimit;
import dev.ratelimit.spring.config.RateLimitProperties.Rate;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What one source says of a rate, and how it combines with the sources below it.
 *
 * @param respelled whether settings were dropped, because a source below spelled the rate the other way
 */
record RateLayer(String where, Rate rate, boolean respelled) {
    RateLayer(String where, Rate rate) {
        this(where, rate, false);
    }

    /** Combines layers, highest first, setting by setting. */
    static RateLayer merge(String where, List<RateLayer> layers) {
        RateLayer merged = new RateLayer(where, Rate.UNSET);
        for (int i = layers.size() - 1; i >= 0; i--) {
            merged = layers.get(i).over(merged);
        }
        return merged;
    }

    boolean statesRate() {
        return rate.permitsPerSecond() != null || (rate.permits() != null && rate.per() != null);
    }

    RateLimit toLimit() {
        if (!statesRate()) {
            throw new InvalidRateLimitException(
                    where,
                    countsPerPeriod() ? "permits and per need each other" : "no rate is given",
                    "Set permits-per-second, or permits and per");
        }
        Algorithm algorithm = requireNonNullElse(rate.algorithm(), defaultAlgorithm());
        if ((rate.warmup() != null) != (algorithm == Algorithm.SMOOTH_WARMING_UP)) {
            throw rate.warmup() == null
                    ? new InvalidRateLimitException(where, algorithm + " needs a warmup", "Set one, such as 10s")
                    : new InvalidRateLimitException(
                            where,
                            algorithm + " has no use for warmup",
                            "Remove it, or choose the algorithm SMOOTH_WARMING_UP");
        }
        if (rate.burst() != null && algorithm != Algorithm.TOKEN_BUCKET && algorithm != Algorithm.SMOOTH_BURSTY) {
            throw new InvalidRateLimitException(
                    where,
                    algorithm + " has no use for burst",
                    "Remove it, or choose the algorithm TOKEN_BUCKET or SMOOTH_BURSTY");
        }
        try {
            RateLimit limit = withAlgorithm(algorithm);
            return rate.burst() == null ? limit : limit.withBurst(rate.burst());
        } catch (IllegalArgumentException e) {
            throw new InvalidRateLimitException(where, String.valueOf(e.getMessage()), "Correct the value");
        }
    }

    private RateLayer over(RateLayer lower) {
        boolean perSecond = rate.permitsPerSecond() != null;
        if (perSecond && countsPerPeriod()) {
            throw new InvalidRateLimitException(
                    where, "it states two rates", "Keep either permits-per-second, or permits and per");
        }
        if (perSecond ? lower.countsPerPeriod() : (countsPerPeriod() && lower.rate.permitsPerSecond() != null)) {
            return new RateLayer(where, rate, true);
        }
        Rate below = lower.rate;
        return new RateLayer(
                below.equals(Rate.UNSET) || where.equals(lower.where) ? where : where + " over " + lower.where,
                new Rate(
                        first(rate.permitsPerSecond(), below.permitsPerSecond()),
                        first(rate.permits(), below.permits()),
                        first(rate.per(), below.per()),
                        first(rate.algorithm(), below.algorithm()),
                        first(rate.burst(), below.burst()),
                        first(rate.warmup(), below.warmup())),
                lower.respelled);
    }

    private boolean countsPerPeriod() {
        return rate.permits() != null || rate.per() != null;
    }

    private Algorithm defaultAlgorithm() {
        if (countsPerPeriod()) {
            return Algorithm.SLIDING_WINDOW;
        }
        return rate.warmup() == null ? Algorithm.TOKEN_BUCKET : Algorithm.SMOOTH_WARMING_UP;
    }

    private RateLimit withAlgorithm(Algorithm algorithm) {
        RateLimit bucket = rate.permitsPerSecond() != null
                ? RateLimit.perSecond(rate.permitsPerSecond())
                : RateLimit.tokenBucket(requireNonNull(rate.permits()), requireNonNull(rate.per()));
        if (Double.isInfinite(bucket.permitsPerSecond()) && algorithm == Algorithm.SLIDING_WINDOW) {
            return bucket;
        }
        return switch (algorithm) {
            case TOKEN_BUCKET -> bucket;
            case SMOOTH_BURSTY -> RateLimit.smoothBursty(bucket.permitsPerSecond());
            case SMOOTH_WARMING_UP ->
                RateLimit.smoothWarmingUp(bucket.permitsPerSecond(), requireNonNull(rate.warmup()));
            case SLIDING_WINDOW -> {
                // Is 2.5 a second 5 in any two seconds, or 2 in any 800 ms?
                if (bucket.burst() != bucket.permits()) {
                    throw new InvalidRateLimitException(
                            where,
                            "a window cannot hold a fraction of a permit",
                            "State the rate with permits and per");
                }
                yield RateLimit.slidingWindow(bucket.permits(), bucket.period());
            }
        };
    }

    private static <T> @Nullable T first(@Nullable T upper, @Nullable T lower) {
        return upper != null ? upper : lower;
    }
}
