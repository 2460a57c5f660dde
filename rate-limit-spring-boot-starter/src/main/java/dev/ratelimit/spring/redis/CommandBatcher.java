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
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.jspecify.annotations.Nullable;
import org.springframework.core.NestedExceptionUtils;

/**
 * The steps for one server. The I/O thread sends all that have come since it last looked as one batch, without waiting for
 * earlier replies. So no call waits out another's round trip, and the busier that thread is, the more calls share one.
 *
 * <p>A batch that fails or runs out of time takes the server down. Steps then fail at once, until a probe succeeds.
 */
@SuppressWarnings("FutureReturnValueIgnored") // Every outcome ends in finish or goDown.
final class CommandBatcher {
    private static final Log log = LogFactory.getLog(CommandBatcher.class);

    /** Keeps one script call to a few milliseconds, since it holds up the server's other clients. */
    private static final int MAX_BATCH_LINES = 512;

    /** Keeps a batch from using up its timeout behind our own earlier ones. */
    private static final int MAX_LINES_OUT = 4 * MAX_BATCH_LINES;

    private static final long PROBE_INTERVAL_MILLIS = 500;
    private static final long STALL_NANOS = TimeUnit.MILLISECONDS.toNanos(50);

    /** Opens a connection that has answered once. It blocks. */
    interface Connector {
        ScriptConnection connect(boolean afterFailure) throws Exception;
    }

    /** Where its work runs. None of these ever runs users' code. */
    record Threads(Executor io, ScheduledExecutorService timer, Executor connecting) {}

    private static final class Batch {
        final List<Step> steps = new ArrayList<>();
        final long deadlineNanos;
        int lineCount;

        Batch(long deadlineNanos) {
            this.deadlineNanos = deadlineNanos;
        }
    }

    private final String server;
    private final Connector connector;
    private final Threads threads;
    private final long timeoutNanos;
    private final Runnable flush = this::flush;

    private final ArrayDeque<Step> waiting = new ArrayDeque<>();
    private final ArrayDeque<Batch> out = new ArrayDeque<>();
    private final UnsentPauses unsentPauses = new UnsentPauses();
    private int linesOut;
    private boolean flushIsComing;
    private boolean watched;
    private volatile CompletableFuture<ScriptConnection> connection;
    private volatile boolean down;

    CommandBatcher(String server, Connector connector, Threads threads, Duration timeout) {
        this.server = server;
        this.connector = connector;
        this.threads = threads;
        this.timeoutNanos = timeout.toNanos();
        this.connection = connect(false);
    }

    boolean isUp() {
        return !down;
    }

    /** Waits for the first connection, and goes down if there is none in time. */
    void awaitConnection(Duration longest) {
        try {
            connection.copy().orTimeout(longest.toNanos(), TimeUnit.NANOSECONDS).join();
        } catch (CompletionException failure) {
            goDown(null, failure);
        }
    }

    void submit(Step step) {
        boolean backlogged;
        boolean flushIsDue;
        synchronized (this) {
            if (down) {
                unsentPauses.note(step);
                step.finish();
                return;
            }
            waiting.add(step);
            backlogged =
                    waiting.size() > MAX_BATCH_LINES && step.madeAtNanos - waiting.element().madeAtNanos > timeoutNanos;
            flushIsDue = claimFlush();
        }
        if (backlogged) {
            goDown(null, new TimeoutException("calls arrive faster than it answers"));
        } else if (flushIsDue) {
            threads.io.execute(flush);
        }
    }

    /** Fails whatever is pending, and takes no more. */
    void close() {
        threads.timer.shutdownNow();
        goDown(null, new CancellationException());
    }

    private synchronized boolean claimFlush() {
        boolean due = !flushIsComing && canSend();
        flushIsComing |= due;
        return due;
    }

    // While it connects only one batch is out, since those that waited for the connection would lose their order.
    private boolean canSend() {
        return !waiting.isEmpty() && linesOut < MAX_LINES_OUT && (out.isEmpty() || connection.isDone());
    }

    private void flush() {
        Batch batch = nextBatch();
        if (batch != null) {
            send(batch);
            flushSoon();
        }
    }

    private void flushSoon() {
        if (claimFlush()) {
            threads.io.execute(flush);
        }
    }

    private synchronized @Nullable Batch nextBatch() {
        flushIsComing = false;
        if (!canSend()) {
            return null;
        }
        // From now and not from its oldest step: time in the queue, or a collection here, says nothing of the server.
        Batch batch = new Batch(System.nanoTime() + timeoutNanos);
        while (batch.lineCount < MAX_BATCH_LINES && !waiting.isEmpty()) {
            batch.lineCount += waiting.element().lines.size();
            batch.steps.add(waiting.remove());
        }
        out.add(batch);
        linesOut += batch.lineCount;
        // One timer follows the batches, since setting one for each would wake its thread each time.
        if (!watched) {
            watched = true;
            watchAt(batch.deadlineNanos);
        }
        return batch;
    }

    private void send(Batch batch) {
        // The server may have closed an idle connection, which is no outage.
        ScriptConnection last = connection.isCompletedExceptionally() ? null : connection.getNow(null);
        if (connection.isCompletedExceptionally() || (last != null && !last.isOpen())) {
            connection.thenAccept(ScriptConnection::close);
            connection = connect(false);
        }
        connection
                .thenCompose(open -> open.run(batch.steps, batch.deadlineNanos))
                .whenComplete((answered, failure) -> {
                    if (failure == null) {
                        finish(batch);
                    } else {
                        goDown(batch, failure);
                    }
                });
    }

    private void finish(Batch batch) {
        synchronized (this) {
            linesOut -= out.remove(batch) ? batch.lineCount : 0;
        }
        flushSoon();
        batch.steps.forEach(Step::finish);
    }

    private void watchAt(long atNanos) {
        later(() -> checkDeadline(atNanos), atNanos - System.nanoTime());
    }

    private void checkDeadline(long dueNanos) {
        Batch oldest;
        synchronized (this) {
            long nowNanos = System.nanoTime();
            oldest = out.peek();
            if (oldest != null && nowNanos - oldest.deadlineNanos < 0) {
                watchAt(oldest.deadlineNanos);
                return;
            }
            if (oldest != null && nowNanos - dueNanos > STALL_NANOS && dueNanos - oldest.deadlineNanos <= 0) {
                // This JVM stood still, as for a collection, so the reply may be in and only unread.
                watchAt(nowNanos + STALL_NANOS);
                return;
            }
            watched = oldest != null;
        }
        if (oldest != null) {
            goDown(oldest, new TimeoutException("no reply in " + TimeUnit.NANOSECONDS.toMillis(timeoutNanos) + " ms"));
            // Its reply may just have come, and then later batches are still out.
            watchAt(System.nanoTime());
        }
    }

    /** Does nothing if the failed batch has been given up already. */
    private void goDown(@Nullable Batch failed, Throwable failure) {
        List<Step> abandoned = new ArrayList<>();
        synchronized (this) {
            if (down || (failed != null && !out.contains(failed))) {
                return;
            }
            down = true;
            out.forEach(batch -> abandoned.addAll(batch.steps));
            abandoned.addAll(waiting);
            abandoned.forEach(unsentPauses::note);
            waiting.clear();
            out.clear();
            linesOut = 0;
        }
        abandoned.forEach(Step::finish);
        connection.thenAccept(ScriptConnection::close);
        if (!threads.timer.isShutdown()) {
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

    private void comeUp(ScriptConnection open) {
        synchronized (this) {
            connection = completedFuture(open);
            down = threads.timer.isShutdown();
            waiting.addAll(unsentPauses.drain());
        }
        log.info(server + " is answering again, so its limits are shared again.");
        flushSoon();
    }

    private CompletableFuture<ScriptConnection> connect(boolean afterFailure) {
        return CompletableFuture.supplyAsync(
                () -> {
                    try {
                        return connector.connect(afterFailure);
                    } catch (Exception e) {
                        throw new CompletionException(e);
                    }
                },
                threads.connecting);
    }

    private void later(Runnable task, long delayNanos) {
        threads.timer.schedule(task, delayNanos, TimeUnit.NANOSECONDS);
    }
}
