package dev.ratelimit.spring.web;

import static dev.ratelimit.spring.redis.RedisProcess.eventually;
import static java.time.Duration.ofHours;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static org.assertj.core.api.Assertions.assertThat;

import dev.ratelimit.Line;
import dev.ratelimit.spring.RateLimited;
import dev.ratelimit.spring.limit.Limits;
import dev.ratelimit.spring.limit.NamedLimit;
import dev.ratelimit.spring.web.Server.Stack;
import java.io.IOException;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import reactor.core.publisher.Mono;

@Timeout(120)
class WaitingRequestsTest {
    private static final String[] LIMITS = {
        "real-time=true",
        "server.shutdown=graceful",
        "rate-limit.limits.slow.permits=1",
        "rate-limit.limits.slow.per=1h",
        "rate-limit.limits.slow.max-wait=forever",
        "rate-limit.limits.roomy.permits-per-second=1000",
        "rate-limit.routes[0].path=/routed/**",
        "rate-limit.routes[0].limit=slow"
    };

    static class Service {
        @RateLimited("slow")
        public Mono<String> deep() {
            return Mono.just("ok");
        }
    }

    @RestController
    static class Api {
        private final Service service;

        Api(Service service) {
            this.service = service;
        }

        @GetMapping("/stacked")
        @RateLimited("slow")
        @RateLimited("roomy")
        public CompletableFuture<String> stacked() {
            return completedFuture("ok");
        }

        @GetMapping("/deep")
        public Mono<String> deep() {
            return service.deep();
        }

        @GetMapping("/routed/later")
        public CompletableFuture<String> later() {
            var answer = new CompletableFuture<String>();
            ANSWERS.add(answer);
            return answer;
        }
    }

    private static final BlockingQueue<CompletableFuture<String>> ANSWERS = new LinkedBlockingQueue<>();

    private static Server start(Stack stack) {
        var server = new Server(stack, List.of(Api.class, Service.class), LIMITS);
        slow(server).allowance(null).pause(ofHours(1));
        return server;
    }

    private static NamedLimit slow(Server server) {
        return server.context.getBean(Limits.class).find("slow");
    }

    @ParameterizedTest
    @EnumSource
    void waitingRequestsGetA503AsSoonAsTheContextBeginsToClose(Stack stack) {
        try (var server = start(stack)) {
            var requests = IntStream.range(0, 30)
                    .mapToObj(i -> server.sendAsync(
                            "GET", List.of("/stacked", "/deep", "/routed").get(i % 3), ""))
                    .toList();
            eventually(() -> slow(server).live().waiterCount() == 30);
            server.context.close();
            assertThat(requests).extracting(CompletableFuture::join).allSatisfy(response -> {
                assertThat(response.statusCode()).isEqualTo(503);
                assertThat(response.body()).contains("shutting down");
            });
        }
    }

    @ParameterizedTest
    @EnumSource
    void theResetOfARequestThatWaitedCountsFromItsResponse(Stack stack) {
        try (var server = start(stack)) {
            for (String path : List.of("/stacked", "/routed")) {
                var request = server.sendAsync("GET", path, "");
                eventually(() -> slow(server).live().waiterCount() == 1);
                long arrivedSecond = Instant.now().getEpochSecond();
                eventually(() -> Instant.now().getEpochSecond() > arrivedSecond + 1);
                long grantedSecond = Instant.now().getEpochSecond();
                slow(server).live().resetAll();
                assertThat(Long.parseLong(Server.header(request.join(), "X-RateLimit-Reset")))
                        .isGreaterThanOrEqualTo(grantedSecond + 3600);
            }
        }
    }

    @ParameterizedTest
    @EnumSource
    void aRoutesCallIsFinishedAtTheEndOfItsResponse(Stack stack) throws InterruptedException {
        try (var server = start(stack)) {
            Line line = server.context.getBean(Limits.class).line();
            for (boolean fails : List.of(false, true)) {
                var request = server.sendAsync("GET", "/routed/later", "");
                eventually(() -> slow(server).live().waiterCount() == 1);
                slow(server).live().resetAll();
                CompletableFuture<String> answer = ANSWERS.take();
                eventually(() -> answer.getNumberOfDependents() > 0);
                assertThat(line.isIdle()).isFalse();
                assertThat(fails ? answer.completeExceptionally(new IOException()) : answer.complete("ok"))
                        .isTrue();
                assertThat(request.join().statusCode()).isEqualTo(fails ? 500 : 200);
                eventually(line::isIdle);
            }
        }
    }
}
