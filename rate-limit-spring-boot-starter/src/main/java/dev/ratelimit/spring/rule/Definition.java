package dev.ratelimit.spring.rule;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import dev.ratelimit.RateLimit;
import dev.ratelimit.RateLimitStore;
import dev.ratelimit.spring.RateLimited;
import dev.ratelimit.spring.rule.RateLimitProperties.Defaults;
import dev.ratelimit.spring.rule.RateLimitProperties.Limit;
import dev.ratelimit.spring.rule.RateLimitProperties.Rate;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.jspecify.annotations.Nullable;

/** What the code says of one limit. With a reading of the properties, it makes a {@link Policy}. */
final class Definition {
    private static final Log log = LogFactory.getLog(Definition.class);
    private static final RateLimit UNLIMITED = RateLimit.perSecond(Double.POSITIVE_INFINITY);

    final String id;
    final String name;
    final boolean named;

    // Annotations are kept as written, so that a refresh fills in their placeholders again.
    private @Nullable Use rateUse;
    private final Map<String, Use> usesByMaxWait = new HashMap<>();
    private final List<Use> listeners = new ArrayList<>();
    private final Set<String> methods = new TreeSet<>();

    /**
     * One annotation in one place.
     *
     * @param losesRefusals whether it is on a message listener, with no fallback
     */
    record Use(RateLimited annotation, String where, boolean losesRefusals) {}

    Definition(String id, String name, boolean named) {
        this.id = id;
        this.name = name;
        this.named = named;
    }

    /** Takes in an annotation's settings, and returns whether the policy needs making again. */
    boolean add(Use use, Settings settings) {
        boolean changed = usesByMaxWait.putIfAbsent(use.annotation().maxWait(), use) == null;
        if (use.losesRefusals()) {
            changed |= listeners.add(use);
        }
        Rate rate = settings.layerOf(use.annotation(), use.where()).rate();
        if (rate.equals(Rate.UNSET)) {
            return changed;
        }
        if (rateUse == null) {
            rateUse = use;
            return true;
        }
        if (!rate.equals(settings.layerOf(rateUse.annotation(), rateUse.where()).rate())) {
            throw new InvalidRateLimitException(
                    use.where(),
                    "the limit '" + name + "' has another definition on " + rateUse.where(),
                    "State the rate in one place and only the name in the other, or use two names");
        }
        return changed;
    }

    Set<String> methods() {
        return methods;
    }

    boolean hasRate(Settings settings) {
        return RateLayer.merge(name, layers(settings)).statesRate();
    }

    RateLimit adjusted(Settings settings, RateLayer change) {
        List<RateLayer> layers = layers(settings);
        layers.add(0, change);
        return RateLayer.merge(name, layers).toLimit();
    }

    Policy policy(Settings settings, String askedBy) {
        Limit own = settings.limit(id);
        Defaults defaults = settings.properties().defaults();
        boolean enabled = settings.properties().enabled() && requireNonNullElse(own.enabled(), true);
        List<RateLayer> layers = layers(settings);
        if (enabled && named && layers.isEmpty()) {
            throw new InvalidRateLimitException(
                    askedBy,
                    "no rate is given for a limit named '" + name + "'",
                    "Set " + Settings.propertyOf(name) + ".permits-per-second, or use one of the names "
                            + settings.limitNames()
                            + ". If another bean's annotation has the rate, have its @Bean method return its class");
        }
        RateLayer merged = RateLayer.merge(askedBy, layers);
        Policy policy = new Policy(
                enabled || merged.statesRate() ? merged.toLimit() : UNLIMITED,
                overrides(own, merged, settings),
                enabled,
                requireNonNullElse(own.dryRun(), defaults.dryRun()),
                maxWaits(own, settings),
                requireNonNullElse(
                        own.maxKeys(), requireNonNullElse(defaults.maxKeys(), RateLimitStore.defaultMaxKeys())),
                requireNonNullElse(own.httpStatus(), defaults.httpStatus()),
                requireNonNullElse(own.store(), settings.properties().store()),
                requireNonNullElse(own.onStoreFailure(), defaults.onStoreFailure()));
        check(policy, own);
        if (merged.respelled()) {
            log.info("The limit '" + name + "' is " + policy.limit() + ". " + merged.where()
                    + " spells the rate another way, so any algorithm, burst and warmup below it are dropped.");
        }
        return policy;
    }

    private List<RateLayer> layers(Settings settings) {
        List<RateLayer> layers = new ArrayList<>(settings.layersOf(settings.limit(id)));
        if (rateUse != null) {
            layers.add(settings.layerOf(rateUse.annotation(), rateUse.where()));
        }
        return layers;
    }

    private static Map<String, RateLimit> overrides(Limit own, RateLayer base, Settings settings) {
        Map<String, RateLimit> overrides = new HashMap<>();
        own.overrides().forEach((key, rate) -> {
            List<RateLayer> layers = new ArrayList<>(settings.layersOf(rate));
            layers.add(base);
            overrides.put(key, RateLayer.merge(base.where(), layers).toLimit());
        });
        return overrides;
    }

    private Map<String, Duration> maxWaits(Limit own, Settings settings) {
        Duration unset = settings.properties().defaults().maxWait();
        Map<String, Duration> maxWaits = new HashMap<>(Map.of("", requireNonNullElse(own.maxWait(), unset)));
        usesByMaxWait.forEach((text, use) -> {
            Duration annotated = requireNonNullElse(settings.duration(text, "maxWait", use.where()), unset);
            maxWaits.put(text, requireNonNullElse(own.maxWait(), annotated));
        });
        return maxWaits;
    }

    private void check(Policy policy, Limit own) {
        if (policy.maxKeys() < 1) {
            throw new InvalidRateLimitException(
                    sourceOf(own.maxKeys()) + ".max-keys", "it is " + policy.maxKeys(), "Make it 1 or more");
        }
        if (policy.httpStatus() < 400 || policy.httpStatus() > 599) {
            throw new InvalidRateLimitException(
                    sourceOf(own.httpStatus()) + ".http-status",
                    policy.httpStatus() + " is not an error status",
                    "Use one from 400 to 599");
        }
        for (Use listener : listeners) {
            boolean refusesAtOnce = requireNonNull(
                            policy.maxWaits().get(listener.annotation().maxWait()))
                    .isZero();
            if (refusesAtOnce && policy.enabled() && !policy.dryRun()) {
                throw new InvalidRateLimitException(
                        listener.where(),
                        "it is a message listener, so a refusal would lose the message",
                        "Set maxWait, such as \"forever\", or a fallback");
            }
        }
    }

    private String sourceOf(@Nullable Object ownValue) {
        return ownValue == null ? RateLimitProperties.PREFIX + ".defaults" : Settings.propertyOf(name);
    }
}
