package dev.ratelimit.spring;

import dev.ratelimit.RateLimit;
import dev.ratelimit.RateLimiter;
import org.jspecify.annotations.Nullable;

/**
 * Hands out, for use in code, the same limiters that annotations and routes use. An unknown name is an
 * {@link IllegalArgumentException}.
 */
public interface RateLimiterRegistry {
    /** The allowance of calls that have no key. */
    RateLimiter limiter(String name);

    /** The allowance of one key, which is read as the value of {@link RateLimited#key} is. */
    RateLimiter limiter(String name, @Nullable Object key);

    /** Changes a limit on this instance, keeping usage. Keys with an override keep theirs. */
    void setLimit(String name, RateLimit limit);

    /** Forgets all usage of all limits, as between two tests. */
    void resetAll();
}
