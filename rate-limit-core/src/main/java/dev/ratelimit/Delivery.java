package dev.ratelimit;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Brings the answer of a call that does not block to its future, on a thread that may run users' code. */
final class Delivery<T> {
    final CompletableFuture<T> result = new CompletableFuture<>();
    private final List<Claim> claims;
    private final Function<List<Decision>, T> then;
    private final Executor workers;
    private final Line line;

    Delivery(List<Claim> claims, Function<List<Decision>, T> then, Executor workers, Line line) {
        this.claims = claims;
        this.then = then;
        this.workers = workers;
        this.line = line;
        line.callStarted();
    }

    /** Has a worker fetch the answer and act on it. Null means that there is none yet. */
    void send(Supplier<@Nullable List<Decision>> answer) {
        workers.execute(() -> {
            try {
                List<Decision> decisions = answer.get();
                if (decisions == null) {
                    return;
                }
                deliver(decisions);
            } catch (Throwable failure) {
                result.completeExceptionally(failure);
            }
            line.callFinished();
        });
    }

    @SuppressWarnings("FutureReturnValueIgnored")
    private void deliver(List<Decision> decisions) {
        if (result.isDone() || !result.complete(then.apply(decisions))) {
            // Cancelled while the answer was on its way, so the call never starts.
            for (int i = 0; i < claims.size(); i++) {
                claims.get(i).allowance().settleAsync(decisions.get(i), 0);
            }
        }
    }
}
