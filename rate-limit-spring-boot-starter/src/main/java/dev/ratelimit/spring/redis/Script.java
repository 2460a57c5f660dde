package dev.ratelimit.spring.redis;

import static java.util.concurrent.CompletableFuture.failedFuture;

import dev.ratelimit.Algorithm;
import io.lettuce.core.RedisNoScriptException;
import io.lettuce.core.ScriptOutputType;
import io.lettuce.core.api.async.RedisScriptingAsyncCommands;
import io.lettuce.core.codec.Base16;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.io.ClassPathResource;

/** The Lua script, and how a batch of steps is put to it. */
final class Script {
    private final byte[] source;
    private final String sha1;

    Script(String source) {
        this.source = source.getBytes(StandardCharsets.UTF_8);
        this.sha1 = Base16.digest(this.source);
    }

    static String source() {
        return Stream.of("start.lua", "smooth.lua", "window.lua", "steps.lua")
                .map(Script::file)
                .collect(Collectors.joining("\n"));
    }

    private static String file(String name) {
        try {
            return new ClassPathResource(name, Script.class).getContentAsString(StandardCharsets.UTF_8);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /**
     * Runs steps whose keys are in one slot, and completes with the server's time in microseconds. They get their answers,
     * unless that time was past the deadline.
     */
    CompletableFuture<Long> run(
            RedisScriptingAsyncCommands<byte[], byte[]> redis, List<Step> steps, double deadlineMicros) {
        // The script reads the short values with one command, so their keys come first.
        Map<String, Integer> indexes = new HashMap<>();
        List<String> windows = new ArrayList<>();
        int lineCount = 0;
        for (Step step : steps) {
            for (Step.Line line : step.lines) {
                lineCount++;
                indexes.putIfAbsent(line.address().pause(), indexes.size() + 1);
                if (line.limit().algorithm() == Algorithm.SLIDING_WINDOW) {
                    windows.add(line.address().state());
                } else {
                    indexes.putIfAbsent(line.address().state(), indexes.size() + 1);
                }
            }
        }
        ByteBuffer request = ByteBuffer.allocate(2 * Double.BYTES + Short.BYTES + lineCount * Step.MAX_LINE_BYTES)
                .order(ByteOrder.LITTLE_ENDIAN);
        // New state takes its id from here, so that a grant from before a reset is not taken for one of its own.
        request.putDouble(deadlineMicros)
                .putDouble((double) ThreadLocalRandom.current().nextLong(1L << 52))
                .putShort((short) indexes.size());
        windows.forEach(key -> indexes.putIfAbsent(key, indexes.size() + 1));
        steps.forEach(step -> step.write(request, indexes));
        byte[][] keys = new byte[indexes.size()][];
        indexes.forEach((key, index) -> keys[index - 1] = key.getBytes(StandardCharsets.UTF_8));
        byte[] argument = Arrays.copyOf(request.array(), request.position());
        return redis.<byte[]>evalsha(sha1, ScriptOutputType.VALUE, keys, argument)
                .toCompletableFuture()
                // The one failure that is retried, since it proves that nothing ran.
                .exceptionallyCompose(
                        failure -> NestedExceptionUtils.getMostSpecificCause(failure) instanceof RedisNoScriptException
                                ? redis.<byte[]>eval(source, ScriptOutputType.VALUE, keys, argument)
                                : failedFuture(failure))
                .thenApply(reply -> read(ByteBuffer.wrap(reply).order(ByteOrder.LITTLE_ENDIAN), steps, deadlineMicros));
    }

    private static long read(ByteBuffer reply, List<Step> steps, double deadlineMicros) {
        double serverMicros = reply.getDouble();
        if (serverMicros <= deadlineMicros) {
            steps.forEach(step -> step.readAnswers(reply));
        }
        return (long) serverMicros;
    }
}
