package dev.ratelimit.spring;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import dev.ratelimit.ManualTimeSource;
import dev.ratelimit.TimeSource;
import dev.ratelimit.spring.autoconfigure.RateLimitAutoConfiguration;
import dev.ratelimit.spring.config.InvalidRateLimitException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.autoconfigure.aop.AopAutoConfiguration;
import org.springframework.boot.env.YamlPropertySourceLoader;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.env.SystemEnvironmentPropertySource;
import org.springframework.core.io.ByteArrayResource;

/** Runs a test in a small application on a manual clock. */
public abstract class ContextTestSupport {
    protected final ManualTimeSource time = new ManualTimeSource();

    protected final ApplicationContextRunner runner = new ApplicationContextRunner()
            .withConfiguration(AutoConfigurations.of(AopAutoConfiguration.class, RateLimitAutoConfiguration.class))
            .withBean(TimeSource.class, () -> time);

    public interface BeanTest<T> {
        void run(T bean, RateLimiterRegistry registry) throws Throwable;
    }

    protected <T> void with(Class<T> type, BeanTest<T> test) {
        with(runner, type, test);
    }

    protected static <T> void with(ApplicationContextRunner runner, Class<T> type, BeanTest<T> test) {
        runner.withBean(type)
                .run(context -> test.run(context.getBean(type), context.getBean(RateLimiterRegistry.class)));
    }

    public static int passing(int tries, Runnable call) {
        int passed = 0;
        for (int i = 0; i < tries; i++) {
            try {
                call.run();
                passed++;
            } catch (RateLimitExceededException refusal) {
                assertThat(refusal.decision().allowed()).isFalse();
            }
        }
        return passed;
    }

    protected static RateLimitExceededException refusalOf(Runnable call) {
        return assertThatExceptionOfType(RateLimitExceededException.class)
                .isThrownBy(call::run)
                .actual();
    }

    /** What the failure analyzer would show. */
    protected static String failureOf(ApplicationContextRunner runner) {
        StringBuilder message = new StringBuilder();
        runner.run(context -> {
            assertThat(context).hasFailed().getFailure().satisfies(failure -> {
                Throwable cause = NestedExceptionUtils.getMostSpecificCause(failure);
                assertThat(cause).isInstanceOf(InvalidRateLimitException.class);
                message.append(cause.getMessage());
            });
        });
        return message.toString();
    }

    protected static ApplicationContextRunner withVariables(
            ApplicationContextRunner runner, Map<String, Object> variables) {
        return runner.withInitializer(context -> context.getEnvironment()
                .getPropertySources()
                .addFirst(new SystemEnvironmentPropertySource("test-systemEnvironment", variables)));
    }

    protected static ApplicationContextRunner withYaml(ApplicationContextRunner runner, String yaml) {
        return runner.withInitializer(context -> {
            try {
                new YamlPropertySourceLoader()
                        .load("yaml" + yaml.hashCode(), new ByteArrayResource(yaml.getBytes(StandardCharsets.UTF_8)))
                        .forEach(context.getEnvironment().getPropertySources()::addFirst);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        });
    }
}
