package dev.ratelimit.spring.redis;

import static java.util.Objects.requireNonNull;

import dev.ratelimit.Decision;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisException;
import io.lettuce.core.RedisURI;
import io.lettuce.core.ScanArgs;
import io.lettuce.core.ScanIterator;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.api.sync.RedisKeyCommands;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.cluster.SlotHash;
import io.lettuce.core.cluster.models.partitions.Partitions;
import io.lettuce.core.cluster.models.partitions.RedisClusterNode;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.codec.StringCodec;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.scheduling.concurrent.CustomizableThreadFactory;

/** The {@link CommandBatcher} of each hash tag: one for all on a single server, and one for each master of a cluster. */
final class Servers implements AutoCloseable {
    private static final Log log = LogFactory.getLog(Servers.class);
    private static final Duration MIN_CONNECT_TIMEOUT = Duration.ofSeconds(2);

    private final OwnClient own;
    private final LettuceConnectionFactory factory;
    private final Script script;
    private final Duration timeout;
    private final Duration connectTimeout;
    private final KeyNames probes;

    // Threads of its own, so that a deadline never waits for the line or for users' code.
    private final ScheduledExecutorService timer = new ScheduledThreadPoolExecutor(
            1, daemons("rate-limit-redis-timer-"), new ThreadPoolExecutor.DiscardPolicy());
    private final ExecutorService connecting = Executors.newCachedThreadPool(daemons("rate-limit-redis-connect-"));

    private final Map<String, CommandBatcher> byMaster = new HashMap<>();
    private final CommandBatcher first;
    private volatile List<CommandBatcher> byTag = List.of();

    Servers(LettuceConnectionFactory application, String keyPrefix, Duration timeout, Script script) {
        this.connectTimeout = Collections.max(List.of(timeout, MIN_CONNECT_TIMEOUT));
        this.own = OwnClient.like(application, connectTimeout);
        this.factory = own.factory();
        this.script = script;
        this.timeout = timeout;
        this.probes = new KeyNames(keyPrefix, "-probe", isCluster());
        this.first = newBatcher("Redis", afterFailure -> isCluster() ? connectToCluster(0, true) : connectToSingle());
        // A cold JVM needs a while for its first connection, which must not make the first call look like an outage.
        Duration patience = connectTimeout.multipliedBy(3);
        first.awaitConnection(patience);
        Set.copyOf(byTag).forEach(batcher -> batcher.awaitConnection(patience));
    }

    boolean isCluster() {
        return factory.isClusterAware();
    }

    boolean isUp() {
        List<CommandBatcher> batchers = byTag;
        return batchers.isEmpty() ? first.isUp() : batchers.stream().allMatch(CommandBatcher::isUp);
    }

    CompletableFuture<List<Decision>> submit(Step step) {
        List<CommandBatcher> batchers = byTag;
        (batchers.isEmpty() ? first : batchers.get(step.address().tag())).submit(step);
        return step.done;
    }

    /** Deletes the keys that match, on a connection of its own so that no step waits behind the scan. */
    void deleteMatching(String pattern) {
        try {
            if (isUp()) {
                deleteOnNewConnection(pattern);
                return;
            }
        } catch (RedisException e) {
            log.debug("The reset failed", e);
        }
        log.warn("Redis is not answering, so a reset reached this instance only.");
    }

    private void deleteOnNewConnection(String pattern) {
        if (factory.getRequiredNativeClient() instanceof RedisClusterClient cluster) {
            try (var connection = cluster.connect(StringCodec.UTF8)) {
                delete(connection.sync(), pattern);
            }
        } else {
            try (var connection = ((RedisClient) factory.getRequiredNativeClient()).connect(StringCodec.UTF8)) {
                delete(connection.sync(), pattern);
            }
        }
    }

    @Override
    public synchronized void close() {
        first.close();
        byMaster.values().forEach(CommandBatcher::close);
        connecting.shutdownNow();
        own.close();
    }

    private static void delete(RedisKeyCommands<String, String> redis, String pattern) {
        ScanIterator<String> keys =
                ScanIterator.scan(redis, ScanArgs.Builder.matches(pattern).limit(1000));
        List<String> batch = new ArrayList<>();
        while (keys.hasNext()) {
            batch.add(keys.next());
            if (batch.size() == 1000 || !keys.hasNext()) {
                redis.unlink(batch.toArray(String[]::new));
                batch.clear();
            }
        }
    }

    /** With Sentinel, each new connection asks who the master is now. */
    private ScriptConnection connectToSingle() throws Exception {
        var connection = ((RedisClient) factory.getRequiredNativeClient()).connect(ByteArrayCodec.INSTANCE);
        return probed(
                connection,
                () -> new ScriptConnection(connection, connection.async(), connection::isOpen, script, false),
                0);
    }

    private ScriptConnection connectToCluster(int tag, boolean refresh) throws Exception {
        RedisClusterClient client = (RedisClusterClient) factory.getRequiredNativeClient();
        if (refresh) {
            client.refreshPartitions();
            mapTags(client.getPartitions());
        }
        // The cluster connection follows redirects. The node's own is opened now, so that the first step does not wait.
        var connection = client.connect(ByteArrayCodec.INSTANCE);
        return probed(
                connection,
                () -> {
                    RedisURI master = masterOf(tag, client.getPartitions()).getUri();
                    var node = connection.getConnection(master.getHost(), master.getPort());
                    return new ScriptConnection(connection, connection.async(), node::isOpen, script, true);
                },
                tag);
    }

    /** The probe writes, since a replica or a full server answers a ping but can do no step. */
    private ScriptConnection probed(
            StatefulConnection<byte[], byte[]> connection, Supplier<ScriptConnection> opening, int tag)
            throws Exception {
        try {
            ScriptConnection open = opening.get();
            List<Step> probe = List.of(Step.pauseAll(probes.pause(tag), Duration.ofMillis(1)));
            open.run(probe, System.nanoTime() + connectTimeout.toNanos())
                    .get(connectTimeout.toNanos(), TimeUnit.NANOSECONDS);
            return open;
        } catch (Exception failure) {
            connection.close();
            throw failure;
        }
    }

    private synchronized void mapTags(Partitions partitions) {
        List<CommandBatcher> batchers = new ArrayList<>();
        for (int tag = 0; tag < KeyNames.TAGS; tag++) {
            RedisURI master = masterOf(tag, partitions).getUri();
            String address = master.getHost() + ":" + master.getPort();
            int ownTag = tag;
            batchers.add(byMaster.computeIfAbsent(
                    address,
                    absent ->
                            newBatcher("Redis at " + address, afterFailure -> connectToCluster(ownTag, afterFailure))));
        }
        byTag = batchers;
    }

    private static RedisClusterNode masterOf(int tag, Partitions partitions) {
        return requireNonNull(
                partitions.getMasterBySlot(SlotHash.getSlot(KeyNames.hashTag(tag))), "A slot has no master");
    }

    private CommandBatcher newBatcher(String server, CommandBatcher.Connector connector) {
        return new CommandBatcher(server, connector, new CommandBatcher.Threads(own.io(), timer, connecting), timeout);
    }

    private static ThreadFactory daemons(String prefix) {
        CustomizableThreadFactory threads = new CustomizableThreadFactory(prefix);
        threads.setDaemon(true);
        return threads;
    }
}
