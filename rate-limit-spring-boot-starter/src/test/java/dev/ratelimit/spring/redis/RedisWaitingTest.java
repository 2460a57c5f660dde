package dev.ratelimit.spring.redis;

import static java.time.Duration.ofMillis;

import dev.ratelimit.RateLimitStore;
import dev.ratelimit.TimeSource;
import dev.ratelimit.contract.FarStore;
import dev.ratelimit.contract.SharedWaitingContract;
import java.io.IOException;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.extension.ExtendWith;

/** The line in front of the real script, a millisecond away. */
@ExtendWith(RedisProcess.Required.class)
class RedisWaitingTest extends SharedWaitingContract {
    private static RedisOnManualTime redis;
    private final TimeSource clock = redis.new Clock(time);

    @BeforeAll
    static void start() throws IOException {
        redis = new RedisOnManualTime();
    }

    @AfterAll
    static void stop() throws IOException {
        redis.close();
    }

    @Override
    protected RateLimitStore backend() {
        return RateLimitStore.guarding(new FarStore(redis.store, time, ofMillis(1)), clock);
    }

    @Override
    protected TimeSource clock() {
        return clock;
    }
}
