package dev.ratelimit;

import java.util.List;
import java.util.concurrent.CompletableFuture;

/** Memory as a shared store that is some way off: it acts at once, and its answer comes later on a manual clock. */
class DelayedStore implements RateLimitStore {
    private final ManualTimeSource time;
    private final long delayNanos;
    int steps;

    DelayedStore(ManualTimeSource time, long delayNanos) {
        this.time = time;
        this.delayNanos = delayNanos;
    }

    @Override
    public CompletableFuture<List<Decision>> reserve(List<Claim> claims, long maxWaitNanos) {
        return delayed(MemoryStore.INSTANCE.reserve(claims, maxWaitNanos));
    }

    @Override
    public CompletableFuture<List<Decision>> peek(List<Claim> claims) {
        return delayed(MemoryStore.INSTANCE.peek(claims));
    }

    @Override
    public CompletableFuture<Void> apply(Allowance allowance, Change change) {
        return MemoryStore.INSTANCE.apply(allowance, change);
    }

    private <T> CompletableFuture<T> delayed(CompletableFuture<T> step) {
        steps++;
        CompletableFuture<T> answer = new CompletableFuture<>();
        var unused = time.schedule(delayNanos, () -> answer.complete(step.join()));
        return answer;
    }
}
