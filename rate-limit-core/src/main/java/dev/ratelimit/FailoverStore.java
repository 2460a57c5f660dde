package dev.ratelimit;

import dev.ratelimit.Decision.Reason;
import dev.ratelimit.RateLimitStore.OnFailure;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;

/** Answers for a shared store while that does not, as each limit's {@link OnFailure} says. Memory is the stand-in. */
final class FailoverStore implements RateLimitStore {
    private final RateLimitStore shared;

    FailoverStore(RateLimitStore shared) {
        this.shared = shared;
    }

    @Override
    public CompletableFuture<List<Decision>> reserve(List<Claim> claims, long maxWaitNanos) {
        return orStandIn(shared.reserve(claims, maxWaitNanos), claims, maxWaitNanos, true);
    }

    @Override
    public CompletableFuture<List<Decision>> peek(List<Claim> claims, long maxWaitNanos) {
        return orStandIn(shared.peek(claims, maxWaitNanos), claims, maxWaitNanos, false);
    }

    @Override
    public CompletableFuture<Void> apply(Allowance allowance, Change change) {
        MemoryUsage standIn = allowance.owner.memory;
        if (!(change instanceof Change.Settle settle)) {
            // The stand-in hears of it too, so that a pause holds through an outage.
            standIn.apply(allowance, change);
            return shared.apply(allowance, change).exceptionally(down -> null);
        }
        if (settle.receipt() instanceof State || settle.receipt() instanceof GrantLog) {
            return MemoryStore.INSTANCE.apply(allowance, settle);
        }
        return shared.apply(allowance, settle).exceptionally(down -> {
            // The stand-in does not know the grant, so it counts any extra cost and refunds nothing.
            standIn.apply(allowance, settle);
            return null;
        });
    }

    @Override
    public int partOf(Allowance allowance) {
        return shared.partOf(allowance);
    }

    private static CompletableFuture<List<Decision>> orStandIn(
            CompletableFuture<List<Decision>> answer, List<Claim> claims, long maxWaitNanos, boolean taking) {
        return answer.isDone() && !answer.isCompletedExceptionally()
                ? answer
                : answer.exceptionally(down -> standIn(claims, maxWaitNanos, taking));
    }

    private static List<Decision> standIn(List<Claim> claims, long maxWaitNanos, boolean taking) {
        List<OnFailure> policies = claims.stream()
                .map(claim -> claim.allowance().owner.onStoreFailure)
                .toList();
        List<Claim> local = IntStream.range(0, claims.size())
                .filter(i -> policies.get(i) == OnFailure.LOCAL)
                .mapToObj(claims::get)
                .toList();
        Iterator<Decision> locally = local.isEmpty()
                ? Collections.emptyIterator()
                : MemoryStore.decide(local, maxWaitNanos, taking && !policies.contains(OnFailure.REJECT))
                        .iterator();
        List<Decision> decisions = new ArrayList<>();
        for (Claim claim : claims) {
            decisions.add(
                    switch (policies.get(decisions.size())) {
                        case LOCAL -> locally.next();
                        case REJECT -> Decision.refusal(Reason.STORE_UNAVAILABLE, claim);
                        case ALLOW -> Decision.free(claim);
                    });
        }
        return decisions;
    }
}
