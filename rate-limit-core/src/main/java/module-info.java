/** The rate limiting engine. */
module dev.ratelimit {
    // Not transitive, or no module could be compiled against ours without JSpecify's jar.
    requires static org.jspecify;

    exports dev.ratelimit;
}
