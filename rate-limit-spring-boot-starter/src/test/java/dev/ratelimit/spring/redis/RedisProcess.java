package dev.ratelimit.spring.redis;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;

import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisURI;
import io.lettuce.core.api.StatefulRedisConnection;
import io.lettuce.core.api.sync.RedisCommands;
import java.io.File;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.function.Function;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.awaitility.Awaitility;
import org.junit.jupiter.api.extension.ConditionEvaluationResult;
import org.junit.jupiter.api.extension.ExecutionCondition;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.springframework.util.Assert;
import org.springframework.util.FileSystemUtils;

/** A real server on a free loopback port. {@code REDIS_SERVER} names another program, such as valkey-server. */
public final class RedisProcess implements AutoCloseable {
    static final String HOST = "127.0.0.1";

    private static final String PROGRAM = System.getenv().getOrDefault("REDIS_SERVER", "redis-server");
    private static final RedisClient CLIENT = RedisClient.create();

    public final int port = freePort();
    private final Path folder;
    private final List<String> configuration;
    private Process process;

    public RedisProcess(String... configuration) throws IOException {
        this.folder = Files.createTempDirectory("rate-limit-redis");
        this.configuration = List.of(configuration);
    }

    /** Skips a test class where there is no server to run, except on CI. */
    public static final class Required implements ExecutionCondition {
        @Override
        public ConditionEvaluationResult evaluateExecutionCondition(ExtensionContext context) {
            boolean found = Stream.of(System.getenv("PATH").split(File.pathSeparator, -1))
                    .anyMatch(folder -> Files.isExecutable(Path.of(folder).resolve(PROGRAM)));
            Assert.state(found || !"true".equals(System.getenv("CI")), PROGRAM + " is not on the PATH");
            if (found) {
                return ConditionEvaluationResult.enabled(PROGRAM);
            }
            // Past the redirection of test output, so that it is seen in the build's.
            new PrintStream(new FileOutputStream(FileDescriptor.err), true, StandardCharsets.UTF_8)
                    .println("Skipping " + context.getDisplayName() + ": " + PROGRAM + " is not on the PATH");
            return ConditionEvaluationResult.disabled(PROGRAM + " is not on the PATH");
        }
    }

    static int freePort() {
        try (var socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            return socket.getLocalPort();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    public static void eventually(Callable<Boolean> condition) {
        Awaitility.await()
                .atMost(ofSeconds(60))
                .pollInSameThread()
                .pollDelay(Duration.ZERO)
                .pollInterval(ofMillis(25))
                .ignoreExceptions()
                .until(condition);
    }

    public RedisProcess start() throws IOException {
        List<String> lines = new ArrayList<>(List.of("port " + port, "bind " + HOST));
        lines.addAll(configuration);
        boolean sentinel = configuration.stream().anyMatch(line -> line.startsWith("sentinel"));
        Path file = Files.write(folder.resolve("redis.conf"), lines);
        List<String> command = sentinel
                ? List.of(PROGRAM, file.toString(), "--sentinel")
                : List.of(PROGRAM, file.toString(), "--save", "");
        process = new ProcessBuilder(command)
                .directory(folder.toFile())
                .redirectErrorStream(true)
                .redirectOutput(folder.resolve("log").toFile())
                .start();
        eventually(() -> {
            new Socket(InetAddress.getLoopbackAddress(), port).close();
            return true;
        });
        return this;
    }

    String address() {
        return HOST + ":" + port;
    }

    StatefulRedisConnection<String, String> connect() {
        return CLIENT.connect(RedisURI.create(HOST, port));
    }

    <T> T ask(Function<RedisCommands<String, String>, T> question) {
        try (var connection = connect()) {
            return question.apply(connection.sync());
        }
    }

    long scriptCalls() {
        return Pattern.compile("cmdstat_eval(?:sha)?:calls=(\\d+)")
                .matcher(ask(redis -> redis.info("commandstats")))
                .results()
                .mapToLong(match -> Long.parseLong(match.group(1)))
                .sum();
    }

    void signal(String name) throws IOException, InterruptedException {
        new ProcessBuilder("sh", "-c", "kill -" + name + " " + process.pid())
                .start()
                .waitFor();
    }

    void kill() {
        if (process != null) {
            process.destroyForcibly().onExit().join();
        }
    }

    @Override
    public void close() throws IOException {
        kill();
        FileSystemUtils.deleteRecursively(folder);
    }
}
