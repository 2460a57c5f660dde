package dev.ratelimit;

import java.time.Duration;

/** One key of a store in memory. It holds no state itself, so it stays right when a rested key is dropped. */
class MemoryLimiter extends ReservingRateLimiter {
    final MemoryStore store;
    private final Object key;

    MemoryLimiter(MemoryStore store, Object key, TimeSource timeSource) {
        super(timeSource);
        this.store = store;
        this.key = key;
    }

    @Override
    protected Decision reserve(long permits, long maxWaitNanos) {
        return store.reserve(key, null, permits, maxWaitNanos);
    }

    @Override
    public Decision peek() {
        return store.peek(key, null, 1);
    }

    @Override
    public void settle(Decision grant, long actualPermits) {
        store.settle(key, null, grant, actualPermits).join();
    }

    @Override
    public void pause(Duration duration) {
        store.pause(key, null, duration);
    }

    @Override
    public RateLimit limit() {
        return store.limit();
    }

    @Override
    public void reset() {
        store.reset(key, null);
    }

    @Override
    public String toString() {
        return "RateLimiter(" + limit() + ")";
    }

    /** The only user of its store, and so the owner of the limit. */
    static final class Keyless extends MemoryLimiter implements ConfigurableRateLimiter {
        Keyless(MemoryStore store, TimeSource timeSource) {
            super(store, RateLimitStore.NO_KEY, timeSource);
        }

        @Override
        public void setLimit(RateLimit limit) {
            store.setLimit(limit);
        }
    }
}
