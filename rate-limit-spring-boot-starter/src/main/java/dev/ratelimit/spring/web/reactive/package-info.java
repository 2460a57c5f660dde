/** Routes, headers and refusals on WebFlux. Nothing here is for applications. */
@NullMarked
package dev.ratelimit.spring.web.reactive;

import org.jspecify.annotations.NullMarked;
