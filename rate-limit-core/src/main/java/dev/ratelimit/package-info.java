/**
 * The engine. Describe a limit with {@link dev.ratelimit.RateLimit}, then enforce it with a
 * {@link dev.ratelimit.RateLimiter} or, for each user or tenant, a {@link dev.ratelimit.KeyedRateLimiter}.
 */
@NullMarked
package dev.ratelimit;

import org.jspecify.annotations.NullMarked;
