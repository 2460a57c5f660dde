package dev.ratelimit.spring.aop;

import dev.ratelimit.spring.RateLimitExceededException;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.support.AopUtils;
import org.springframework.core.KotlinDetector;
import org.springframework.core.ResolvableType;
import org.springframework.util.ClassUtils;

/** The method that answers a refusal. It is called on the bean itself, so it may be private and no advice runs on it. */
record Fallback(Method method, boolean takesException) {
    static Fallback find(String name, AnnotatedMethod limited) {
        Method method = limited.method();
        List<Method> candidates = Overloads.of(limited.beanClass(), name);
        Fallback fallback = Stream.of(true, false)
                .flatMap(
                        takesException -> candidates.stream().map(candidate -> new Fallback(candidate, takesException)))
                .filter(candidate -> !candidate.method.equals(method) && candidate.takesParametersOf(method))
                .min(Comparator.comparing(candidate -> !candidate.hasExactParametersOf(method)))
                .orElseThrow(() -> limited.invalid(
                        candidates.isEmpty()
                                ? "the bean has no method '" + name + "' to be its fallback"
                                : "its fallback '" + name + "' has other parameters",
                        "Give '" + name + "' the same parameters, and optionally a RateLimitExceededException last"));
        ResolvableType wanted = ResolvableType.forMethodReturnType(method, limited.beanClass());
        ResolvableType given = ResolvableType.forMethodReturnType(fallback.method, limited.beanClass());
        if (!fits(wanted, given)) {
            throw limited.invalid("its fallback '" + name + "' returns " + given, "Make it return " + wanted);
        }
        return fallback;
    }

    @Nullable
    Object answer(MethodInvocation invocation, RateLimitExceededException refusal) throws Throwable {
        List<@Nullable Object> arguments = new ArrayList<>(Arrays.asList(invocation.getArguments()));
        if (takesException) {
            arguments.add(exceptionIndex(), refusal);
        }
        return AopUtils.invokeJoinpointUsingReflection(invocation.getThis(), method, arguments.toArray());
    }

    private boolean takesParametersOf(Method limited) {
        if (method.getParameterCount() != limited.getParameterCount() + (takesException ? 1 : 0)
                || KotlinDetector.isSuspendingFunction(method) != KotlinDetector.isSuspendingFunction(limited)
                || (takesException
                        && !method.getParameterTypes()[exceptionIndex()].isAssignableFrom(
                                RateLimitExceededException.class))) {
            return false;
        }
        List<Class<?>> own = sharedParameters();
        return IntStream.range(0, own.size())
                .allMatch(i -> own.get(i).isAssignableFrom(limited.getParameterTypes()[i]));
    }

    private boolean hasExactParametersOf(Method limited) {
        return sharedParameters().equals(List.of(limited.getParameterTypes()));
    }

    private List<Class<?>> sharedParameters() {
        List<Class<?>> types = new ArrayList<>(List.of(method.getParameterTypes()));
        if (takesException) {
            types.remove(exceptionIndex());
        }
        return types;
    }

    // A suspending function's real last parameter is its continuation.
    private int exceptionIndex() {
        return method.getParameterCount() - (KotlinDetector.isSuspendingFunction(method) ? 2 : 1);
    }

    private static boolean fits(ResolvableType wanted, ResolvableType given) {
        if (wanted.toClass() == void.class) {
            return true;
        }
        return ClassUtils.isAssignable(wanted.toClass(), given.toClass())
                && (!wanted.hasGenerics()
                        || wanted.hasUnresolvableGenerics()
                        || given.hasUnresolvableGenerics()
                        || wanted.isAssignableFrom(given));
    }
}
