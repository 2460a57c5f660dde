package dev.ratelimit.spring.aop;

import static java.util.Objects.requireNonNull;

import dev.ratelimit.spring.config.RateLimitProperties;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.aopalliance.aop.Advice;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.ClassFilter;
import org.springframework.aop.Pointcut;
import org.springframework.aop.PointcutAdvisor;
import org.springframework.aop.framework.Advised;
import org.springframework.aop.support.AopUtils;
import org.springframework.aop.support.StaticMethodMatcherPointcut;
import org.springframework.core.Ordered;
import org.springframework.util.function.SingletonSupplier;

/** The entry for calls through a Spring proxy. It is a plain advisor because an {@code @Around} method costs far more. */
final class RateLimitAdvisor implements PointcutAdvisor, Ordered {
    private record Resolved(Class<?> targetClass, LimitedMethod method) {}

    // Nearly every method is called on one class only, which this finds in one look-up.
    private final Map<Method, Resolved> firstByMethod = new ConcurrentHashMap<>();
    private final SingletonSupplier<LimitedMethods> methods;
    private final MethodInterceptor interceptor = this::invoke;
    private final Pointcut pointcut = new Annotated();
    private final int order;
    private final boolean active;

    /** Advisors are made before other beans, so the methods are fetched at the first call. */
    RateLimitAdvisor(Supplier<LimitedMethods> methods, RateLimitProperties properties) {
        this.methods = SingletonSupplier.of(methods);
        this.order = properties.order();
        this.active = properties.mode() == RateLimitProperties.Mode.PROXY;
    }

    /** False if the weaver does the intercepting, and this advises nothing. */
    boolean isActive() {
        return active;
    }

    @Override
    public Pointcut getPointcut() {
        return pointcut;
    }

    @Override
    public Advice getAdvice() {
        return interceptor;
    }

    @Override
    public int getOrder() {
        return order;
    }

    private @Nullable Object invoke(MethodInvocation invocation) throws Throwable {
        Object target = requireNonNull(invocation.getThis());
        Resolved first = firstByMethod.get(invocation.getMethod());
        if (first != null
                && first.targetClass() == target.getClass()
                && !first.method().isRetired()) {
            return first.method().call(invocation);
        }
        // A bean that is exposed again under another name gets a second proxy, and only the inner one charges.
        return advises(target)
                ? invocation.proceed()
                : resolve(invocation.getMethod(), target.getClass()).call(invocation);
    }

    static boolean advises(Object bean) {
        return bean instanceof Advised proxy
                && Arrays.stream(proxy.getAdvisors()).anyMatch(RateLimitAdvisor.class::isInstance);
    }

    private LimitedMethod resolve(Method called, Class<?> targetClass) {
        Map<Method, LimitedMethod> limited = methods.obtain().methodsOf(targetClass);
        LimitedMethod method = limited.get(called);
        if (method == null) {
            method = requireNonNull(limited.get(AopUtils.getMostSpecificMethod(called, targetClass)));
            limited.put(called, method);
        }
        Resolved first = firstByMethod.get(called);
        if (first == null || first.method().isRetired()) {
            firstByMethod.put(called, new Resolved(targetClass, method));
        }
        return method;
    }

    private final class Annotated extends StaticMethodMatcherPointcut {
        @Override
        public ClassFilter getClassFilter() {
            return type -> active && !AnnotatedMethods.of(type).isEmpty();
        }

        @Override
        public boolean matches(Method method, Class<?> targetClass) {
            return AnnotatedMethods.of(targetClass).containsKey(AopUtils.getMostSpecificMethod(method, targetClass));
        }
    }
}
