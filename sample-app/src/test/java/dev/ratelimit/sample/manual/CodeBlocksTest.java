package dev.ratelimit.sample.manual;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import dev.ratelimit.spring.config.Settings;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.boot.context.properties.source.ConfigurationPropertySources;
import org.springframework.mock.env.MockEnvironment;

class CodeBlocksTest {
    @Test
    void everyJavaBlockIsCompiledCode() {
        List<String> sources = Stream.of("rate-limit-core", "rate-limit-spring-boot-starter", "sample-app")
                .flatMap(module -> Stream.of(module + "/src/main/java", module + "/src/test/java"))
                .flatMap(folder -> Manual.files(Manual.ROOT.resolve(folder), ".java").stream())
                .map(file -> unindented(Manual.read(file)))
                .toList();

        assertThat(Manual.blocks("java"))
                .isNotEmpty()
                .filteredOn(block -> {
                    String example = unindented(block.text());
                    return sources.stream().noneMatch(source -> source.contains(example));
                })
                .as("Java blocks that are in no source file")
                .isEmpty();
    }

    @Test
    void everyYamlBlockBinds() {
        assertThat(Manual.blocks("yaml"))
                .filteredOn(block -> block.text().contains("rate-limit:"))
                .isNotEmpty()
                .allSatisfy(block -> {
                    var environment = new MockEnvironment();
                    ConfigurationPropertySources.attach(environment);
                    block.addTo(environment);
                    assertThat(new Settings(environment).properties()).isNotNull();
                });
    }

    private static String unindented(String text) {
        return text.lines().map(String::strip).collect(joining("\n", "\n", "\n"));
    }
}
