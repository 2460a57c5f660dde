package dev.ratelimit.spring.rule;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;
import static java.util.concurrent.CompletableFuture.completedFuture;

import dev.ratelimit.TimeSource;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * Tries to get all of a call's permits, or none.
 *
 * <p>One limit is simply reserved, and the call then waits for its turn. Several cannot be: permits booked on one would
 * go stale during a longer wait for another. So a stack peeks at all, takes each without waiting, undoes that if it lost a
 * race, and holds nothing while it waits to try again. A race may refuse needlessly, but never admits too much.
 *
 * <p>Each step returns null when it is over, or a future while a remote store is still answering.
 */
final class Attempt {
    final Admission admission;
    private final List<Claim> claims;
    final boolean blocking;
    private final TimeSource time;
    private final Claim lead;
    private final boolean stacked;

    private boolean hasWaited;
    private long firstWaitAtNanos;
    private @Nullable Claim blocker;
    private long waitNanos;

    Attempt(List<Claim> claims, Admission admission, boolean blocking, TimeSource time) {
        this.claims = claims;
        this.admission = admission;
        this.blocking = blocking;
        this.time = time;
        Claim lastEnforced = claims.get(0);
        int enforced = 0;
        for (Claim claim : claims) {
            if (!claim.dryRun) {
                lastEnforced = claim;
                enforced++;
            }
        }
        this.lead = lastEnforced;
        this.stacked = enforced > 1;
    }

    /** The claim to wait for before trying again, or null if the call is decided. */
    @Nullable
    Claim blocker() {
        return blocker;
    }

    /** How long until the blocker would pass or, if decided, until the call may start. */
    long waitNanos() {
        return waitNanos;
    }

    /** How much longer the call may wait for its blocker. */
    long patienceNanos() {
        return requireNonNull(blocker).maxWaitNanos - waitedNanos();
    }

    String limitName() {
        return requireNonNullElse(blocker, lead).rule.limit().name();
    }

    @Nullable
    CompletableFuture<?> run() {
        blocker = null;
        waitNanos = 0;
        if (stacked) {
            return then(askEach(false, claim -> claim.peek(blocking)), this::takeAll);
        }
        return then(askEach(false, claim -> claim.reserve(claim.maxWaitNanos, blocking)), this::conclude);
    }

    private @Nullable CompletableFuture<?> takeAll() {
        return longestRefused() != null
                ? conclude()
                : then(askEach(false, claim -> claim.reserve(0, blocking)), this::undoIfLost);
    }

    private @Nullable CompletableFuture<?> undoIfLost() {
        return longestRefused() == null
                ? conclude()
                : then(askEach(false, claim -> claim.settle(0, blocking)), this::conclude);
    }

    private @Nullable CompletableFuture<?> conclude() {
        Claim refused = longestRefused();
        if (refused == null) {
            // Limits on a dry run see only the calls that the others admit, and hold nothing up.
            return then(askEach(true, claim -> claim.reserve(claim.maxWaitNanos, blocking)), this::admit);
        }
        if (stacked && canOutwaitEveryRefusal()) {
            blocker = refused;
            waitNanos = refused.retryNanos();
            firstWaitAtNanos = hasWaited ? firstWaitAtNanos : time.nanoTime();
            hasWaited = true;
        } else {
            admission.refuse(refused);
        }
        return null;
    }

    private @Nullable CompletableFuture<?> admit() {
        waitNanos = lead.dryRun ? 0 : lead.decision().waited().toNanos();
        admission.admit(waitNanos + waitedNanos());
        return null;
    }

    private @Nullable Claim longestRefused() {
        Claim longest = null;
        for (Claim claim : claims) {
            if (!claim.dryRun && !claim.isAllowed() && (longest == null || claim.retryNanos() > longest.retryNanos())) {
                longest = claim;
            }
        }
        return longest;
    }

    private boolean canOutwaitEveryRefusal() {
        long waitedNanos = waitedNanos();
        for (Claim claim : claims) {
            if (!claim.dryRun && !claim.isAllowed()) {
                long retryNanos = claim.retryNanos();
                if (retryNanos == Long.MAX_VALUE || retryNanos > claim.maxWaitNanos - waitedNanos) {
                    return false;
                }
            }
        }
        return true;
    }

    private long waitedNanos() {
        return hasWaited ? time.nanoTime() - firstWaitAtNanos : 0;
    }

    private @Nullable CompletableFuture<?> askEach(boolean dryRun, Question question) {
        CompletableFuture<?> all = null;
        for (Claim claim : claims) {
            CompletableFuture<?> pending = claim.dryRun == dryRun ? question.ask(claim) : null;
            if (pending != null) {
                all = all == null ? pending : CompletableFuture.allOf(all, pending);
            }
        }
        return all;
    }

    private @Nullable CompletableFuture<?> then(@Nullable CompletableFuture<?> pending, Step next) {
        if (pending == null) {
            return next.run();
        }
        if (pending.isDone()) {
            pending.join();
            return next.run();
        }
        return pending.thenCompose(answered -> {
            CompletableFuture<?> more = next.run();
            return more == null ? completedFuture(null) : CompletableFuture.allOf(more);
        });
    }

    private interface Question {
        @Nullable
        CompletableFuture<?> ask(Claim claim);
    }

    private interface Step {
        @Nullable
        CompletableFuture<?> run();
    }
}
