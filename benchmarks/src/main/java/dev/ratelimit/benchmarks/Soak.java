package dev.ratelimit.benchmarks;

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.springframework.util.Assert;

/**
 * Runs the sample app under wrk for ten minutes in a 256 MB heap, with ever new keys, live limit changes and Redis
 * restarts. It prints the heap and threads each minute, and fails if a bound breaks or a request gets a 500.
 */
final class Soak {
    private static final int MINUTES = 10;

    /** Half of the requests are logins of new users, whose limit is in Redis. The rest share two limits without keys. */
    private static final String LOAD = """
            local n, threads = 0, {}
            statuses = {}
            function setup(thread) table.insert(threads, thread) end
            function request()
              n = n + 1
              if n % 2 == 0 then return wrk.format("POST", "/login?password=guess&user=u" .. n) end
              return wrk.format("GET", n % 4 == 1 and "/search" or "/products")
            end
            function response(status) statuses[status] = (statuses[status] or 0) + 1 end
            function done()
              for status, count in pairs(threads[1]:get("statuses")) do print("status " .. status .. ": " .. count) end
            end
            """;

    private final HttpClient client = HttpClient.newHttpClient();
    private final int port = Programs.freePort();
    private final int redisPort = Programs.freePort();
    private Process redis = Programs.redis(redisPort);

    private Soak() throws IOException, InterruptedException {}

    static void run() throws Exception {
        Soak soak = new Soak();
        Path script = Files.writeString(Files.createTempFile("soak", ".lua"), LOAD);
        Process app = new ProcessBuilder(
                        Programs.JAVA,
                        "-Xmx256m",
                        "-XX:+ExitOnOutOfMemoryError",
                        "-jar",
                        "sample-app/target/sample-app-0.1.0-SNAPSHOT.jar",
                        "--server.address=127.0.0.1",
                        "--server.port=" + soak.port,
                        "--logging.level.root=warn",
                        "--spring.data.redis.url=redis://127.0.0.1:" + soak.redisPort,
                        "--rate-limit.limits.login.store=redis",
                        "--rate-limit.limits.login.per=5s",
                        "--management.endpoint.ratelimits.access=unrestricted")
                .inheritIO()
                .start();
        try {
            Programs.awaitPort(soak.port);
            soak.load(script, app.pid());
        } finally {
            app.destroy();
            soak.redis.destroy();
            Files.delete(script);
        }
    }

    private void load(Path script, long pid) throws Exception {
        long startNanos = System.nanoTime();
        Process wrk = new ProcessBuilder(
                        "wrk", "-t1", "-c32", "-d" + MINUTES + "m", "-s", script.toString(), "http://127.0.0.1:" + port)
                .start();
        for (int tick = 1; !wrk.waitFor(10, TimeUnit.SECONDS); tick++) {
            send("POST", "/actuator/ratelimits/search", "{\"permits\": " + (tick % 2 == 0 ? 5 : 50) + "}");
            if (tick % 6 == 2) {
                redis.destroyForcibly().waitFor();
            } else if (tick % 6 == 3) {
                redis = Programs.redis(redisPort);
            } else if (tick % 6 == 5) {
                new ProcessBuilder(Programs.JAVA.replaceAll("java$", "jcmd"), "" + pid, "GC.run")
                        .start()
                        .waitFor();
                System.out.printf(
                        Locale.ROOT,
                        "- minute %d: %.0f MB of heap after a collection, %.0f threads, %.0f login keys in memory%n",
                        tick / 6 + 1,
                        metric("jvm.memory.used?tag=id:G1+Old+Gen") / (1 << 20),
                        metric("jvm.threads.live"),
                        metric("ratelimit.keys?tag=limit:login"));
            }
        }
        String report = new String(wrk.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
        double seconds = (double) (System.nanoTime() - startNanos) / 1e9;
        System.out.println(report);
        Assert.state(report.contains("status 401") && !report.contains("status 5"), "A request failed");
        checkBound("search", 50 * Math.ceil(seconds / 10));
        checkBound("dev.ratelimit.sample.CatalogueController.products()", 10 + 10 * seconds);
    }

    private void checkBound(String limit, double bound) {
        double allowed = metric("ratelimit.calls?tag=outcome:allowed&tag=limit:" + limit);
        System.out.printf(Locale.ROOT, "- %s admitted %.0f, of at most %.0f%n", limit, allowed, bound);
        Assert.state(allowed <= bound, "The bound broke");
    }

    private double metric(String query) {
        Matcher value = Pattern.compile("\"value\":([\\d.E]+)").matcher(send("GET", "/actuator/metrics/" + query, ""));
        Assert.state(value.find(), query);
        return Double.parseDouble(value.group(1));
    }

    private String send(String method, String path, String json) {
        HttpRequest request = HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + port + path))
                .header("Content-Type", "application/json")
                .method(method, HttpRequest.BodyPublishers.ofString(json))
                .build();
        HttpResponse<String> response =
                client.sendAsync(request, HttpResponse.BodyHandlers.ofString()).join();
        Assert.state(response.statusCode() == 200, path + " answered " + response.statusCode());
        return response.body();
    }
}
