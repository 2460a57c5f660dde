package dev.ratelimit.spring;

import static org.assertj.core.api.Assertions.assertThat;

import dev.ratelimit.spring.autoconfigure.RateLimitAutoConfiguration;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Assumptions;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;

/** The build runs on Java 17, so this looks for a later JDK: this one, or the one in {@code JAVA_25_HOME}. */
@Timeout(120)
class VirtualThreadsTest {
    @Test
    void tenThousandWaitersFitOnOneCarrier() throws Exception {
        String javaHome =
                Runtime.version().feature() >= 21 ? System.getProperty("java.home") : System.getenv("JAVA_25_HOME");
        Assumptions.assumeTrue(javaHome != null, "Set JAVA_25_HOME to test virtual threads");
        List<String> oneCarrier =
                List.of("-Djdk.virtualThreadScheduler.parallelism=1", "-Djdk.virtualThreadScheduler.maxPoolSize=1");
        assertThat(ChildJvm.outputOf(ChildJvm.start(Path.of(javaHome), oneCarrier, Waiters.class)))
                .contains("10000 waited at once");
    }

    static class Waiters {
        @RateLimited(name = "one", permits = 1, per = "1h", maxWait = "forever")
        public void single() {}

        @RateLimited(name = "one", maxWait = "forever")
        @RateLimited(permits = 1, per = "1h", maxWait = "forever")
        public void stacked() {}

        /** A waiter that pinned the only carrier would keep the rest from ever starting. */
        public static void main(String[] arguments) throws Exception {
            try (var context =
                    new AnnotationConfigApplicationContext(RateLimitAutoConfiguration.class, Waiters.class)) {
                Waiters waiters = context.getBean(Waiters.class);
                waiters.single();
                var threads = (ExecutorService) Executors.class
                        .getMethod("newVirtualThreadPerTaskExecutor")
                        .invoke(null);
                var started = new CountDownLatch(10_000);
                var interrupted = new AtomicInteger();
                for (int i = 0; i < 10_000; i++) {
                    Runnable call = i % 2 == 0 ? waiters::single : waiters::stacked;
                    threads.execute(() -> {
                        started.countDown();
                        try {
                            call.run();
                        } catch (RateLimitInterruptedException expected) {
                            interrupted.incrementAndGet();
                        }
                    });
                }
                boolean allStarted = started.await(60, TimeUnit.SECONDS);
                threads.shutdownNow();
                if (threads.awaitTermination(30, TimeUnit.SECONDS) && allStarted) {
                    System.out.println(interrupted + " waited at once");
                }
            }
        }
    }
}
