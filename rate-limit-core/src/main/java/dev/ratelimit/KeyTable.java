package dev.ratelimit;

import java.util.Collections;
import java.util.Iterator;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The state of each key, bounded by dropping rested keys only. There is no sweeper thread: each new key pays for a look
 * at a few old ones.
 *
 * <p>Whoever seizes a state for good must then replace or remove it here. Callers that meet it meanwhile look again, so
 * no grant is ever recorded on state that has left the table.
 */
final class KeyTable {
    private static final int LOOKS_PER_NEW_KEY = 4;
    private static final int LOOKS_WHEN_FULL = 64;

    /** While there is room a rested key stays this long, since a regular caller would only add it again. */
    private static final long GRACE_NANOS = 10 * Rate.NANOS_PER_SECOND;

    /** The map never shrinks, so looking through it is slow once it is this many times emptier than it has been. */
    private static final int SPARSE = 16;

    private final ConcurrentHashMap<Object, State> states = new ConcurrentHashMap<>();
    private final AtomicLong count = new AtomicLong();
    private volatile long maxKeys;
    private volatile State keyless;

    private final ReentrantLock sweeping = new ReentrantLock();
    private Iterator<Map.Entry<Object, State>> cursor = Collections.emptyIterator();
    private long peakCount;

    KeyTable(long maxKeys, State keyless) {
        setMaxKeys(maxKeys);
        this.keyless = keyless;
    }

    void setMaxKeys(long maxKeys) {
        if (maxKeys < 1) {
            throw new IllegalArgumentException("maxKeys must be at least 1, but is " + maxKeys);
        }
        this.maxKeys = maxKeys;
    }

    @Nullable
    State get(Object key) {
        return key == LiveLimit.NO_KEY ? keyless : states.get(key);
    }

    long count() {
        return count.get();
    }

    void forEachKey(Consumer<Object> action) {
        action.accept(LiveLimit.NO_KEY);
        states.keySet().forEach(action);
    }

    /** Whether one more key fits, after a bounded search for a rested one if need be. */
    boolean makeRoom(long nowNanos) {
        if (count.get() < maxKeys) {
            return true;
        }
        sweeping.lock();
        try {
            for (long looks = Math.min(LOOKS_WHEN_FULL, 2 * count.get()); looks > 0; looks--) {
                if (dropNextIfRestedBy(nowNanos) || count.get() < maxKeys) {
                    return true;
                }
            }
            return count.get() < maxKeys;
        } finally {
            sweeping.unlock();
        }
    }

    /** Adds the key unless it is there already, and returns the state that it has. Null if there is no room. */
    @Nullable
    State tryAdd(Object key, State state, long nowNanos) {
        while (makeRoom(nowNanos)) {
            long held = count.get();
            // Above a maximum that was lowered, the new key takes the place of the one just dropped.
            if (held != maxKeys && count.compareAndSet(held, held + 1)) {
                return insert(key, state, nowNanos);
            }
        }
        return states.get(key);
    }

    /** Adds the key even past the maximum, for a debt or a pause that must not be lost. */
    void add(Object key, State state, long nowNanos) {
        makeRoom(nowNanos);
        count.incrementAndGet();
        insert(key, state, nowNanos);
    }

    /** Puts a successor in the place of a seized state. */
    void replace(Object key, State successor) {
        if (key == LiveLimit.NO_KEY) {
            keyless = successor;
        } else {
            states.put(key, successor);
        }
    }

    /** Removes a key whose state is seized. Calls without a key start again, rested. */
    void remove(Object key) {
        if (key == LiveLimit.NO_KEY) {
            keyless = State.rested(keyless.pace.limit.pace());
        } else {
            states.remove(key);
            count.decrementAndGet();
        }
    }

    private State insert(Object key, State state, long nowNanos) {
        tidy(nowNanos);
        State earlier = states.putIfAbsent(key, state);
        if (earlier == null) {
            return state;
        }
        count.decrementAndGet();
        return earlier;
    }

    // Keys that arrive together may lie together, and a run of them would defeat the bounded search of a full table.
    // So from half full on there is no grace, which keeps the table from filling with rested keys.
    private void tidy(long nowNanos) {
        long restedByNanos = count.get() > maxKeys / 2 ? nowNanos : nowNanos - GRACE_NANOS;
        if (restedByNanos < 0 || !sweeping.tryLock()) {
            return;
        }
        try {
            peakCount = Math.max(peakCount, count.get());
            for (int looks = 0;
                    looks < LOOKS_PER_NEW_KEY && count.get() > Math.min(peakCount, maxKeys) / SPARSE;
                    looks++) {
                dropNextIfRestedBy(restedByNanos);
            }
        } finally {
            sweeping.unlock();
        }
    }

    private boolean dropNextIfRestedBy(long nanos) {
        if (!cursor.hasNext()) {
            cursor = states.entrySet().iterator();
        }
        if (!cursor.hasNext()) {
            return false;
        }
        Map.Entry<Object, State> entry = cursor.next();
        State state = entry.getValue();
        long word = state.word();
        boolean dropped = word != State.SEIZED
                && state.pace.pausedUntilNanos <= nanos
                && state.pace.nanosAt(state.forgettableTicks(word)) <= nanos
                && state.seize(word);
        if (dropped) {
            remove(entry.getKey());
        }
        return dropped;
    }
}
