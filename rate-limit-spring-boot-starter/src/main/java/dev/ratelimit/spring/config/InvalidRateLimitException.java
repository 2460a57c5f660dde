package dev.ratelimit.spring.config;

/** A limit could not apply as written. */
public final class InvalidRateLimitException extends IllegalStateException {
    private final String problem;
    private final String cure;

    /** Says where the fault is, such as a method or a property, what it is, and what to do. */
    public InvalidRateLimitException(String where, String cause, String cure) {
        super(where + ": " + cause + ". " + cure + ".");
        this.problem = where + ": " + cause + ".";
        this.cure = cure + ".";
    }

    /** Where the fault is, and what it is. */
    public String problem() {
        return problem;
    }

    /** What to do about it. */
    public String cure() {
        return cure;
    }
}
