/** The application's limits as they run, by name. Nothing here is for applications. */
@NullMarked
package dev.ratelimit.spring.limit;

import org.jspecify.annotations.NullMarked;
