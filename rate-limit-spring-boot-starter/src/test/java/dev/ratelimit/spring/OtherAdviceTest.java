package dev.ratelimit.spring;

import static java.time.Duration.ofSeconds;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.zaxxer.hikari.HikariDataSource;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.aopalliance.intercept.MethodInterceptor;
import org.aspectj.lang.ProceedingJoinPoint;
import org.aspectj.lang.annotation.Around;
import org.aspectj.lang.annotation.Aspect;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.cache.concurrent.ConcurrentMapCacheManager;
import org.springframework.context.support.GenericApplicationContext;
import org.springframework.core.Ordered;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.mock.http.client.MockClientHttpResponse;
import org.springframework.resilience.annotation.EnableResilientMethods;
import org.springframework.resilience.annotation.Retryable;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.EnableAsync;
import org.springframework.scheduling.annotation.EnableScheduling;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.security.access.AccessDeniedException;
import org.springframework.security.access.prepost.PreAuthorize;
import org.springframework.security.authentication.AnonymousAuthenticationToken;
import org.springframework.security.authentication.TestingAuthenticationToken;
import org.springframework.security.config.annotation.method.configuration.EnableMethodSecurity;
import org.springframework.security.core.authority.AuthorityUtils;
import org.springframework.security.core.context.SecurityContextHolder;
import org.springframework.transaction.annotation.EnableTransactionManagement;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.client.RestClient;
import org.springframework.web.client.support.RestClientAdapter;
import org.springframework.web.service.annotation.GetExchange;
import org.springframework.web.service.invoker.HttpServiceProxyFactory;

@Timeout(60)
class OtherAdviceTest extends ContextTestSupport {
    static class Ledger {
        @Transactional
        @RateLimited(permitsPerSecond = 1, maxWait = "1s")
        public boolean write() {
            return TransactionSynchronizationManager.isActualTransactionActive();
        }
    }

    @ParameterizedTest
    @CsvSource({"1000, 0", "2147483647, 1"})
    void noConnectionIsHeldWhileWaitingUnlessTheOrderIsMoved(int order, int connectionsWhileWaiting) {
        try (var pool = new HikariDataSource()) {
            pool.setJdbcUrl("jdbc:h2:mem:");
            var configured = runner.withBean(JdbcTransactionManager.class, () -> new JdbcTransactionManager(pool))
                    .withUserConfiguration(TransactionsFirst.class)
                    .withPropertyValues("rate-limit.order=" + order);
            with(configured, Ledger.class, (ledger, registry) -> {
                ledger.write();
                var active = new AtomicInteger(-1);
                var unused = time.schedule(
                        1, () -> active.set(pool.getHikariPoolMXBean().getActiveConnections()));
                assertThat(ledger.write()).isTrue();
                assertThat(active).hasValue(connectionsWhileWaiting);
            });
        }
    }

    @EnableTransactionManagement(order = Ordered.LOWEST_PRECEDENCE - 1)
    static class TransactionsFirst {}

    @EnableCaching
    static class Catalogue {
        @Cacheable("items")
        @RateLimited(permits = 2, per = "1h")
        public String find(String id) {
            return id;
        }
    }

    @Test
    void aCacheHitIsCharged() {
        with(
                runner.withBean(CacheManager.class, ConcurrentMapCacheManager::new),
                Catalogue.class,
                (catalogue, registry) ->
                        assertThat(passing(5, () -> catalogue.find("same"))).isEqualTo(2));
    }

    @EnableMethodSecurity
    static class Admin {
        @PreAuthorize("#allowed")
        @RateLimited(permits = 1, per = "1h", key = "principalName")
        public void act(boolean allowed) {}
    }

    @Test
    void aCallThatSecurityDeniesIsNotCharged() {
        with(Admin.class, (admin, registry) -> {
            for (String user : List.of("alice", "bob")) {
                SecurityContextHolder.getContext().setAuthentication(new TestingAuthenticationToken(user, "", "USER"));
                assertThatExceptionOfType(AccessDeniedException.class).isThrownBy(() -> admin.act(false));
                assertThat(passing(3, () -> admin.act(true))).isEqualTo(1);
            }
            SecurityContextHolder.getContext()
                    .setAuthentication(new AnonymousAuthenticationToken(
                            "k", "nobody", AuthorityUtils.createAuthorityList("NONE")));
            assertThat(passing(3, () -> admin.act(true))).isEqualTo(1);
            SecurityContextHolder.clearContext();
            assertThatIllegalStateException().isThrownBy(() -> admin.act(true));
        });
    }

    @EnableAsync
    static class Mailer {
        @Async
        @RateLimited(permits = 1, per = "1h")
        public CompletableFuture<Thread> send() {
            return completedFuture(Thread.currentThread());
        }
    }

    @Test
    void anAsyncMethodIsLimitedOnItsExecutor() {
        with(Mailer.class, (mailer, registry) -> {
            assertThat(mailer.send().join()).isNotSameAs(Thread.currentThread());
            assertThatThrownBy(mailer.send()::join).hasRootCauseInstanceOf(RateLimitExceededException.class);
        });
    }

    @EnableResilientMethods
    static class Flaky {
        @Retryable(includes = NoSuchElementException.class, delay = 0)
        @RateLimited(permits = 2, per = "1h")
        public void call(AtomicInteger attempts) {
            attempts.incrementAndGet();
            throw new NoSuchElementException();
        }
    }

    @Test
    void eachRetryIsCharged() {
        with(Flaky.class, (flaky, registry) -> {
            var attempts = new AtomicInteger();
            refusalOf(() -> flaky.call(attempts));
            assertThat(attempts).hasValue(2);
        });
    }

    @EnableScheduling
    static class Job {
        private final AtomicInteger runs = new AtomicInteger();
        private final CountDownLatch skips = new CountDownLatch(3);

        @Scheduled(fixedDelay = 1)
        @RateLimited(permits = 2, per = "1h", fallback = "skip")
        public void run() {
            runs.incrementAndGet();
        }

        void skip() {
            skips.countDown();
        }

        public int runsAfterSomeSkips() throws InterruptedException {
            skips.await();
            return runs.get();
        }
    }

    @Test
    void aScheduledMethodIsLimited() {
        with(Job.class, (job, registry) -> assertThat(job.runsAfterSomeSkips()).isEqualTo(2));
    }

    @RateLimited(permits = 1, per = "1h")
    public interface VendorApi {
        @GetExchange("/quotes/{symbol}")
        @RateLimited(permits = 2, per = "1h", key = "#symbol", fallback = "stale")
        String quote(@PathVariable String symbol);

        @GetExchange("/status")
        String status();

        default String stale(String symbol) {
            return "stale";
        }
    }

    @Test
    void anHttpInterfaceClientIsLimited() {
        RestClient client = RestClient.builder()
                .requestInterceptor((request, body, network) ->
                        new MockClientHttpResponse("fresh".getBytes(StandardCharsets.UTF_8), 200))
                .baseUrl("http://localhost")
                .build();
        runner.withBean(
                        VendorApi.class,
                        () -> HttpServiceProxyFactory.builderFor(RestClientAdapter.create(client))
                                .build()
                                .createClient(VendorApi.class))
                .run(context -> {
                    VendorApi vendor = context.getBean(VendorApi.class);
                    assertThat(Stream.of("A", "A", "A", "B").map(vendor::quote))
                            .containsExactly("fresh", "fresh", "stale", "fresh");
                    vendor.status();
                    assertThat(refusalOf(vendor::status).limitName()).isEqualTo(VendorApi.class.getName());
                });
    }

    static class Worker implements Runnable {
        @Override
        @RateLimited(permits = 2, per = "1h")
        public void run() {}
    }

    @ParameterizedTest
    @ValueSource(strings = {"prototype", "singleton"})
    void prototypeAndLazyBeansShareTheirMethodsLimit(String scope) {
        runner.withBean("worker", Runnable.class, Worker::new, definition -> {
                    definition.setScope(scope);
                    definition.setLazyInit(true);
                })
                .run(context -> assertThat(passing(
                                5,
                                () -> context.getBean("worker", Runnable.class).run()))
                        .isEqualTo(2));
    }

    @Test
    void aBeanExposedUnderTwoNamesIsChargedOnce() {
        runner.withBean("worker", Worker.class)
                .withInitializer(context -> ((GenericApplicationContext) context)
                        .registerBean("again", Object.class, () -> context.getBean("worker")))
                .run(context -> assertThat(passing(5, context.getBean("again", Runnable.class)))
                        .isEqualTo(2));
    }

    public interface Finder<I> {
        String find(I id);
    }

    public interface UserFinder extends Finder<Long> {
        @Override
        @RateLimited(permits = 2, per = "1h")
        String find(Long id);
    }

    @Test
    void aRedeclaredGenericMethodOfAGeneratedBeanIsLimitedThroughItsSupertype() {
        runner.withBean(
                        UserFinder.class,
                        () -> ProxyFactory.getProxy(UserFinder.class, (MethodInterceptor) invocation -> "found"))
                .run(context -> {
                    context.getBean(UserFinder.class).find(1L);
                    Finder<Long> generic = context.getBean(UserFinder.class);
                    assertThat(passing(5, () -> generic.find(1L))).isEqualTo(1);
                });
    }

    @Aspect
    static class Tracing {
        @Around("execution(* *..Traced.*(..)) && args(label)")
        public CompletableFuture<?> trace(ProceedingJoinPoint point, String label) throws Throwable {
            return ((CompletableFuture<?>) point.proceed()).thenApply(value -> value + " traced " + label);
        }
    }

    static class Traced {
        @RateLimited(permitsPerSecond = 1, maxWait = "1s")
        public CompletableFuture<String> call(String label) {
            return completedFuture("ran");
        }
    }

    @Test
    void anAspectFurtherInStillRunsAfterAWait() {
        with(runner.withBean(Tracing.class), Traced.class, (traced, registry) -> {
            var calls = List.of(traced.call("first"), traced.call("second"));
            time.advance(ofSeconds(1));
            assertThat(calls.get(1)).isCompletedWithValue("ran traced second");
        });
    }
}
