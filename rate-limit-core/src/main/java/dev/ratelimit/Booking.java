package dev.ratelimit;

import java.util.List;
import java.util.stream.Stream;

/**
 * Permits that a queue has got from the store, for a start at a time on the clock of the {@link Queues}. They are for the first waiter
 * that they fit, who need not be the one that they were asked for.
 */
record Booking(List<Claim> claims, List<Decision> grants, long startNanos) {
    static Booking of(List<Claim> claims, List<Decision> grants, long nowNanos) {
        long waitNanos = grants.stream().mapToLong(Decision::waitNanos).max().orElse(0);
        return new Booking(claims, grants, Saturating.add(nowNanos, waitNanos));
    }

    /** Whether the waiter wants all of this, and can wait for it. It may want more. */
    boolean fits(Waiter waiter, long nowNanos, long marginNanos) {
        for (Claim claim : claims) {
            int index = Stacks.indexOf(claim.allowance(), waiter.claims);
            if (index < 0 || waiter.claims.get(index).permits() != claim.permits()) {
                return false;
            }
        }
        return (!claims.isEmpty() || waiter.enforcedClaims().isEmpty())
                && startNanos <= Math.max(nowNanos, Saturating.add(waiter.latestStartNanos(), marginNanos));
    }

    List<Claim> missingFor(Waiter waiter) {
        if (claims.size() == waiter.claims.size()) {
            return List.of();
        }
        List<Claim> missing = waiter.enforcedClaims();
        missing.removeIf(claim -> Stacks.indexOf(claim.allowance(), claims) >= 0);
        return missing;
    }

    Booking with(Booking rest) {
        return new Booking(
                Stream.concat(claims.stream(), rest.claims.stream()).toList(),
                Stream.concat(grants.stream(), rest.grants.stream()).toList(),
                startNanos);
    }

    @SuppressWarnings("FutureReturnValueIgnored") // Later steps follow it in order.
    void giveBack() {
        Stacks.giveBack(claims, grants);
    }
}
