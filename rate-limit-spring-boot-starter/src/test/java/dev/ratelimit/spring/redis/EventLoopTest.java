package dev.ratelimit.spring.redis;

import static org.assertj.core.api.Assertions.assertThat;

import dev.ratelimit.spring.ChildJvm;
import dev.ratelimit.spring.RateLimited;
import dev.ratelimit.spring.redis.Instances.Instance;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import reactor.blockhound.BlockHound;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Scheduler;
import reactor.core.scheduler.Schedulers;

/** BlockHound changes the JDK's classes for good, so it gets a JVM of its own. */
@ExtendWith(RedisProcess.Required.class)
@Timeout(180)
class EventLoopTest {
    static class Calls {
        @RateLimited(name = "busy", permits = 1_000_000, per = "10ms")
        public Mono<Integer> single() {
            return Mono.just(1);
        }

        @RateLimited(name = "busy")
        @RateLimited(permitsPerSecond = 1e9, key = "#key", actualCost = "2")
        public Mono<Integer> stacked(int key) {
            return Mono.just(1);
        }

        @RateLimited(permitsPerSecond = 100, burst = 1, key = "#key", maxWait = "50ms")
        public Mono<Integer> waiting(int key) {
            return Mono.just(1);
        }
    }

    @Test
    void contendedPublishersNeverBlockTheirThreads() throws Exception {
        try (var redis = new RedisProcess().start()) {
            Process child = ChildJvm.start(
                    ChildJvm.thisJavaHome(),
                    List.of("-XX:+AllowRedefinitionToAddDeleteMethods"),
                    EventLoopTest.class,
                    Instances.at(redis.port));
            assertThat(ChildJvm.outputOf(child))
                    .contains("memory: flagged []", "redis: flagged []", "a sleep: flagged [java.lang.Thread");
        }
    }

    public static void main(String[] properties) {
        Set<String> flagged = ConcurrentHashMap.newKeySet();
        Scheduler loops = Schedulers.newParallel("loop", 8, true);
        BlockHound.install(builder -> builder.blockingMethodCallback(
                method -> flagged.add(method + " in " + Arrays.toString(new Throwable().getStackTrace()))));
        for (String store : List.of("memory", "redis")) {
            try (var instances = new Instances()) {
                Instance instance = instances.start(List.of(Calls.class), properties[0], "rate-limit.store=" + store);
                Calls calls = instance.context().getBean(Calls.class);
                IntFunction<Mono<Integer>> each = i -> Flux.merge(
                                calls.single(),
                                calls.stacked(i % 3),
                                calls.waiting(i % 50).onErrorComplete())
                        .last();
                // Once beforehand, since loading classes reads files.
                Flux.range(0, 200).flatMap(each::apply).blockLast();
                Flux.range(0, 8)
                        .flatMap(loop -> Mono.fromRunnable(() -> IntStream.range(
                                                0, store.equals("memory") ? 10_000 : 1000)
                                        .forEach(i -> {
                                            var call = each.apply(i).subscribe();
                                            if (i % 2 == 0) {
                                                call.dispose();
                                            }
                                        }))
                                .subscribeOn(loops))
                        .blockLast();
            }
            System.out.println(store + ": flagged " + flagged);
            flagged.clear();
        }
        Mono.fromCallable(() -> {
                    Thread.sleep(1);
                    return 1;
                })
                .subscribeOn(loops)
                .block();
        System.out.println("a sleep: flagged " + flagged);
    }
}
