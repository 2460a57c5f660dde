package dev.ratelimit.spring.woven;

import static dev.ratelimit.spring.ContextTestSupport.passing;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.ratelimit.spring.RateLimited;
import dev.ratelimit.spring.autoconfigure.RateLimitAutoConfiguration;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.cache.concurrent.ConcurrentMapCacheManager;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.core.NestedExceptionUtils;

/** Runs under the weaver, and prints how many calls of each kind pass. */
final class WovenApplication {
    private WovenApplication() {}

    @Retention(RetentionPolicy.RUNTIME)
    @RateLimited(permits = 5, per = "1h")
    @interface Composed {}

    static class Base {
        @RateLimited(name = "super", permits = 7, per = "1h")
        public void overridden() {}
    }

    static class Service extends Base {
        public void callPrivate() {
            hidden();
        }

        @RateLimited(permits = 2, per = "1h")
        private void hidden() {}

        public void callSelf() {
            self();
        }

        @RateLimited(permits = 3, per = "1h")
        public final void self() {}

        @RateLimited(permits = 9, per = "1h")
        @RateLimited(permits = 4, per = "1h")
        public void stacked() {}

        @Composed
        public void composed() {}

        @Override
        @RateLimited(name = "super", permits = 7, per = "1h")
        public void overridden() {
            super.overridden();
        }

        @RateLimited(permits = 1, per = "1h", cost = "#cost", fallback = "busy")
        public String priced(int cost) {
            return "ran";
        }

        String busy(int cost) {
            return "fallback";
        }

        @RateLimited(permits = 1, per = "200ms", maxWait = "5s")
        public CompletableFuture<String> future(String word) {
            return completedFuture("future ran " + word);
        }
    }

    /** Caching gives it a proxy, whose generated subclass the weaver sees too. */
    @RateLimited(permits = 6, per = "1h")
    static class WholeClass {
        @org.springframework.cache.annotation.CacheEvict(cacheNames = "any", allEntries = true)
        public void call() {}
    }

    interface Api {
        @RateLimited(permitsPerSecond = 1)
        void call();
    }

    static class OnInterface implements Api {
        @Override
        public void call() {}
    }

    static class Excluded {
        @RateLimited(permitsPerSecond = 1)
        public void call() {}
    }

    @EnableCaching
    static class Caching extends ConcurrentMapCacheManager {}

    public static void main(String[] arguments) {
        System.setProperty("rate-limit.mode", arguments[0]);
        try (var context = start(WholeClass.class)) {
            System.out.println("class " + passing(20, context.getBean(WholeClass.class)::call));
        }
        if (arguments[0].equals("proxy")) {
            return;
        }
        try (var context = start(Service.class)) {
            Service service = context.getBean(Service.class);
            System.out.println("private " + passing(20, service::callPrivate));
            System.out.println("self-call " + passing(20, service::callSelf));
            System.out.println("stacked " + passing(20, service::stacked));
            System.out.println("composed " + passing(20, service::composed));
            System.out.println("super " + passing(20, service::overridden));
            System.out.println(service.priced(2));
            System.out.println(List.of(service.future("now"), service.future("later"))
                    .get(1)
                    .join());
        }
        System.out.println("on an interface: " + failure(OnInterface.class, "the weaver cannot see"));
        System.out.println("outside aop.xml: " + failure(Excluded.class, "not woven"));
    }

    private static String failure(Class<?> bean, String expected) {
        return NestedExceptionUtils.getMostSpecificCause(catchThrowable(() -> start(bean)))
                        .getMessage()
                        .contains(expected)
                ? expected
                : "other";
    }

    private static AnnotationConfigApplicationContext start(Class<?> bean) {
        return new AnnotationConfigApplicationContext(RateLimitAutoConfiguration.class, Caching.class, bean);
    }
}
