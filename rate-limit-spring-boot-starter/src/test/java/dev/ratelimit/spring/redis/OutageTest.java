package dev.ratelimit.spring.redis;

import static dev.ratelimit.spring.redis.Instances.at;
import static dev.ratelimit.spring.redis.RedisProcess.eventually;
import static java.time.Duration.ofHours;
import static org.assertj.core.api.Assertions.assertThat;

import dev.ratelimit.Decision;
import dev.ratelimit.RateLimiter;
import dev.ratelimit.spring.ContextTestSupport;
import dev.ratelimit.spring.redis.Instances.Instance;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;

@ExtendWith({RedisProcess.Required.class, OutputCaptureExtension.class})
@Timeout(120)
class OutageTest extends ContextTestSupport {
    @AutoClose
    private final RedisProcess redis = new RedisProcess();

    private final Instances instances = new Instances();

    OutageTest() throws IOException {}

    @AfterEach
    void stopInstances() {
        instances.close();
    }

    @ParameterizedTest
    @CsvSource({"local, 100", "reject, 0", "allow, 150"})
    void startsWithoutRedisAndResumesByItself(String policy, int passing, CapturedOutput output) throws IOException {
        Instance instance = instances.start(at(redis.port), "rate-limit.defaults.on-store-failure=" + policy);
        var meters = instance.context().getBean(SimpleMeterRegistry.class);
        Gauge up = meters.get("ratelimit.store.up").tag("limit", "hourly").gauge();
        assertThat(instance.passing(150, "u")).isEqualTo(passing);
        assertThat(up.value()).isZero();

        redis.start();
        eventually(() -> up.value() == 1 && output.getAll().contains("answering again"));
        assertThat(instance.passing(150, "u")).isEqualTo(100);
        assertThat(output.getAll()).containsOnlyOnce("is not answering").containsOnlyOnce("is answering again");
    }

    @Test
    void whileRedisIsKilledEachInstanceSettlesAndPausesByItself() throws IOException {
        redis.start();
        Instance instance = instances.start(at(redis.port));
        instance.registry().limiter("hourly", "paused").pause(ofHours(1));
        redis.kill();

        assertThat(passing(10, () -> instance.service().login("u", true))).isEqualTo(10);
        assertThat(passing(10, () -> instance.service().login("u", false))).isEqualTo(3);
        assertThat(instance.passing(1, "paused")).isZero();
        instance.registry().limiter("hourly", "paused meanwhile").pause(ofHours(1));
        redis.start();
        eventually(instance::isUp);
        assertThat(instance.passing(1, "paused meanwhile")).isZero();

        redis.kill();
        instance.registry().resetAll();
        assertThat(instance.passing(1, "paused")).isEqualTo(1);
    }

    @Test
    void aFrozenRedisCostsOneTimeoutAndChargesNothingLater() throws Exception {
        redis.start();
        Instance instance = instances.start(
                at(redis.port), "rate-limit.redis.timeout=1s", "rate-limit.defaults.on-store-failure=reject");
        RateLimiter limiter = instance.registry().limiter("hourly", "u");
        limiter.tryAcquire();
        redis.signal("STOP");

        var pending = Stream.generate(() -> limiter.tryAcquireAsync(1, Duration.ZERO))
                .limit(50)
                .toList();
        assertThat(limiter.tryAcquire().reason()).isEqualTo(Decision.Reason.STORE_UNAVAILABLE);
        assertThat(pending).allMatch(call -> call.join().reason() == Decision.Reason.STORE_UNAVAILABLE);
        assertThat(limiter.tryAcquireAsync(1, Duration.ZERO)).isDone();

        redis.signal("CONT");
        eventually(instance::isUp);
        assertThat(limiter.peek().remaining()).isEqualTo(99);
    }

    @Test
    void aServerThatCannotWriteStaysDown(CapturedOutput output) throws IOException {
        redis.start();
        Instance instance = instances.start(at(redis.port));
        redis.ask(commands -> commands.configSet("maxmemory", "1"));
        instance.service().hourly("u");
        long calls = redis.scriptCalls();
        eventually(() -> redis.scriptCalls() >= calls + 2);
        assertThat(instance.isUp()).isFalse();
        assertThat(output.getAll()).containsOnlyOnce("OOM").doesNotContain("answering again");
    }

    @Test
    void aLostReplyIsNoErrorAndChargesOnce() throws Exception {
        redis.start();
        try (var relay = new Relay(redis.port)) {
            Instance instance = instances.start(at(relay.port()));
            relay.loseNextReply.set(true);
            instance.service().hourly("u");
            eventually(instance::isUp);

            assertThat(relay.loseNextReply).isFalse();
            assertThat(instance.registry().limiter("hourly", "u").peek().remaining())
                    .isEqualTo(99);
            assertThat(instance.limit("hourly").live().keyCount()).isEqualTo(1);
        }
    }

    @Test
    void aCallIsSentWhileEarlierRepliesAreStillOnTheirWay() throws IOException {
        redis.start();
        try (var relay = new Relay(redis.port)) {
            RateLimiter limiter = instances
                    .start(at(relay.port()), "rate-limit.redis.timeout=1m")
                    .registry()
                    .limiter("hourly");
            long before = redis.scriptCalls();
            relay.repliesMayPass = new CompletableFuture<>();
            List<CompletableFuture<Decision>> calls = new ArrayList<>();
            while (calls.size() < 40) {
                calls.add(limiter.tryAcquireAsync(1, Duration.ZERO));
                eventually(() -> redis.scriptCalls() == before + calls.size());
            }
            relay.repliesMayPass.complete(null);
            assertThat(calls.get(39).join().remaining()).isEqualTo(60);
        }
    }

    @Test
    void waitersGoOnThroughAnOutageAsTheirLimitSays() throws IOException {
        redis.start();
        Instance instance = instances.start(at(redis.port), "rate-limit.limits.one.on-store-failure=reject");
        Stream.of("hourly", "one").forEach(name -> {
            RateLimiter limiter = instance.registry().limiter(name);
            limiter.tryAcquire(limiter.limit().burst());
        });
        var local = instance.registry().limiter("hourly").tryAcquireAsync(1, ofHours(2));
        var rejecting = instance.registry().limiter("one").tryAcquireAsync(1, ofHours(2));
        redis.kill();
        assertThat(local.join().allowed()).isTrue();
        assertThat(rejecting.join().reason()).isEqualTo(Decision.Reason.STORE_UNAVAILABLE);
    }
}
