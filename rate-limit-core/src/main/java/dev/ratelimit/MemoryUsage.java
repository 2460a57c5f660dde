package dev.ratelimit;

import java.util.function.Function;

/**
 * What the keys of one limit have used, in this JVM. It runs each change against a key's {@link State} until it commits.
 *
 * <p>Every attempt reads the word first, and only then the limit and the clock. A thread that stalls so never judges new
 * state by an old time, nor carries it back to an old limit.
 */
final class MemoryUsage {
    final TimeSource time;
    final long originNanos;
    final KeyTable keys;
    private volatile long allPausedUntilNanos;

    MemoryUsage(RateLimit limit, TimeSource time) {
        this.time = time;
        this.originNanos = time.nanoTime();
        Pace pace = limit.pace();
        boolean startsEmpty = limit.algorithm() == Algorithm.SMOOTH_BURSTY;
        this.keys = new KeyTable(
                LiveLimit.defaultMaxKeys(), startsEmpty ? new Bucket(pace, pace.capacityTicks) : State.rested(pace));
    }

    /** See {@link LiveLimit#tryTake}. */
    boolean tryTake(Object key, RateLimit limit, long permits) {
        State state = keys.get(key);
        if (state == null || permits == 0) {
            return false;
        }
        long word = state.word();
        long nowNanos = nowNanos();
        long nowTicks = state.pace.ticksAt(nowNanos);
        return passesNow(state, word, limit, permits, nowNanos, nowTicks)
                && state.charge(word, nowTicks, nowTicks, state.pace.costTicks(permits)) != State.LOST;
    }

    /** False also where it takes more than the direct path to tell. */
    boolean passesNow(State state, long word, RateLimit limit, long permits, long nowNanos, long nowTicks) {
        Pace pace = state.pace;
        return word != State.SEIZED
                && pace.serves(limit, nowNanos)
                && permits <= pace.maxPermits
                && state.startTicks(word, fromTicks(pace, nowNanos, nowTicks), pace.costTicks(permits)) == nowTicks;
    }

    void apply(Allowance allowance, Change change) {
        if (change instanceof Change.Settle settle) {
            settle(allowance, settle);
        } else if (change instanceof Change.Pause pause) {
            pause(allowance, pause);
        } else if (change instanceof Change.CarryOver carry) {
            carryOver(allowance.owner, carry.previous());
        } else if (((Change.Reset) change).allKeys()) {
            resetAll(allowance.owner);
        } else {
            reset(allowance);
        }
    }

    /** Waits out a writer, and carries the key's state over to its limit. */
    void bringUpToDate(Allowance allowance) {
        update(allowance, false, false, (state, word, nowNanos) -> true);
    }

    State rested(RateLimit limit) {
        return State.rested(limit.pace().from(nowNanos(), 0));
    }

    /** The first tick at which anything may start: now, or the end of a pause. */
    long fromTicks(Pace pace, long nowNanos, long nowTicks) {
        long allUntilNanos = allPausedUntilNanos;
        if (nowNanos >= pace.pausedUntilNanos && nowNanos >= allUntilNanos) {
            return nowTicks;
        }
        return pace.ticksNotBefore(Math.max(pace.pausedUntilNanos, allUntilNanos));
    }

    private void settle(Allowance allowance, Change.Settle settle) {
        Decision grant = settle.grant();
        long extraPermits = settle.actualPermits() - grant.permits();
        // The call's own limit may be out of date by now, and must not put the key back on it.
        update(allowance, allowance.key != LiveLimit.NO_KEY, extraPermits > 0, (state, word, nowNanos) -> {
            Pace pace = state.pace;
            long nowTicks = pace.ticksAt(nowNanos);
            boolean holdsGrant = state.ledger() == settle.receipt();
            if (extraPermits > 0) {
                return state.surcharge(word, nowTicks, holdsGrant ? grant : null, pace.costTicks(extraPermits));
            }
            return !holdsGrant
                    || state.refund(word, fromTicks(pace, nowNanos, nowTicks), grant, pace.costTicks(-extraPermits));
        });
    }

    private void pause(Allowance allowance, Change.Pause pause) {
        long pauseNanos = Saturating.toNanos(pause.duration());
        if (pause.allKeys()) {
            synchronized (this) {
                allPausedUntilNanos = Math.max(allPausedUntilNanos, Saturating.add(nowNanos(), pauseNanos));
            }
            return;
        }
        update(allowance, false, true, (state, word, nowNanos) -> {
            long untilNanos = Saturating.add(nowNanos, pauseNanos);
            return untilNanos <= Math.max(nowNanos, state.pace.pausedUntilNanos)
                    || replaceState(allowance.key, state, word, state.pace.from(nowNanos, untilNanos), nowNanos);
        });
    }

    private void reset(Allowance allowance) {
        update(allowance, false, false, (state, word, nowNanos) -> {
            boolean seized = state.seize(word);
            if (seized) {
                keys.remove(allowance.key);
            }
            return seized;
        });
    }

    private synchronized void resetAll(LiveLimit owner) {
        allPausedUntilNanos = 0;
        keys.forEachKey(key -> reset(owner.allowance(key)));
    }

    /** Now, not when the keys next call: until then they would refill at the old rate. One with its own limit keeps it. */
    private void carryOver(LiveLimit owner, Function<Object, RateLimit> previous) {
        keys.forEachKey(key -> {
            State state = keys.get(key);
            if (state != null && (key == LiveLimit.NO_KEY || state.pace.limit.equals(previous.apply(key)))) {
                bringUpToDate(owner.allowance(key));
            }
        });
    }

    /** One attempt at a change to up-to-date state. False means that it lost a race. */
    private interface Attempt {
        boolean tryOn(State state, long word, long nowNanos);
    }

    /**
     * Brings a key's state up to its limit, and then changes it.
     *
     * @param keepLimit whether each attempt takes the limit that the state has then
     */
    private void update(Allowance allowance, boolean keepLimit, boolean addIfUnseen, Attempt attempt) {
        for (int lostAttempts = 0; ; ) {
            State state = keys.get(allowance.key);
            if (state == null) {
                if (!addIfUnseen) {
                    return;
                }
                keys.add(allowance.key, rested(allowance.limit()), nowNanos());
                continue;
            }
            long word = state.word();
            RateLimit wanted = keepLimit ? state.pace.limit : allowance.limit();
            long nowNanos = nowNanos();
            if (word != State.SEIZED && !state.pace.serves(wanted, nowNanos)) {
                boolean sameAlgorithm = wanted.algorithm() == state.pace.limit.algorithm();
                Pace next = wanted.pace().from(nowNanos, sameAlgorithm ? state.pace.pausedUntilNanos : 0);
                replaceState(allowance.key, state, word, next, nowNanos);
            } else if (word != State.SEIZED && attempt.tryOn(state, word, nowNanos)) {
                return;
            } else {
                Backoff.after(lostAttempts++);
            }
        }
    }

    /** Replaces a state with one that counts the same usage in the next pace. */
    private boolean replaceState(Object key, State state, long word, Pace next, long nowNanos) {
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
        return state.carriedTo(next, word, pace.ticksAt(nowNanos), next.ticksAt(nowNanos));
    }

    private long nowNanos() {
        return time.nanoTime() - originNanos;
    }
}
