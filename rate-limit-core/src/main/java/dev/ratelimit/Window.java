package dev.ratelimit;

import static dev.ratelimit.Saturating.NEVER;

import org.jspecify.annotations.Nullable;

/**
 * The sliding window of beefsack/go-rate, with weights and waiters: it remembers each grant for one window. It does not
 * smooth, so a whole window's permits may pass in one instant. Here a tick of cost is a permit, and one of time a
 * nanosecond.
 */
final class Window extends State {
    private final GrantLog log;

    Window(Pace pace, GrantLog log) {
        super(pace, 0);
        this.log = log;
    }

    @Override
    long startTicks(long version, long fromTicks, long permits) {
        long held = log.permitsFrom(0);
        if (held > NEVER - permits) {
            // The count would overflow, so the log must empty first.
            return restedTicks(version) <= fromTicks ? fromTicks : NEVER;
        }
        long excess = held + permits - pace.capacityTicks;
        long roomTicks = excess <= 0 ? 0 : expiry(log.timeAt(log.indexReaching(excess)));
        // Not before the latest grant: first come, first served, which also keeps the log in order.
        return Math.max(Math.max(fromTicks, log.latestTime()), roomTicks);
    }

    @Override
    long spareTicks(long version, long atTicks) {
        return log.latestTime() > atTicks ? 0 : pace.capacityTicks - log.permitsFrom(expiredBy(atTicks));
    }

    @Override
    long restedTicks(long version) {
        return log.isEmpty() ? 0 : expiry(log.latestTime());
    }

    @Override
    long charge(long version, long nowTicks, long startTicks, long permits) {
        if (!seize(version)) {
            return LOST;
        }
        try {
            log.dropOldest(expiredBy(nowTicks));
            log.append(startTicks, permits);
            return expiry(startTicks);
        } finally {
            release(version + 1);
        }
    }

    /** Grows the grant where it stands. If it no longer counts, the extra cost counts from now. */
    @Override
    boolean surcharge(long version, long nowTicks, @Nullable Decision grant, long extraPermits) {
        long permits = Math.min(extraPermits, NEVER - log.permitsFrom(0));
        if (grant != null && grant.permits() > 0) {
            int index = log.indexOf(grant.startTicks);
            if (index >= expiredBy(nowTicks)) {
                return resize(version, index, permits);
            }
        }
        return charge(version, nowTicks, Math.max(nowTicks, log.latestTime()), permits) != LOST;
    }

    @Override
    boolean refund(long version, long fromTicks, Decision grant, long permits) {
        int index = log.indexOf(grant.startTicks);
        return index < 0 ? isStill(version) : resize(version, index, -permits);
    }

    @Override
    State carriedTo(Pace next, long version, long nowTicks, long nextNowTicks) {
        log.dropOldest(expiredBy(nowTicks));
        log.shiftTimes(nextNowTicks - nowTicks);
        return new Window(next, log);
    }

    @Override
    Object ledger() {
        return log;
    }

    private boolean resize(long version, int index, long permits) {
        if (!seize(version)) {
            return false;
        }
        log.resize(index, permits);
        release(version + 1);
        return true;
    }

    private int expiredBy(long atTicks) {
        return log.countUpTo(atTicks - windowTicks());
    }

    private long expiry(long grantTicks) {
        return Saturating.add(grantTicks, windowTicks());
    }

    private long windowTicks() {
        return pace.limit.rate().periodNanos();
    }
}
