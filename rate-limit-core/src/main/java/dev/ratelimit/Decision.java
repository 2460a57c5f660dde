package dev.ratelimit;

import static java.util.Objects.requireNonNull;

import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicReferenceFieldUpdater;
import org.jspecify.annotations.Nullable;

/** The answer to one call. All its figures come from the same atomic step. */
public final class Decision {
    /** Why a call passed or did not. */
    public enum Reason {
        /** The permits were granted. */
        ALLOWED,
        /** The permits will not be there within the time that the call may wait. */
        EXHAUSTED,
        /** The call asks for more than the bucket or window can ever hold. */
        TOO_LARGE,
        /** The key is new, and the limiter holds its maximum of keys that are not yet rested. */
        TOO_MANY_KEYS,
        /** The shared store cannot be reached, and the limit is set to refuse then. */
        STORE_UNAVAILABLE
    }

    static final long AT_ONCE = 0;

    private static final AtomicReferenceFieldUpdater<Decision, Object> RECEIPT =
            AtomicReferenceFieldUpdater.newUpdater(Decision.class, Object.class, "receipt");

    private final Reason reason;
    private final RateLimit limit;
    private final long permits;

    // Kept in ticks and converted when asked for, since most callers read only the verdict. Without a pace, they are
    // permits and nanoseconds already.
    private final @Nullable Pace pace;
    private final long nowNanos;
    private final long readyTicks;
    private final long spareTicks;
    final long restedTicks;

    // Only ever read through RECEIPT, which hands it out once.
    @SuppressWarnings("unused")
    private volatile @Nullable Object receipt;

    Decision(
            Reason reason,
            RateLimit limit,
            long permits,
            @Nullable Pace pace,
            long nowNanos,
            long readyTicks,
            long spareTicks,
            long restedTicks,
            @Nullable Object receipt) {
        this.reason = reason;
        this.limit = limit;
        this.permits = permits;
        this.pace = pace;
        this.nowNanos = nowNanos;
        this.readyTicks = readyTicks;
        this.spareTicks = spareTicks;
        this.restedTicks = restedTicks;
        this.receipt = receipt;
    }

    /**
     * Makes a decision, for a {@link RateLimitStore} or a test double.
     *
     * @param waitNanos the wait of a grant, or the retry time of an {@link Reason#EXHAUSTED} refusal
     * @param receipt what the store needs to settle a grant, or null if there is nothing to settle
     */
    public static Decision of(
            Reason reason,
            RateLimit limit,
            long permits,
            long remaining,
            long waitNanos,
            long resetAfterNanos,
            @Nullable Object receipt) {
        long restedNanos = Saturating.add(resetAfterNanos, reason == Reason.ALLOWED ? waitNanos : 0);
        return new Decision(reason, limit, permits, null, 0, waitNanos, remaining, restedNanos, receipt);
    }

    /** Whether the call may go ahead. */
    public boolean allowed() {
        return reason == Reason.ALLOWED;
    }

    /** Why the call passed or did not. */
    public Reason reason() {
        return reason;
    }

    /** The limit that decided. */
    public RateLimit limit() {
        return limit;
    }

    /** The permits that the call asked for. */
    public long permits() {
        return permits;
    }

    /** How many single permits would pass right now, after this call. */
    public long remaining() {
        long permitTicks = pace == null ? 1 : pace.permitTicks;
        if (spareTicks < 0) {
            return 0;
        }
        return permitTicks == 0 ? Long.MAX_VALUE : spareTicks / permitTicks;
    }

    /** On a refusal, how long until the same call would pass without waiting. Empty where waiting cannot help. */
    public Optional<Duration> retryAfter() {
        return reason == Reason.EXHAUSTED ? Optional.of(Duration.ofNanos(nanosUntil(readyTicks))) : Optional.empty();
    }

    /** How long until the limiter is rested again, if nothing else is taken. */
    public Duration resetAfter() {
        return Duration.ofNanos(Math.max(0, nanosUntil(restedTicks) - waitNanos()));
    }

    /** How long the call was scheduled to wait for its permits. */
    public Duration waited() {
        return Duration.ofNanos(waitNanos());
    }

    long waitNanos() {
        return readyTicks != AT_ONCE && allowed() ? nanosUntil(readyTicks) : 0;
    }

    /** When a grant from memory started, in the pace that made it. */
    long startTicks() {
        return Math.max(readyTicks, requireNonNull(pace).ticksAt(nowNanos));
    }

    @Nullable
    Object redeemReceipt() {
        return RECEIPT.getAndSet(this, null);
    }

    private long nanosUntil(long ticks) {
        long nanos = pace == null ? ticks : pace.nanosAt(ticks);
        return nanos == Saturating.NEVER ? nanos : Math.max(0, nanos - nowNanos);
    }

    @Override
    public String toString() {
        String retry = retryAfter().map(wait -> ", retry after " + wait).orElse("");
        return reason + " (" + limit + "): " + remaining() + " remaining" + retry;
    }
}
