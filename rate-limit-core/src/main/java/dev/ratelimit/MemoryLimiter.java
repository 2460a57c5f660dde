package dev.ratelimit;

import java.time.Duration;
import org.jspecify.annotations.Nullable;

/** One key of a store in memory. */
class MemoryLimiter extends ReservingRateLimiter {
    final MemoryStore store;
    private final Object key;
    private final TimeSource timeSource;
    private final long originNanos;

    // Saves the look-up. State that has been dropped or replaced stays seized, so a stale one is never used.
    private @Nullable State known;

    MemoryLimiter(MemoryStore store, Object key) {
        super(store.timeSource);
        this.store = store;
        this.key = key;
        this.timeSource = store.timeSource;
        this.originNanos = store.originNanos;
        this.known = store.stateUnderLimit(key);
    }

    /**
     * The plain case of {@link MemoryStore#reserve}. It is small enough for the JIT to inline, and then a caller who reads
     * only the verdict pays for no decision and none of its figures.
     */
    @Override
    public Decision tryAcquire(long permits) {
        State state = known != null ? known : store.stateUnderLimit(key);
        for (int lostAttempts = 0; state != null; lostAttempts++) {
            Pace pace = state.pace;
            long word = state.word();
            long nowNanos = timeSource.nanoTime() - originNanos;
            if (word != State.SEIZED) {
                if (!pace.isPlain(permits, nowNanos)) {
                    break;
                }
                long nowTicks = pace.ticksAt(nowNanos);
                long costTicks = permits * pace.permitTicks;
                long startTicks = state.startTicks(word, nowTicks, costTicks);
                boolean allowed = startTicks == nowTicks;
                long spareTicks = state.spareTicks(word, nowTicks) - (allowed ? costTicks : 0);
                long restedTicks =
                        allowed ? state.charge(word, nowTicks, nowTicks, costTicks) : state.chargeNothing(word);
                if (restedTicks != State.LOST) {
                    return new Decision(
                            allowed ? Decision.Reason.ALLOWED : Decision.Reason.EXHAUSTED,
                            pace,
                            permits,
                            nowNanos,
                            startTicks,
                            spareTicks,
                            restedTicks,
                            allowed ? state.ledger() : null);
                }
            }
            Backoff.after(lostAttempts);
            state = store.stateUnderLimit(key);
            if (state != known) {
                known = state;
            }
        }
        return store.reserve(key, null, checked(permits), 0);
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
        store.settle(key, null, grant, actualPermits);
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
        Keyless(MemoryStore store) {
            super(store, RateLimitStore.NO_KEY);
        }

        @Override
        public void setLimit(RateLimit limit) {
            store.setLimit(limit);
        }
    }
}
