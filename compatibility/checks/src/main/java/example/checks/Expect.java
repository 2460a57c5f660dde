package example.checks;

import java.util.Objects;

/** Assertions that work without a test library, which would change the class path under test. */
public final class Expect {
    private Expect() {}

    public static void equal(String what, Object expected, Object actual) {
        if (!Objects.equals(expected, actual)) {
            throw new AssertionError(what + ": expected " + expected + ", but got " + actual);
        }
    }

    public static void contains(String what, String part, String text) {
        if (!text.contains(part)) {
            throw new AssertionError(what + ": expected " + part + " in " + text);
        }
    }

    public static void absent(String... classNames) {
        for (String name : classNames) {
            equal(name, null, Expect.class.getClassLoader().getResource(name.replace('.', '/') + ".class"));
        }
    }
}
