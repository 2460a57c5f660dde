package dev.ratelimit.spring.aop;

import java.lang.reflect.AccessibleObject;
import java.lang.reflect.Method;
import java.util.Deque;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.function.Supplier;
import org.aopalliance.intercept.MethodInvocation;
import org.aspectj.lang.ProceedingJoinPoint;
import org.aspectj.lang.annotation.Around;
import org.aspectj.lang.annotation.Aspect;
import org.aspectj.lang.annotation.Pointcut;
import org.aspectj.lang.reflect.MethodSignature;
import org.jspecify.annotations.Nullable;
import org.springframework.util.function.SingletonSupplier;

/**
 * The entry for calls in woven code, under {@code rate-limit.mode: aspectj}. Declare it in the application's
 * {@code META-INF/aop.xml}. In any other mode it lets calls through, so nothing is charged twice.
 */
@Aspect
public class RateLimitAspect {
    private static final String LIMITED = "@dev.ratelimit.spring.RateLimited";
    private static final String STACKED = "@dev.ratelimit.spring.RateLimited.Stack";
    private static final String ANY =
            "@(dev.ratelimit.spring.RateLimited || dev.ratelimit.spring.RateLimited.Stack || (" + LIMITED + " *) || ("
                    + STACKED + " *))";

    // Woven code is shared by all contexts of its class loader, as in a test run. The newest one decides.
    private static final Deque<SingletonSupplier<LimitedMethods>> CONTEXTS = new ConcurrentLinkedDeque<>();

    /** For the weaver. */
    public RateLimitAspect() {}

    /** Has woven calls go through these methods until the result is closed. */
    static AutoCloseable connect(Supplier<LimitedMethods> methods) {
        SingletonSupplier<LimitedMethods> context = SingletonSupplier.of(methods);
        CONTEXTS.push(context);
        return () -> CONTEXTS.remove(context);
    }

    /** An annotated method. */
    @Pointcut("execution(" + ANY + " * *(..))")
    public void annotatedMethod() {}

    /** A public method of an annotated class or of its subclasses. JDK proxies are out, since annotations are such. */
    @Pointcut("execution(public !static * *(..)) && within((" + ANY + " *)+) && !within(java.lang.reflect.Proxy+)")
    public void methodOfAnnotatedClass() {}

    /** Limits one call. */
    @Around("annotatedMethod() || methodOfAnnotatedClass()")
    public @Nullable Object limit(ProceedingJoinPoint point) throws Throwable {
        return call(point);
    }

    /** Public only because the weaver may copy the advice into the woven class. */
    public static @Nullable Object call(ProceedingJoinPoint point) throws Throwable {
        SingletonSupplier<LimitedMethods> methods = CONTEXTS.peek();
        Method method = ((MethodSignature) point.getSignature()).getMethod();
        Object target = point.getThis();
        // An overridden method is not found, so calling super charges nothing more.
        LimitedMethod limited = methods == null
                ? null
                : methods.obtain()
                        .methodsOf(target == null ? method.getDeclaringClass() : target.getClass())
                        .get(method);
        return limited == null ? point.proceed() : limited.call(new WovenInvocation(point, method));
    }

    private record WovenInvocation(ProceedingJoinPoint point, Method method) implements MethodInvocation {
        @Override
        public Method getMethod() {
            return method;
        }

        @Override
        public @Nullable Object[] getArguments() {
            return point.getArgs();
        }

        @Override
        public @Nullable Object proceed() throws Throwable {
            return point.proceed();
        }

        @Override
        public @Nullable Object getThis() {
            return point.getThis();
        }

        @Override
        public AccessibleObject getStaticPart() {
            return method;
        }
    }
}
