package example.noweb;

import dev.ratelimit.spring.RateLimitExceededException;
import dev.ratelimit.spring.RateLimited;
import dev.ratelimit.spring.RateLimiterRegistry;
import example.checks.Expect;
import java.util.concurrent.CompletableFuture;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.stereotype.Service;

@SpringBootApplication
public class NoWebApplication {
    public static void main(String[] args) {
        Expect.absent(
                "reactor.core.publisher.Mono",
                "org.springframework.security.core.Authentication",
                "io.micrometer.core.instrument.MeterRegistry",
                "io.lettuce.core.RedisClient",
                "org.springframework.http.HttpStatus",
                "jakarta.servlet.Servlet");

        try (var context = SpringApplication.run(NoWebApplication.class, args)) {
            Office office = context.getBean(Office.class);
            RateLimiterRegistry registry = context.getBean(RateLimiterRegistry.class);

            Expect.equal("the first mail", "sent", office.send(new Mail("ann@example.com")));
            Expect.equal("the second mail", "held by mail", office.send(new Mail("Ann@example.com")));
            Expect.equal("a key with an override", "sent", office.send(new Mail("boss@example.com")));
            Expect.equal(
                    "what it has left",
                    1L,
                    registry.limiter("mail", "boss@example.com").peek().remaining());

            Expect.equal("pages printed", 7, office.print(7).join());
            Expect.equal("pages left", 3L, registry.limiter("pages").peek().remaining());

            // The second call waits, and so starts on another thread.
            CompletableFuture.allOf(office.stamp(), office.stamp()).join();
        }
    }

    public record Mail(String to) {}

    @Service
    static class Office {
        @RateLimited(name = "mail", key = "#mail.to.toLowerCase()", fallback = "hold")
        String send(Mail mail) {
            return "sent";
        }

        String hold(Mail mail, RateLimitExceededException refusal) {
            return "held by " + refusal.limitName();
        }

        @RateLimited(name = "pages", permits = 10, per = "1h", actualCost = "#result")
        CompletableFuture<Integer> print(int pages) {
            return CompletableFuture.completedFuture(pages);
        }

        @RateLimited(permits = 1, per = "200ms", maxWait = "10s")
        CompletableFuture<String> stamp() {
            return CompletableFuture.completedFuture("stamped");
        }
    }
}
