package dev.ratelimit.spring.call;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;

import dev.ratelimit.Line;
import dev.ratelimit.spring.expression.HttpCall;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** The rules of one method or request. It turns a call into an {@link Admission}, waiting as they allow. */
public final class Guard {
    private final Rule[] rules;
    private final Line line;
    private final boolean reports;
    private final boolean settles;
    private final boolean needsRequest;

    /**
     * Guards with all these rules at once.
     *
     * @param reports whether to tell the HTTP client where it stands
     */
    public Guard(List<Rule> rules, boolean reports, Line line) {
        this.rules = rules.toArray(Rule[]::new);
        this.line = line;
        this.reports = reports;
        boolean anySettles = false;
        boolean anyNeedsRequest = false;
        for (Rule rule : this.rules) {
            anySettles |= rule.settles();
            anyNeedsRequest |= rule.needsRequest();
        }
        this.settles = anySettles;
        this.needsRequest = reports || anyNeedsRequest;
    }

    /** Whether calls should come with their HTTP request. */
    public boolean needsRequest() {
        return needsRequest;
    }

    /** Decides a call, blocking while it waits. */
    public Admission admit(@Nullable Object[] arguments, @Nullable HttpCall request) {
        Admission admission = undecided(arguments, request);
        return admission == null ? Admission.FREE : admission.decide();
    }

    /** Decides a call without blocking. Cancelling the future ends the wait. */
    public CompletableFuture<Admission> admitAsync(@Nullable Object[] arguments, @Nullable HttpCall request) {
        try {
            Admission admission = undecided(arguments, request);
            return admission == null ? completedFuture(Admission.FREE) : admission.decideAsync();
        } catch (RuntimeException e) {
            return failedFuture(e);
        }
    }

    /** Null if no rule applies, or if the only one has had its permits by the direct path. */
    private @Nullable Admission undecided(@Nullable Object[] arguments, @Nullable HttpCall request) {
        boolean reporting = reports && request != null;
        List<Charge> charges = null;
        for (Rule rule : rules) {
            Charge charge = rule.charge(arguments, request, rules.length == 1 && !settles && !reporting);
            if (charge != null) {
                charges = charges == null ? new ArrayList<>(rules.length) : charges;
                addOnce(charges, charge);
            }
        }
        return charges == null ? null : new Admission(charges, arguments, request, reporting, line);
    }

    /** Two rules that come to the same limit and key charge it once, at the larger cost. */
    private static void addOnce(List<Charge> charges, Charge charge) {
        for (int i = 0; i < charges.size(); i++) {
            if (charges.get(i).claim.allowance().equals(charge.claim.allowance())) {
                if (charge.claim.permits() > charges.get(i).claim.permits()) {
                    charges.set(i, charge);
                }
                return;
            }
        }
        charges.add(charge);
    }
}
