/**
 * Finds annotated methods and intercepts their calls, through a proxy or AspectJ's weaver. Applications name only
 * {@link dev.ratelimit.spring.aop.RateLimitAspect}, in their {@code aop.xml}.
 */
@NullMarked
package dev.ratelimit.spring.aop;

import org.jspecify.annotations.NullMarked;
