package dev.ratelimit.spring.redis;

import static java.util.Objects.requireNonNullElse;

import dev.ratelimit.RateLimit;
import dev.ratelimit.RateLimitStore;
import dev.ratelimit.TimeSource;
import dev.ratelimit.spring.rule.InvalidRateLimitException;
import dev.ratelimit.spring.rule.RateLimitProperties;
import dev.ratelimit.spring.rule.RateLimitProperties.OnStoreFailure;
import dev.ratelimit.spring.rule.SharedStores;
import java.time.Duration;
import java.util.function.Supplier;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** The limits that live in the application's Redis. */
public final class RedisStores implements SharedStores, AutoCloseable {
    private final String keyPrefix;
    private final Servers servers;
    private final TimeSource time;
    private final RecentRefusals refusals = new RecentRefusals();

    /** Connects, or starts without Redis and keeps trying. */
    public RedisStores(
            LettuceConnectionFactory application, RateLimitProperties.Redis properties, String applicationName) {
        this(
                application,
                requireNonNullElse(properties.keyPrefix(), "rate-limit:" + applicationName),
                properties.timeout(),
                Script.Pair.load(source -> source),
                TimeSource.system());
    }

    RedisStores(
            LettuceConnectionFactory application,
            String keyPrefix,
            Duration timeout,
            Script.Pair scripts,
            TimeSource time) {
        if (keyPrefix.matches(".*[{}].*")) {
            throw new InvalidRateLimitException(
                    "rate-limit.redis.key-prefix",
                    "'" + keyPrefix + "' has braces, which Redis reads as a hash tag",
                    "Remove them, or set the property that they name");
        }
        if (timeout.isZero() || timeout.compareTo(Duration.ofMinutes(1)) > 0) {
            throw new InvalidRateLimitException(
                    "rate-limit.redis.timeout", "it must be above zero and at most a minute", "Set it to 250ms or so");
        }
        this.keyPrefix = keyPrefix;
        this.time = time;
        this.servers = new Servers(application, keyPrefix, timeout, scripts);
    }

    @Override
    public RateLimitStore create(String id, RateLimitStore local, Supplier<OnStoreFailure> onFailure) {
        return new RedisStore(
                new KeyNames(keyPrefix, id, servers.isCluster()), servers, refusals, local, onFailure, time);
    }

    @Override
    public void check(RateLimit limit) {
        ScriptLimit.of(limit);
    }

    @Override
    public boolean isUp() {
        return servers.isUp();
    }

    @Override
    public void close() {
        servers.close();
    }
}
