package dev.ratelimit.spring;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofNanos;
import static java.time.Duration.ofSeconds;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static org.assertj.core.api.Assertions.assertThat;

import dev.ratelimit.spring.autoconfigure.RateLimitAutoConfiguration;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.core.task.TaskDecorator;
import org.springframework.security.authentication.TestingAuthenticationToken;
import org.springframework.security.core.context.SecurityContextHolder;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.test.StepVerifier;
import reactor.util.context.Context;

@Timeout(60)
class AsyncTest extends ContextTestSupport {
    private static final ThreadLocal<String> TENANT = new ThreadLocal<>();

    static class Service {
        @RateLimited(permitsPerSecond = 1, maxWait = "5s")
        public <T> CompletableFuture<T> future(Supplier<CompletableFuture<T>> body) {
            return body.get();
        }

        @RateLimited(permits = 1, per = "1m", fallback = "busy")
        public CompletionStage<String> stage() {
            return completedFuture("ran");
        }

        CompletableFuture<String> busy() {
            return completedFuture("fallback");
        }

        @RateLimited(permits = 1, per = "1m")
        public Mono<String> mono(Runnable sideEffect) {
            sideEffect.run();
            return Mono.just("ran");
        }

        @RateLimited(permitsPerSecond = 1, maxWait = "5s")
        public Mono<String> waitingMono(Runnable sideEffect) {
            sideEffect.run();
            return Mono.deferContextual(context -> Mono.just(context.get("tenant")));
        }

        @RateLimited(permits = 1, per = "1m", fallback = "none")
        public Flux<Integer> flux() {
            return Flux.just(1, 2);
        }

        Flux<Integer> none(RateLimitExceededException refusal) {
            return Flux.just(0);
        }

        @RateLimited(name = "tokens", permits = 1000, per = "1m", cost = "100", actualCost = "#result ?: 0")
        public Flux<Integer> streamed(Flux<Integer> usage) {
            return usage;
        }

        @RateLimited(name = "tokens", cost = "100", actualCost = "#result ?: 0")
        public Mono<Integer> once(Mono<Integer> usage) {
            return usage;
        }

        @RateLimited(name = "tokens", cost = "100", actualCost = "#result")
        public CompletableFuture<Integer> later(CompletableFuture<Integer> usage) {
            return usage;
        }

        @RateLimited(permitsPerSecond = 1, key = "#id.length()")
        public CompletableFuture<String> keyed(String id) {
            return completedFuture(id);
        }

        @RateLimited(permitsPerSecond = 10, burst = 1, maxWait = "forever")
        public CompletableFuture<List<String>> context() {
            return completedFuture(Arrays.asList(
                    Thread.currentThread().getName(),
                    TENANT.get(),
                    SecurityContextHolder.getContext().getAuthentication().getName()));
        }
    }

    @Test
    void futuresReturnAtOnceAndTheirBodiesStartOnTime() {
        with(Service.class, (service, registry) -> {
            var calls = Stream.generate(() -> service.future(
                            () -> completedFuture(ofNanos(time.nanoTime()).toSeconds())))
                    .limit(7)
                    .toList();
            assertThat(time.nanoTime()).isZero();
            assertThat(calls.get(6))
                    .failsWithin(Duration.ZERO)
                    .withThrowableThat()
                    .withCauseExactlyInstanceOf(RateLimitExceededException.class);
            time.advance(ofSeconds(5));
            assertThat(calls.subList(0, 6)).extracting(CompletableFuture::join).containsExactly(0L, 1L, 2L, 3L, 4L, 5L);
        });
    }

    @Test
    void aFutureCarriesFallbacksFailuresAndCancellation() {
        with(Service.class, (service, registry) -> {
            assertThat(List.of(service.stage(), service.stage()))
                    .extracting(stage -> stage.toCompletableFuture().join())
                    .containsExactly("ran", "fallback");
            assertThat(service.keyed(null)).isCompletedExceptionally();

            var body = new CompletableFuture<String>();
            assertThat(service.future(() -> body)).isSameAs(body);
            var cancelledWhileWaiting = service.future(() -> completedFuture(body.complete("must not run")));
            var cancelledWhileRunning = service.future(() -> body);
            var throwing = service.future(() -> {
                throw new NoSuchElementException();
            });
            cancelledWhileWaiting.cancel(false);
            time.advance(ofSeconds(3));
            assertThat(body).isNotDone();
            cancelledWhileRunning.cancel(false);
            assertThat(body).isCancelled();
            assertThat(throwing)
                    .failsWithin(Duration.ZERO)
                    .withThrowableThat()
                    .withCauseExactlyInstanceOf(NoSuchElementException.class);
        });
    }

    @Test
    void publishersThatAreGivenUpLeaveTheWholeRateToTheRest() {
        with(Service.class, (service, registry) -> {
            var served = new AtomicInteger();
            for (int i = 0; i < 200; i++) {
                var call = service.waitingMono(served::incrementAndGet)
                        .contextWrite(Context.of("tenant", ""))
                        .subscribe();
                var unused = time.schedule(2_000_000_000L, call::dispose);
                time.advance(ofMillis(500));
            }
            assertThat(served).hasValue(1 + 100);
        });
    }

    @Test
    void aPublisherPaysPerSubscription() {
        with(Service.class, (service, registry) -> {
            var effects = new AtomicInteger();
            Mono<String> mono = service.mono(effects::incrementAndGet);
            assertThat(effects).hasValue(0);
            StepVerifier.create(mono).expectNext("ran").verifyComplete();
            StepVerifier.create(mono).verifyError(RateLimitExceededException.class);
            assertThat(effects).hasValue(1);
            time.advance(ofMinutes(1));
            StepVerifier.create(mono).expectNext("ran").verifyComplete();

            StepVerifier.create(service.flux().repeat(1)).expectNext(1, 2, 0).verifyComplete();
        });
    }

    @Test
    void aWaitingPublisherKeepsItsContextAndNeverRunsAfterCancellation() {
        with(Service.class, (service, registry) -> {
            var effects = new AtomicInteger();
            Mono<String> mono =
                    service.waitingMono(effects::incrementAndGet).contextWrite(Context.of("tenant", "acme"));
            mono.block();
            mono.subscribe().dispose();
            var waiting = mono.toFuture();
            assertThat(waiting).isNotDone();
            time.advance(ofSeconds(2));
            assertThat(waiting).isCompletedWithValue("acme");
            assertThat(effects).hasValue(2);
        });
    }

    @Test
    void theValueThatArrivesLaterIsSettled() {
        with(Service.class, (service, registry) -> {
            LongSupplier used = () -> 1000 - registry.limiter("tokens").peek().remaining();
            service.streamed(Flux.just(1, 2, 30)).blockLast();
            service.once(Mono.just(4)).block();
            service.once(Mono.empty()).block();
            assertThat(used.getAsLong()).isEqualTo(34);

            var usage = new CompletableFuture<Integer>();
            var result = service.later(usage);
            assertThat(used.getAsLong()).isEqualTo(134);
            usage.complete(6);
            assertThat(result).isCompletedWithValue(6);
            assertThat(used.getAsLong()).isEqualTo(40);

            service.once(Mono.never()).subscribe().dispose();
            StepVerifier.create(service.streamed(Flux.error(new IllegalStateException())))
                    .verifyError();
            assertThat(used.getAsLong()).isEqualTo(240);
        });
    }

    @Test
    void aDelayedBodyRunsOnAWorkerInTheCallersContext() {
        TaskDecorator tenant = task -> {
            String callers = TENANT.get();
            return () -> {
                TENANT.set(callers);
                task.run();
                TENANT.remove();
            };
        };
        var realTime = new ApplicationContextRunner()
                .withConfiguration(AutoConfigurations.of(RateLimitAutoConfiguration.class));
        with(realTime.withBean(TaskDecorator.class, () -> tenant), Service.class, (service, registry) -> {
            TENANT.set("acme");
            SecurityContextHolder.getContext().setAuthentication(new TestingAuthenticationToken("alice", ""));
            var calls = Stream.generate(service::context).limit(10).toList();
            TENANT.remove();
            SecurityContextHolder.clearContext();
            assertThat(calls.get(9).join()).containsExactly("rate-limit-worker", "acme", "alice");
        });
    }
}
