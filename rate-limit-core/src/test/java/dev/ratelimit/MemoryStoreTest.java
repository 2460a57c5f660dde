package dev.ratelimit;

import dev.ratelimit.contract.StoreContract;

class MemoryStoreTest extends StoreContract {
    @Override
    protected RateLimitStore backend() {
        return RateLimitStore.inMemory();
    }

    @Override
    protected long resolutionNanos() {
        return 1;
    }
}
