package dev.ratelimit.sample.demo;

/** When, and on which thread, a request reached the server. */
record Arrival(long millis, Thread thread) {
    record Start(long startedMillis, boolean delayed) {}

    private static final long ORIGIN_NANOS = System.nanoTime();

    static Arrival now() {
        return new Arrival(clockMillis(), Thread.currentThread());
    }

    /** The clock of the page's timeline. */
    static long clockMillis() {
        return (System.nanoTime() - ORIGIN_NANOS) / 1_000_000;
    }

    /**
     * A method that returns a future leaves its caller's thread only if it had to wait. Elapsed time could not tell a
     * short wait from a slow machine.
     */
    Start start() {
        return new Start(clockMillis(), !Thread.currentThread().equals(thread));
    }
}
