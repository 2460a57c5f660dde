/** What both web stacks share: routes, client addresses, headers and refusals. Nothing here is for applications. */
@NullMarked
package dev.ratelimit.spring.web;

import org.jspecify.annotations.NullMarked;
