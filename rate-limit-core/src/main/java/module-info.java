/** The rate limiting engine. */
module dev.ratelimit {
    requires static transitive org.jspecify;

    exports dev.ratelimit;
}
