package dev.ratelimit;

/**
 * A window's grants, oldest first, in a ring that grows and shrinks with their number. An entry is a time and the running
 * total of permits, so any span is summed by a subtraction and found by a search. Totals may wrap; only their differences
 * are used.
 *
 * <p>Queries may race with a writer. They then return nonsense, but they do return.
 */
final class GrantLog {
    private static final int TIME = 0;
    private static final int TOTAL = 1;
    private static final int MIN_ENTRIES = 2;

    private long[] ring = new long[2 * MIN_ENTRIES];
    private int head;
    private int size;
    private long droppedTotal;

    boolean isEmpty() {
        return size == 0;
    }

    long timeAt(int index) {
        return get(index, TIME);
    }

    long latestTime() {
        return size == 0 ? 0 : timeAt(size - 1);
    }

    /** The permits of the entries from {@code index} on. */
    long permitsFrom(int index) {
        return totalBefore(size) - totalBefore(index);
    }

    /** How many entries are at or before {@code time}. */
    int countUpTo(long time) {
        return countAtMost(TIME, 0, time);
    }

    /** The entry with which the oldest ones add up to {@code permits}. */
    int indexReaching(long permits) {
        return countAtMost(TOTAL, droppedTotal, permits - 1);
    }

    /** The entry at exactly {@code time}, or -1. */
    int indexOf(long time) {
        int index = countUpTo(time) - 1;
        return index >= 0 && timeAt(index) == time ? index : -1;
    }

    /** Adds a grant no older than the latest. Grants of one instant share an entry. */
    void append(long time, long permits) {
        long total = totalBefore(size) + permits;
        if (size == 0 || latestTime() != time) {
            if (size == ring.length / 2) {
                reallocate(2 * size);
            }
            size++;
        }
        set(size - 1, time, total);
    }

    void dropOldest(int count) {
        droppedTotal = totalBefore(count);
        head += count;
        size -= count;
        // Only well below half, so that a steady load never reallocates.
        if (ring.length / 16 > Math.max(size, MIN_ENTRIES)) {
            reallocate(4 * Integer.highestOneBit(Math.max(size, MIN_ENTRIES)));
        }
    }

    /** Adds to an entry or takes from it, and removes it if nothing is left. Costs a step for each later entry. */
    void resize(int index, long permits) {
        int removed = get(index, TOTAL) + permits == totalBefore(index) ? 1 : 0;
        for (int i = index + removed; i < size; i++) {
            set(i - removed, timeAt(i), get(i, TOTAL) + permits);
        }
        size -= removed;
    }

    void shiftTimes(long by) {
        for (int i = 0; by != 0 && i < size; i++) {
            set(i, timeAt(i) + by, get(i, TOTAL));
        }
    }

    // Gallops from the oldest entry, where the answer nearly always is, and then bisects.
    private int countAtMost(int column, long base, long bound) {
        int count = size;
        int low = 0;
        int high = 0;
        while (high < count && get(high, column) - base <= bound) {
            low = high + 1;
            high = 2 * high + 1;
        }
        high = Math.min(high, count);
        while (low < high) {
            int middle = (low + high) >>> 1;
            if (get(middle, column) - base <= bound) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        return low;
    }

    private long totalBefore(int index) {
        return index == 0 ? droppedTotal : get(index - 1, TOTAL);
    }

    private long get(int index, int column) {
        long[] entries = ring;
        return entries[(2 * (head + index) + column) & (entries.length - 1)];
    }

    private void set(int index, long time, long total) {
        int slot = 2 * (head + index) & (ring.length - 1);
        ring[slot + TIME] = time;
        ring[slot + TOTAL] = total;
    }

    private void reallocate(int entries) {
        long[] next = new long[2 * entries];
        for (int i = 0; i < size; i++) {
            next[2 * i + TIME] = get(i, TIME);
            next[2 * i + TOTAL] = get(i, TOTAL);
        }
        ring = next;
        head = 0;
    }
}
