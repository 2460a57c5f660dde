package dev.ratelimit;

import static dev.ratelimit.Saturating.NEVER;
import static java.util.concurrent.CompletableFuture.completedFuture;

import dev.ratelimit.Decision.Reason;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * Runs each step against a key's {@link State} until it commits.
 *
 * <p>Every attempt reads the word first, and only then the limit and the clock. A thread that stalls so never judges new
 * state by an old time, nor carries it back to an old limit.
 */
final class MemoryStore extends RateLimitStore {
    private static final long PEEK = -1;

    final TimeSource timeSource;
    final long originNanos;
    private final KeyTable keys;
    private volatile RateLimit limit;
    private volatile long allPausedUntilNanos;

    /** The latest end of a pause for which a caller has been booked. */
    private final AtomicLong bookedForNanos = new AtomicLong();

    MemoryStore(RateLimit limit, long maxKeys, TimeSource timeSource) {
        this.timeSource = timeSource;
        this.originNanos = timeSource.nanoTime();
        this.limit = limit;
        Pace pace = limit.pace();
        boolean startsEmpty = limit.algorithm() == Algorithm.SMOOTH_BURSTY;
        this.keys = new KeyTable(maxKeys, startsEmpty ? new Bucket(pace, pace.capacityTicks) : State.rested(pace));
    }

    @Override
    public boolean tryTake(Object key, @Nullable RateLimit keyLimit, long permits) {
        State state = keys.get(key);
        if (state == null || permits == 0) {
            return false;
        }
        Pace pace = state.pace;
        long word = state.word();
        RateLimit wanted = limitOf(keyLimit);
        long nowNanos = nowNanos();
        long nowTicks = pace.ticksAt(nowNanos);
        long costTicks = pace.costTicks(permits);
        return word != State.SEIZED
                && pace.serves(wanted, nowNanos)
                && permits <= pace.maxPermits
                && state.startTicks(word, fromTicks(pace, nowNanos, nowTicks), costTicks) == nowTicks
                && state.charge(word, nowTicks, nowTicks, costTicks) != State.LOST;
    }

    @Override
    public Decision peek(Object key, @Nullable RateLimit keyLimit, long permits) {
        return reserve(key, keyLimit, permits, PEEK);
    }

    @Override
    public Decision reserve(Object key, @Nullable RateLimit keyLimit, long permits, long maxWaitNanos) {
        for (int lostAttempts = 0; ; lostAttempts++) {
            State state = keys.get(key);
            if (state == null) {
                state = stateForUnseen(key, keyLimit, permits, maxWaitNanos == PEEK);
                if (state == null) {
                    return Decision.of(Reason.TOO_MANY_KEYS, limitOf(keyLimit), permits, 0, 0, 0, null);
                }
            }
            Pace pace = state.pace;
            long word = state.word();
            RateLimit wanted = limitOf(keyLimit);
            long nowNanos = nowNanos();
            if (word == State.SEIZED || !pace.serves(wanted, nowNanos)) {
                update(key, keyLimit, false, Change.NONE);
                continue;
            }

            long nowTicks = pace.ticksAt(nowNanos);
            long fromTicks = fromTicks(pace, nowNanos, nowTicks);
            long costTicks = pace.costTicks(permits);
            boolean fits = permits <= pace.maxPermits;
            long startTicks = fits && permits > 0 ? state.startTicks(word, fromTicks, costTicks) : nowTicks;
            boolean allowed = fits && (startTicks == nowTicks || isWithin(maxWaitNanos, pace, startTicks, nowNanos));
            boolean booked = allowed && maxWaitNanos != PEEK;
            boolean charged = booked && permits > 0;
            if (charged && fromTicks > nowTicks) {
                bookedForNanos.accumulateAndGet(pace.nanosAt(fromTicks), Math::max);
            }
            long spareTicks = state.spareTicks(word, charged ? startTicks : nowTicks) - (charged ? costTicks : 0);
            long restedTicks =
                    charged ? state.charge(word, nowTicks, startTicks, costTicks) : state.chargeNothing(word);
            if (restedTicks != State.LOST) {
                return new Decision(
                        allowed ? Reason.ALLOWED : fits ? Reason.EXHAUSTED : Reason.TOO_LARGE,
                        pace,
                        permits,
                        nowNanos,
                        startTicks,
                        fromTicks > nowTicks && !charged ? -1 : spareTicks,
                        Math.max(fromTicks, restedTicks),
                        booked ? state.ledger() : null);
            }
            Backoff.after(lostAttempts);
        }
    }

    /** A key's state, if it is held under the store's limit. {@link #setLimit} seizes it when that ends. */
    @SuppressWarnings("ReferenceEquality")
    @Nullable
    State stateUnderLimit(Object key) {
        State state = keys.get(key);
        return state != null && state.pace.limit == limit ? state : null;
    }

    @Override
    protected CompletableFuture<Void> amend(
            Object key, @Nullable RateLimit keyLimit, Decision grant, Object ledger, long actualPermits) {
        long extraPermits = actualPermits - grant.permits();
        // The call's own limit may be out of date by now, and must not put the key back on it.
        boolean keepLimit = key != NO_KEY && keys.get(key) != null;
        update(key, keyLimit, keepLimit, extraPermits > 0, (state, word, nowNanos) -> {
            Pace pace = state.pace;
            long nowTicks = pace.ticksAt(nowNanos);
            boolean holdsGrant = state.ledger() == ledger;
            if (extraPermits > 0) {
                return state.surcharge(word, nowTicks, holdsGrant ? grant : null, pace.costTicks(extraPermits));
            }
            return !holdsGrant
                    || state.refund(word, fromTicks(pace, nowNanos, nowTicks), grant, pace.costTicks(-extraPermits));
        });
        return completedFuture(null);
    }

    @Override
    public void pause(Object key, @Nullable RateLimit keyLimit, Duration duration) {
        update(key, keyLimit, true, (state, word, nowNanos) -> {
            long untilNanos = Saturating.add(nowNanos, Saturating.toNanos(duration));
            return untilNanos <= Math.max(nowNanos, state.pace.pausedUntilNanos)
                    || succeed(key, state, word, state.pace.from(nowNanos, untilNanos), nowNanos);
        });
    }

    @Override
    public synchronized void pauseAll(Duration duration) {
        allPausedUntilNanos = Math.max(allPausedUntilNanos, Saturating.add(nowNanos(), Saturating.toNanos(duration)));
    }

    @Override
    public void reset(Object key, @Nullable RateLimit keyLimit) {
        update(key, keyLimit, false, (state, word, nowNanos) -> {
            boolean seized = state.seize(word);
            if (seized) {
                keys.remove(key);
            }
            return seized;
        });
    }

    @Override
    public synchronized void resetAll() {
        allPausedUntilNanos = 0;
        keys.forEachKey(key -> reset(key, null));
    }

    @Override
    public RateLimit limit() {
        return limit;
    }

    /** Carries keys over now, not when they next call: until then they would refill at the old rate. */
    @Override
    @SuppressWarnings("ReferenceEquality") // A key whose own limit merely equals the store's is left alone.
    public synchronized void setLimit(RateLimit next) {
        RateLimit previous = limit;
        if (next.equals(previous)) {
            return;
        }
        limit = next;
        keys.forEachKey(key -> {
            State state = keys.get(key);
            if (state != null && (key == NO_KEY || state.pace.limit == previous)) {
                update(key, null, false, Change.NONE);
            }
        });
    }

    @Override
    public void setMaxKeys(long maxKeys) {
        keys.setMaxKeys(maxKeys);
    }

    @Override
    public long keyCount() {
        return keys.count();
    }

    /** One attempt at a change to up-to-date state. False means that it lost a race. */
    private interface Change {
        Change NONE = (state, word, nowNanos) -> true;

        boolean tryOn(State state, long word, long nowNanos);
    }

    /** Brings a key's state up to its limit, and then changes it. */
    private void update(Object key, @Nullable RateLimit keyLimit, boolean addIfUnseen, Change change) {
        update(key, keyLimit, false, addIfUnseen, change);
    }

    /** With {@code keepLimit}, each attempt takes the limit that the state has then: it may change between attempts. */
    private void update(
            Object key, @Nullable RateLimit keyLimit, boolean keepLimit, boolean addIfUnseen, Change change) {
        for (int lostAttempts = 0; ; ) {
            State state = keys.get(key);
            if (state == null) {
                if (!addIfUnseen) {
                    return;
                }
                keys.add(key, rested(keyLimit), nowNanos());
                continue;
            }
            long word = state.word();
            RateLimit wanted = keepLimit ? state.pace.limit : limitOf(keyLimit);
            long nowNanos = nowNanos();
            if (word != State.SEIZED && !state.pace.serves(wanted, nowNanos)) {
                boolean sameAlgorithm = wanted.algorithm() == state.pace.limit.algorithm();
                succeed(
                        key,
                        state,
                        word,
                        wanted.pace().from(nowNanos, sameAlgorithm ? state.pace.pausedUntilNanos : 0),
                        nowNanos);
            } else if (word != State.SEIZED && change.tryOn(state, word, nowNanos)) {
                return;
            } else {
                Backoff.after(lostAttempts++);
            }
        }
    }

    /** Replaces a state with one that counts the same usage in the next pace. */
    private boolean succeed(Object key, State state, long word, Pace next, long nowNanos) {
        if (!state.seize(word)) {
            return false;
        }
        boolean replaced = false;
        try {
            keys.replace(key, successor(state, word, next, nowNanos));
            replaced = true;
            return true;
        } finally {
            if (!replaced) {
                state.release(word);
            }
        }
    }

    private State successor(State state, long word, Pace next, long nowNanos) {
        Pace pace = state.pace;
        if (next.limit.algorithm() != pace.limit.algorithm() || next.permitTicks == 0 || pace.permitTicks == 0) {
            return State.rested(next);
        }
        // Callers may be booked for the end of a pause. The time until then is no debt, so it must not be rescaled.
        long resumeNanos = Math.max(nowNanos, Math.max(pace.pausedUntilNanos, allPausedUntilNanos));
        boolean bookedAhead = !(state instanceof Window)
                && bookedForNanos.get() >= resumeNanos
                && state.restedTicks(word) > pace.ticksAt(resumeNanos);
        long atNanos = bookedAhead ? resumeNanos : nowNanos;
        return state.carriedTo(next, word, pace.ticksAt(atNanos), next.ticksAt(atNanos));
    }

    /** The state to decide on, which enters the table only if the call could leave a mark. Null if there is no room. */
    private @Nullable State stateForUnseen(Object key, @Nullable RateLimit keyLimit, long permits, boolean peeking) {
        State state = rested(keyLimit);
        if (state.pace.costTicks(permits) == 0 || permits > state.pace.maxPermits) {
            return state;
        }
        long nowNanos = nowNanos();
        if (peeking) {
            return keys.makeRoom(nowNanos) ? state : null;
        }
        return keys.tryAdd(key, state, nowNanos);
    }

    private State rested(@Nullable RateLimit keyLimit) {
        return State.rested(limitOf(keyLimit).pace().from(nowNanos(), 0));
    }

    /** The first tick at which anything may start: now, or the end of a pause. */
    private long fromTicks(Pace pace, long nowNanos, long nowTicks) {
        long allUntilNanos = allPausedUntilNanos;
        if (nowNanos >= pace.pausedUntilNanos && nowNanos >= allUntilNanos) {
            return nowTicks;
        }
        return pace.ticksNotBefore(Math.max(pace.pausedUntilNanos, allUntilNanos));
    }

    private static boolean isWithin(long maxWaitNanos, Pace pace, long startTicks, long nowNanos) {
        if (maxWaitNanos <= 0) {
            return false;
        }
        long startNanos = pace.nanosAt(startTicks);
        return startNanos != NEVER && startNanos - nowNanos <= maxWaitNanos;
    }

    private RateLimit limitOf(@Nullable RateLimit keyLimit) {
        return keyLimit == null ? limit : keyLimit;
    }

    private long nowNanos() {
        return timeSource.nanoTime() - originNanos;
    }
}
