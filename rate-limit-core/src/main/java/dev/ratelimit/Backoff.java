package dev.ratelimit;

/** What a thread does after losing a race for a {@link State}. It never yields or parks, since it may be an event loop. */
final class Backoff {
    private static final int FREE_ATTEMPTS = 3;
    private static final long FIRST_SPIN_NANOS = 5000;
    private static final Object ONE_AT_A_TIME = new Object();

    private Backoff() {}

    /** Stays off the contended cache line for a moment, so that the winner gets a run of calls at full speed. */
    static void after(int lostAttempts) {
        if (lostAttempts < FREE_ATTEMPTS) {
            spin(FIRST_SPIN_NANOS << lostAttempts);
            return;
        }
        // After this long the writer may have lost its core, and a crowd of spinners would keep it from getting one.
        synchronized (ONE_AT_A_TIME) {
            spin(FIRST_SPIN_NANOS);
        }
    }

    private static void spin(long nanos) {
        long startNanos = System.nanoTime();
        while (System.nanoTime() - startNanos < nanos) {
            // Reading the clock is the pause.
        }
    }
}
