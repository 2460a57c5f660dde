package dev.ratelimit.spring.limit;

import dev.ratelimit.spring.config.InvalidRateLimitException;
import dev.ratelimit.spring.config.Settings;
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
    private final ObjectProvider<Refreshable> parts;

    RefreshListener(Environment environment, Limits limits, ObjectProvider<Refreshable> parts) {
        this.environment = environment;
        this.limits = limits;
        this.parts = parts;
    }

    @Override
    public boolean supportsEventType(Class<? extends ApplicationEvent> type) {
        return type.getName().equals("org.springframework.cloud.context.environment.EnvironmentChangeEvent");
    }

    // On any change at all, since an annotation's placeholder may name any property.
    @Override
    public synchronized void onApplicationEvent(ApplicationEvent event) {
        try {
            limits.refresh(new Settings(environment), parts.stream().toList());
        } catch (InvalidRateLimitException e) {
            log.error("The changed rate limits are refused, and the old ones stay. " + e.getMessage());
        }
    }
}
