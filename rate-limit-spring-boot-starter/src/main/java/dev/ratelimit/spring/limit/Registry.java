package dev.ratelimit.spring.limit;

import dev.ratelimit.RateLimit;
import dev.ratelimit.RateLimiter;
import dev.ratelimit.spring.RateLimiterRegistry;
import org.jspecify.annotations.Nullable;

/** The limits, as applications see them. */
final class Registry implements RateLimiterRegistry {
    private final Limits limits;

    Registry(Limits limits) {
        this.limits = limits;
    }

    @Override
    public RateLimiter limiter(String name) {
        return new NamedLimiter(limits.get(name), null, limits.line());
    }

    @Override
    public RateLimiter limiter(String name, @Nullable Object key) {
        return new NamedLimiter(limits.get(name), Keys.text(key), limits.line());
    }

    @Override
    public void setLimit(String name, RateLimit limit) {
        limits.get(name).setLimit(limit);
    }

    @Override
    public void resetAll() {
        limits.all().forEach(limit -> limit.live().resetAll());
    }
}
