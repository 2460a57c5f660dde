package dev.ratelimit.spring.autoconfigure;

import dev.ratelimit.spring.rule.InvalidRateLimitException;
import dev.ratelimit.spring.rule.Limits;
import dev.ratelimit.spring.rule.Refreshable;
import dev.ratelimit.spring.rule.Settings;
import java.util.List;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.context.ApplicationEvent;
import org.springframework.context.event.SmartApplicationListener;
import org.springframework.core.env.Environment;

/** Applies changed properties on a Spring Cloud refresh: all of them, or none. */
final class RefreshListener implements SmartApplicationListener {
    private static final Log log = LogFactory.getLog(RefreshListener.class);

    private final Environment environment;
    private final Limits limits;
    private final ObjectProvider<Refreshable> otherParts;

    RefreshListener(Environment environment, Limits limits, ObjectProvider<Refreshable> otherParts) {
        this.environment = environment;
        this.limits = limits;
        this.otherParts = otherParts;
    }

    @Override
    public boolean supportsEventType(Class<? extends ApplicationEvent> type) {
        return type.getName().equals("org.springframework.cloud.context.environment.EnvironmentChangeEvent");
    }

    // On any change at all, since an annotation's placeholder may name any property.
    @Override
    public synchronized void onApplicationEvent(ApplicationEvent event) {
        try {
            Settings next = new Settings(environment);
            List<Runnable> steps =
                    otherParts.stream().map(part -> part.prepare(next)).toList();
            limits.prepare(next).run();
            steps.forEach(Runnable::run);
        } catch (InvalidRateLimitException e) {
            log.error("The changed rate limits are refused, and the old ones stay. " + e.getMessage());
        }
    }
}
