/** What applications use: {@link dev.ratelimit.spring.RateLimited}, its exceptions, and the beans to inject or supply. */
@NullMarked
package dev.ratelimit.spring;

import org.jspecify.annotations.NullMarked;
