package dev.ratelimit.spring.redis;

import static java.util.concurrent.CompletableFuture.completedFuture;

import dev.ratelimit.Decision;
import dev.ratelimit.Decision.Reason;
import dev.ratelimit.RateLimit;
import dev.ratelimit.RateLimitStore;
import dev.ratelimit.TimeSource;
import dev.ratelimit.spring.rule.Keys;
import dev.ratelimit.spring.rule.RateLimitProperties.OnStoreFailure;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** One limit in Redis. A store in memory holds its settings, and stands in while Redis does not answer. */
final class RedisStore extends RateLimitStore {
    private final KeyNames names;
    private final Servers servers;
    private final RecentRefusals refusals;
    private final RateLimitStore local;
    private final Supplier<OnStoreFailure> onFailure;
    private final TimeSource time;

    /** Replaced whenever this instance's remembered refusals may be out of date. */
    private volatile Term term;

    /** The store's limit, and since when. Usage refills at the old rate up to that moment, and at the new one after. */
    private static final class Term {
        final ScriptLimit limit;
        final long sinceNanos;

        Term(ScriptLimit limit, long sinceNanos) {
            this.limit = limit;
            this.sinceNanos = sinceNanos;
        }
    }

    /** The receipt of a grant that the stand-in made. */
    private record LocalReceipt(Decision grant) {}

    RedisStore(
            KeyNames names,
            Servers servers,
            RecentRefusals refusals,
            RateLimitStore local,
            Supplier<OnStoreFailure> onFailure,
            TimeSource time) {
        this.names = names;
        this.servers = servers;
        this.refusals = refusals;
        this.local = local;
        this.onFailure = onFailure;
        this.time = time;

        this.term = new Term(ScriptLimit.of(local.limit()), time.nanoTime());
    }

    @Override
    public Decision reserve(Object key, @Nullable RateLimit keyLimit, long permits, long maxWaitNanos) {
        return decide(Step.Kind.RESERVE, key, keyLimit, permits, maxWaitNanos).join();
    }

    @Override
    public CompletableFuture<Decision> reserveAsync(
            Object key, @Nullable RateLimit keyLimit, long permits, long maxWaitNanos) {
        return forCaller(decide(Step.Kind.RESERVE, key, keyLimit, permits, maxWaitNanos));
    }

    @Override
    public Decision peek(Object key, @Nullable RateLimit keyLimit, long permits) {
        return decide(Step.Kind.PEEK, key, keyLimit, permits, 0).join();
    }

    @Override
    public CompletableFuture<Decision> peekAsync(Object key, @Nullable RateLimit keyLimit, long permits) {
        return forCaller(decide(Step.Kind.PEEK, key, keyLimit, permits, 0));
    }

    @Override
    protected CompletableFuture<Void> amend(
            Object key, @Nullable RateLimit keyLimit, Decision grant, Object receipt, long actualPermits) {
        if (receipt instanceof LocalReceipt standIn) {
            return local.settleAsync(key, keyLimit, standIn.grant(), actualPermits);
        }
        if (!(receipt instanceof Step.Receipt shared)) {
            throw new IllegalArgumentException("The grant is from another limiter");
        }
        return change(Step.Kind.SETTLE, key, keyLimit, grant.permits(), (double) actualPermits, shared)
                .thenAccept(answer -> {
                    if (answer == null) {
                        // The stand-in does not know the grant, so it counts any extra cost and refunds nothing.
                        local.settle(
                                key,
                                keyLimit,
                                Decision.of(Reason.ALLOWED, grant.limit(), grant.permits(), 0, 0, 0, shared),
                                actualPermits);
                    }
                });
    }

    /** Moves off Lettuce's I/O thread, where application code would hold up every other command. */
    @Override
    @SuppressWarnings("FutureReturnValueIgnored")
    protected <T> CompletableFuture<T> forCaller(CompletableFuture<T> step) {
        return step.isDone()
                ? step
                : step.whenCompleteAsync(
                        (value, failure) -> {}, task -> TimeSource.system().schedule(0, task));
    }

    // Pauses go to the stand-in too, so that they hold through an outage.
    @Override
    public void pause(Object key, @Nullable RateLimit keyLimit, Duration duration) {
        local.pause(key, keyLimit, duration);
        change(Step.Kind.PAUSE, key, keyLimit, 0, ScriptLimit.microsRoundedUp(duration), null)
                .join();
    }

    @Override
    public void pauseAll(Duration duration) {
        local.pauseAll(duration);
        names.pauses().stream()
                .map(address -> servers.submit(Step.pauseAll(address, duration)))
                .toList()
                .forEach(CompletableFuture::join);
        forgetRefusals();
    }

    @Override
    public void reset(Object key, @Nullable RateLimit keyLimit) {
        local.reset(key, keyLimit);
        change(Step.Kind.RESET, key, keyLimit, 0, 0, null).join();
    }

    @Override
    public void resetAll() {
        local.resetAll();
        servers.deleteMatching(names.pattern());
        forgetRefusals();
    }

    @Override
    public RateLimit limit() {
        return term.limit.limit();
    }

    @Override
    public synchronized void setLimit(RateLimit limit) {
        if (!limit.equals(limit())) {
            term = new Term(ScriptLimit.of(limit), time.nanoTime());
            local.setLimit(limit);
            // Carries it over now, or it would expire when the old limit has it rested. Keys follow at their next call.
            var unused = submit(Step.Kind.PEEK, NO_KEY, null, 0, 0, null);
        }
    }

    @Override
    public void setMaxKeys(long maxKeys) {
        local.setMaxKeys(maxKeys);
    }

    @Override
    public long keyCount() {
        return local.keyCount();
    }

    private CompletableFuture<Decision> decide(
            Step.Kind kind, Object key, @Nullable RateLimit keyLimit, long permits, long maxWaitNanos) {
        Term current = term;
        RateLimit limit = keyLimit == null ? current.limit.limit() : keyLimit;
        long nowNanos = time.nanoTime();
        Decision recent = refusals.find(current, key, limit, permits, maxWaitNanos, nowNanos);
        if (recent != null) {
            return completedFuture(recent);
        }
        return submit(kind, key, keyLimit, permits, (double) TimeUnit.NANOSECONDS.toMicros(maxWaitNanos), null)
                .thenApply(answer -> {
                    if (answer == null) {
                        return withoutRedis(kind, key, keyLimit, permits, maxWaitNanos);
                    }
                    if (answer.reason() == Reason.EXHAUSTED) {
                        refusals.remember(current, key, limit, permits, nowNanos, answer);
                    } else if (kind == Step.Kind.RESERVE) {
                        refusals.forget(current, key);
                    }
                    boolean allowed = answer.reason() == Reason.ALLOWED;
                    long resetAfterNanos = Math.max(0, answer.restedNanos() - (allowed ? answer.waitNanos() : 0));
                    return Decision.of(
                            answer.reason(),
                            limit,
                            permits,
                            answer.remaining(),
                            answer.waitNanos(),
                            resetAfterNanos,
                            allowed && kind == Step.Kind.RESERVE ? answer.receipt() : null);
                });
    }

    private Decision withoutRedis(
            Step.Kind kind, Object key, @Nullable RateLimit keyLimit, long permits, long maxWaitNanos) {
        RateLimit limit = keyLimit == null ? limit() : keyLimit;
        return switch (onFailure.get()) {
            case ALLOW -> Decision.of(Reason.ALLOWED, limit, permits, Long.MAX_VALUE, 0, 0, null);
            case REJECT -> Decision.of(Reason.STORE_UNAVAILABLE, limit, permits, 0, 0, 0, null);
            case LOCAL -> {
                Decision own = kind == Step.Kind.PEEK
                        ? local.peek(key, keyLimit, permits)
                        : local.reserve(key, keyLimit, permits, maxWaitNanos);
                yield own.allowed()
                        ? Decision.of(
                                own.reason(),
                                limit,
                                permits,
                                own.remaining(),
                                own.waited().toNanos(),
                                own.resetAfter().toNanos(),
                                new LocalReceipt(own))
                        : own;
            }
        };
    }

    // Forgets when the answer comes, which is after those of all earlier steps on the key.
    private CompletableFuture<Step.@Nullable Answer> change(
            Step.Kind kind,
            Object key,
            @Nullable RateLimit keyLimit,
            long permits,
            double amount,
            Step.@Nullable Receipt receipt) {
        return submit(kind, key, keyLimit, permits, amount, receipt)
                .whenComplete((answer, failure) -> refusals.forget(term, key));
    }

    private CompletableFuture<Step.@Nullable Answer> submit(
            Step.Kind kind,
            Object key,
            @Nullable RateLimit keyLimit,
            long permits,
            double amount,
            Step.@Nullable Receipt receipt) {
        Term current = term;
        ScriptLimit limit = keyLimit == null ? current.limit : ScriptLimit.of(keyLimit);
        // A key's own limit applies when first seen.
        long limitAgeMicros = keyLimit == null ? (time.nanoTime() - current.sinceNanos) / 1000 : 0;
        KeyNames.Address address = names.address(key == NO_KEY ? null : Keys.hashOf(key), limit.algorithm());
        return servers.submit(new Step(kind, address, limit, limitAgeMicros, permits, amount, receipt));
    }

    private synchronized void forgetRefusals() {
        term = new Term(term.limit, term.sinceNanos);
    }
}
