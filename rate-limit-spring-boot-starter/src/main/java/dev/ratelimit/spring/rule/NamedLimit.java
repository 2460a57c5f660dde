package dev.ratelimit.spring.rule;

import static java.util.Objects.requireNonNull;

import dev.ratelimit.Decision;
import dev.ratelimit.RateLimit;
import dev.ratelimit.RateLimitStore;
import dev.ratelimit.RateLimiter;
import dev.ratelimit.spring.RateLimitResolver;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.jspecify.annotations.Nullable;

/** One limit as it runs: its policy, its store and its counts. It lasts through refreshes. */
public final class NamedLimit {
    private static final Log log = LogFactory.getLog(NamedLimit.class);

    private final String id;
    private final String name;
    private final boolean named;
    private final Limits.Collaborators collaborators;
    private final @Nullable SharedStores sharedStores;
    private final RateLimitStore store;
    private final Line line;
    private final Counts counts = new Counts();
    private final AtomicBoolean reportedFull = new AtomicBoolean();
    private volatile Policy policy;

    NamedLimit(
            Definition definition,
            Policy policy,
            @Nullable SharedStores sharedStores,
            Limits.Collaborators collaborators) {
        this.id = definition.id;
        this.name = definition.name;
        this.named = definition.named;
        this.collaborators = collaborators;
        this.sharedStores = sharedStores;
        this.policy = policy;
        this.line = new Line(collaborators.time());
        RateLimitStore local = RateLimitStore.inMemory(policy.limit(), policy.maxKeys(), collaborators.time());
        this.store = sharedStores == null ? local : sharedStores.create(id, local, () -> this.policy.onStoreFailure());
    }

    /** The name that it was given, or one made from its method. */
    public String name() {
        return name;
    }

    /** Whether the name was given. A made one tells of classes and methods, so it stays out of responses. */
    public boolean isNamed() {
        return named;
    }

    /** The settings now in force. */
    public Policy policy() {
        return policy;
    }

    /** Where its usage is kept. */
    public RateLimitStore store() {
        return store;
    }

    /** Whether its store is answering, which memory always is. */
    public boolean isStoreUp() {
        return sharedStores == null || sharedStores.isUp();
    }

    /** What it has decided so far. */
    public Counts counts() {
        return counts;
    }

    /** The allowance of a key given as text, or of calls without a key. */
    public RateLimiter limiter(@Nullable String key) {
        return new NamedLimiter(this, key, collaborators.time());
    }

    /** What the store says of a key, even if the limit is off or on a dry run. */
    public Decision peek(@Nullable String key) {
        return store.peek(Keys.forStore(key), keyLimit(key), 1);
    }

    String id() {
        return id;
    }

    Line line() {
        return line;
    }

    /** A limit that was set in code or by an operator stays until the configured one itself changes. */
    synchronized void apply(Policy next) {
        if (!next.limit().equals(policy.limit())) {
            store.setLimit(next.limit());
        }
        store.setMaxKeys(next.maxKeys());
        policy = next;
    }

    /** A key's own limit, or null if it has the common one. */
    @Nullable
    RateLimit keyLimit(@Nullable String key) {
        if (key == null) {
            return null;
        }
        Map<String, RateLimit> overrides = policy.overrides();
        RateLimit override = overrides.isEmpty() ? null : overrides.get(key);
        Optional<RateLimitResolver> resolver = collaborators.resolver().get();
        if (resolver.isEmpty()) {
            return override;
        }
        RateLimit common = store.limit();
        RateLimit resolved = requireNonNull(
                resolver.get().resolve(name, key, override == null ? common : override),
                "The RateLimitResolver returned null");
        return resolved.equals(common) ? null : resolved;
    }

    void recordRefusal(Decision decision, boolean dryRun) {
        counts.countRefusal(decision.reason(), dryRun);
        if (decision.reason() == Decision.Reason.TOO_MANY_KEYS && reportedFull.compareAndSet(false, true)) {
            log.warn("The limit '" + name + "' holds its maximum of " + policy.maxKeys()
                    + " keys, and refuses new ones until some are rested. If they are all real, raise max-keys.");
        }
        collaborators.events().publish(name, decision, dryRun);
    }
}
