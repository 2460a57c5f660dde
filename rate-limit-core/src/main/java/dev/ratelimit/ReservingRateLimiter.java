package dev.ratelimit;

import static java.util.concurrent.CompletableFuture.completedFuture;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;

/** The waiting half of a limiter, for those who put one in front of a {@link RateLimitStore} of their own. */
public abstract class ReservingRateLimiter implements RateLimiter {
    private final TimeSource timeSource;

    /** Waits on the given clock. */
    protected ReservingRateLimiter(TimeSource timeSource) {
        this.timeSource = timeSource;
    }

    /** Books the permits for a start at most {@code maxWaitNanos} away, without sleeping. */
    protected abstract Decision reserve(long permits, long maxWaitNanos);

    /** Like {@link #reserve}, without blocking on the store. */
    protected CompletableFuture<Decision> reserveAsync(long permits, long maxWaitNanos) {
        return completedFuture(reserve(permits, maxWaitNanos));
    }

    @Override
    public Decision tryAcquire(long permits) {
        return reserve(checked(permits), 0);
    }

    @Override
    public final Decision tryAcquire(long permits, Duration maxWait) throws InterruptedException {
        Decision decision = reserve(checked(permits), Saturating.toNanos(maxWait));
        long waitNanos = decision.waitNanos();
        if (waitNanos > 0) {
            timeSource.sleep(waitNanos);
        }
        return decision;
    }

    @Override
    @SuppressWarnings("FutureReturnValueIgnored") // Every outcome reaches the returned future.
    public final CompletableFuture<Decision> tryAcquireAsync(long permits, Duration maxWait) {
        CompletableFuture<Decision> result = new CompletableFuture<>();
        reserveAsync(checked(permits), Saturating.toNanos(maxWait)).whenComplete((decision, failure) -> {
            if (failure != null) {
                result.completeExceptionally(failure);
            } else if (decision.waitNanos() == 0) {
                result.complete(decision);
            } else {
                Future<?> alarm = timeSource.schedule(decision.waitNanos(), () -> result.complete(decision));
                result.whenComplete((granted, cancelled) -> alarm.cancel(false));
            }
        });
        return result;
    }

    static long checked(long permits) {
        if (permits < 0) {
            throw new IllegalArgumentException("permits must not be negative, but is " + permits);
        }
        return permits;
    }
}
