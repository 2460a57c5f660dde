package dev.ratelimit.sample.manual;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.springframework.boot.env.YamlPropertySourceLoader;
import org.springframework.core.env.ConfigurableEnvironment;
import org.springframework.core.io.ByteArrayResource;

/** The code blocks of README.md and the pages under docs. */
final class Manual {
    static final Path ROOT = Path.of("..");

    record Block(Path page, String text) {
        void addTo(ConfigurableEnvironment environment) {
            try {
                new YamlPropertySourceLoader()
                        .load(page.toString(), new ByteArrayResource(text.getBytes(UTF_8)))
                        .forEach(environment.getPropertySources()::addFirst);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }
    }

    private Manual() {}

    static List<Block> blocks(String language) {
        Pattern fenced = Pattern.compile("(?ms)^ *```" + language + "\\R(.*?)^ *```");
        return Stream.concat(Stream.of(ROOT.resolve("README.md")), files(ROOT.resolve("docs"), ".md").stream())
                .flatMap(page -> fenced.matcher(read(page)).results().map(match -> new Block(page, match.group(1))))
                .toList();
    }

    static Block yamlWith(String text) {
        return blocks("yaml").stream()
                .filter(block -> block.text().contains(text))
                .findFirst()
                .orElseThrow();
    }

    static List<Path> files(Path folder, String suffix) {
        try (Stream<Path> all = Files.walk(folder)) {
            return all.filter(file -> file.toString().endsWith(suffix)).sorted().toList();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    static String read(Path file) {
        try {
            return Files.readString(file);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
