/** Reads annotations and properties, and works out each limit's policy. Nothing here is for applications. */
@NullMarked
package dev.ratelimit.spring.config;

import org.jspecify.annotations.NullMarked;
