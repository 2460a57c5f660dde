package example.webflux;

import dev.ratelimit.spring.RateLimitExceededException;
import dev.ratelimit.spring.RateLimited;
import example.checks.Expect;
import example.checks.WebChecks;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.bind.annotation.RestControllerAdvice;
import reactor.core.publisher.Mono;

@SpringBootApplication
public class WebFluxApplication {
    public static void main(String[] args) throws Exception {
        try (var context = SpringApplication.run(WebFluxApplication.class, args)) {
            new WebChecks(context.getEnvironment().getRequiredProperty("local.server.port", Integer.class)).run();
            Expect.absent("jakarta.servlet.Servlet");
            StringRedisTemplate redis = context.getBean(StringRedisTemplate.class);
            Expect.equal(
                    "keys in Redis",
                    false,
                    redis.keys("rate-limit:webflux*quote*").isEmpty());
        }
    }

    @RestController
    static class Shop {
        @GetMapping("/search")
        @RateLimited(name = "search", key = "#user.toLowerCase()")
        Mono<String> search(@RequestParam String user) {
            return Mono.just("found");
        }

        @GetMapping("/quote")
        @RateLimited(name = "quote", key = "param('tenant')", fallback = "cachedQuote")
        Mono<String> quote() {
            return Mono.just("fresh");
        }

        Mono<String> cachedQuote() {
            return Mono.just("cached");
        }

        @GetMapping("/ping")
        String ping() {
            return "pong";
        }
    }

    @RestController
    static class Exports {
        @GetMapping("/export")
        @RateLimited(name = "export", permits = 1, per = "1h")
        Mono<String> export() {
            return Mono.just("exported");
        }

        @ExceptionHandler
        ResponseEntity<String> refused(RateLimitExceededException refusal) {
            return ResponseEntity.status(402).body("no more " + refusal.limitName());
        }
    }

    /** It must not turn a refusal into a server error. */
    @RestControllerAdvice(assignableTypes = Shop.class)
    static class CatchAll {
        @ExceptionHandler
        ResponseEntity<String> failed(Exception failure) {
            return ResponseEntity.internalServerError().body(failure.toString());
        }
    }
}
