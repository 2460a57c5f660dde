package dev.ratelimit;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;

/** A manual clock that keeps its alarms, and can slip another call in between a step's read and its commit. */
class WatchedTime implements TimeSource {
    final ManualTimeSource manual;
    final List<Future<?>> alarms = new ArrayList<>();
    Runnable atNextReading = () -> {};

    WatchedTime() {
        this(new ManualTimeSource());
    }

    WatchedTime(ManualTimeSource manual) {
        this.manual = manual;
    }

    @Override
    public long nanoTime() {
        Runnable rival = atNextReading;
        atNextReading = () -> {};
        rival.run();
        return manual.nanoTime();
    }

    @Override
    public void sleep(long nanos) throws InterruptedException {
        manual.sleep(nanos);
    }

    @Override
    public Future<?> schedule(long delayNanos, Runnable task) {
        Future<?> alarm = manual.schedule(delayNanos, task);
        alarms.add(alarm);
        return alarm;
    }
}
