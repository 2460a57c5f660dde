package dev.ratelimit.spring.redis;

import static java.util.concurrent.CompletableFuture.failedFuture;

import io.lettuce.core.RedisNoScriptException;
import io.lettuce.core.ScriptOutputType;
import io.lettuce.core.api.async.RedisScriptingAsyncCommands;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.io.ClassPathResource;

/** The Lua script, and how a batch of steps is put to it. */
final class Script {
    private final byte[] source;
    private final String sha1;

    Script(String source) {
        this.source = source.getBytes(StandardCharsets.UTF_8);
        this.sha1 = io.lettuce.core.codec.Base16.digest(this.source);
    }

    static String source() {
        try {
            return new ClassPathResource("steps.lua", Script.class).getContentAsString(StandardCharsets.UTF_8);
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
        ByteBuffer request = ByteBuffer.allocate(2 * Double.BYTES + steps.size() * Step.MAX_BYTES)
                .order(ByteOrder.LITTLE_ENDIAN);
        // New state takes its id from here, so that a grant from before a reset is not taken for one of its own.
        request.putDouble(deadlineMicros)
                .putDouble((double) ThreadLocalRandom.current().nextLong(1L << 52));
        Map<String, Integer> indexes = new LinkedHashMap<>();
        for (Step step : steps) {
            step.write(request, indexOf(step.address.state(), indexes), indexOf(step.address.pause(), indexes));
        }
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
                .thenApply(reply -> read(ByteBuffer.wrap(reply).order(ByteOrder.LITTLE_ENDIAN), steps));
    }

    private static int indexOf(String key, Map<String, Integer> indexes) {
        return indexes.computeIfAbsent(key, absent -> indexes.size() + 1);
    }

    private static long read(ByteBuffer reply, List<Step> steps) {
        long serverMicros = (long) reply.getDouble();
        for (int i = 0; reply.hasRemaining(); i++) {
            steps.get(i).answer = Step.Answer.read(reply);
        }
        return serverMicros;
    }
}
