package dev.ratelimit.benchmarks;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Collectors;
import org.openjdk.jmh.profile.GCProfiler;
import org.openjdk.jmh.results.RunResult;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.options.CommandLineOptionException;
import org.openjdk.jmh.runner.options.CommandLineOptions;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.VerboseMode;

/** Runs one JMH class, and prints each method whose name starts with "ours" as a multiple of each other method's speed. */
final class Comparison {
    private static final Map<String, String> DEFAULTS = Map.of("-f", "2", "-wi", "2", "-w", "1", "-i", "2", "-r", "1");

    private Comparison() {}

    /** Each run is a line of JMH options. */
    static void run(Class<?> benchmark, String... runs) throws RunnerException, CommandLineOptionException {
        System.out.println("| Case | Subject | Calls/s | ns/call | B/call | Speed ratio |\n|---|---|---|---|---|---|");
        for (String run : runs) {
            List<String> words = new ArrayList<>(List.of(run.split(" ")));
            DEFAULTS.forEach(
                    (option, value) -> words.addAll(words.contains(option) ? List.of() : List.of(option, value)));
            var options = new OptionsBuilder()
                    .parent(new CommandLineOptions(words.toArray(String[]::new)))
                    .include(benchmark.getName() + "\\.")
                    .addProfiler(GCProfiler.class)
                    .shouldFailOnError(true)
                    .verbosity(VerboseMode.SILENT);
            new Runner(options.build())
                    .run().stream()
                            .collect(Collectors.groupingBy(Comparison::caseOf, LinkedHashMap::new, Collectors.toList()))
                            .forEach((name, results) -> results.forEach(result -> print(name, result, results)));
        }
    }

    private static void print(String name, RunResult result, List<RunResult> all) {
        String ratios = all.stream()
                .filter(peer -> isOurs(result) && !isOurs(peer))
                .map(peer -> String.format(Locale.ROOT, "%.2f× %s", speedOf(result) / speedOf(peer), subjectOf(peer)))
                .collect(Collectors.joining(", "));
        System.out.printf(
                Locale.ROOT,
                "| %s | %s | %,.0f | %,.1f | %.0f | %s |%n",
                name,
                subjectOf(result),
                speedOf(result),
                1e9 / speedOf(result),
                result.getSecondaryResults().get("gc.alloc.rate.norm").getScore(),
                ratios);
    }

    private static String caseOf(RunResult result) {
        var parameters = result.getParams();
        return parameters.getParamsKeys().stream()
                        .map(key -> parameters.getParam(key) + ", ")
                        .collect(Collectors.joining())
                + parameters.getThreads()
                + (parameters.getThreads() == 1 ? " thread" : " threads");
    }

    private static double speedOf(RunResult result) {
        return result.getPrimaryResult().getScore();
    }

    private static String subjectOf(RunResult result) {
        return result.getPrimaryResult().getLabel();
    }

    private static boolean isOurs(RunResult result) {
        return subjectOf(result).startsWith("ours");
    }
}
