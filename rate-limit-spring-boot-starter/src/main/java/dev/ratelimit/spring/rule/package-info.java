/**
 * Turns annotations and properties into rules at start-up, and puts calls through them. Its types are public for the
 * starter's other packages, not for applications.
 */
@NullMarked
package dev.ratelimit.spring.rule;

import org.jspecify.annotations.NullMarked;
