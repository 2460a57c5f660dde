package dev.ratelimit.spring;

import static dev.ratelimit.RateLimit.slidingWindow;
import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofNanos;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import dev.ratelimit.Algorithm;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.util.Arrays;
import java.util.Date;
import java.util.List;
import java.util.NoSuchElementException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.aop.support.AopUtils;
import org.springframework.core.annotation.AliasFor;

class AnnotationTest extends ContextTestSupport {
    static class Service {
        private int runs;

        @RateLimited(permitsPerSecond = 2)
        public void twice() {
            runs++;
        }

        @RateLimited(permitsPerSecond = 2)
        public void twice(String overload) {}

        @RateLimited(permits = 1, per = "1m", maxWait = "forever", fallback = "instead")
        public String patient() {
            runs++;
            return "ran";
        }

        @RateLimited(permitsPerSecond = 2, warmup = "4s", maxWait = "2s")
        public void warming() {}

        @RateLimited(
                permitsPerSecond = 5000,
                algorithm = Algorithm.SMOOTH_BURSTY,
                cost = "#packet.length",
                maxWait = "forever")
        public void send(byte[] packet) {}

        @RateLimited("shared-name")
        public void onlyNames() {}

        @RateLimited(name = "sharedName", permits = 3, per = "${test.per:1h}")
        public void defines() {}

        @RateLimited(permits = 10, per = "1m", cost = "#cost")
        public void priced(Object cost) {}

        public String instead() {
            return "fallback";
        }

        public int runs() {
            return runs;
        }
    }

    @Test
    void callsOverTheLimitAreRefusedBeforeTheBody() {
        with(Service.class, (service, registry) -> {
            assertThat(passing(5, service::twice)).isEqualTo(2);
            assertThat(service.runs()).isEqualTo(2);
            assertThat(passing(5, () -> service.twice("overloads are apart"))).isEqualTo(2);

            RateLimitExceededException refusal = refusalOf(service::twice);
            assertThat(refusal)
                    .hasMessage("Rate limit '%s.twice()' refused the call: retry after 0.5s", Service.class.getName());
            assertThat(refusal.getStackTrace()).isEmpty();
            registry.limiter(refusal.limitName()).reset();
            assertThat(passing(5, service::twice)).isEqualTo(2);
        });
    }

    @Test
    void anInterruptIsNoRefusal() {
        with(Service.class, (service, registry) -> {
            service.patient();
            Thread.currentThread().interrupt();
            assertThatExceptionOfType(RateLimitInterruptedException.class).isThrownBy(service::patient);
            assertThat(Thread.interrupted()).isTrue();
            assertThat(service.runs()).isEqualTo(1);
            assertThat(time.nanoTime()).isZero();
        });
    }

    @Test
    void callsWaitUpToMaxWait() {
        with(Service.class, (service, registry) -> {
            service.send(new byte[15_000]);
            service.send(new byte[1]);
            assertThat(ofNanos(time.nanoTime())).isEqualTo(ofSeconds(3));
            service.warming();
            service.warming();
            assertThat(ofNanos(time.nanoTime())).isEqualTo(ofMillis(4375));
        });
    }

    @Test
    void oneNameIsOneLimiterInAnnotationsAndCode() {
        with(runner.withPropertyValues("test.per=2m"), Service.class, (service, registry) -> {
            service.onlyNames();
            service.defines();
            assertThat(registry.limiter("SHAREDNAME").tryAcquire().remaining()).isZero();
            assertThat(refusalOf(service::onlyNames).decision().retryAfter()).contains(ofMinutes(2));

            registry.setLimit("shared-name", slidingWindow(4, ofMinutes(2)));
            assertThat(passing(3, service::defines)).isEqualTo(1);
            registry.resetAll();
            assertThat(passing(9, service::defines)).isEqualTo(4);
            assertThatIllegalArgumentException()
                    .isThrownBy(() -> registry.limiter("nope"))
                    .withMessageContaining("nope");
        });
    }

    @Test
    void aCostIsRoundedUpAndMustBeANumber() {
        with(Service.class, (service, registry) -> {
            assertThat(refusalOf(() -> service.priced(11)).getMessage()).contains("more than the limit can ever hold");
            assertThat(passing(20, () -> service.priced(0.1))).isEqualTo(10);
            service.priced(0);
            for (Object bad : Arrays.asList(-1, "3", null, Double.NaN)) {
                assertThatIllegalArgumentException()
                        .isThrownBy(() -> service.priced(bad))
                        .withMessageContaining("cost \"#cost\"");
            }
        });
    }

    static class Inner {
        @RateLimited(name = "inner", permits = 1, per = "1h")
        public void call() {}
    }

    static class WithFallbacks {
        @RateLimited(permits = 3, per = "1h", fallback = "busy")
        public String work(Runnable body) {
            body.run();
            return "ran";
        }

        String busy(Runnable body) {
            return "the overload without the exception";
        }

        @SuppressWarnings("unused")
        private String busy(Runnable body, RateLimitExceededException refusal) {
            return "retry in " + refusal.decision().retryAfter().orElseThrow();
        }
    }

    @Test
    void aFallbackAnswersOnlyItsOwnRefusals() {
        runner.withBean(Inner.class).withBean(WithFallbacks.class).run(context -> {
            var bean = context.getBean(WithFallbacks.class);
            Runnable nested = context.getBean(Inner.class)::call;
            assertThat(bean.work(nested)).isEqualTo("ran");
            assertThat(refusalOf(() -> bean.work(nested)).limitName()).isEqualTo("inner");
            assertThatExceptionOfType(NoSuchElementException.class)
                    .isThrownBy(() -> bean.work(() -> {
                        throw new NoSuchElementException();
                    }));
            assertThat(bean.work(nested)).isEqualTo("retry in PT1H");
        });
    }

    @Retention(RetentionPolicy.RUNTIME)
    @RateLimited(per = "1h")
    @interface Hourly {
        @AliasFor(annotation = RateLimited.class, attribute = "permits")
        long value();
    }

    interface Api<T> {
        @RateLimited(permits = 1, per = "1h", key = "#item")
        void fromInterface(T item);

        @Hourly(2)
        void implementedBeforeTheInterfaceWasAdded();

        void composed();

        void fromSuperclass();
    }

    static class Base {
        public void implementedBeforeTheInterfaceWasAdded() {}

        @Hourly(4)
        public void fromSuperclass() {}
    }

    static class Implementation extends Base implements Api<String> {
        @Override
        public void fromInterface(String renamed) {}

        @Override
        @Hourly(3)
        public void composed() {}

        @Override
        public void fromSuperclass() {}
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "spring.aop.proxy-target-class=true",
                "spring.aop.proxy-target-class=false",
                "spring.aop.auto=false"
            })
    @SuppressWarnings("unchecked")
    void isFoundThroughTheHierarchyWithEitherKindOfProxy(String proxies) {
        runner.withPropertyValues(proxies).withBean(Implementation.class).run(context -> {
            Api<String> api = context.getBean(Api.class);
            assertThat(AopUtils.isCglibProxy(api)).isEqualTo(proxies.endsWith("true"));
            assertThat(List.of(
                            passing(9, () -> api.fromInterface("a")),
                            passing(9, () -> api.fromInterface("b")),
                            passing(9, api::implementedBeforeTheInterfaceWasAdded),
                            passing(9, api::composed),
                            passing(9, api::fromSuperclass)))
                    .containsExactly(1, 1, 2, 3, 4);
        });
    }

    static class Plain {
        public void inherited() {}
    }

    @RateLimited(permits = 3, per = "1h")
    static class WholeClass extends Plain {
        public void first() {}

        @Hourly(5)
        public void own() {}

        void notPublic() {}

        @Override
        public String toString() {
            return "free";
        }
    }

    static class Subclass extends WholeClass {}

    @Test
    void aClassesPublicMethodsShareOneLimiterWhateverTheInstances() {
        runner.withBean("a", WholeClass.class)
                .withBean("b", WholeClass.class)
                .withBean("sub", Subclass.class)
                .run(context -> {
                    WholeClass bean = context.getBean("a", WholeClass.class);
                    bean.inherited();
                    context.getBean("b", WholeClass.class).first();
                    assertThat(passing(9, bean::first)).isEqualTo(1);
                    assertThat(passing(9, bean::own)).isEqualTo(5);
                    assertThat(passing(9, bean::notPublic)).isEqualTo(9);
                    assertThat(bean).hasToString("free");
                    assertThat(passing(9, context.getBean(Subclass.class)::first))
                            .isEqualTo(3);
                });
    }

    static class Twins {
        @Hourly(1)
        public void at(Date date) {}

        @Hourly(2)
        public void at(java.sql.Date date) {}
    }

    @Test
    void overloadsWhoseTypesShareANameAreApart() {
        with(Twins.class, (twins, registry) -> {
            assertThat(passing(9, () -> twins.at((Date) null))).isEqualTo(1);
            assertThat(passing(9, () -> twins.at((java.sql.Date) null))).isEqualTo(2);
        });
    }
}
