package dev.ratelimit.spring.redis;

import static java.util.Objects.requireNonNullElse;

import dev.ratelimit.spring.config.RateLimitProperties;
import dev.ratelimit.spring.config.Settings;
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
    RedisStore redis(ObjectProvider<RedisConnectionFactory> factory, Settings settings, Environment environment) {
        RateLimitProperties.Redis properties = settings.properties().redis();
        String keyPrefix = requireNonNullElse(
                properties.keyPrefix(),
                "rate-limit:" + environment.getProperty("spring.application.name", "application"));
        return factory.getIfAvailable() instanceof LettuceConnectionFactory lettuce
                ? new RedisStore(lettuce, keyPrefix, properties.timeout(), new Script(Script.source()))
                : null;
    }
}
