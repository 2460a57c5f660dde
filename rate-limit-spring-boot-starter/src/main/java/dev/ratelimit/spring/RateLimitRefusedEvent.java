package dev.ratelimit.spring;

import dev.ratelimit.Decision;
import org.springframework.context.ApplicationEvent;

/** Published when a limit refuses a call. It has no key, since keys may be secrets. */
public final class RateLimitRefusedEvent extends ApplicationEvent {
    private final transient Decision decision;
    private final boolean dryRun;

    /** Makes the event, whose source is the limit's name. */
    public RateLimitRefusedEvent(String limitName, Decision decision, boolean dryRun) {
        super(limitName);
        this.decision = decision;
        this.dryRun = dryRun;
    }

    /** The limit that refused. */
    public String limitName() {
        return (String) getSource();
    }

    /** Why, and when to try again. */
    public Decision decision() {
        return decision;
    }

    /** Whether the call went ahead all the same, because the limit is on a dry run. */
    public boolean dryRun() {
        return dryRun;
    }
}
