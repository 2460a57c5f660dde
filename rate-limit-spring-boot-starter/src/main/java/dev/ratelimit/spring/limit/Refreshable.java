package dev.ratelimit.spring.limit;

/** A part that follows changed limits. All parts check a change before any applies it. */
public interface Refreshable {
    /** Throws if the change is bad, and else returns the step that puts it in force, which cannot fail. */
    Runnable prepare(Limits.Draft draft);
}
