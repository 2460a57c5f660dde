/** Routes, headers and refusals on Spring MVC. Nothing here is for applications. */
@NullMarked
package dev.ratelimit.spring.web.servlet;

import org.jspecify.annotations.NullMarked;
