package dev.ratelimit;

import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** The real clock. Its threads are daemons that start when first needed and end when idle. */
final class SystemTimeSource implements TimeSource {
    static final SystemTimeSource INSTANCE = new SystemTimeSource();

    /** Many more than the cores, since what callers chain to a future may block. */
    static final int MAX_WORKERS = Math.max(64, 4 * Runtime.getRuntime().availableProcessors());

    private SystemTimeSource() {}

    @Override
    public long nanoTime() {
        return System.nanoTime();
    }

    // Parks, because Thread.sleep rounds to milliseconds before Java 21.
    @Override
    public void sleep(long nanos) throws InterruptedException {
        long startNanos = System.nanoTime();
        for (long leftNanos = nanos; leftNanos > 0; leftNanos = nanos - (System.nanoTime() - startNanos)) {
            park(leftNanos);
        }
    }

    @Override
    public Future<?> schedule(long delayNanos, Runnable task) {
        FutureTask<?> future = new FutureTask<>(task, null);
        if (delayNanos > 0) {
            return onTimer(delayNanos, () -> Threads.SCHEDULED.execute(future));
        }
        Threads.SCHEDULED.execute(future);
        return future;
    }

    /** Blocks for at most that long, or until the thread is unparked. */
    static void park(long nanos) throws InterruptedException {
        LockSupport.parkNanos(INSTANCE, nanos);
        if (Thread.interrupted()) {
            throw new InterruptedException("Interrupted while waiting for permits");
        }
    }

    /** Runs a task on the timer's own thread, so it must be short and our own. */
    static Future<?> onTimer(long delayNanos, Runnable task) {
        return Threads.TIMER.schedule(task, delayNanos, TimeUnit.NANOSECONDS);
    }

    /** Runs a task on an idle thread or a new one. {@link Workers} bounds their number. */
    static void onAnyThread(Runnable task) {
        Threads.POOL.execute(task);
    }

    private static final class Threads {
        private static final long IDLE_SECONDS = 30;

        static final ScheduledThreadPoolExecutor TIMER = new ScheduledThreadPoolExecutor(1, named("rate-limit-timer"));
        static final Executor POOL = new ThreadPoolExecutor(
                0,
                Integer.MAX_VALUE,
                IDLE_SECONDS,
                TimeUnit.SECONDS,
                new SynchronousQueue<>(),
                named("rate-limit-worker"));
        static final Executor SCHEDULED = new Workers(POOL, MAX_WORKERS).forCaller();

        static {
            TIMER.setRemoveOnCancelPolicy(true);
            TIMER.setKeepAliveTime(IDLE_SECONDS, TimeUnit.SECONDS);
            TIMER.allowCoreThreadTimeOut(true);
        }

        private static ThreadFactory named(String name) {
            return task -> {
                // Inherits no thread locals, which would hand one caller's identity to the next.
                Thread thread = new Thread(null, task, name, 0, false);
                thread.setDaemon(true);
                return thread;
            };
        }
    }
}
