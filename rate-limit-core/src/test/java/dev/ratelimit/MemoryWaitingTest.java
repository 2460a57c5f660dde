package dev.ratelimit;

import dev.ratelimit.contract.WaitingContract;

class MemoryWaitingTest extends WaitingContract {
    @Override
    protected RateLimitStore backend() {
        return RateLimitStore.inMemory();
    }
}
