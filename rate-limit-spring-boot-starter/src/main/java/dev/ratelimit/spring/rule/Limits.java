package dev.ratelimit.spring.rule;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import dev.ratelimit.RateLimit;
import dev.ratelimit.TimeSource;
import dev.ratelimit.spring.RateLimitResolver;
import dev.ratelimit.spring.RateLimited;
import dev.ratelimit.spring.rule.RateLimitProperties.Store;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.jspecify.annotations.Nullable;

/** Every limit of the application, by name. */
public final class Limits {
    private static final Log log = LogFactory.getLog(Limits.class);

    private final Collaborators collaborators;
    private final Map<String, Definition> definitions = new HashMap<>();
    private final Map<String, NamedLimit> byId = new ConcurrentHashMap<>();
    private final Map<String, NamedLimit> byName = new ConcurrentHashMap<>();
    private final List<Consumer<NamedLimit>> observers = new ArrayList<>();
    private final Set<String> routedIds = new HashSet<>();
    private volatile Settings settings;

    /**
     * The beans that limits work with. Those behind a supplier are fetched when first needed, since they may have limits
     * of their own.
     *
     * @param time the clock
     * @param resolver the application's resolver, if it has one
     * @param sharedStores Redis, if the application has a client for it
     * @param events where refusals are published
     */
    public record Collaborators(
            TimeSource time,
            Supplier<Optional<RateLimitResolver>> resolver,
            Supplier<Optional<SharedStores>> sharedStores,
            RefusalEvents events) {}

    /** Starts with no limits: each is made when a method, a route or {@link #addConfigured} asks for it. */
    public Limits(Settings settings, Collaborators collaborators) {
        this.settings = settings;
        this.collaborators = collaborators;
    }

    /** The properties now in force. */
    public Settings settings() {
        return settings;
    }

    /** Takes in what an annotation says of a named limit, so that methods which only name it can come first. */
    public synchronized void define(RateLimited annotation, String where) {
        String name = settings.text(annotation.name(), where);
        if (!name.isEmpty()) {
            add(named(name, where), new Definition.Use(annotation, where, false));
        }
    }

    /**
     * The limit of an annotation.
     *
     * @param nameIfUnnamed the name of the method's own limit
     * @param losesRefusals whether the method is a message listener with no fallback
     */
    public synchronized NamedLimit limitOf(
            RateLimited annotation, String method, String nameIfUnnamed, boolean losesRefusals) {
        String name = settings.text(annotation.name(), method);
        Definition definition = name.isEmpty()
                ? definitions.computeIfAbsent(nameIfUnnamed, id -> new Definition(id, id, false))
                : named(name, method);
        add(definition, new Definition.Use(annotation, method, losesRefusals));
        definition.methods().add(method);
        return limitOf(definition, method, settings);
    }

    /** The limit that a route names, in a reading of the properties that may not be in force yet. */
    public synchronized NamedLimit limitOfRoute(String name, String route, Settings reading) {
        Definition definition = named(name, route);
        routedIds.add(definition.id);
        // A refresh may have removed a limit that is still running.
        definition.policy(reading, route);
        return limitOf(definition, route, reading);
    }

    /** Makes the limits that only the properties define. One without a whole rate may be adjusting an absent bean's. */
    public synchronized void addConfigured() {
        for (String name : settings.limitNames()) {
            Definition definition = named(name, Settings.propertyOf(name));
            if (definition.hasRate(settings) || !settings.properties().enabled()) {
                limitOf(definition, Settings.propertyOf(name), settings);
            }
        }
    }

    /** Logs the limits in the properties that nothing names, which are typos unless code asks for them. */
    public synchronized void logUnused() {
        for (String name : settings.limitNames()) {
            Definition definition = named(name, Settings.propertyOf(name));
            if (definition.methods().isEmpty() && !routedIds.contains(definition.id)) {
                log.warn(Settings.propertyOf(name)
                        + " is named by no method or route. Unless code asks the registry for it, it limits nothing.");
            }
        }
    }

    /** Checks changed properties against every limit, and returns the step that puts them in force. */
    public synchronized Runnable prepare(Settings next) {
        RateLimitProperties now = settings.properties();
        if (next.properties().mode() != now.mode()
                || next.properties().order() != now.order()
                || !next.properties().redis().equals(now.redis())) {
            throw new InvalidRateLimitException(
                    "rate-limit.mode, .order and .redis",
                    "they cannot change while running",
                    "Restart the application");
        }
        Map<NamedLimit, Policy> policies = new HashMap<>();
        byId.forEach((id, limit) -> {
            Definition definition = requireNonNull(definitions.get(id));
            if (definition.methods().isEmpty()
                    && !definition.hasRate(next)
                    && limit.policy().enabled()) {
                // Its properties are gone, but code may still hold it, so it goes on as it was.
                return;
            }
            Policy policy = definition.policy(next, "The limit '" + limit.name() + "'");
            if (policy.store() != limit.policy().store()) {
                throw new InvalidRateLimitException(
                        "The limit '" + limit.name() + "'",
                        "its usage cannot move to another store",
                        "Restart the application");
            }
            sharedStoresFor(policy, limit.name());
            policies.put(limit, policy);
        });
        for (String name : next.limitNames()) {
            Definition definition = named(name, Settings.propertyOf(name));
            if (!byId.containsKey(definition.id) && definition.hasRate(next)) {
                sharedStoresFor(definition.policy(next, Settings.propertyOf(name)), name);
            }
        }
        return () -> {
            settings = next;
            policies.forEach(NamedLimit::apply);
            addConfigured();
        };
    }

    /** The limit with that name, however it is spelled. */
    public @Nullable NamedLimit find(String name) {
        NamedLimit limit = byName.get(name);
        return limit != null ? limit : byId.get(Settings.idOf(name));
    }

    /** The limit with that name, which must exist unless limiting is switched off. */
    NamedLimit get(String name) {
        NamedLimit limit = find(name);
        if (limit != null) {
            return limit;
        }
        synchronized (this) {
            if (settings.properties().enabled()
                    && requireNonNullElse(settings.limit(Settings.idOf(name)).enabled(), true)) {
                throw new IllegalArgumentException(
                        "No rate limit is named '" + name + "'. Set " + Settings.propertyOf(name)
                                + ".permits-per-second, or use one of " + new TreeSet<>(byName.keySet()));
            }
            return limitOf(named(name, name), name, settings);
        }
    }

    /** All limits, sorted by name. */
    public List<NamedLimit> all() {
        return byId.values().stream()
                .sorted(Comparator.comparing(NamedLimit::name))
                .toList();
    }

    /** What a limit would be with these settings laid over the configured ones. */
    public synchronized RateLimit adjusted(NamedLimit limit, RateLimitProperties.Rate rate) {
        return requireNonNull(definitions.get(limit.id())).adjusted(settings, new RateLayer("The change", rate));
    }

    /** The methods that a limit is on. */
    public synchronized List<String> methodsOf(NamedLimit limit) {
        return List.copyOf(requireNonNull(definitions.get(limit.id())).methods());
    }

    /** Shows the observer each limit, now and as more are made. */
    public synchronized void observe(Consumer<NamedLimit> observer) {
        observers.add(observer);
        all().forEach(observer);
    }

    TimeSource time() {
        return collaborators.time();
    }

    private Definition named(String name, String where) {
        String id = Settings.idOf(name);
        if (id.isEmpty()) {
            throw new InvalidRateLimitException(
                    where, "the name '" + name + "' has no letter or digit", "Choose another name");
        }
        return definitions.computeIfAbsent(id, absent -> new Definition(id, name, true));
    }

    private void add(Definition definition, Definition.Use use) {
        NamedLimit limit = byId.get(definition.id);
        if (definition.add(use, settings) && limit != null) {
            limit.apply(definition.policy(settings, use.where()));
        }
    }

    private NamedLimit limitOf(Definition definition, String askedBy, Settings reading) {
        NamedLimit known = byId.get(definition.id);
        if (known != null) {
            return known;
        }
        Policy policy = definition.policy(reading, askedBy);
        NamedLimit limit = new NamedLimit(definition, policy, sharedStoresFor(policy, definition.name), collaborators);
        byId.put(definition.id, limit);
        byName.put(definition.name, limit);
        observers.forEach(observer -> observer.accept(limit));
        return limit;
    }

    private @Nullable SharedStores sharedStoresFor(Policy policy, String name) {
        if (policy.store() == Store.MEMORY) {
            return null;
        }
        SharedStores shared = collaborators
                .sharedStores()
                .get()
                .orElseThrow(
                        () -> new InvalidRateLimitException(
                                "The limit '" + name + "'",
                                "its store is Redis, but the application has no Lettuce connection factory",
                                "Add spring-boot-starter-data-redis with its default client, or set rate-limit.store to memory"));
        try {
            shared.check(policy.limit());
            policy.overrides().values().forEach(shared::check);
        } catch (IllegalArgumentException e) {
            throw new InvalidRateLimitException(
                    "The limit '" + name + "'", String.valueOf(e.getMessage()), "Count in larger units");
        }
        return shared;
    }
}
