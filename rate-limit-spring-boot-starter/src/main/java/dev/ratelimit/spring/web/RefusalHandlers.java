package dev.ratelimit.spring.web;

import static java.util.Objects.requireNonNull;

import dev.ratelimit.spring.RateLimitExceededException;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.springframework.context.ApplicationContext;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.method.ControllerAdviceBean;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.method.annotation.ExceptionHandlerMethodResolver;

/** Finds the application's own {@code @ExceptionHandler} for a refusal. A catch-all is not one. */
public final class RefusalHandlers {
    private static final String OWN_ADVICE_PACKAGE = RefusalHandlers.class.getPackageName() + ".reactive";

    private static final ClassValue<ExceptionHandlerMethodResolver> RESOLVERS = new ClassValue<>() {
        @Override
        protected ExceptionHandlerMethodResolver computeValue(Class<?> type) {
            return new ExceptionHandlerMethodResolver(type);
        }
    };

    private final SingletonSupplier<List<ControllerAdviceBean>> advice;

    /** Looks among the advice of that context, but for our own. */
    public RefusalHandlers(ApplicationContext context) {
        this.advice = SingletonSupplier.of(() -> ControllerAdviceBean.findAnnotatedBeans(context).stream()
                .filter(bean -> bean.getBeanType() != null
                        && !bean.getBeanType().getPackageName().equals(OWN_ADVICE_PACKAGE))
                .toList());
    }

    /** The refusal that a failure is, beneath the wrappers that futures and servlets add. Null for any other failure. */
    public static @Nullable RateLimitExceededException refusalIn(Throwable failure) {
        Throwable cause = failure;
        while (cause instanceof CompletionException
                || cause instanceof ExecutionException
                || (cause != null && cause.getClass().getName().equals("jakarta.servlet.ServletException"))) {
            cause = cause.getCause();
        }
        return cause instanceof RateLimitExceededException refusal ? refusal : null;
    }

    /** The handler that names the refusal: the controller's, or else the first advice's that applies. */
    public @Nullable HandlerMethod naming(RateLimitExceededException refusal, @Nullable Object handler) {
        Function<Class<?>, @Nullable Method> inType = type -> {
            Method method = RESOLVERS.get(type).resolveMethodByExceptionType(refusal.getClass());
            return method != null && namesRefusal(method) ? method : null;
        };
        if (handler instanceof HandlerMethod controller) {
            Method local = inType.apply(controller.getBeanType());
            if (local != null) {
                return new HandlerMethod(controller.createWithResolvedBean().getBean(), local);
            }
        }
        return inAdvice(handler, inType);
    }

    /** The advice that Spring would choose for any failure. */
    public @Nullable HandlerMethod adviceFor(Throwable failure, @Nullable Object handler) {
        return inAdvice(handler, type -> RESOLVERS.get(type).resolveMethodByThrowable(failure));
    }

    /** Whether a handler is for refusals by name, and no catch-all. */
    public static boolean namesRefusal(Method method) {
        ExceptionHandler annotation = AnnotatedElementUtils.findMergedAnnotation(method, ExceptionHandler.class);
        Class<?>[] types =
                annotation == null || annotation.value().length == 0 ? method.getParameterTypes() : annotation.value();
        return Arrays.stream(types).anyMatch(RateLimitExceededException.class::isAssignableFrom);
    }

    private @Nullable HandlerMethod inAdvice(@Nullable Object handler, Function<Class<?>, @Nullable Method> inType) {
        Class<?> controllerType = handler instanceof HandlerMethod controller ? controller.getBeanType() : null;
        for (ControllerAdviceBean bean : advice.obtain()) {
            Method method = bean.isApplicableToBeanType(controllerType)
                    ? inType.apply(requireNonNull(bean.getBeanType()))
                    : null;
            if (method != null) {
                return new HandlerMethod(bean.resolveBean(), method);
            }
        }
        return null;
    }
}
