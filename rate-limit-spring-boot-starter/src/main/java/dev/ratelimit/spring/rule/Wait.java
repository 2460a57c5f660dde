package dev.ratelimit.spring.rule;

import static java.util.Objects.requireNonNull;

import dev.ratelimit.TimeSource;
import dev.ratelimit.spring.RateLimitInterruptedException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import org.jspecify.annotations.Nullable;

/** Runs an {@link Attempt} until the call is decided and may start, on the caller's thread or on none. */
@SuppressWarnings("FutureReturnValueIgnored") // Every outcome reaches the one future that is returned.
final class Wait {
    private final Attempt attempt;
    private final TimeSource time;
    private volatile Line.@Nullable Place place;
    private volatile @Nullable Future<?> alarm;

    Wait(Attempt attempt, TimeSource time) {
        this.attempt = attempt;
        this.time = time;
    }

    Admission blocking() {
        try {
            for (attempt.run(); attempt.blocker() != null; attempt.run()) {
                Line.Place inLine = queue();
                if (inLine.turn.isDone()) {
                    time.sleep(attempt.waitNanos());
                } else {
                    CountDownLatch woken = new CountDownLatch(1);
                    wakeAtTurnOrDeadline(inLine, woken::countDown);
                    woken.await();
                }
            }
            if (attempt.waitNanos() > 0) {
                time.sleep(attempt.waitNanos());
            }
            return attempt.admission;
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new RateLimitInterruptedException(attempt.limitName(), e);
        } finally {
            cleanUp();
        }
    }

    CompletableFuture<Admission> async() {
        CompletableFuture<Admission> result = new CompletableFuture<>();
        run(result);
        if (!result.isDone()) {
            result.whenComplete((admission, failure) -> cleanUp());
        }
        return result;
    }

    private void run(CompletableFuture<Admission> result) {
        try {
            CompletableFuture<?> pending = result.isDone() ? result : attempt.run();
            if (pending == null) {
                continueAfterAttempt(result);
            } else {
                pending.thenRun(() -> continueAfterAttempt(result)).exceptionally(failure -> fail(result, failure));
            }
        } catch (RuntimeException e) {
            fail(result, e);
        }
    }

    private void continueAfterAttempt(CompletableFuture<Admission> result) {
        if (attempt.blocker() != null) {
            Line.Place inLine = queue();
            if (inLine.turn.isDone()) {
                alarm = time.schedule(attempt.waitNanos(), () -> run(result));
            } else {
                wakeAtTurnOrDeadline(inLine, () -> run(result));
            }
        } else if (attempt.waitNanos() > 0) {
            alarm = time.schedule(attempt.waitNanos(), () -> result.complete(attempt.admission));
        } else {
            // Before the body runs, which may take long: the next in line must not wait for it.
            cleanUp();
            result.complete(attempt.admission);
        }
        if (result.isCancelled()) {
            cleanUp();
        }
    }

    private @Nullable Void fail(CompletableFuture<Admission> result, Throwable failure) {
        cleanUp();
        result.completeExceptionally(failure);
        return null;
    }

    /** Joins the line for the blocker, or stays in it. */
    private Line.Place queue() {
        Claim blocker = requireNonNull(attempt.blocker());
        Line.Place current = place;
        if (current == null || !current.isFor(blocker)) {
            cleanUp();
            current = blocker.rule.limit().line().join(blocker, attempt.blocking);
            place = current;
        }
        return current;
    }

    private void wakeAtTurnOrDeadline(Line.Place inLine, Runnable wake) {
        CompletableFuture<Void> woken = new CompletableFuture<>();
        Future<?> deadline = time.schedule(attempt.patienceNanos(), () -> woken.complete(null));
        alarm = deadline;
        inLine.turn.thenRun(() -> woken.complete(null));
        woken.thenRun(() -> {
            deadline.cancel(false);
            wake.run();
        });
    }

    private void cleanUp() {
        Future<?> set = alarm;
        if (set != null) {
            set.cancel(false);
        }
        Line.Place taken = place;
        if (taken != null) {
            taken.leave();
        }
    }
}
