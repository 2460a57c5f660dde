package dev.ratelimit.sample;

import java.time.Duration;
import java.util.concurrent.atomic.AtomicLong;
import org.springframework.http.HttpStatus;
import org.springframework.stereotype.Component;
import org.springframework.web.bind.annotation.ResponseStatus;

/** Plays a paid text API inside the process, so that the sample needs no account. It is busy for every 20th request. */
@Component
class Vendor {
    public record Reply(String text, int tokens) {}

    /** A 429 from the vendor, with its {@code Retry-After}. */
    @ResponseStatus(HttpStatus.BAD_GATEWAY)
    static final class BusyException extends RuntimeException {
        final Duration retryAfter;

        BusyException(Duration retryAfter) {
            this.retryAfter = retryAfter;
        }
    }

    private final AtomicLong requests = new AtomicLong();

    Reply summarize(String text) {
        if (requests.incrementAndGet() % 20 == 0) {
            throw new BusyException(Duration.ofSeconds(2));
        }
        String summary = text.split("(?<=[.!?])\\s", 2)[0];
        return new Reply(summary, (text.length() + summary.length()) / 4);
    }
}
