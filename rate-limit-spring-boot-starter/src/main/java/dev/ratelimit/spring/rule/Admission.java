package dev.ratelimit.spring.rule;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.CompletableFuture.completedFuture;

import dev.ratelimit.spring.RateLimitExceededException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** How a call came out: refused, or admitted and perhaps still to be settled. */
public final class Admission {
    /** Admitted, with nothing left to do. */
    static final Admission FREE = new Admission(List.of(), new Object[0], null, false);

    private final List<Claim> claims;
    private final @Nullable Object[] arguments;
    private final @Nullable HttpCall request;
    private final boolean reporting;
    private @Nullable Claim refused;

    Admission(List<Claim> claims, @Nullable Object[] arguments, @Nullable HttpCall request, boolean reporting) {
        this.claims = claims;
        this.arguments = arguments;
        this.request = request;
        this.reporting = reporting;
    }

    /** Whether the call may go ahead. */
    public boolean isAdmitted() {
        return refused == null;
    }

    /** The rule that refused; of several, the one with the longest wait. */
    public Rule refusingRule() {
        return requireNonNull(refused).rule;
    }

    /** The refusal, for a call that was not admitted. */
    public RateLimitExceededException refusal() {
        return new RateLimitExceededException(
                refusingRule().limit().name(), requireNonNull(refused).decision());
    }

    /** The refusal, for a blocking call that is about to throw it. */
    public RateLimitExceededException refusalToThrow() {
        RateLimitExceededException refusal = refusal();
        if (reporting && request != null) {
            request.threw(refusal);
        }
        return refusal;
    }

    /** Whether the result of the call decides a cost. */
    public boolean needsSettling() {
        for (int i = 0; i < claims.size(); i++) {
            if (claims.get(i).rule.actualCost() != null) {
                return true;
            }
        }
        return false;
    }

    /** Corrects the costs after a normal return. */
    public void settle(@Nullable Object result) {
        settle(result, true).join();
    }

    /** Like {@link #settle}, without blocking. */
    public CompletableFuture<Void> settleAsync(@Nullable Object result) {
        return settle(result, false);
    }

    private CompletableFuture<Void> settle(@Nullable Object result, boolean blocking) {
        CompletableFuture<Void> all = completedFuture(null);
        for (Claim claim : claims) {
            CallExpression actualCost = claim.rule.actualCost();
            CompletableFuture<?> pending =
                    actualCost == null ? null : claim.settle(actualCost.permits(arguments, request, result), blocking);
            all = pending == null ? all : CompletableFuture.allOf(all, pending);
        }
        return all;
    }

    /** Counts an admitted call, and tells the client where it stands. */
    void admit(long waitedNanos) {
        for (Claim claim : claims) {
            if (claim.isAllowed()) {
                claim.rule.limit().counts().countAllowed(claim.dryRun ? 0 : waitedNanos);
            } else {
                claim.rule.limit().recordRefusal(claim.decision(), true);
            }
            report(claim);
        }
    }

    void refuse(Claim longest) {
        refused = longest;
        for (Claim claim : claims) {
            if (!claim.dryRun && !claim.isAllowed()) {
                claim.rule.limit().recordRefusal(claim.decision(), false);
            }
            report(claim);
        }
    }

    // Not on a dry run: clients that heed the headers would slow down.
    private void report(Claim claim) {
        if (reporting && request != null && !claim.dryRun) {
            request.report(claim.rule.limit(), claim.decision());
        }
    }
}
