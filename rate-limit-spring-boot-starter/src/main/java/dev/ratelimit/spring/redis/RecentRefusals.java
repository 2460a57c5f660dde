package dev.ratelimit.spring.redis;

import dev.ratelimit.Decision;
import dev.ratelimit.RateLimit;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReferenceArray;
import org.jspecify.annotations.Nullable;

/**
 * Remembers refusals for a moment, so that a flood on an exhausted key stays off Redis. It only ever refuses. Each key has
 * one slot, which another may take, so its memory is fixed.
 */
final class RecentRefusals {
    /** Short, so that another instance's reset or refund is soon seen. */
    private static final long MAX_AGE_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

    private static final int SLOTS = 1 << 14;

    private record Entry(
            Object owner, Object key, RateLimit limit, long permits, long askedAtNanos, Step.Answer answer) {}

    private final AtomicReferenceArray<@Nullable Entry> slots = new AtomicReferenceArray<>(SLOTS);

    /** The refusal that Redis would give, or null if it must be asked. An owner's entries go when it is replaced. */
    @Nullable
    Decision find(Object owner, Object key, RateLimit limit, long permits, long maxWaitNanos, long nowNanos) {
        Entry entry = slots.get(slotOf(owner, key));
        if (entry == null
                || entry.owner() != owner
                || entry.permits() != permits
                || !entry.key().equals(key)
                || !entry.limit().equals(limit)) {
            return null;
        }
        long ageNanos = nowNanos - entry.askedAtNanos();
        Step.Answer answer = entry.answer();
        if (ageNanos >= MAX_AGE_NANOS || answer.waitNanos() - ageNanos <= maxWaitNanos) {
            return null;
        }
        return Decision.of(
                answer.reason(),
                limit,
                permits,
                answer.remaining(),
                answer.waitNanos() - ageNanos,
                Math.max(0, answer.restedNanos() - ageNanos),
                null);
    }

    void remember(Object owner, Object key, RateLimit limit, long permits, long askedAtNanos, Step.Answer answer) {
        slots.set(slotOf(owner, key), new Entry(owner, key, limit, permits, askedAtNanos, answer));
    }

    void forget(Object owner, Object key) {
        int slot = slotOf(owner, key);
        Entry entry = slots.get(slot);
        if (entry != null && entry.owner() == owner && entry.key().equals(key)) {
            slots.compareAndSet(slot, entry, null);
        }
    }

    private static int slotOf(Object owner, Object key) {
        int hash = owner.hashCode() + key.hashCode();
        return (hash ^ hash >>> 16) & (SLOTS - 1);
    }
}
