package dev.ratelimit.benchmarks;

import static java.util.concurrent.CompletableFuture.completedFuture;

import dev.ratelimit.Algorithm;
import dev.ratelimit.RateLimit;
import dev.ratelimit.spring.RateLimitResolver;
import dev.ratelimit.spring.RateLimited;
import io.github.resilience4j.ratelimiter.annotation.RateLimiter;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.infra.BenchmarkParams;
import org.springframework.context.ConfigurableApplicationContext;
import reactor.core.publisher.Mono;

/** Each feature through the annotation, beside Resilience4j's nearest call: the same where it has one, else a plain one. */
@State(Scope.Benchmark)
public class FeaturesBenchmark {
    private static final int RATE = EngineBenchmark.PLENTY_PER_SECOND;

    @Param({
        "bursty",
        "warmingUp",
        "window10",
        "window1M",
        "window10M",
        "stack",
        "settle",
        "fallback",
        "resolver",
        "future",
        "mono",
        "key100",
        "key1000",
        "compositeKey"
    })
    public String feature;

    private ConfigurableApplicationContext context;
    private Supplier<Object> call;

    public static class Ours {
        @RateLimited(permitsPerSecond = RATE, algorithm = Algorithm.SMOOTH_BURSTY)
        public String bursty(String id) {
            return id;
        }

        @RateLimited(permitsPerSecond = RATE, warmup = "100ms")
        public String warmingUp(String id) {
            return id;
        }

        // Each window is as short as keeps it from filling, so it holds as many grants as the machine can make.
        @RateLimited(permits = 10, per = "500ns")
        public String window10(String id) {
            return id;
        }

        @RateLimited(permits = 1_000_000, per = "70ms")
        public String window1M(String id) {
            return id;
        }

        @RateLimited(permits = 10_000_000, per = "700ms")
        public String window10M(String id) {
            return id;
        }

        @RateLimited(permitsPerSecond = RATE, key = "#id")
        @RateLimited(permitsPerSecond = RATE)
        public String stack(String id) {
            return id;
        }

        @RateLimited(permitsPerSecond = RATE, cost = "20", actualCost = "#result.length()")
        public String settle(String id) {
            return id;
        }

        @RateLimited(permitsPerSecond = 1e-5, fallback = "instead")
        public String fallback(String id) {
            return "ran";
        }

        String instead(String id) {
            return id;
        }

        @RateLimited(permitsPerSecond = RATE, key = "#id")
        public String keyed(String id) {
            return id;
        }

        @RateLimited(permitsPerSecond = RATE, key = "{#id, 42}")
        public String compositeKey(String id) {
            return id;
        }

        @RateLimited(permitsPerSecond = RATE)
        public CompletableFuture<String> future(String id) {
            return completedFuture(id);
        }

        @RateLimited(permitsPerSecond = RATE)
        public Mono<String> mono(String id) {
            return Mono.just(id);
        }
    }

    public static class Peer {
        @RateLimiter(name = "admitted")
        public String plain(String id) {
            return id;
        }

        @RateLimiter(name = "refused", fallbackMethod = "instead")
        public String fallback(String id) {
            return "ran";
        }

        String instead(String id, io.github.resilience4j.ratelimiter.RequestNotPermitted refusal) {
            return id;
        }

        @RateLimiter(name = "#id")
        public String keyed(String id) {
            return id;
        }

        @RateLimiter(name = "#id + ':' + 42")
        public String compositeKey(String id) {
            return id;
        }

        @RateLimiter(name = "admitted")
        public CompletableFuture<String> future(String id) {
            return completedFuture(id);
        }

        @RateLimiter(name = "admitted")
        public Mono<String> mono(String id) {
            return Mono.just(id);
        }
    }

    /** The only class that aop.xml has the weaver touch. */
    public static class Woven {
        @RateLimited(permitsPerSecond = RATE)
        public String call(String id) {
            return id;
        }
    }

    static class Plans implements RateLimitResolver {
        private static final RateLimit PREMIUM = RateLimit.perSecond(RATE + 1);

        @Override
        public RateLimit resolve(String name, String key, RateLimit configured) {
            return key.endsWith("0") ? configured : PREMIUM;
        }
    }

    @Setup
    public void setUp(BenchmarkParams run) {
        String padding = "x".repeat(feature.startsWith("key") ? Integer.parseInt(feature.substring(3)) : 0);
        String[] ids = IntStream.range(0, 1000)
                .mapToObj(i -> padding + "customer-" + i)
                .toArray(String[]::new);
        Function<String, Object> method = run.getBenchmark().endsWith("ours") ? ourMethod() : peerMethod();
        call = () -> method.apply(ids[ThreadLocalRandom.current().nextInt(ids.length)]);
    }

    private Function<String, Object> ourMethod() {
        if (feature.equals("woven")) {
            context = Applications.start(List.of("rate-limit.mode=aspectj"), Woven.class);
            return context.getBean(Woven.class)::call;
        }
        context = Applications.start(
                List.of(), Ours.class, feature.equals("resolver") ? Plans.class : Applications.Defaults.class);
        Ours bean = context.getBean(Ours.class);
        return switch (feature) {
            case "bursty" -> bean::bursty;
            case "warmingUp" -> bean::warmingUp;
            case "window10" -> bean::window10;
            case "window1M" -> bean::window1M;
            case "window10M" -> bean::window10M;
            case "stack" -> bean::stack;
            case "settle" -> bean::settle;
            case "fallback" -> bean::fallback;
            case "compositeKey" -> bean::compositeKey;
            case "future" -> id -> bean.future(id).join();
            case "mono" -> id -> bean.mono(id).block();
            default -> bean::keyed;
        };
    }

    private Function<String, Object> peerMethod() {
        context = Applications.start(AnnotationBenchmark.resilience4jProperties(), Peer.class);
        Peer bean = context.getBean(Peer.class);
        return switch (feature) {
            case "fallback" -> bean::fallback;
            case "resolver", "key100", "key1000", "stack" -> bean::keyed;
            case "compositeKey" -> bean::compositeKey;
            case "future" -> id -> bean.future(id).join();
            case "mono" -> id -> bean.mono(id).block();
            default -> bean::plain;
        };
    }

    @TearDown
    public void tearDown() {
        context.close();
    }

    @Benchmark
    public Object ours() {
        return call.get();
    }

    @Benchmark
    public Object resilience4j() {
        return call.get();
    }
}
