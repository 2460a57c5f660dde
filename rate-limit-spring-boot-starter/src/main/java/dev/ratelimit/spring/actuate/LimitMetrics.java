package dev.ratelimit.spring.actuate;

import dev.ratelimit.spring.rule.Counts;
import dev.ratelimit.spring.rule.Limits;
import dev.ratelimit.spring.rule.NamedLimit;
import dev.ratelimit.spring.rule.RateLimitProperties;
import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.FunctionTimer;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tags;
import java.util.concurrent.TimeUnit;

/** Shows the counts that limits keep anyway, so metrics add nothing to a call. Tags hold limits, never keys. */
public final class LimitMetrics {
    private LimitMetrics() {}

    /** Registers the meters of each limit, now and as more are made. */
    public static void bind(Limits limits, MeterRegistry registry) {
        limits.observe(limit -> bind(limit, registry));
    }

    private static void bind(NamedLimit limit, MeterRegistry registry) {
        Tags tags = Tags.of("limit", limit.name());
        for (Counts.Outcome outcome : Counts.Outcome.values()) {
            FunctionCounter.builder("ratelimit.calls", limit.counts(), counts -> (double) counts.calls(outcome))
                    .description("Calls that a limit decided")
                    .tags(tags.and("outcome", outcome.label()))
                    .register(registry);
        }
        FunctionTimer.builder(
                        "ratelimit.wait", limit.counts(), Counts::waits, Counts::waitedNanos, TimeUnit.NANOSECONDS)
                .description("Calls that waited for their permits")
                .tags(tags)
                .register(registry);
        Gauge.builder("ratelimit.keys", limit.store(), store -> (double) store.keyCount())
                .description("Keys held in this instance's memory")
                .tags(tags)
                .register(registry);
        if (limit.policy().store() != RateLimitProperties.Store.MEMORY) {
            Gauge.builder("ratelimit.store.up", limit, shared -> shared.isStoreUp() ? 1 : 0)
                    .description("1 while the shared store answers")
                    .tags(tags)
                    .register(registry);
        }
    }
}
