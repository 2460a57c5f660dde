package dev.ratelimit.spring.autoconfigure;

import dev.ratelimit.spring.redis.RedisStores;
import dev.ratelimit.spring.rule.Settings;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Lazy;
import org.springframework.core.env.Environment;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** Redis as a store, if the application has Lettuce. It connects only if a limit asks for it. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass(
        name = {"io.lettuce.core.RedisClient", "org.springframework.data.redis.connection.RedisConnectionFactory"})
class RedisStoreConfiguration {
    /** Null, which counts as no bean, if the application's connection factory is missing or of another client. */
    @Bean("dev.ratelimit.redis")
    @Lazy
    @Nullable
    RedisStores redis(ObjectProvider<RedisConnectionFactory> factory, Environment environment) {
        return factory.getIfAvailable() instanceof LettuceConnectionFactory lettuce
                ? new RedisStores(
                        lettuce,
                        new Settings(environment).properties().redis(),
                        environment.getProperty("spring.application.name", "application"))
                : null;
    }
}
