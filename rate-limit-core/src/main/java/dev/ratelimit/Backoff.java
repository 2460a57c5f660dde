package dev.ratelimit;

/** What a thread does after losing a race for a {@link State}. */
final class Backoff {
    private static final int SPINNING_ATTEMPTS = 3;
    private static final int FIRST_SPINS = 256;

    private Backoff() {}

    /** Stays off the contended cache line for a moment, so that the winner gets a run of calls at full speed. */
    @SuppressWarnings("ThreadPriorityCheck") // After this long, the writer has lost its core and needs it back.
    static void after(int lostAttempts) {
        if (lostAttempts >= SPINNING_ATTEMPTS) {
            Thread.yield();
            return;
        }
        for (int spins = FIRST_SPINS << lostAttempts; spins > 0; spins--) {
            Thread.onSpinWait();
        }
    }
}
