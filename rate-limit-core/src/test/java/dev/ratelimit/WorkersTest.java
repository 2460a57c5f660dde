package dev.ratelimit;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(60)
class WorkersTest {
    private final Workers workers = new Workers(SystemTimeSource::onAnyThread, 3);

    @Test
    void blockedTasksTakeThreadsUpToTheBoundAndTheRestFollow() throws InterruptedException {
        var running = new Semaphore(0);
        var release = new CompletableFuture<Void>();
        Set<Thread> used = ConcurrentHashMap.newKeySet();
        for (int i = 0; i < 50; i++) {
            workers.forCaller().execute(() -> {
                used.add(Thread.currentThread());
                running.release();
                release.join();
            });
        }
        running.acquire(3);
        release.complete(null);
        running.acquire(47);
        assertThat(used).hasSize(3);
    }

    @Test
    void tasksThatBlockOnNestedOnesAllFinish() {
        var outer = Stream.generate(() -> nest(3)).limit(50).toList();
        assertThat(outer).extracting(CompletableFuture::join).containsOnly(3);
    }

    private CompletableFuture<Integer> nest(int depth) {
        return CompletableFuture.supplyAsync(
                () -> depth == 0 ? 0 : 1 + nest(depth - 1).join(), workers.forCaller());
    }
}
