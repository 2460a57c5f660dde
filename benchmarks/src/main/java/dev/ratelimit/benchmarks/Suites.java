package dev.ratelimit.benchmarks;

import static java.util.Objects.requireNonNull;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Runs suites by name, and prints each as a table with its ratios. */
public final class Suites {
    private interface Suite {
        void run() throws Exception;
    }

    private Suites() {}

    public static void main(String[] names) throws Exception {
        Map<String, Suite> suites = new LinkedHashMap<>();
        suites.put("engine", () -> Comparison.run(EngineBenchmark.class, 1, 2));
        suites.put("annotation", () -> Comparison.run(AnnotationBenchmark.class, 1));
        suites.put("keys", () -> Comparison.run(KeysBenchmark.class, 1, 2));
        suites.put("memory", KeyMemory::run);
        for (String name : names.length == 0 ? suites.keySet() : List.of(names)) {
            System.out.println("\n## " + name + "\n");
            requireNonNull(suites.get(name), "The suites are " + suites.keySet())
                    .run();
        }
    }
}
