package dev.ratelimit.spring.rule;

/** A part that follows changed properties. All parts check a change before any applies it. */
public interface Refreshable {
    /** Throws if the change is bad, and else returns the step that puts it in force. */
    Runnable prepare(Settings next);
}
