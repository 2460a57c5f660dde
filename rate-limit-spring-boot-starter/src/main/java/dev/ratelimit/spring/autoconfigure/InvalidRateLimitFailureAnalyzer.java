package dev.ratelimit.spring.autoconfigure;

import dev.ratelimit.spring.config.InvalidRateLimitException;
import org.springframework.boot.diagnostics.AbstractFailureAnalyzer;
import org.springframework.boot.diagnostics.FailureAnalysis;

/** Reports a limit that cannot apply as a description and an action, in place of a stack trace. */
class InvalidRateLimitFailureAnalyzer extends AbstractFailureAnalyzer<InvalidRateLimitException> {
    @Override
    protected FailureAnalysis analyze(Throwable rootFailure, InvalidRateLimitException cause) {
        return new FailureAnalysis(cause.problem(), cause.cure(), cause);
    }
}
