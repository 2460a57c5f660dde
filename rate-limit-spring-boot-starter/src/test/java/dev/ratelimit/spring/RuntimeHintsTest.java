package dev.ratelimit.spring;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.springframework.aot.hint.predicate.RuntimeHintsPredicates.proxies;
import static org.springframework.aot.hint.predicate.RuntimeHintsPredicates.reflection;
import static org.springframework.aot.hint.predicate.RuntimeHintsPredicates.resource;

import dev.ratelimit.Decision;
import dev.ratelimit.spring.config.RateLimitProperties;
import dev.ratelimit.spring.expression.Caller;
import java.time.DayOfWeek;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.springframework.aot.generate.DefaultGenerationContext;
import org.springframework.aot.generate.InMemoryGeneratedFiles;
import org.springframework.aot.generate.NameGenerator;
import org.springframework.aot.hint.RuntimeHints;
import org.springframework.context.aot.ApplicationContextAotGenerator;
import org.springframework.context.support.GenericApplicationContext;
import org.springframework.core.io.Resource;
import org.springframework.core.io.support.PathMatchingResourcePatternResolver;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.javapoet.ClassName;
import org.springframework.mock.env.MockEnvironment;

/** The hints as Spring's own AOT processing collects them, so that aot.factories is tested too. */
class RuntimeHintsTest {
    private static final RuntimeHints HINTS = hintsFor(Shop.class, Plans.class);

    public static class Customer {
        public boolean vip;

        public String getEmail() {
            return "";
        }

        public String getAddress() {
            return "";
        }
    }

    public record Order(Customer customer, DayOfWeek day) {}

    public record Tenant(UUID id) {}

    public record Seat(Tenant tenant, int number) {}

    public static class Receipt {
        public int getItems() {
            return 1;
        }
    }

    public static class Plans {
        public int weigh(int size) {
            return size;
        }
    }

    public static class Shop {
        @RateLimited(
                permitsPerSecond = 1,
                key = "#orders[0].customer.email",
                condition = "!#orders[0].customer.vip",
                cost = "@Plans.weigh(T(Math).abs(#orders.size()))",
                actualCost = "#result.items",
                fallback = "${shop.fallback}")
        public CompletableFuture<Receipt> buy(List<Order> orders) {
            return new CompletableFuture<>();
        }

        CompletableFuture<Receipt> later(List<Order> orders, RateLimitExceededException refusal) {
            return new CompletableFuture<>();
        }

        @RateLimited(permitsPerSecond = 1, key = "#seat", cost = "${set.at.run.time}")
        public void book(Seat seat) {}
    }

    public static class Mistyped {
        @RateLimited(permitsPerSecond = 1, key = "#id +")
        public void call(String id) {}
    }

    @Test
    void coverEveryScript() throws Exception {
        Resource[] scripts =
                new PathMatchingResourcePatternResolver().getResources("classpath*:dev/ratelimit/spring/redis/*.lua");

        assertThat(scripts).isNotEmpty();
        for (Resource script : scripts) {
            assertThat(HINTS).matches(resource().forResource("dev/ratelimit/spring/redis/" + script.getFilename()));
        }
    }

    @Test
    void coverEveryRecordOfProperties() {
        for (Class<?> type : RateLimitProperties.class.getNestMembers()) {
            if (type.isRecord()) {
                assertThat(HINTS)
                        .as(type.getName())
                        .matches(reflection().onConstructorInvocation(type.getDeclaredConstructors()[0]));
            }
        }
    }

    @Test
    void coverTheAnnotationAndTheCaller() {
        assertThat(HINTS).matches(proxies().forInterfaces(RateLimited.class));
        assertCallable(Caller.class, "getClientIp");
        assertCallable(Caller.class, "header");
    }

    @Test
    void coverTheEndpointsViews() throws Exception {
        String view = "dev.ratelimit.spring.actuate.LimitView";

        assertCallable(Class.forName(view), "calls");
        assertCallable(Class.forName(view + "$State"), "remaining");
        assertCallable(Class.forName(view + "$KeyOverride"), "limit");
    }

    @Test
    void coverFieldsThatAreFoundByName() throws Exception {
        assertThat(HINTS)
                .matches(reflection().onFieldAccess(LettuceConnectionFactory.class, "configuration"))
                .matches(reflection().onFieldAccess(Decision.class, "receipt"))
                .matches(reflection().onFieldAccess("dev.ratelimit.State", "word"));
    }

    @Test
    void coverAFallbackNamedByAPlaceholder() {
        assertCallable(Shop.class, "later");
    }

    @Test
    void followParametersResultsBeansAndClasses() throws Exception {
        assertCallable(Order.class, "customer");
        assertCallable(Customer.class, "getEmail");
        assertCallable(List.class, "size");
        assertCallable(Receipt.class, "getItems");
        assertCallable(Plans.class, "weigh");
        assertThat(HINTS)
                .matches(reflection().onFieldAccess(Customer.class, "vip"))
                .matches(reflection().onMethodInvocation(Math.class.getMethod("abs", int.class)));
    }

    @Test
    void coverThePartsOfARecordKey() {
        assertCallable(Seat.class, "number");
        assertCallable(Tenant.class, "id");
        assertCallable(UUID.class, "toString");
    }

    @Test
    void leaveOutWhatNoExpressionNames() {
        assertThat(reflection().onMethodInvocation(Customer.class, "getAddress"))
                .rejects(HINTS);
    }

    @Test
    void anExpressionThatDoesNotParseStopsTheBuild() {
        assertThatThrownBy(() -> hintsFor(Mistyped.class)).hasStackTraceContaining("Mistyped.call(String)");
    }

    private static void assertCallable(Class<?> type, String method) {
        assertThat(HINTS)
                .as("%s.%s", type.getName(), method)
                .matches(reflection().onMethodInvocation(type, method));
    }

    private static RuntimeHints hintsFor(Class<?>... beans) {
        try (var context = new GenericApplicationContext()) {
            context.setEnvironment(new MockEnvironment().withProperty("shop.fallback", "later"));
            for (Class<?> bean : beans) {
                context.registerBean(bean.getSimpleName(), bean);
            }
            var generation = new DefaultGenerationContext(
                    new NameGenerator(ClassName.get("example", "Application")), new InMemoryGeneratedFiles());
            new ApplicationContextAotGenerator().processAheadOfTime(context, generation);
            return generation.getRuntimeHints();
        }
    }
}
