package dev.ratelimit.spring.rule;

import dev.ratelimit.RateLimit;
import dev.ratelimit.RateLimiter;
import dev.ratelimit.spring.RateLimiterRegistry;
import org.jspecify.annotations.Nullable;

/** The limits, as applications see them. */
public final class Registry implements RateLimiterRegistry {
    private final Limits limits;

    /** Hands out these limits. */
    public Registry(Limits limits) {
        this.limits = limits;
    }

    @Override
    public RateLimiter limiter(String name) {
        return limits.get(name).limiter(null);
    }

    @Override
    public RateLimiter limiter(String name, @Nullable Object key) {
        return limits.get(name).limiter(Keys.text(key));
    }

    @Override
    public void setLimit(String name, RateLimit limit) {
        limits.get(name).store().setLimit(limit);
    }

    @Override
    public void resetAll() {
        limits.all().forEach(limit -> limit.store().resetAll());
    }
}
