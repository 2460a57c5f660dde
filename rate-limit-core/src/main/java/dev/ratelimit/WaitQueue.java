package dev.ratelimit;

import static dev.ratelimit.Saturating.NEVER;
import static java.util.Objects.requireNonNull;

import java.util.Comparator;
import java.util.Iterator;
import java.util.List;
import java.util.NavigableSet;
import java.util.TreeSet;
import java.util.concurrent.TimeUnit;

/** The waiters that one allowance holds and that have no booking yet, in order of arrival. */
final class WaitQueue implements Iterable<Waiter> {
    static final Comparator<Waiter> BY_ARRIVAL = Comparator.comparingLong(waiter -> waiter.order);

    /** Counting fewer only makes a wait look shorter, and the waiter is judged again when its time is up. */
    private static final int MAX_COUNTED_ONE_BY_ONE = 1024;

    private static final long GRACE_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

    private final NavigableSet<Waiter> byArrival = new TreeSet<>(BY_ARRIVAL);
    private final NavigableSet<Waiter> byDeadline = new TreeSet<>(
            Comparator.<Waiter>comparingLong(waiter -> waiter.deadlineNanos).thenComparing(BY_ARRIVAL));
    private final PermitsAhead wanted = new PermitsAhead();

    void add(Waiter waiter) {
        byDeadline.remove(waiter);
        waiter.deadlineNanos = waiter.latestStartNanos();
        byArrival.add(waiter);
        byDeadline.add(waiter);
        waiter.claims.forEach(wanted::add);
    }

    void remove(Waiter waiter) {
        byDeadline.remove(waiter);
        if (byArrival.remove(waiter)) {
            waiter.claims.forEach(wanted::remove);
        }
    }

    /** For one that has left the order until its thread comes. It has a moment's grace, since that may be on its way. */
    void keepOnlyDeadline(Waiter waiter) {
        waiter.deadlineNanos = Saturating.add(waiter.latestStartNanos(), waiter.thread == null ? GRACE_NANOS : NEVER);
        byDeadline.add(waiter);
    }

    boolean hasDeadlines() {
        return !byDeadline.isEmpty();
    }

    /** The place in the order of the last of the first so many. */
    long orderAt(int count) {
        return byArrival.stream()
                .limit(count)
                .mapToLong(waiter -> waiter.order)
                .max()
                .orElse(0);
    }

    boolean isEmpty() {
        return byArrival.isEmpty();
    }

    Waiter first() {
        return byArrival.first();
    }

    @Override
    public Iterator<Waiter> iterator() {
        return byArrival.iterator();
    }

    long nextDeadlineNanos() {
        return byDeadline.isEmpty() ? NEVER : byDeadline.first().deadlineNanos;
    }

    /** The waiter whose deadline is next. It gets another, in case it turns out that it may stay. */
    Waiter postponeNextDeadline(long toNanos) {
        Waiter waiter = requireNonNull(byDeadline.pollFirst());
        waiter.deadlineNanos = toNanos;
        byDeadline.add(waiter);
        return waiter;
    }

    /** Adds up what those who came before that place in the order want of these claims' allowances. */
    void countBefore(long order, List<Claim> claims, PermitsAhead ahead) {
        if (isEmpty()) {
            return;
        }
        Waiter last = byArrival.last();
        if (last.order <= order) {
            claims.forEach(claim -> ahead.addFrom(wanted, claim.allowance()));
            if (last.order == order) {
                last.claims.forEach(ahead::remove);
            }
            return;
        }
        byArrival.stream()
                .takeWhile(waiter -> waiter.order < order)
                .limit(MAX_COUNTED_ONE_BY_ONE)
                .forEach(waiter -> waiter.claims.forEach(ahead::add));
    }
}
