package dev.ratelimit;

import static dev.ratelimit.Saturating.NEVER;

import dev.ratelimit.Decision.Reason;
import org.jspecify.annotations.Nullable;

/** One claim during one attempt of the {@link MemoryStore}: the state that was read for it, and what follows from that. */
final class MemoryClaim {
    private final Claim claim;
    private final MemoryUsage usage;
    private final State state;
    private final RateLimit limit;
    private final boolean unseen;
    private long word;
    private boolean seized;
    private boolean foundNoRoom;
    private long nowNanos;
    private long nowTicks;
    private long fromTicks;
    private long startTicks;

    /** Reads the word before the limit, so that a thread which stalls never carries new state back to an old limit. */
    MemoryClaim(Claim claim) {
        Allowance allowance = claim.allowance();
        State held = allowance.owner.memory.keys.get(allowance.key);
        this.claim = claim;
        this.usage = allowance.owner.memory;
        this.unseen = held == null;
        this.state = held != null ? held : usage.rested(allowance.limit());
        this.word = state.word();
        this.limit = allowance.limit();
    }

    /** False if the state was not up to date. It has then been brought up to date, and must be read again. */
    boolean workOutStart(long clockNanos) {
        Pace pace = state.pace;
        nowNanos = clockNanos - usage.originNanos;
        if (word == State.SEIZED || !pace.serves(limit, nowNanos)) {
            usage.bringUpToDate(claim.allowance());
            return false;
        }
        nowTicks = pace.ticksAt(nowNanos);
        fromTicks = usage.fromTicks(pace, nowNanos, nowTicks);
        if (claim.permits() == 0 || !fits()) {
            startTicks = nowTicks;
        } else if (aheadTicks() == 0) {
            startTicks = state.startTicks(word, fromTicks, costTicks());
        } else {
            startTicks = state.startTicksBehind(word, fromTicks, costTicks(), aheadTicks());
        }
        return true;
    }

    /** How far ahead this claim alone would be booked. Nothing is booked during a pause, which may yet change. */
    long waitNanos() {
        boolean paused = fromTicks > nowTicks && claim.permits() > 0;
        return fits() && !paused ? state.pace.nanosUntil(startTicks, nowTicks, nowNanos) : NEVER;
    }

    /** A key enters the table only if the call would leave a mark. */
    boolean needsAdding() {
        return unseen && fits() && costTicks() > 0;
    }

    /** False if there is no room. */
    boolean addSeized() {
        state.seize(word);
        State held = usage.keys.tryAdd(claim.allowance().key, state, nowNanos);
        seized = true;
        foundNoRoom = held == null;
        return !foundNoRoom;
    }

    boolean seize() {
        seized = state.seize(word);
        return seized;
    }

    void release() {
        if (seized) {
            seized = false;
            state.release(word);
        }
    }

    boolean isStill() {
        return state.isStill(word);
    }

    /** Records the grant on the seized state, for a start that another claim may have made later than its own. */
    Decision charge(long waitNanos) {
        if (claim.permits() == 0) {
            return decision(Reason.ALLOWED, spareNowTicks(), state.restedTicks(word), state.ledger());
        }
        Pace pace = state.pace;
        if (waitNanos > 0) {
            startTicks = Math.max(startTicks, pace.ticksAt(Saturating.add(nowNanos, waitNanos)));
        }
        boolean skipsAhead = state instanceof Bucket && startTicks > Math.max(nowTicks, word);
        long spareTicks = state.spareTicks(word, startTicks) - costTicks();
        word = state.record(word, nowTicks, startTicks, costTicks());
        long restedTicks = state.restedTicks(word);
        State holder = state;
        if (skipsAhead && !unseen) {
            // Earlier grants have refilled by then, so refunding one would come out of this one. A new state knows
            // none.
            holder = state.carriedTo(pace, word, nowTicks, nowTicks);
            usage.keys.replace(claim.allowance().key, holder);
            seized = false;
        }
        return decision(Reason.ALLOWED, spareTicks, restedTicks, holder.ledger());
    }

    /** The answer of a step that takes nothing. */
    Decision report(long maxWaitNanos) {
        if (foundNoRoom || (needsAdding() && !usage.keys.makeRoom(nowNanos))) {
            return Decision.refusal(Reason.TOO_MANY_KEYS, claim);
        }
        boolean allowed =
                startTicks == nowTicks || (maxWaitNanos > 0 && waitNanos() <= Math.min(maxWaitNanos, NEVER - 1));
        Reason reason = !fits() ? Reason.TOO_LARGE : allowed ? Reason.ALLOWED : Reason.EXHAUSTED;
        long restedTicks =
                aheadTicks() == 0 ? state.restedTicks(word) : state.restedTicksBehind(word, fromTicks, aheadTicks());
        return decision(reason, spareNowTicks(), Math.max(startTicks, restedTicks), null);
    }

    private Decision decision(Reason reason, long spareTicks, long restedTicks, @Nullable Object receipt) {
        return new Decision(
                reason,
                state.pace,
                claim.permits(),
                nowNanos,
                startTicks,
                spareTicks,
                Math.max(fromTicks, restedTicks),
                receipt);
    }

    private long spareNowTicks() {
        return fromTicks > nowTicks ? -1 : Math.max(-1, state.spareTicks(word, nowTicks)) - aheadTicks();
    }

    private boolean fits() {
        return claim.permits() <= state.pace.maxPermits;
    }

    private long costTicks() {
        return state.pace.costTicks(claim.permits());
    }

    private long aheadTicks() {
        return state.pace.costTicks(claim.permitsAhead());
    }
}
