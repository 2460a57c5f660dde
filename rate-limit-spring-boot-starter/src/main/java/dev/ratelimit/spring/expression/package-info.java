/** Parses, checks and evaluates the expressions of rules. Nothing here is for applications. */
@NullMarked
package dev.ratelimit.spring.expression;

import org.jspecify.annotations.NullMarked;
