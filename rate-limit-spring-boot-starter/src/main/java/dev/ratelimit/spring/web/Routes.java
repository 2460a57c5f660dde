package dev.ratelimit.spring.web;

import dev.ratelimit.spring.call.Rule;
import dev.ratelimit.spring.config.InvalidRateLimitException;
import dev.ratelimit.spring.config.RateLimitProperties;
import dev.ratelimit.spring.expression.Expressions;
import dev.ratelimit.spring.limit.Limits;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.springframework.http.server.PathContainer;
import org.springframework.util.StringUtils;
import org.springframework.web.util.UriUtils;
import org.springframework.web.util.pattern.PathPattern;
import org.springframework.web.util.pattern.PathPatternParser;
import org.springframework.web.util.pattern.PatternParseException;

/**
 * The routes of one filter.
 *
 * <p>A path that Spring would take to a handler must not slip past its route, however the application has set up its
 * matching. So a route matches generously: in any case, and with doubled, trailing and dot segments tidied away.
 */
final class Routes {
    private static final Set<String> METHODS =
            Set.of("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT", "QUERY");
    private static final Pattern LITERAL = Pattern.compile("[\\w.~-]+");

    record Route(PathPattern pattern, Set<String> methods, Rule rule) {
        static Route of(RateLimitProperties.Route written, String where, Limits.Draft draft, Expressions expressions) {
            if (!written.path().startsWith("/") || written.limit().isBlank()) {
                throw new InvalidRateLimitException(
                        where,
                        "a route needs a path that starts with a slash, and a limit",
                        "Write it like { path: /login, limit: login }");
            }
            Rule.Text text = new Rule.Text(where, null, written.key(), written.cost(), written.condition(), "");
            Rule rule = new Rule(draft, draft.policies().of(written.limit(), where), text, Map.of(), expressions);
            return new Route(pattern(written.path(), where), methods(written.methods(), where), rule);
        }

        private static PathPattern pattern(String path, String where) {
            if (path.matches("[^{]*[?#,\\s].*")) {
                throw new InvalidRateLimitException(
                        where,
                        "the path '" + path + "' is more than one path",
                        "Leave out any query, and give each path a route of its own");
            }
            PathPatternParser parser = new PathPatternParser();
            parser.setCaseSensitive(false);
            try {
                return parser.parse(path.length() > 1 ? StringUtils.trimTrailingCharacter(path, '/') : path);
            } catch (PatternParseException e) {
                throw new InvalidRateLimitException(
                        where,
                        "the path '" + path + "' is invalid: " + e.getMessage(),
                        "Write it as for @RequestMapping, such as /api/**");
            }
        }

        private static Set<String> methods(List<String> written, String where) {
            Set<String> methods = new TreeSet<>();
            written.forEach(method -> methods.add(method.strip().toUpperCase(Locale.ROOT)));
            if (!METHODS.containsAll(methods)) {
                throw new InvalidRateLimitException(
                        where,
                        "its methods " + written + " are not all HTTP methods",
                        "Use any of " + new TreeSet<>(METHODS));
            }
            // Spring answers HEAD with the handler of GET.
            if (methods.contains("GET")) {
                methods.add("HEAD");
            }
            return methods;
        }

        boolean counts(String method) {
            return method.equals(WebRules.PREFLIGHT)
                    ? methods.contains("OPTIONS")
                    : methods.isEmpty() || methods.contains(method);
        }
    }

    private final boolean isEmpty;

    private final Branch root = new Branch();

    /** Routes by the literal segments that they start with, so that a request tries only those on its own way. */
    private record Branch(List<Route> routes, Map<String, Branch> next) {
        Branch() {
            this(new ArrayList<>(), new HashMap<>());
        }
    }

    Routes(List<Route> routes) {
        this.isEmpty = routes.isEmpty();
        for (Route route : routes) {
            Branch branch = root;
            for (String segment :
                    StringUtils.tokenizeToStringArray(route.pattern().getPatternString(), "/")) {
                if (!LITERAL.matcher(segment).matches()) {
                    break;
                }
                branch = branch.next().computeIfAbsent(folded(segment), absent -> new Branch());
            }
            branch.routes().add(route);
        }
    }

    boolean isEmpty() {
        return isEmpty;
    }

    /** Adds the rules of the matching routes that are not there yet. The method may be {@link WebRules#PREFLIGHT}. */
    void addMatches(String method, PathContainer path, List<Rule> rules) {
        addExactMatches(method, path, rules);
        if (isUntidy(path)) {
            addExactMatches(method, tidied(path), rules);
        }
    }

    private void addExactMatches(String method, PathContainer path, List<Rule> rules) {
        Iterator<PathContainer.Element> elements = path.elements().iterator();
        for (Branch branch = root; branch != null; branch = nextBranch(branch, elements)) {
            for (Route route : branch.routes()) {
                if (route.counts(method) && route.pattern().matches(path) && !rules.contains(route.rule())) {
                    rules.add(route.rule());
                }
            }
        }
    }

    private static @Nullable Branch nextBranch(Branch branch, Iterator<PathContainer.Element> elements) {
        while (elements.hasNext()) {
            if (elements.next() instanceof PathContainer.PathSegment segment) {
                return branch.next().get(folded(segment.valueToMatch()));
            }
        }
        return null;
    }

    private static boolean isUntidy(PathContainer path) {
        String raw = path.value();
        return raw.isEmpty()
                || raw.endsWith("/")
                || raw.contains("//")
                || raw.contains("/.")
                || raw.contains("%")
                || raw.contains(";");
    }

    private static PathContainer tidied(PathContainer path) {
        Deque<String> kept = new ArrayDeque<>();
        for (PathContainer.Element element : path.elements()) {
            if (element instanceof PathContainer.PathSegment segment) {
                for (String name : StringUtils.tokenizeToStringArray(segment.valueToMatch(), "/")) {
                    if (name.equals("..")) {
                        kept.pollLast();
                    } else if (!name.equals(".")) {
                        kept.add(UriUtils.encode(name, StandardCharsets.UTF_8));
                    }
                }
            }
        }
        return PathContainer.parsePath("/" + String.join("/", kept));
    }

    private static String folded(String segment) {
        return segment.toLowerCase(Locale.ROOT);
    }
}
