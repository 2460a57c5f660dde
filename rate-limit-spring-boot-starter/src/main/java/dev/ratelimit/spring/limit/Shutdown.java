package dev.ratelimit.spring.limit;

import dev.ratelimit.Line;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ApplicationListener;
import org.springframework.context.SmartLifecycle;
import org.springframework.context.event.ContextClosedEvent;
import org.springframework.core.Ordered;

/**
 * Empties the line as the context closes. HTTP requests go first, since a graceful shutdown waits for them. The rest go on
 * until listeners and schedulers have stopped, so that they lose no work, and are refused before any bean is destroyed.
 */
final class Shutdown implements SmartLifecycle, ApplicationListener<ContextClosedEvent>, Ordered {
    private static final Log log = LogFactory.getLog(Shutdown.class);
    private static final Duration PATIENCE = Duration.ofSeconds(5);

    private final Line line;
    private final ApplicationContext context;
    private volatile boolean closing;

    Shutdown(Line line, ApplicationContext context) {
        this.line = line;
        this.context = context;
    }

    @Override
    @SuppressWarnings("ReferenceEquality")
    public void onApplicationEvent(ContextClosedEvent event) {
        // A child context's event comes here too.
        if (event.getApplicationContext() == context) {
            closing = true;
            line.closeToRequests();
        }
    }

    /** First among the listeners, some of which wait for work to end. */
    @Override
    public int getOrder() {
        return HIGHEST_PRECEDENCE;
    }

    /** Last to stop. */
    @Override
    public int getPhase() {
        return Integer.MIN_VALUE;
    }

    /** Always, so that closing reaches {@link #stop} also after the context has been stopped. */
    @Override
    public boolean isRunning() {
        return true;
    }

    @Override
    public void start() {}

    /** A context that is only stopped may start again, so its waiters stay. */
    @Override
    public void stop() {
        if (!closing) {
            return;
        }
        line.close();
        long startNanos = System.nanoTime();
        while (!line.isIdle()) {
            if (System.nanoTime() - startNanos > PATIENCE.toNanos()) {
                log.warn("Calls that a rate limit delayed are still running after " + PATIENCE.toSeconds()
                        + " s. The context closes all the same.");
                return;
            }
            LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(1));
        }
    }
}
