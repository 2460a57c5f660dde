package example.mvc;

import dev.ratelimit.spring.RateLimitExceededException;
import dev.ratelimit.spring.RateLimited;
import example.checks.Expect;
import example.checks.WebChecks;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.bind.annotation.RestControllerAdvice;

@SpringBootApplication
public class MvcApplication {
    public static void main(String[] args) throws Exception {
        try (var context = SpringApplication.run(MvcApplication.class, args)) {
            new WebChecks(context.getEnvironment().getRequiredProperty("local.server.port", Integer.class)).run();
            Expect.absent("reactor.core.publisher.Mono");
        }
    }

    @RestController
    static class Shop {
        @GetMapping("/search")
        @RateLimited(name = "search", key = "#user.toLowerCase()")
        String search(@RequestParam String user) {
            return "found";
        }

        @GetMapping("/quote")
        @RateLimited(name = "quote", key = "param('tenant')", fallback = "cachedQuote")
        String quote() {
            return "fresh";
        }

        String cachedQuote() {
            return "cached";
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
        String export() {
            return "exported";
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
