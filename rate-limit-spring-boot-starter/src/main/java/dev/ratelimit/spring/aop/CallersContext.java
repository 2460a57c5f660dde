package dev.ratelimit.spring.aop;

import java.util.ArrayList;
import java.util.List;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.core.task.TaskDecorator;
import org.springframework.core.task.support.CompositeTaskDecorator;
import org.springframework.core.task.support.ContextPropagatingTaskDecorator;
import org.springframework.security.concurrent.DelegatingSecurityContextRunnable;
import org.springframework.util.ClassUtils;
import org.springframework.util.function.SingletonSupplier;

/**
 * Carries the caller's thread-bound context to a body that starts later, by the means that Spring has for it: the
 * application's {@link TaskDecorator} beans, Micrometer's context propagation, and Spring Security's own.
 */
final class CallersContext implements TaskDecorator {
    private static final boolean HAS_PROPAGATION = isPresent("io.micrometer.context.ContextSnapshotFactory");
    private static final boolean HAS_SECURITY =
            isPresent("org.springframework.security.concurrent.DelegatingSecurityContextRunnable");

    private final SingletonSupplier<TaskDecorator> decorator;

    CallersContext(BeanFactory beans) {
        this.decorator = SingletonSupplier.of(() -> {
            List<TaskDecorator> all = new ArrayList<>(
                    beans.getBeanProvider(TaskDecorator.class).orderedStream().toList());
            if (HAS_PROPAGATION) {
                all.add(new ContextPropagatingTaskDecorator());
            }
            if (HAS_SECURITY) {
                all.add(new Security());
            }
            return new CompositeTaskDecorator(all);
        });
    }

    @Override
    public Runnable decorate(Runnable task) {
        return decorator.obtain().decorate(task);
    }

    private static boolean isPresent(String className) {
        return ClassUtils.isPresent(className, CallersContext.class.getClassLoader());
    }

    private static final class Security implements TaskDecorator {
        @Override
        public Runnable decorate(Runnable task) {
            return new DelegatingSecurityContextRunnable(task);
        }
    }
}
