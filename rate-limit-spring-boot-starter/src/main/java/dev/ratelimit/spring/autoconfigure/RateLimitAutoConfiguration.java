package dev.ratelimit.spring.autoconfigure;

import dev.ratelimit.TimeSource;
import dev.ratelimit.spring.RateLimitResolver;
import dev.ratelimit.spring.RateLimiterRegistry;
import dev.ratelimit.spring.aop.LimitedMethods;
import dev.ratelimit.spring.rule.Expressions;
import dev.ratelimit.spring.rule.HttpCall;
import dev.ratelimit.spring.rule.Limits;
import dev.ratelimit.spring.rule.Refreshable;
import dev.ratelimit.spring.rule.RefusalEvents;
import dev.ratelimit.spring.rule.Registry;
import dev.ratelimit.spring.rule.Settings;
import dev.ratelimit.spring.rule.SharedStores;
import java.util.Optional;
import java.util.function.Supplier;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.DependsOn;
import org.springframework.context.annotation.Import;
import org.springframework.core.env.Environment;
import org.springframework.util.function.SingletonSupplier;

/**
 * Sets up rate limiting. Its beans have qualified names, because other limiters in the same application take the plain
 * ones: Resilience4j has a {@code rateLimiterRegistry}.
 */
@AutoConfiguration
@Import({
    InterceptionConfiguration.class,
    WebConfiguration.class,
    OperationsConfiguration.class,
    RedisStoreConfiguration.class
})
public final class RateLimitAutoConfiguration {
    RateLimitAutoConfiguration() {}

    @Bean("dev.ratelimit.limits")
    Limits limits(
            ApplicationContext context,
            ObjectProvider<TimeSource> time,
            ObjectProvider<RateLimitResolver> resolver,
            ObjectProvider<SharedStores> sharedStores) {
        return new Limits(
                new Settings(context.getEnvironment()),
                new Limits.Collaborators(
                        time.getIfAvailable(TimeSource::system),
                        lazily(resolver),
                        lazily(sharedStores),
                        new RefusalEvents(context)));
    }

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

    /** It waits for the methods, since their annotations define limits too. */
    @Bean("dev.ratelimit.registry")
    @ConditionalOnMissingBean
    @DependsOn("dev.ratelimit.methods")
    RateLimiterRegistry registry(Limits limits) {
        return new Registry(limits);
    }

    @Bean("dev.ratelimit.finalChecks")
    SmartInitializingSingleton finalChecks(Limits limits, ObjectProvider<RateLimitResolver> resolver) {
        return () -> {
            // Two resolvers fail here, not at the first keyed call.
            resolver.getIfAvailable();
            limits.logUnused();
        };
    }

    @Bean("dev.ratelimit.refreshListener")
    RefreshListener refreshListener(Environment environment, Limits limits, ObjectProvider<Refreshable> otherParts) {
        return new RefreshListener(environment, limits, otherParts);
    }

    private static <T> Supplier<Optional<T>> lazily(ObjectProvider<T> bean) {
        return SingletonSupplier.of(() -> Optional.ofNullable(bean.getIfAvailable()))::obtain;
    }
}
