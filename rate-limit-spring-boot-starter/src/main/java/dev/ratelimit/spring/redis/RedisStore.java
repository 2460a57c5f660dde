package dev.ratelimit.spring.redis;

import static java.util.concurrent.CompletableFuture.completedFuture;

import dev.ratelimit.Allowance;
import dev.ratelimit.Change;
import dev.ratelimit.Claim;
import dev.ratelimit.Decision;
import dev.ratelimit.LiveLimit;
import dev.ratelimit.RateLimit;
import dev.ratelimit.spring.config.InvalidRateLimitException;
import dev.ratelimit.spring.limit.Keys;
import dev.ratelimit.spring.limit.SharedStore;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** The limits that live in the application's Redis. It turns each store operation into a {@link Step} of the script. */
final class RedisStore implements SharedStore, AutoCloseable {
    private final String keyPrefix;
    private final Servers servers;
    private final Map<String, KeyNames> namesById = new ConcurrentHashMap<>();

    /** Saves converting a limit for each call. The race is harmless. */
    private final @Nullable ScriptLimit[] recentLimits = new ScriptLimit[1024];

    /** Connects, or starts without Redis and keeps trying. */
    RedisStore(LettuceConnectionFactory application, String keyPrefix, Duration timeout, Script script) {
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
        this.servers = new Servers(application, keyPrefix, timeout, script);
    }

    @Override
    public CompletableFuture<List<Decision>> reserve(List<Claim> claims, long maxWaitNanos) {
        return servers.submit(Step.reserve(linesOf(claims), maxWaitNanos));
    }

    @Override
    public CompletableFuture<List<Decision>> peek(List<Claim> claims, long maxWaitNanos) {
        return servers.submit(Step.peek(linesOf(claims), maxWaitNanos));
    }

    @Override
    public CompletableFuture<Void> apply(Allowance allowance, Change change) {
        KeyNames names = namesOf(allowance);
        if (change instanceof Change.Settle settle) {
            if (!(settle.receipt() instanceof Step.Receipt receipt)) {
                throw new IllegalArgumentException("The grant is from another limiter");
            }
            return submit(Stream.of(
                    Step.settle(lineOf(allowance, settle.grant().permits(), 0), settle.actualPermits(), receipt)));
        } else if (change instanceof Change.Pause pause) {
            return submit(
                    pause.allKeys()
                            ? names.pauses().stream().map(address -> Step.pauseAll(address, pause.duration()))
                            : Stream.of(Step.pause(lineOf(allowance, 0, 0), pause.duration())));
        } else if (change instanceof Change.Reset reset) {
            if (!reset.allKeys()) {
                return submit(Stream.of(Step.reset(lineOf(allowance, 0, 0))));
            }
            servers.deleteMatching(names.pattern());
            return completedFuture(null);
        }
        // Carries calls without a key over now, or they would expire when the old limit has them rested. Keys follow at
        // their next call.
        return submit(Stream.of(Step.peek(List.of(lineOf(allowance, 0, 0)), 0)));
    }

    @Override
    public int partOf(Allowance allowance) {
        return servers.isCluster() ? lineOf(allowance, 0, 0).address().tag() : 0;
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

    private CompletableFuture<Void> submit(Stream<Step> steps) {
        return CompletableFuture.allOf(steps.map(servers::submit).toArray(CompletableFuture<?>[]::new));
    }

    private List<Step.Line> linesOf(List<Claim> claims) {
        List<Step.Line> lines = new ArrayList<>(claims.size());
        for (Claim claim : claims) {
            lines.add(lineOf(claim.allowance(), claim.permits(), claim.permitsAhead()));
        }
        return lines;
    }

    private Step.Line lineOf(Allowance allowance, long permits, long permitsAhead) {
        ScriptLimit limit = scriptLimitOf(allowance.limit());
        String hash = allowance.key() == LiveLimit.NO_KEY ? null : Keys.hashOf(allowance.key());
        KeyNames.Address address = namesOf(allowance).address(hash, limit.algorithm());
        return new Step.Line(address, limit, allowance.limitAgeNanos() / 1000, permits, permitsAhead);
    }

    private KeyNames namesOf(Allowance allowance) {
        KeyNames known = namesById.get(allowance.owner().id());
        return known != null
                ? known
                : namesById.computeIfAbsent(
                        allowance.owner().id(), id -> new KeyNames(keyPrefix, id, servers.isCluster()));
    }

    private ScriptLimit scriptLimitOf(RateLimit limit) {
        int slot = limit.hashCode() & (recentLimits.length - 1);
        ScriptLimit known = recentLimits[slot];
        if (known == null || !known.limit().equals(limit)) {
            known = ScriptLimit.of(limit);
            recentLimits[slot] = known;
        }
        return known;
    }
}
