package dev.ratelimit.spring.rule;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;

import dev.ratelimit.TimeSource;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** The rules of one method or request. It turns a call into an {@link Admission}, waiting as they allow. */
public final class Guard {
    private final Rule[] rules;
    private final TimeSource time;
    private final boolean reports;
    private final boolean settles;
    private final boolean needsRequest;

    /**
     * Guards with all these rules at once.
     *
     * @param reports whether to tell the HTTP client where it stands
     */
    public Guard(List<Rule> rules, boolean reports, Limits limits) {
        this.rules = rules.toArray(Rule[]::new);
        this.time = limits.time();
        this.reports = reports;
        boolean anySettles = false;
        boolean anyReads = false;
        for (Rule rule : this.rules) {
            anySettles |= rule.actualCost() != null;
            anyReads |= !rule.readOfCaller().isEmpty();
        }
        this.settles = anySettles;
        this.needsRequest = reports || anyReads;
    }

    /** Whether calls should come with their HTTP request. */
    public boolean needsRequest() {
        return needsRequest;
    }

    /** Decides a call, blocking while it waits. */
    public Admission admit(@Nullable Object[] arguments, @Nullable HttpCall request) {
        Attempt attempt = attempt(arguments, request, true);
        return attempt == null ? Admission.FREE : new Wait(attempt, time).blocking();
    }

    /** Decides a call without blocking. Cancelling the future ends the wait. */
    public CompletableFuture<Admission> admitAsync(@Nullable Object[] arguments, @Nullable HttpCall request) {
        try {
            Attempt attempt = attempt(arguments, request, false);
            return attempt == null ? completedFuture(Admission.FREE) : new Wait(attempt, time).async();
        } catch (RuntimeException e) {
            return failedFuture(e);
        }
    }

    private @Nullable Attempt attempt(@Nullable Object[] arguments, @Nullable HttpCall request, boolean blocking) {
        boolean reporting = reports && request != null;
        List<Claim> claims = null;
        for (Rule rule : rules) {
            Claim claim = rule.claim(arguments, request, rules.length == 1 && !settles && !reporting);
            if (claim != null) {
                claims = claims == null ? new ArrayList<>(rules.length) : claims;
                addOnce(claims, claim);
            }
        }
        return claims == null
                ? null
                : new Attempt(claims, new Admission(claims, arguments, request, reporting), blocking, time);
    }

    /** Two rules that come to the same limit and key charge it once, at the larger cost. */
    private static void addOnce(List<Claim> claims, Claim claim) {
        for (int i = 0; i < claims.size(); i++) {
            if (claims.get(i).sharesAllowanceWith(claim)) {
                if (claim.permits > claims.get(i).permits) {
                    claims.set(i, claim);
                }
                return;
            }
        }
        claims.add(claim);
    }
}
