package dev.ratelimit.spring.call;

import static java.util.Objects.requireNonNull;

import dev.ratelimit.Claim;
import dev.ratelimit.Decision;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** What one rule asks of its limit for one call, and the answer. */
final class Charge {
    final Rule rule;
    final Claim claim;
    final boolean dryRun;

    /** Null until it is decided. */
    @Nullable
    Decision decision;

    /** In place of the decision on a dry run, which no call waits for. */
    @Nullable
    CompletableFuture<Decision> trial;

    Charge(Rule rule, Claim claim, boolean dryRun) {
        this.rule = rule;
        this.claim = claim;
        this.dryRun = dryRun;
    }

    Decision decision() {
        return requireNonNull(decision);
    }

    /** How long until it would pass: zero if it is allowed, and the maximum if waiting cannot help. */
    long retryNanos() {
        return decision().allowed()
                ? 0
                : decision().retryAfter().map(Duration::toNanos).orElse(Long.MAX_VALUE);
    }

    CompletableFuture<Void> settle(long actualPermits) {
        return trial == null
                ? claim.allowance().settleAsync(decision(), actualPermits)
                : trial.thenCompose(tried -> claim.allowance().settleAsync(tried, actualPermits));
    }
}
