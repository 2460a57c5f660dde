package dev.ratelimit.spring;

/** A thread was interrupted while it waited for permits. Its flag is still set. This is no refusal, so no fallback runs. */
public class RateLimitInterruptedException extends RuntimeException {
    /** Makes the exception for a wait on the named limit. */
    public RateLimitInterruptedException(String limitName, InterruptedException cause) {
        super("Interrupted while waiting for rate limit '" + limitName + "'", cause);
    }
}
