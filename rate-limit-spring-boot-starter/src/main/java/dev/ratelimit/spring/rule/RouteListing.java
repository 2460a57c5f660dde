package dev.ratelimit.spring.rule;

import java.util.List;

/** Tells which routes use a limit. */
public interface RouteListing {
    /** Each as its methods and path. */
    List<String> routesOf(NamedLimit limit);
}
