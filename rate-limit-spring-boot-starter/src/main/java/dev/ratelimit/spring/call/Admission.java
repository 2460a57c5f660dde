package dev.ratelimit.spring.call;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.CompletableFuture.completedFuture;

import dev.ratelimit.Claim;
import dev.ratelimit.Decision;
import dev.ratelimit.Line;
import dev.ratelimit.TimeSource;
import dev.ratelimit.spring.RateLimitExceededException;
import dev.ratelimit.spring.RateLimitInterruptedException;
import dev.ratelimit.spring.expression.HttpCall;
import dev.ratelimit.spring.limit.NamedLimit;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * One call and how it came out. An admitted call that {@link #needsFinishing} is started before its body, settled if that
 * returns, and finished on every exit.
 */
public final class Admission {
    /** Admitted, with nothing left to do. */
    static final Admission FREE = new Admission(List.of(), new Object[0], null, false, new Line(TimeSource.system()));

    private static final CompletableFuture<Void> SETTLED = completedFuture(null);

    private final List<Charge> charges;
    private final @Nullable Object[] arguments;
    private final @Nullable HttpCall request;
    private final boolean reporting;
    private final Line line;
    private @Nullable Charge refused;
    private boolean settles;
    private boolean waited;
    private boolean running;

    Admission(
            List<Charge> charges,
            @Nullable Object[] arguments,
            @Nullable HttpCall request,
            boolean reporting,
            Line line) {
        this.charges = charges;
        this.arguments = arguments;
        this.request = request;
        this.reporting = reporting;
        this.line = line;
    }

    /** Whether the call may go ahead. */
    public boolean isAdmitted() {
        return refused == null;
    }

    /** The rule that refused; of several, the one with the longest wait. */
    public Rule refusingRule() {
        return requireNonNull(refused).rule;
    }

    /** The refusal, for a call that was not admitted. */
    public RateLimitExceededException refusal() {
        return new RateLimitExceededException(
                refusingRule().limit().name(), requireNonNull(refused).decision());
    }

    /** The refusal, for a blocking call that is about to throw it. */
    public RateLimitExceededException refusalToThrow() {
        RateLimitExceededException refusal = refusal();
        if (reporting && request != null) {
            request.threw(refusal);
        }
        return refusal;
    }

    /** Whether the end of an admitted call matters: its result decides a cost, or it waited, and so holds up a shutdown. */
    public boolean needsFinishing() {
        return settles || waited;
    }

    /** Marks the start of the work. */
    public void start() {
        if (waited) {
            synchronized (this) {
                running = true;
                line.callStarted();
            }
        }
    }

    /** Corrects the costs after a normal return. */
    public void settle(@Nullable Object result) {
        settleInStores(result).join();
    }

    /** Like {@link #settle}, without blocking. */
    public CompletableFuture<Void> settleAsync(@Nullable Object result) {
        return charges.get(0).rule.limit().live().onWorker(settleInStores(result));
    }

    /** Marks the end of the work, however that came. A second call does nothing. */
    public void finish() {
        if (waited) {
            synchronized (this) {
                if (running) {
                    running = false;
                    line.callFinished();
                }
            }
        }
    }

    Admission decide() {
        List<Claim> claims = enforcedClaims();
        try {
            return decided(claims.isEmpty() ? List.of() : line.admit(claims, request != null), true);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            Charge mostPatient = Collections.max(
                    charges, Comparator.comparingLong(charge -> charge.dryRun ? -1 : charge.claim.maxWaitNanos()));
            throw new RateLimitInterruptedException(mostPatient.rule.limit().name(), e);
        }
    }

    CompletableFuture<Admission> decideAsync() {
        List<Claim> claims = enforcedClaims();
        return claims.isEmpty()
                ? completedFuture(decided(List.of(), false))
                : line.admitAsync(claims, request != null, decisions -> decided(decisions, false));
    }

    private List<Claim> enforcedClaims() {
        List<Claim> claims = new ArrayList<>(charges.size());
        for (Charge charge : charges) {
            if (!charge.dryRun) {
                claims.add(charge.claim);
            }
        }
        return claims;
    }

    /** Counts the call, and tells the client where it stands as of now, when any wait is over. */
    private Admission decided(List<Decision> decisions, boolean blocking) {
        int next = 0;
        for (Charge charge : charges) {
            if (!charge.dryRun) {
                charge.decision = decisions.get(next++);
                if (!charge.decision.allowed() && (refused == null || charge.retryNanos() > refused.retryNanos())) {
                    refused = charge;
                }
            }
        }
        for (Charge charge : charges) {
            settles |= charge.rule.settles();
            if (!charge.dryRun) {
                record(charge.rule.limit(), charge.decision());
            } else if (refused == null) {
                tryOut(charge, blocking);
            }
        }
        return this;
    }

    private void record(NamedLimit limit, Decision decision) {
        if (refused == null || !decision.allowed()) {
            limit.record(decision, false);
            waited |= !decision.waited().isZero();
        }
        if (reporting && request != null) {
            request.report(limit, decision);
        }
    }

    /** A dry run sees only the calls that the other limits admit. It sends no headers, which would slow clients down. */
    private void tryOut(Charge charge, boolean blocking) {
        NamedLimit limit = charge.rule.limit();
        CompletableFuture<List<Decision>> booked = line.book(charge.claim);
        charge.trial = (blocking ? completedFuture(booked.join()) : limit.live().onWorker(booked))
                .thenApply(decisions -> {
                    limit.record(decisions.get(0), true);
                    return decisions.get(0);
                });
    }

    private CompletableFuture<Void> settleInStores(@Nullable Object result) {
        CompletableFuture<Void> all = SETTLED;
        for (Charge charge : charges) {
            if (charge.rule.settles()) {
                CompletableFuture<Void> step =
                        charge.settle(charge.rule.actualPermits(arguments, request, result, charge.claim.permits()));
                all = step.isDone() ? all : CompletableFuture.allOf(all, step);
            }
        }
        return all;
    }
}
