package dev.ratelimit.spring.aop;

import dev.ratelimit.spring.RateLimited;
import java.lang.reflect.Method;
import java.util.Collection;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.aot.hint.ExecutableMode;
import org.springframework.aot.hint.ReflectionHints;
import org.springframework.beans.factory.aot.BeanRegistrationAotContribution;
import org.springframework.beans.factory.aot.BeanRegistrationAotProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.support.RegisteredBean;
import org.springframework.core.env.Environment;

/** Keeps a bean's limited methods, their fallbacks and what their expressions read open to reflection. */
final class LimitedBeanHints implements BeanRegistrationAotProcessor {
    @Override
    public @Nullable BeanRegistrationAotContribution processAheadOfTime(RegisteredBean bean) {
        Collection<AnnotatedMethod> methods =
                AnnotatedMethods.of(bean.getBeanClass()).values();
        if (methods.isEmpty()) {
            return null;
        }
        return (generation, code) -> methods.forEach(method -> register(
                method, bean.getBeanFactory(), generation.getRuntimeHints().reflection()));
    }

    private static void register(
            AnnotatedMethod limited, ConfigurableListableBeanFactory beans, ReflectionHints hints) {
        Environment environment = beans.getBeanProvider(Environment.class).getIfUnique();
        UnaryOperator<String> text = environment == null ? UnaryOperator.identity() : environment::resolvePlaceholders;

        hints.registerMethod(limited.method(), ExecutableMode.INVOKE);
        if (limited.source() instanceof Method annotated) {
            hints.registerMethod(annotated, ExecutableMode.INVOKE);
        }
        for (RateLimited annotation : limited.annotations()) {
            Overloads.of(limited.beanClass(), text.apply(annotation.fallback()))
                    .forEach(fallback -> hints.registerMethod(fallback, ExecutableMode.INVOKE));
            Stream.of(annotation.key(), annotation.cost(), annotation.condition(), annotation.actualCost())
                    .map(text)
                    // A placeholder that only gets its value at run time cannot be followed.
                    .filter(expression -> !expression.isBlank() && !expression.contains("${"))
                    .forEach(expression -> new ExpressionHints(limited, beans, hints).register(expression));
        }
    }
}
