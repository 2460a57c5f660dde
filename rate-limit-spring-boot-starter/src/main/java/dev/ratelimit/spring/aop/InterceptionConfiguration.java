package dev.ratelimit.spring.aop;

import dev.ratelimit.spring.config.Settings;
import dev.ratelimit.spring.expression.Expressions;
import dev.ratelimit.spring.expression.HttpCall;
import dev.ratelimit.spring.limit.Limits;
import org.springframework.aop.config.AopConfigUtils;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.support.BeanDefinitionRegistry;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.context.annotation.ImportBeanDefinitionRegistrar;
import org.springframework.context.annotation.Role;
import org.springframework.core.type.AnnotationMetadata;

/** Sets up the entry that {@code rate-limit.mode} asks for. */
@Configuration(proxyBeanMethods = false)
@Import(InterceptionConfiguration.ProxyCreator.class)
class InterceptionConfiguration {
    @Bean("dev.ratelimit.expressions")
    Expressions expressions(ConfigurableListableBeanFactory beans) {
        return new Expressions(beans);
    }

    @Bean("dev.ratelimit.methods")
    LimitedMethods methods(
            Limits limits,
            Expressions expressions,
            ObjectProvider<HttpCall.Source> requests,
            ConfigurableListableBeanFactory beans) {
        return new LimitedMethods(limits, expressions, requests.getIfAvailable(() -> () -> null), beans);
    }

    @Bean("dev.ratelimit.beanChecker")
    @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
    static LimitedBeanChecker beanChecker(ConfigurableListableBeanFactory beans) {
        return new LimitedBeanChecker(beans);
    }

    @Bean("dev.ratelimit.advisor")
    @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
    static RateLimitAdvisor advisor(ObjectProvider<LimitedMethods> methods, Settings settings) {
        return new RateLimitAdvisor(methods::getObject, settings.properties());
    }

    /** A post-processor only so that it is made first: woven methods may be called while other beans start. */
    @Bean("dev.ratelimit.aspectConnection")
    @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
    static AspectConnection aspectConnection(ObjectProvider<LimitedMethods> methods, RateLimitAdvisor advisor) {
        return new AspectConnection(advisor.isActive() ? () -> {} : RateLimitAspect.connect(methods::getObject));
    }

    record AspectConnection(AutoCloseable connection) implements BeanPostProcessor, DisposableBean {
        @Override
        public void destroy() throws Exception {
            connection.close();
        }
    }

    /** Boot registers one too, unless {@code spring.aop.auto} is false, which must not switch the limits off. */
    static class ProxyCreator implements ImportBeanDefinitionRegistrar {
        @Override
        public void registerBeanDefinitions(AnnotationMetadata metadata, BeanDefinitionRegistry registry) {
            AopConfigUtils.registerAutoProxyCreatorIfNecessary(registry);
        }
    }
}
