package dev.ratelimit.spring.web;

import dev.ratelimit.Decision;
import dev.ratelimit.spring.RateLimitExceededException;
import dev.ratelimit.spring.expression.HttpCall;
import dev.ratelimit.spring.limit.NamedLimit;
import java.util.function.Supplier;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpStatus;

/** What a request is on both web stacks. */
public abstract class WebCall implements HttpCall {
    private static final String HEADERS = RateLimitHeaders.class.getName();

    private final WebRules rules;

    /** For the two stacks. */
    protected WebCall(WebRules rules) {
        this.rules = rules;
    }

    /** The request as it arrived. */
    protected abstract Connection connection();

    /** An attribute of the request. */
    protected abstract <T> T attribute(String name, Supplier<T> ifAbsent);

    /** Does nothing once the response is committed. */
    protected abstract void setHeader(String name, String value);

    @Override
    public final String clientIp() {
        return rules.addresses().clientIp(connection());
    }

    @Override
    public final void report(NamedLimit limit, Decision decision) {
        attribute(HEADERS, RateLimitHeaders::new).report(limit, decision, rules.headers(), this::setHeader);
    }

    /** The answer to a refusal. Its headers are set, and the rest is for the stack to send. */
    public final Problem problemFor(RateLimitExceededException refusal) {
        NamedLimit limit = rules.limits().find(refusal.limitName());
        Problem problem = Problem.of(
                refusal.decision(),
                limit == null ? rules.defaultStatus() : limit.policy().httpStatus());
        // With another status the refusal is not the caller's fault, and the quota is not the caller's business.
        if (limit != null && problem.status() == HttpStatus.TOO_MANY_REQUESTS.value()) {
            report(limit, refusal.decision());
        }
        setHeader(HttpHeaders.CACHE_CONTROL, "no-store");
        if (problem.retryAfterSeconds() > 0) {
            setHeader(HttpHeaders.RETRY_AFTER, Long.toString(problem.retryAfterSeconds()));
        }
        return problem;
    }
}
