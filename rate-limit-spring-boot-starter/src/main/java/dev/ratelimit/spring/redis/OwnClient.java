package dev.ratelimit.spring.redis;

import dev.ratelimit.spring.config.InvalidRateLimitException;
import io.lettuce.core.ClientOptions;
import io.lettuce.core.ClientOptions.DisconnectedBehavior;
import io.lettuce.core.TimeoutOptions;
import io.lettuce.core.metrics.CommandLatencyRecorder;
import io.lettuce.core.resource.ClientResources;
import io.lettuce.core.resource.NettyCustomizer;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.data.redis.connection.RedisConfiguration;
import org.springframework.data.redis.connection.RedisStaticMasterReplicaConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceClientConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/**
 * A Lettuce client with the application's connection settings, but for one: it never reconnects. Lettuce would buffer
 * commands while disconnected and then send them again, even those whose reply was lost, and so charge twice.
 */
record OwnClient(LettuceConnectionFactory factory, ClientResources resources, IoThread io) {
    static OwnClient like(LettuceConnectionFactory application, Duration handshakeTimeout) {
        RedisConfiguration servers = serversOf(application);
        LettuceClientConfiguration theirs = application.getClientConfiguration();
        IoThread io = new IoThread();
        ClientResources resources = resourcesLike(theirs, io);
        ClientOptions options = theirs.getClientOptions()
                .orElseGet(ClientOptions::create)
                .mutate()
                .autoReconnect(false)
                // In a cluster, rejecting would also fail a redirect to a node that is still being connected to.
                .disconnectedBehavior(
                        application.isClusterAware()
                                ? DisconnectedBehavior.ACCEPT_COMMANDS
                                : DisconnectedBehavior.REJECT_COMMANDS)
                .timeoutOptions(TimeoutOptions.builder().timeoutCommands(false).build())
                .build();
        var ours = LettuceClientConfiguration.builder().clientOptions(options).commandTimeout(handshakeTimeout);
        ours.clientResources(resources);
        theirs.getClientName().ifPresent(ours::clientName);
        theirs.getRedisCredentialsProviderFactory().ifPresent(ours::redisCredentialsProviderFactory);
        if (theirs.isUseSsl()) {
            var tls = ours.useSsl().verifyPeer(theirs.getVerifyMode());
            if (theirs.isStartTls()) {
                tls.startTls();
            }
        }
        LettuceConnectionFactory factory = new LettuceConnectionFactory(servers, ours.build());
        factory.start();
        return new OwnClient(factory, resources, io);
    }

    @SuppressWarnings("FutureReturnValueIgnored")
    void close() {
        factory.destroy();
        resources.shutdown(0, 2, TimeUnit.SECONDS).awaitUninterruptibly();
        io.close();
    }

    /** The application's timer and name resolution, without its tracing: a batch belongs to no one caller's trace. */
    private static ClientResources resourcesLike(LettuceClientConfiguration theirs, IoThread io) {
        ClientResources.Builder ours =
                ClientResources.builder().commandLatencyRecorder(CommandLatencyRecorder.disabled());
        theirs.getClientResources()
                .ifPresent(shared -> ours.eventExecutorGroup(shared.eventExecutorGroup())
                        .timer(shared.timer())
                        .addressResolverGroup(shared.addressResolverGroup())
                        .socketAddressResolver(shared.socketAddressResolver()));
        io.serve(
                ours,
                theirs.getClientResources()
                        .map(ClientResources::nettyCustomizer)
                        .orElse(new NettyCustomizer() {}));
        return ours.build();
    }

    private static RedisConfiguration serversOf(LettuceConnectionFactory application) {
        // No getter shows this kind: the standalone one would give localhost.
        if (new DirectFieldAccessor(application).getPropertyValue("configuration")
                instanceof RedisStaticMasterReplicaConfiguration) {
            throw new InvalidRateLimitException(
                    "spring.data.redis.masterreplica",
                    "a fixed list of nodes does not say which is the master",
                    "Use a standalone, Sentinel or Cluster connection");
        }
        return Stream.<@Nullable RedisConfiguration>of(
                        application.getClusterConfiguration(),
                        application.getSentinelConfiguration(),
                        application.getSocketConfiguration())
                .filter(Objects::nonNull)
                .findFirst()
                .orElseGet(application::getStandaloneConfiguration);
    }
}
