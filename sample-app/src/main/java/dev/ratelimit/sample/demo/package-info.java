/** The server's side of the page at {@code /}, which compares the four algorithms under the same traffic. */
@NullMarked
package dev.ratelimit.sample.demo;

import org.jspecify.annotations.NullMarked;
