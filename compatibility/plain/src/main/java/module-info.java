module example.plain {
    requires dev.ratelimit;
}
