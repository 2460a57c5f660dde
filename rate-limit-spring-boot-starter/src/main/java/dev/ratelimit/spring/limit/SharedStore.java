package dev.ratelimit.spring.limit;

import dev.ratelimit.RateLimit;
import dev.ratelimit.RateLimitStore;

/** A store that all instances share. */
public interface SharedStore extends RateLimitStore {
    /** Throws an {@link IllegalArgumentException} if the store cannot hold such a limit. */
    void check(RateLimit limit);

    /** Whether it is answering. */
    boolean isUp();
}
