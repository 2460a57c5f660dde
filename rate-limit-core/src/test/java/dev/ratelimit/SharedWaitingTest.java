package dev.ratelimit;

import static java.time.Duration.ofMillis;

import dev.ratelimit.contract.FarStore;
import dev.ratelimit.contract.SharedWaitingContract;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;

/** The line's dealings with a shared store, which here is memory that all instances reach a millisecond away. */
class SharedWaitingTest extends SharedWaitingContract {
    private final Map<String, LiveLimit> heldById = new HashMap<>();

    @Override
    protected RateLimitStore backend() {
        return RateLimitStore.guarding(new FarStore(new Shared(), time, ofMillis(1)), time);
    }

    private final class Shared implements RateLimitStore {
        @Override
        public CompletableFuture<List<Decision>> reserve(List<Claim> claims, long maxWaitNanos) {
            return MemoryStore.INSTANCE
                    .reserve(held(claims), maxWaitNanos)
                    .thenApply(all -> all.stream().map(this::foreign).toList());
        }

        @Override
        public CompletableFuture<List<Decision>> peek(List<Claim> claims, long maxWaitNanos) {
            return MemoryStore.INSTANCE.peek(held(claims), maxWaitNanos);
        }

        @Override
        public CompletableFuture<Void> apply(Allowance allowance, Change change) {
            return change instanceof Change.Settle settle
                    ? held(allowance).settleAsync(((Receipt) settle.receipt()).grant, settle.actualPermits())
                    : MemoryStore.INSTANCE.apply(held(allowance), change);
        }

        /** With a receipt that the stand-in cannot take for its own. */
        private Decision foreign(Decision own) {
            return !own.allowed()
                    ? own
                    : Decision.of(
                            own.reason(),
                            own.limit(),
                            own.permits(),
                            own.remaining(),
                            own.waitNanos(),
                            own.resetAfter().toNanos(),
                            new Receipt(own));
        }

        private List<Claim> held(List<Claim> claims) {
            return claims.stream()
                    .map(claim -> new Claim(held(claim.allowance()), claim.permits(), 0, claim.permitsAhead()))
                    .toList();
        }

        private Allowance held(Allowance allowance) {
            return heldById.computeIfAbsent(allowance.owner.id(), id -> MemoryLimiter.newLimit(allowance.limit(), time))
                    .allowance(allowance.key, allowance.limit());
        }
    }

    private record Receipt(Decision grant) {}
}
