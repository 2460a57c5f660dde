package example.plain;

import dev.ratelimit.KeyedRateLimiter;
import dev.ratelimit.RateLimit;
import dev.ratelimit.RateLimiter;
import java.time.Duration;

/** Uses the engine with nothing but its jar. */
public final class Plain {
    private Plain() {}

    public static void main(String[] args) throws InterruptedException {
        KeyedRateLimiter<String> perUser = KeyedRateLimiter.builder(RateLimit.slidingWindow(1, Duration.ofHours(1)))
                .build();
        check("the first call passes", perUser.forKey("ann").tryAcquire().allowed());
        check("the second is refused", !perUser.forKey("ann").tryAcquire().allowed());
        check("another key passes", perUser.forKey("bob").tryAcquire().allowed());

        RateLimiter paced = RateLimiter.create(RateLimit.perSecond(20).withBurst(1));
        long start = System.nanoTime();
        paced.acquire();
        paced.acquire();
        check(
                "a waiting call passes",
                paced.tryAcquireAsync(1, Duration.ofSeconds(10)).join().allowed());
        check("three calls take two intervals", System.nanoTime() - start >= 99_000_000);
    }

    private static void check(String what, boolean holds) {
        if (!holds) {
            throw new AssertionError(what);
        }
    }
}
