package dev.ratelimit;

import dev.ratelimit.contract.StoreContract;

class MemoryStoreTest extends StoreContract {
    @Override
    protected RateLimitStore newStore(RateLimit limit) {
        return RateLimitStore.inMemory(limit, 100, time);
    }

    @Override
    protected long resolutionNanos() {
        return 1;
    }
}
