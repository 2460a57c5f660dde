package dev.ratelimit.spring.aop;

import dev.ratelimit.spring.config.RateLimitProperties.Mode;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.framework.Advised;
import org.springframework.aop.framework.AopInfrastructureBean;
import org.springframework.beans.factory.FactoryBean;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.PriorityOrdered;

/** Checks each limited bean as it really turned out, since its definition may have shown only an interface. */
final class LimitedBeanChecker implements BeanPostProcessor, PriorityOrdered, SmartInitializingSingleton {
    private static final Log log = LogFactory.getLog(LimitedBeanChecker.class);

    private final ConfigurableListableBeanFactory beans;
    private final Map<String, Class<?>> madeDuringStartUp = new ConcurrentHashMap<>();
    private volatile @Nullable LimitedMethods methods;

    LimitedBeanChecker(ConfigurableListableBeanFactory beans) {
        this.beans = beans;
    }

    /** First, so that it also sees the beans that are made too early to get a proxy. */
    @Override
    public int getOrder() {
        return HIGHEST_PRECEDENCE;
    }

    @Override
    public Object postProcessAfterInitialization(Object bean, String beanName) {
        // A scoped proxy only forwards to a bean that is checked itself.
        if (!(bean instanceof AopInfrastructureBean)
                && !AnnotatedMethods.of(bean.getClass()).isEmpty()) {
            LimitedMethods started = methods;
            if (started == null) {
                madeDuringStartUp.put(beanName, bean.getClass());
            } else {
                started.methodsOf(bean.getClass());
            }
        }
        return bean;
    }

    @Override
    public void afterSingletonsInstantiated() {
        LimitedMethods started = beans.getBean(LimitedMethods.class);
        started.add(List.of(), madeDuringStartUp.values());
        methods = started;
        if (started.mode() == Mode.PROXY) {
            for (String name : beans.getSingletonNames()) {
                checkProxy(name, beans.getSingleton(name));
            }
        }
    }

    private void checkProxy(String name, @Nullable Object bean) {
        if (bean == null || bean instanceof FactoryBean) {
            return;
        }
        Class<?> beanClass = madeDuringStartUp.get(name);
        if (beanClass != null) {
            Interception.checkProxied(name, bean, beanClass);
        } else if (!(bean instanceof Advised)
                && !AnnotatedMethods.of(bean.getClass()).isEmpty()) {
            // No error, since this is how a test's mock gets in.
            log.warn("The bean '" + name
                    + "' was registered ready-made, so it has no proxy and @RateLimited does not apply to it.");
        }
    }
}
