/** A small web service that shows each way of using a limit. */
@NullMarked
package dev.ratelimit.sample;

import org.jspecify.annotations.NullMarked;
