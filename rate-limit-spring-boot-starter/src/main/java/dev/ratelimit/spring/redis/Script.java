package dev.ratelimit.spring.redis;

import static java.util.concurrent.CompletableFuture.failedFuture;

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
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.io.ClassPathResource;

/** A Lua script, and how a batch of steps is put to it. */
final class Script {
    /** There are two, since a script pays on each call for every function that it defines. */
    record Pair(Script smooth, Script window) {
        static Pair load(UnaryOperator<String> edit) {
            return new Pair(
                    new Script(edit.apply(sourceAround("smooth.lua"))),
                    new Script(edit.apply(sourceAround("window.lua"))));
        }
    }

    private final byte[] source;
    private final String sha1;

    Script(String source) {
        this.source = source.getBytes(StandardCharsets.UTF_8);
        this.sha1 = Base16.digest(this.source);
    }

    private static String sourceAround(String algorithms) {
        return Stream.of("start.lua", algorithms, "steps.lua").map(Script::file).collect(Collectors.joining("\n"));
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
            RedisScriptingAsyncCommands<byte[], byte[]> redis, List<Step> unsorted, double deadlineMicros) {
        List<Step> steps = byKey(unsorted);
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

    /** Brings the steps of each key together, in their order. */
    private static List<Step> byKey(List<Step> steps) {
        if (steps.size() == 1) {
            return steps;
        }
        Map<String, List<Step>> groups = new LinkedHashMap<>();
        steps.forEach(step -> groups.computeIfAbsent(step.address.state(), key -> new ArrayList<>(1))
                .add(step));
        List<Step> grouped = new ArrayList<>(steps.size());
        groups.values().forEach(grouped::addAll);
        return grouped;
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
