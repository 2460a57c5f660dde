package dev.ratelimit.spring;

import static java.time.Duration.ofHours;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static org.assertj.core.api.Assertions.assertThat;

import dev.ratelimit.spring.autoconfigure.RateLimitAutoConfiguration;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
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
                .contains("10000 waited at once", "1000 delayed bodies blocked at once");
    }

    static class Waiters {
        @RateLimited(name = "one", permits = 1, per = "1h", maxWait = "forever")
        public void single() {}

        @RateLimited(name = "one", maxWait = "forever")
        @RateLimited(permits = 1, per = "1h", maxWait = "forever")
        public void stacked() {}

        @RateLimited(name = "later", permitsPerSecond = 1_000_000, maxWait = "forever")
        public CompletableFuture<Boolean> delayed(CountDownLatch blocked) throws Exception {
            blocked.countDown();
            return completedFuture(blocked.await(60, TimeUnit.SECONDS)
                    && (Boolean) Thread.class.getMethod("isVirtual").invoke(Thread.currentThread()));
        }

        /** A waiter that pinned the only carrier would keep the rest from ever starting. */
        public static void main(String[] arguments) throws Exception {
            System.setProperty("spring.threads.virtual.enabled", "true");
            try (var context =
                    new AnnotationConfigApplicationContext(RateLimitAutoConfiguration.class, Waiters.class)) {
                Waiters waiters = context.getBean(Waiters.class);
                context.getBean(RateLimiterRegistry.class).limiter("later").pause(ofHours(1));
                var blocked = new CountDownLatch(1000);
                List<CompletableFuture<Boolean>> delayed = new ArrayList<>();
                for (int i = 0; i < 1000; i++) {
                    delayed.add(waiters.delayed(blocked));
                }
                context.getBean(RateLimiterRegistry.class).limiter("later").reset();
                System.out.println(
                        delayed.stream().filter(CompletableFuture::join).count() + " delayed bodies blocked at once");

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
