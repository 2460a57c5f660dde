package dev.ratelimit.spring.call;

import dev.ratelimit.spring.expression.Caller;

/** What the limited methods need of a request, so that an application pays only for that. */
public interface RequestUse {
    /** Whether any reads the request or sets headers. */
    boolean anyNeedsRequest();

    /** Whether any reads that part of the {@link Caller}. */
    boolean anyReads(String ofCaller);
}
