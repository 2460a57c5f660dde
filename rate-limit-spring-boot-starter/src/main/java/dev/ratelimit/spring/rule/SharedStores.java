package dev.ratelimit.spring.rule;

import dev.ratelimit.RateLimit;
import dev.ratelimit.RateLimitStore;
import dev.ratelimit.spring.rule.RateLimitProperties.OnStoreFailure;
import java.util.function.Supplier;

/** Makes the stores of limits that all instances share. */
public interface SharedStores {
    /**
     * Makes the store of one limit.
     *
     * @param id what the limit is called on every instance
     * @param local holds the limit, and decides while the shared store is down
     */
    RateLimitStore create(String id, RateLimitStore local, Supplier<OnStoreFailure> onFailure);

    /** Throws an {@link IllegalArgumentException} if the store cannot hold such a limit. */
    void check(RateLimit limit);

    /** Whether the shared store is answering. */
    boolean isUp();
}
