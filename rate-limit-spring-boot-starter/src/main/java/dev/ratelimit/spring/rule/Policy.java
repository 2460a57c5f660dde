package dev.ratelimit.spring.rule;

import dev.ratelimit.RateLimit;
import dev.ratelimit.spring.rule.RateLimitProperties.OnStoreFailure;
import dev.ratelimit.spring.rule.RateLimitProperties.Store;
import java.time.Duration;
import java.util.Map;

/**
 * Everything that annotations and properties say of one limit, merged. It is replaced whole on a refresh.
 *
 * @param limit the configured limit, which code or an operator may have changed since
 * @param overrides the limits of single keys
 * @param enabled whether the limit applies
 * @param dryRun whether refusals are only counted
 * @param maxWaits how long a call may wait, by what its annotation says of that, which is empty if unset
 * @param maxKeys the most keys held in memory
 * @param httpStatus the status of a refusal
 * @param store where usage is kept
 * @param onStoreFailure what happens while a shared store is down
 */
public record Policy(
        RateLimit limit,
        Map<String, RateLimit> overrides,
        boolean enabled,
        boolean dryRun,
        Map<String, Duration> maxWaits,
        long maxKeys,
        int httpStatus,
        Store store,
        OnStoreFailure onStoreFailure) {}
