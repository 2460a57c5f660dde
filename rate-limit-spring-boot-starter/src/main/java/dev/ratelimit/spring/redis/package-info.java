/** Limits that all instances share through Redis or Valkey. Nothing here is for applications. */
@NullMarked
package dev.ratelimit.spring.redis;

import org.jspecify.annotations.NullMarked;
