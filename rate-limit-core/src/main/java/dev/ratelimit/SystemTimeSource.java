package dev.ratelimit;

import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** The real clock. Its threads are daemons that start when first needed and end when idle. */
final class SystemTimeSource implements TimeSource {
    static final SystemTimeSource INSTANCE = new SystemTimeSource();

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
            LockSupport.parkNanos(this, leftNanos);
            if (Thread.interrupted()) {
                throw new InterruptedException("Interrupted while waiting for permits");
            }
        }
    }

    @Override
    public Future<?> schedule(long delayNanos, Runnable task) {
        if (delayNanos <= 0) {
            return Threads.WORKERS.submit(task);
        }
        return Threads.TIMER.schedule(() -> Threads.WORKERS.execute(task), delayNanos, TimeUnit.NANOSECONDS);
    }

    private static final class Threads {
        // Many more than the cores, since what callers chain to a future may block.
        private static final int MAX_WORKERS =
                Math.max(64, 4 * Runtime.getRuntime().availableProcessors());
        private static final long IDLE_SECONDS = 30;

        static final ScheduledThreadPoolExecutor TIMER = new ScheduledThreadPoolExecutor(1, named("rate-limit-timer"));
        static final ThreadPoolExecutor WORKERS = new ThreadPoolExecutor(
                MAX_WORKERS,
                MAX_WORKERS,
                IDLE_SECONDS,
                TimeUnit.SECONDS,
                new LinkedBlockingQueue<>(),
                named("rate-limit-worker"));

        static {
            TIMER.setRemoveOnCancelPolicy(true);
            TIMER.setKeepAliveTime(IDLE_SECONDS, TimeUnit.SECONDS);
            TIMER.allowCoreThreadTimeOut(true);
            WORKERS.allowCoreThreadTimeOut(true);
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
