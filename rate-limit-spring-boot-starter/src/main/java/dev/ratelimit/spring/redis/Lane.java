package dev.ratelimit.spring.redis;

import static java.util.concurrent.CompletableFuture.completedFuture;

import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Executor;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.locks.ReentrantLock;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.jspecify.annotations.Nullable;
import org.springframework.core.NestedExceptionUtils;

/**
 * The steps for one server. One batch is out at a time, and the steps that arrive meanwhile go together as the next, so a
 * lone call never waits and a crowd shares its round trips.
 *
 * <p>A batch that fails or runs out of time takes the lane down. Steps then get no answer at once, until a probe succeeds.
 */
@SuppressWarnings("FutureReturnValueIgnored") // Every outcome ends in finish or goDown.
final class Lane {
    private static final Log log = LogFactory.getLog(Lane.class);

    /** Keeps one script call to a few milliseconds, since it holds up the server's other clients. */
    private static final int MAX_BATCH = 512;

    private static final long PROBE_INTERVAL_MILLIS = 500;
    private static final long STALL_NANOS = TimeUnit.MILLISECONDS.toNanos(50);

    /** Opens a link that has answered once. It blocks. */
    interface Connector {
        Link connect(boolean afterFailure) throws Exception;
    }

    private record Batch(List<Step> steps, long deadlineNanos) {}

    private final String server;
    private final Connector connector;
    private final ScheduledExecutorService timer;
    private final Executor connecting;
    private final long timeoutNanos;

    private final ReentrantLock lock = new ReentrantLock();
    private final ArrayDeque<Step> waiting = new ArrayDeque<>();
    private final UnsentPauses unsentPauses = new UnsentPauses();
    private @Nullable Batch out;
    private boolean watched;
    private volatile CompletableFuture<Link> link;
    private volatile boolean down;

    Lane(String server, Connector connector, ScheduledExecutorService timer, Executor connecting, Duration timeout) {
        this.server = server;
        this.connector = connector;
        this.timer = timer;
        this.connecting = connecting;
        this.timeoutNanos = timeout.toNanos();
        this.link = connect(false);
    }

    boolean isUp() {
        return !down;
    }

    /** Waits for the first connection, and goes down if there is none in time. */
    void awaitConnection(Duration longest) {
        try {
            link.copy().orTimeout(longest.toNanos(), TimeUnit.NANOSECONDS).join();
        } catch (CompletionException failure) {
            goDown(null, failure);
        }
    }

    void submit(Step step) {
        Batch batch = null;
        boolean backlogged = false;
        lock.lock();
        try {
            if (down) {
                unsentPauses.note(step);
                step.done.complete(null);
            } else {
                waiting.add(step);
                backlogged =
                        waiting.size() > MAX_BATCH && step.madeAtNanos - waiting.element().madeAtNanos > timeoutNanos;
                batch = out == null ? nextBatch() : null;
            }
        } finally {
            lock.unlock();
        }
        if (backlogged) {
            goDown(null, new TimeoutException("calls arrive faster than it answers"));
        }
        send(batch);
    }

    /** Answers whatever is pending with nothing, and takes no more. */
    void close() {
        timer.shutdownNow();
        goDown(null, new CancellationException());
    }

    private @Nullable Batch nextBatch() {
        List<Step> steps = new ArrayList<>(Math.min(waiting.size(), MAX_BATCH));
        while (steps.size() < MAX_BATCH && !waiting.isEmpty()) {
            steps.add(waiting.remove());
        }
        // From now and not from its oldest step: time in the queue, or a collection here, says nothing of the server.
        Batch batch = steps.isEmpty() ? null : new Batch(steps, System.nanoTime() + timeoutNanos);
        out = batch;
        // One timer follows the batches, since setting one for each would wake its thread each time.
        if (batch != null && !watched) {
            watched = true;
            watchAt(batch.deadlineNanos());
        }
        return batch;
    }

    private void send(@Nullable Batch batch) {
        if (batch == null) {
            return;
        }
        // The server may have closed an idle connection, which is no outage.
        Link last = link.isCompletedExceptionally() ? null : link.getNow(null);
        if (link.isCompletedExceptionally() || (last != null && !last.isOpen())) {
            link.thenAccept(Link::close);
            link = connect(false);
        }
        link.thenCompose(open -> open.run(batch.steps(), batch.deadlineNanos())).whenComplete((answered, failure) -> {
            if (failure == null) {
                finish(batch);
            } else {
                goDown(batch, failure);
            }
        });
    }

    @SuppressWarnings("ReferenceEquality")
    private void finish(Batch batch) {
        Batch next;
        lock.lock();
        try {
            next = out == batch ? nextBatch() : null;
        } finally {
            lock.unlock();
        }
        // The server works on the next batch while this one's callers wake.
        send(next);
        batch.steps().forEach(step -> step.done.complete(step.answer));
    }

    private void watchAt(long atNanos) {
        later(() -> checkDeadline(atNanos), atNanos - System.nanoTime());
    }

    private void checkDeadline(long dueNanos) {
        Batch overdue = null;
        lock.lock();
        try {
            long nowNanos = System.nanoTime();
            if (out == null) {
                watched = false;
            } else if (nowNanos - out.deadlineNanos() < 0) {
                watchAt(out.deadlineNanos());
            } else if (nowNanos - dueNanos > STALL_NANOS && dueNanos == out.deadlineNanos()) {
                // This JVM stood still, as for a collection, so the reply may be in and only unread.
                watchAt(nowNanos + STALL_NANOS);
            } else {
                watched = false;
                overdue = out;
            }
        } finally {
            lock.unlock();
        }
        if (overdue != null) {
            goDown(overdue, new TimeoutException("no reply in " + TimeUnit.NANOSECONDS.toMillis(timeoutNanos) + " ms"));
        }
    }

    /** Does nothing if the failed batch has been given up already. */
    @SuppressWarnings("ReferenceEquality")
    private void goDown(@Nullable Batch failed, Throwable failure) {
        List<Step> abandoned = new ArrayList<>();
        lock.lock();
        try {
            if (down || (failed != null && failed != out)) {
                return;
            }
            down = true;
            abandoned.addAll(out == null ? List.of() : out.steps());
            abandoned.addAll(waiting);
            abandoned.forEach(unsentPauses::note);
            waiting.clear();
            out = null;
        } finally {
            lock.unlock();
        }
        abandoned.forEach(step -> step.done.complete(step.answer));
        link.thenAccept(Link::close);
        if (!timer.isShutdown()) {
            log.warn(server + " is not answering, so its limits follow on-store-failure until it does: "
                    + NestedExceptionUtils.getMostSpecificCause(failure));
            probe();
        }
    }

    private void probe() {
        connect(true).whenComplete((open, failure) -> {
            if (failure != null) {
                later(this::probe, TimeUnit.MILLISECONDS.toNanos(PROBE_INTERVAL_MILLIS));
            } else {
                comeUp(open);
            }
        });
    }

    private void comeUp(Link open) {
        Batch batch;
        lock.lock();
        try {
            link = completedFuture(open);
            down = timer.isShutdown();
            waiting.addAll(unsentPauses.drain());
            batch = nextBatch();
        } finally {
            lock.unlock();
        }
        log.info(server + " is answering again, so its limits are shared again.");
        send(batch);
    }

    private CompletableFuture<Link> connect(boolean afterFailure) {
        return CompletableFuture.supplyAsync(
                () -> {
                    try {
                        return connector.connect(afterFailure);
                    } catch (Exception e) {
                        throw new CompletionException(e);
                    }
                },
                connecting);
    }

    private void later(Runnable task, long delayNanos) {
        timer.schedule(task, delayNanos, TimeUnit.NANOSECONDS);
    }
}
