package dev.ratelimit.spring.redis;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;

import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.api.async.RedisScriptingAsyncCommands;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;
import java.util.function.BooleanSupplier;

/** A connection to one server. It never reconnects, so no command on it is ever sent twice. */
final class ScriptConnection {
    private final StatefulConnection<byte[], byte[]> connection;
    private final RedisScriptingAsyncCommands<byte[], byte[]> commands;
    private final BooleanSupplier isOpen;
    private final Script script;
    private final boolean clustered;

    /** The server's clock less ours, as of the last reply. Until there is one, no deadline is sent. */
    private volatile double clockOffsetMicros = Double.POSITIVE_INFINITY;

    ScriptConnection(
            StatefulConnection<byte[], byte[]> connection,
            RedisScriptingAsyncCommands<byte[], byte[]> commands,
            BooleanSupplier isOpen,
            Script script,
            boolean clustered) {
        this.connection = connection;
        this.commands = commands;
        this.isOpen = isOpen;
        this.script = script;
        this.clustered = clustered;
    }

    boolean isOpen() {
        return isOpen.getAsBoolean();
    }

    @SuppressWarnings("FutureReturnValueIgnored")
    void close() {
        connection.closeAsync();
    }

    /** Completes when each step has its answer. A server that only gets to them after the deadline leaves them undone. */
    CompletableFuture<Void> run(List<Step> steps, long deadlineNanos) {
        if (!clustered) {
            return runInOneCall(steps, deadlineNanos);
        }
        Map<Integer, List<Step>> calls = new HashMap<>();
        for (Step step : steps) {
            calls.computeIfAbsent(step.address().tag(), absent -> new ArrayList<>())
                    .add(step);
        }
        List<CompletableFuture<Void>> replies = new ArrayList<>();
        calls.values().forEach(call -> replies.add(runInOneCall(call, deadlineNanos)));
        return CompletableFuture.allOf(replies.toArray(CompletableFuture<?>[]::new));
    }

    private CompletableFuture<Void> runInOneCall(List<Step> steps, long deadlineNanos) {
        return script.run(commands, steps, (double) deadlineNanos / 1000 + clockOffsetMicros)
                .thenCompose(serverMicros -> {
                    long nowNanos = System.nanoTime();
                    clockOffsetMicros = (double) serverMicros - (double) nowNanos / 1000;
                    if (steps.get(0).answers != null) {
                        return completedFuture(null);
                    }
                    // If only the server thinks it is late, its clock has jumped. It did nothing, so this charges
                    // nothing twice.
                    return nowNanos - deadlineNanos < 0
                            ? runInOneCall(steps, deadlineNanos)
                            : failedFuture(new TimeoutException());
                });
    }
}
