package dev.ratelimit.spring.redis;

import static dev.ratelimit.spring.redis.RedisProcess.HOST;
import static dev.ratelimit.spring.redis.RedisProcess.eventually;
import static java.time.Duration.ofHours;
import static org.assertj.core.api.Assertions.assertThat;

import dev.ratelimit.spring.redis.Instances.Instance;
import io.lettuce.core.codec.StringCodec;
import io.lettuce.core.output.StatusOutput;
import io.lettuce.core.protocol.CommandArgs;
import io.lettuce.core.protocol.CommandType;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import reactor.core.publisher.Flux;

@ExtendWith(RedisProcess.Required.class)
@Timeout(180)
class TopologiesTest {
    private static RedisProcess clusterNode() throws IOException {
        return new RedisProcess(
                        "cluster-enabled yes",
                        "cluster-port " + RedisProcess.freePort(),
                        "cluster-require-full-coverage no")
                .start();
    }

    @Test
    void aClusterSharesLimitsAndLosesOnlyTheKeysOfADeadNode() throws IOException {
        try (var one = clusterNode();
                var two = clusterNode();
                var three = clusterNode();
                var instances = new Instances()) {
            List<RedisProcess> nodes = List.of(one, two, three);
            form(nodes);
            String[] properties = {
                "spring.data.redis.cluster.nodes=" + one.address() + "," + two.address(),
                "rate-limit.defaults.on-store-failure=reject"
            };
            Instance a = instances.start(properties);
            Instance b = instances.start(properties);

            assertThat(List.of(a, b).parallelStream().mapToInt(Instances::race).sum())
                    .isEqualTo(100);
            assertThat(allowed(a, "one")).isEqualTo(600);
            assertThat(allowed(b, "one")).isZero();
            assertThat(nodes).allMatch(node -> node.<Long>ask(commands -> commands.dbsize()) > 100);

            assertThat(Flux.range(0, 30)
                            .flatMap(i -> a.service().stacked("u").onErrorComplete())
                            .count()
                            .block())
                    .isEqualTo(1);
            assertThat(b.registry().limiter("many").peek().remaining()).isEqualTo(9);

            a.limit("hourly").live().pauseAll(ofHours(1));
            assertThat(allowed(b, "hourly")).isZero();
            b.registry().resetAll();
            nodes.forEach(node -> node.ask(commands -> commands.scriptFlush()));
            assertThat(allowed(b, "one")).isEqualTo(600);

            three.kill();
            assertThat(allowed(b, "hourly")).isBetween(300L, 500L);
            assertThat(b.isUp()).isFalse();
            three.start();
            eventually(b::isUp);
            assertThat(allowed(b, "hourly")).isEqualTo(600);
        }
    }

    private static void form(List<RedisProcess> nodes) {
        for (int i = 0; i < nodes.size(); i++) {
            int index = i;
            RedisProcess node = nodes.get(i);
            node.ask(commands -> commands.clusterAddSlots(IntStream.range(0, 16_384)
                    .filter(slot -> slot * 3 / 16_384 == index)
                    .toArray()));
            String busPort =
                    node.ask(commands -> commands.configGet("cluster-port").get("cluster-port"));
            nodes.forEach(other -> other.ask(commands -> commands.dispatch(
                    CommandType.CLUSTER,
                    new StatusOutput<>(StringCodec.UTF8),
                    new CommandArgs<>(StringCodec.UTF8)
                            .add("MEET")
                            .add(HOST)
                            .add(node.port)
                            .add(busPort))));
        }
        eventually(() -> nodes.stream()
                .map(node -> node.<String>ask(commands -> commands.clusterInfo()))
                .allMatch(info -> info.contains("cluster_state:ok") && info.contains("cluster_slots_ok:16384")));
    }

    private static long allowed(Instance instance, String limit) {
        return IntStream.range(0, 600)
                .mapToObj(key -> instance.registry().limiter(limit, key).tryAcquireAsync(1, Duration.ZERO))
                .toList()
                .stream()
                .filter(call -> call.join().allowed())
                .count();
    }

    @Test
    void usageSurvivesASentinelFailover() throws IOException {
        try (var master = new RedisProcess("repl-diskless-sync-delay 0").start();
                var replica = new RedisProcess("replicaof " + HOST + " " + master.port).start();
                var sentinel = new RedisProcess(
                        "sentinel monitor main " + HOST + " " + master.port + " 1",
                        "sentinel down-after-milliseconds main 1000",
                        "sentinel failover-timeout main 3000");
                var instances = new Instances()) {
            eventually(() -> replica.<String>ask(commands -> commands.info("replication"))
                    .contains("master_link_status:up"));
            sentinel.start();
            Instance instance = instances.start(
                    "spring.data.redis.sentinel.master=main",
                    "spring.data.redis.sentinel.nodes=" + sentinel.address(),
                    "rate-limit.defaults.on-store-failure=reject");
            assertThat(instance.passing(60, "u")).isEqualTo(60);
            eventually(() -> offset(master).equals(offset(replica)));

            master.kill();
            eventually(() -> instance.registry().limiter("hourly", "u").peek().allowed());
            assertThat(instance.passing(60, "u")).isEqualTo(40);
        }
    }

    private static String offset(RedisProcess server) {
        return server.<String>ask(commands -> commands.info("replication"))
                .lines()
                .filter(line -> line.startsWith("master_repl_offset"))
                .findFirst()
                .orElseThrow();
    }
}
