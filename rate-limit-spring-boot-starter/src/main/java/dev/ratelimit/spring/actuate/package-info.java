/** Metrics and the {@code ratelimits} endpoint. Nothing here is for applications. */
@NullMarked
package dev.ratelimit.spring.actuate;

import org.jspecify.annotations.NullMarked;
