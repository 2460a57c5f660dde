/** Routes, client addresses, headers and refusals on Spring MVC and WebFlux. Nothing here is for applications. */
@NullMarked
package dev.ratelimit.spring.web;

import org.jspecify.annotations.NullMarked;
