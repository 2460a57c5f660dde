/** Puts a call through its rules, and finishes it. Nothing here is for applications. */
@NullMarked
package dev.ratelimit.spring.call;

import org.jspecify.annotations.NullMarked;
