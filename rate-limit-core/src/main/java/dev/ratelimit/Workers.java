package dev.ratelimit;

import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;

/**
 * Runs users' code for one limit, on a bounded number of borrowed threads. Each limit has its own bound, so that its slow
 * bodies delay no other.
 *
 * <p>A body may make a limited call of its own and block on it. If that call needed a thread under the same bound, enough
 * such bodies would wait for each other for ever. So each level of nesting has a bound of its own.
 */
final class Workers {
    /** Deeper calls start again at the top, so that a long chain of callbacks adds no threads. */
    private static final int LEVELS = 4;

    private static final ThreadLocal<@Nullable Level> RUNNING = new ThreadLocal<>();

    private final Executor threads;
    private final int maxThreadsPerLevel;
    private final @Nullable Level[] levels = new Level[LEVELS];

    Workers(Executor threads, int maxThreadsPerLevel) {
        this.threads = threads;
        this.maxThreadsPerLevel = maxThreadsPerLevel;
    }

    /** Where the rest of a call that this thread is making will run. */
    synchronized Executor forCaller() {
        Level outer = RUNNING.get();
        int depth = outer == null ? 0 : (outer.depth + 1) % LEVELS;
        Level level = levels[depth];
        if (level == null) {
            level = new Level(depth);
            levels[depth] = level;
        }
        return level;
    }

    private final class Level implements Executor {
        final int depth;
        private final Queue<Runnable> tasks = new ArrayDeque<>();
        private int threadCount;
        private boolean threadIsComing;

        Level(int depth) {
            this.depth = depth;
        }

        @Override
        public void execute(Runnable task) {
            synchronized (this) {
                tasks.add(task);
            }
            callThreadIfNeeded();
        }

        // One at a time: quick tasks so need few threads, and one that blocks always has a successor on the way.
        private void callThreadIfNeeded() {
            synchronized (this) {
                if (tasks.isEmpty() || threadIsComing || threadCount == maxThreadsPerLevel) {
                    return;
                }
                threadIsComing = true;
                threadCount++;
            }
            threads.execute(this::work);
        }

        private void work() {
            RUNNING.set(this);
            for (Runnable task = next(true); task != null; task = next(false)) {
                callThreadIfNeeded();
                // Each task ends in a future that takes its failure, but it may leave the thread interrupted.
                task.run();
                Thread.interrupted();
            }
            RUNNING.remove();
        }

        private synchronized @Nullable Runnable next(boolean justCame) {
            threadIsComing &= !justCame;
            Runnable task = tasks.poll();
            threadCount -= task == null ? 1 : 0;
            return task;
        }
    }
}
