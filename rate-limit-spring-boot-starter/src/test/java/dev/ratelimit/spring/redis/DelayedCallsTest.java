package dev.ratelimit.spring.redis;

import static dev.ratelimit.RateLimit.perSecond;
import static dev.ratelimit.spring.redis.RedisProcess.eventually;
import static java.time.Duration.ofHours;
import static java.time.Duration.ofSeconds;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static org.assertj.core.api.Assertions.assertThat;

import dev.ratelimit.Decision;
import dev.ratelimit.Line;
import dev.ratelimit.RateLimiter;
import dev.ratelimit.spring.RateLimitExceededException;
import dev.ratelimit.spring.RateLimited;
import dev.ratelimit.spring.limit.Limits;
import dev.ratelimit.spring.redis.Instances.Instance;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.context.SmartLifecycle;
import reactor.core.publisher.Mono;

/** The threads of delayed calls, on the real clock: in memory and on Redis, with one limit and with a stack. */
@ExtendWith(RedisProcess.Required.class)
@Timeout(120)
@ParameterizedClass
@CsvSource({"memory, false", "memory, true", "redis, false", "redis, true"})
class DelayedCallsTest {
    private static RedisProcess redis;

    private final Instances instances = new Instances();
    private final Instance instance;
    private final Calls calls;

    interface Body<T> {
        T run() throws Exception;
    }

    static class Calls implements DisposableBean {
        volatile boolean destroyed;

        @RateLimited(name = "outer", permitsPerSecond = 1_000_000, maxWait = "forever")
        @RateLimited(name = "second", permitsPerSecond = 1_000_000, maxWait = "forever")
        public <T> CompletableFuture<T> outer(Body<T> body) throws Exception {
            return completedFuture(body.run());
        }

        @RateLimited(name = "inner", permitsPerSecond = 200, burst = 1, maxWait = "forever")
        @RateLimited(name = "second", maxWait = "forever")
        public <T> CompletableFuture<T> inner(Body<T> body) throws Exception {
            return completedFuture(body.run());
        }

        @RateLimited(name = "inner", maxWait = "forever")
        @RateLimited(name = "second", maxWait = "forever")
        public boolean blocking() {
            return destroyed;
        }

        @RateLimited(name = "outer", maxWait = "forever")
        @RateLimited(name = "second", maxWait = "forever")
        public CompletableFuture<String> open(CompletableFuture<String> body) {
            return body;
        }

        @RateLimited(name = "outer", maxWait = "forever")
        @RateLimited(name = "second", maxWait = "forever")
        public Mono<String> mono(Body<Mono<String>> body) throws Exception {
            return body.run();
        }

        public boolean isDestroyed() {
            return destroyed;
        }

        @Override
        public void destroy() {
            destroyed = true;
        }
    }

    DelayedCallsTest(String store, boolean stacked) {
        instance = instances.start(
                List.of(Calls.class),
                Instances.at(redis.port),
                "rate-limit.store=" + store,
                "rate-limit.redis.key-prefix=" + UUID.randomUUID(),
                "rate-limit.limits.second.enabled=" + stacked);
        calls = instance.context().getBean(Calls.class);
    }

    @BeforeAll
    static void start() throws IOException {
        redis = new RedisProcess().start();
    }

    @AfterAll
    static void stop() throws IOException {
        redis.close();
    }

    @AfterEach
    void stopInstance() {
        instances.close();
    }

    @Test
    void aHundredThousandCancelledCallsHoldUpNobody() throws Exception {
        instance.registry().setLimit("inner", perSecond(10));
        List<CompletableFuture<Integer>> crowd = new ArrayList<>();
        for (int i = 0; i < 100_000; i++) {
            crowd.add(calls.inner(() -> 1));
        }
        crowd.forEach(call -> call.cancel(false));
        assertThat(calls.inner(() -> 1)).succeedsWithin(ofSeconds(60));
    }

    @Test
    void limitedFuturesMayNest() throws Exception {
        for (Body<Integer> nested : List.<Body<Integer>>of(
                () -> calls.inner(() -> 1).join(), () -> calls.outer(() -> 1).join(), () -> calls.blocking() ? 0 : 1)) {
            assertThat(delayed(100, () -> calls.outer(nested)))
                    .extracting(CompletableFuture::join)
                    .containsOnly(1);
        }
    }

    @Test
    void manyMoreCallsThanWorkersMayNestOnOnePacedLimit() throws Exception {
        List<CompletableFuture<Integer>> outer = new ArrayList<>();
        for (int i = 0; i < 150; i++) {
            outer.add(calls.inner(() -> calls.inner(() -> 1).join()));
        }
        assertThat(outer).extracting(CompletableFuture::join).containsOnly(1);
    }

    @Test
    void blockedBodiesDelayNoOtherLimitAndTakeBoundedThreads() throws Exception {
        var release = new CompletableFuture<Integer>();
        Set<Thread> used = ConcurrentHashMap.newKeySet();
        var blocked = delayed(1000, () -> calls.outer(() -> used.add(Thread.currentThread()) ? release.join() : 1));
        eventually(() -> used.size() >= 64);

        List<CompletableFuture<Integer>> others = new ArrayList<>();
        for (int i = 0; i < 60; i++) {
            others.add(calls.inner(() -> 1));
        }
        assertThat(others).extracting(CompletableFuture::join).containsOnly(1);
        assertThat(used)
                .hasSizeLessThanOrEqualTo(Math.max(64, 4 * Runtime.getRuntime().availableProcessors()));
        release.complete(1);
        assertThat(blocked).extracting(CompletableFuture::join).containsOnly(1);
    }

    @Test
    void aBodyThatThrowsFailsItsFutureWhetherOrNotItWaited() throws Exception {
        Body<CompletableFuture<Object>> throwing = () -> calls.outer(() -> {
            throw new IOException();
        });
        for (var call :
                List.of(throwing.run(), throwing.run(), delayed(1, throwing).get(0))) {
            assertThat(call)
                    .failsWithin(ofSeconds(60))
                    .withThrowableThat()
                    .withCauseExactlyInstanceOf(IOException.class);
        }
    }

    @Test
    void aCallThatWaitedIsFinishedOnEveryExit() throws Exception {
        Line line = instance.context().getBean(Limits.class).line();
        List<Consumer<CompletableFuture<String>>> ends = List.of(
                body -> body.complete(""),
                body -> body.completeExceptionally(new IOException()),
                body -> body.cancel(false));
        for (Consumer<CompletableFuture<String>> end : ends) {
            for (boolean byCaller : List.of(false, true)) {
                for (boolean asMono : List.of(false, true)) {
                    var body = new CompletableFuture<String>();
                    var call = delayed(
                                    1,
                                    () -> asMono
                                            ? calls.mono(() -> Mono.fromFuture(body))
                                                    .toFuture()
                                            : calls.open(body))
                            .get(0);
                    eventually(() -> body.getNumberOfDependents() > 0);
                    assertThat(line.isIdle()).isFalse();
                    end.accept(byCaller ? call : body);
                    if (byCaller && asMono && !call.isCancelled()) {
                        // Only cancelling such a future ends its subscription.
                        body.complete("");
                    }
                    eventually(line::isIdle);
                }
            }
        }
    }

    @Test
    void closingServesListenersUntilTheyStopAndRefusesTheRestBeforeAnyBeanIsDestroyed() throws Exception {
        instance.registry().limiter("outer").pause(ofHours(1));
        List<CompletableFuture<Boolean>> futures = new ArrayList<>();
        for (int i = 0; i < 300; i++) {
            futures.add(calls.outer(calls::isDestroyed)
                    .handle((ran, failure) -> failure instanceof RateLimitExceededException refusal
                            && refusal.decision().reason() == Decision.Reason.SHUTTING_DOWN
                            && !calls.isDestroyed()));
        }
        List<Boolean> messages = new ArrayList<>();
        instance.context().getBeanFactory().registerSingleton("listener", new SmartLifecycle() {
            @Override
            public void start() {}

            @Override
            public void stop() {
                IntStream.range(0, 20).forEach(message -> messages.add(calls.blocking()));
            }

            @Override
            public boolean isRunning() {
                return true;
            }
        });
        instance.context().close();

        assertThat(messages).hasSize(20).containsOnly(false);
        assertThat(futures).extracting(future -> future.getNow(false)).containsOnly(true);
    }

    /** Makes calls of the outer limit that all have to wait, and then lets them go. */
    private <T> List<T> delayed(int count, Body<T> call) throws Exception {
        RateLimiter limiter = instance.registry().limiter("outer");
        limiter.pause(ofHours(1));
        List<T> made = new ArrayList<>();
        while (made.size() < count) {
            made.add(call.run());
        }
        eventually(() -> instance.limit("outer").live().waiterCount() == count);
        limiter.reset();
        return made;
    }
}
