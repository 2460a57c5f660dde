package dev.ratelimit.spring.redis;

import dev.ratelimit.Algorithm;
import java.util.HexFormat;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The Redis keys of one limit: {@code <prefix>:v1:{<tag>}:<limit>:<algorithm>:<hash>}.
 *
 * <p>A script may touch only one cluster slot, and each step reads two keys: its state, and the pause of its whole limit.
 * So keys are spread over 256 hash tags, and a pause is written once for each.
 */
final class KeyNames {
    static final int TAGS = 256;

    private static final String FORMAT = ":v1:";

    private final String prefix;
    private final String id;
    private final boolean clustered;
    private final @Nullable String[] pauses = new String[TAGS];

    /** Where one allowance is kept. */
    record Address(int tag, String state, String pause) {}

    KeyNames(String prefix, String id, boolean clustered) {
        this.prefix = prefix;
        this.id = id;
        this.clustered = clustered;
    }

    static String hashTag(int tag) {
        return "{" + HexFormat.of().toHexDigits((byte) tag) + "}";
    }

    /** The hash is null for calls without a key. */
    Address address(@Nullable String hash, Algorithm algorithm) {
        int tag = (id.hashCode() + (hash == null ? 0 : HexFormat.fromHexDigits(hash, 0, 2))) & (TAGS - 1);
        String state = prefix + FORMAT + hashTag(tag) + ":" + id + ":" + nameOf(algorithm) + ":"
                + (hash == null ? "all" : hash);
        return new Address(tag, state, pause(tag).pause());
    }

    /** Everywhere that a pause of the whole limit is looked for. */
    List<Address> pauses() {
        return IntStream.range(0, clustered ? TAGS : 1).mapToObj(this::pause).toList();
    }

    Address pause(int tag) {
        // On one server the tags share a pause, which a batch then reads once.
        int own = clustered ? tag : 0;
        String name = pauses[own];
        if (name == null) {
            name = prefix + FORMAT + hashTag(own) + ":" + id + ":paused";
            pauses[own] = name;
        }
        return new Address(own, name, name);
    }

    /** A pattern for SCAN that matches all of these keys and no others. */
    String pattern() {
        return literal(prefix) + FORMAT + "{??}:" + literal(id) + ":*";
    }

    private static String literal(String text) {
        return text.replaceAll("[\\\\*?\\[\\]]", "\\\\$0");
    }

    private static String nameOf(Algorithm algorithm) {
        return switch (algorithm) {
            case TOKEN_BUCKET -> "bucket";
            case SMOOTH_BURSTY -> "bursty";
            case SMOOTH_WARMING_UP -> "warming";
            case SLIDING_WINDOW -> "window";
        };
    }
}
