package dev.ratelimit.spring.config;

import java.time.Duration;
import org.springframework.boot.convert.DurationStyle;

/** Boot's duration formats, plus {@code forever}, less the bare number that Boot would read as milliseconds. */
public final class Durations {
    static final Duration FOREVER = Duration.ofNanos(Long.MAX_VALUE);

    private Durations() {}

    /** Throws an {@link IllegalArgumentException} that says what is wrong. */
    public static Duration parse(String written) {
        String text = written.strip();
        if (text.equalsIgnoreCase("forever")) {
            return FOREVER;
        }
        if (text.matches("[+-]?[\\d.]*[1-9][\\d.]*")) {
            throw new IllegalArgumentException(
                    "the duration '" + text + "' has no unit, as in " + text + "s or " + text + "m");
        }
        Duration duration = DurationStyle.detectAndParse(text);
        if (duration.isNegative()) {
            throw new IllegalArgumentException("the duration '" + text + "' is negative");
        }
        return duration.compareTo(FOREVER) < 0 ? duration : FOREVER;
    }
}
