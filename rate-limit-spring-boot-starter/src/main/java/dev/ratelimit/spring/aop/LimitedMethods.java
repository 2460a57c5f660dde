package dev.ratelimit.spring.aop;

import static java.util.Objects.requireNonNull;

import dev.ratelimit.spring.RateLimited;
import dev.ratelimit.spring.rule.Expressions;
import dev.ratelimit.spring.rule.Guard;
import dev.ratelimit.spring.rule.HttpCall;
import dev.ratelimit.spring.rule.Limits;
import dev.ratelimit.spring.rule.NamedLimit;
import dev.ratelimit.spring.rule.RateLimitProperties.Mode;
import dev.ratelimit.spring.rule.Refreshable;
import dev.ratelimit.spring.rule.RequestUse;
import dev.ratelimit.spring.rule.Rule;
import dev.ratelimit.spring.rule.Settings;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.task.TaskDecorator;
import org.springframework.util.ClassUtils;

/** Resolves the annotated methods of each class once, and finds them again for each call. */
public final class LimitedMethods implements RequestUse, Refreshable {
    private static final boolean HAS_REACTOR =
            ClassUtils.isPresent("reactor.core.publisher.Mono", LimitedMethods.class.getClassLoader());

    private final Limits limits;
    private final Expressions expressions;
    private final HttpCall.Source requests;
    private final TaskDecorator callersContext;
    private final Mode mode;
    private final Map<Class<?>, Map<Method, LimitedMethod>> byClass = new ConcurrentHashMap<>();
    private volatile boolean anyNeedsRequest;
    private final Set<String> readOfCaller = ConcurrentHashMap.newKeySet();
    private final Map<String, String> placeholders = new ConcurrentHashMap<>();

    /** Resolves the methods of every bean whose class is known by now, made or not, so that faults stop the start-up. */
    public LimitedMethods(
            Limits limits, Expressions expressions, HttpCall.Source requests, ConfigurableListableBeanFactory beans) {
        this.limits = limits;
        this.expressions = expressions;
        this.requests = requests;
        this.callersContext = new CallersContext(beans);
        this.mode = limits.settings().properties().mode();

        Set<Class<?>> types = new LinkedHashSet<>();
        Set<Class<?>> notYetMade = new LinkedHashSet<>();
        for (String name : beans.getBeanDefinitionNames()) {
            Class<?> type = beans.getBeanDefinition(name).isAbstract() ? null : beans.getType(name, false);
            if (type != null) {
                types.add(ClassUtils.getUserClass(type));
                if (!beans.containsSingleton(name)) {
                    notYetMade.add(ClassUtils.getUserClass(type));
                }
            }
        }
        types.forEach(this::define);
        // The checker resolves the real class of each bean that is made, which leaves out a test's mocks.
        notYetMade.stream()
                .filter(type -> !Modifier.isAbstract(type.getModifiers()) && !Proxy.isProxyClass(type))
                .forEach(this::methodsOf);
        limits.addConfigured();
    }

    @Override
    public boolean anyNeedsRequest() {
        return anyNeedsRequest;
    }

    @Override
    public boolean anyReads(String ofCaller) {
        return readOfCaller.contains(ofCaller);
    }

    Mode mode() {
        return mode;
    }

    /** The limited methods of a class by their most specific form, and by any other that calls have come through. */
    Map<Method, LimitedMethod> methodsOf(Class<?> type) {
        Map<Method, LimitedMethod> methods = byClass.get(type);
        if (methods == null) {
            // Not in computeIfAbsent: resolving may make beans. Two racing results share their limits.
            define(type);
            methods = resolve(type);
            byClass.put(type, methods);
        }
        return methods;
    }

    void define(Class<?> type) {
        for (AnnotatedMethod method : AnnotatedMethods.of(type).values()) {
            method.annotations().forEach(annotation -> limits.define(annotation, method.description()));
        }
    }

    /** A placeholder in an expression or a fallback may have changed, and then the methods are resolved again. */
    @Override
    public Runnable prepare(Settings next) {
        Map<String, String> texts = new HashMap<>();
        placeholders.keySet().forEach(written -> texts.put(written, next.text(written, "An annotation")));
        if (texts.equals(placeholders)) {
            return () -> {};
        }
        Map<Class<?>, Map<Method, LimitedMethod>> resolved = new HashMap<>();
        byClass.keySet().forEach(type -> resolved.put(type, resolve(type)));
        return () -> {
            placeholders.putAll(texts);
            resolved.forEach((type, methods) ->
                    requireNonNull(byClass.put(type, methods)).values().forEach(LimitedMethod::retire));
        };
    }

    private Map<Method, LimitedMethod> resolve(Class<?> type) {
        Map<Method, LimitedMethod> methods = new ConcurrentHashMap<>();
        AnnotatedMethods.of(type).forEach((form, method) -> methods.put(form, resolve(method)));
        return methods;
    }

    private String text(String written, String where) {
        String text = limits.settings().text(written, where);
        if (written.contains("${")) {
            placeholders.putIfAbsent(written, text);
        }
        return text;
    }

    private LimitedMethod resolve(AnnotatedMethod method) {
        Interception.check(method, mode);

        String where = method.description();
        List<Rule> rules = new ArrayList<>();
        Map<Rule, Fallback> fallbacks = new HashMap<>();
        for (RateLimited annotation : method.annotations()) {
            String fallback = text(annotation.fallback(), where);
            NamedLimit limit = limits.limitOf(
                    annotation,
                    where,
                    method.nameIfUnnamed(rules.size()),
                    fallback.isEmpty() && method.isMessageListener());
            Rule.Text text = new Rule.Text(
                    where,
                    annotation.maxWait(),
                    text(annotation.key(), where),
                    text(annotation.cost(), where),
                    text(annotation.condition(), where),
                    text(annotation.actualCost(), where));
            Rule rule = new Rule(limit, text, method.parameters(), expressions);
            rules.add(rule);
            if (!fallback.isEmpty()) {
                fallbacks.put(rule, Fallback.find(fallback, method));
            }
        }
        Guard guard = new Guard(rules, method.isRequestHandler(), limits);
        if (guard.needsRequest()) {
            anyNeedsRequest = true;
        }
        rules.forEach(rule -> readOfCaller.addAll(rule.readOfCaller()));
        return wayOfCalling(method.method(), new LimitedMethod.Parts(guard, fallbacks, requests));
    }

    private LimitedMethod wayOfCalling(Method method, LimitedMethod.Parts parts) {
        if (method.getReturnType() == CompletableFuture.class || method.getReturnType() == CompletionStage.class) {
            return new FutureMethod(parts, callersContext);
        }
        LimitedMethod publisher = HAS_REACTOR ? PublisherMethod.of(parts, method) : null;
        return publisher != null ? publisher : new BlockingMethod(parts);
    }
}
