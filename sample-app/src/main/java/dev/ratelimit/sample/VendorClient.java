package dev.ratelimit.sample;

import dev.ratelimit.RateLimiter;
import dev.ratelimit.spring.RateLimited;
import dev.ratelimit.spring.RateLimiterRegistry;
import org.springframework.stereotype.Service;

/** Stays within the vendor's quota: 10 requests a second and 90,000 tokens a minute, both set in application.yml. */
@Service
class VendorClient {
    private final Vendor vendor;
    private final RateLimiter requests;

    VendorClient(Vendor vendor, RateLimiterRegistry registry) {
        this.vendor = vendor;
        this.requests = registry.limiter("vendor-requests");
    }

    @RateLimited("vendor-requests")
    @RateLimited(name = "vendor-tokens", cost = "#text.length() / 2 + 1", actualCost = "#result.tokens")
    public Vendor.Reply summarize(String text) {
        try {
            return vendor.summarize(text);
        } catch (Vendor.BusyException busy) {
            requests.pause(busy.retryAfter);
            throw busy;
        }
    }
}
