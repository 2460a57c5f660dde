package dev.ratelimit.spring.expression;

import java.security.Principal;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.springframework.security.authentication.AnonymousAuthenticationToken;
import org.springframework.security.core.Authentication;
import org.springframework.security.core.context.SecurityContextHolder;
import org.springframework.util.ClassUtils;

/** The root object of expressions: what they can say without a {@code #}. Public, so that SpEL can compile calls to it. */
public final class Caller {
    /** How expressions name the user. */
    public static final String PRINCIPAL_NAME = "principalName";

    /** How expressions name a request parameter. */
    public static final String PARAM = "param";

    static final Set<String> PROPERTIES = Set.of("clientIp", PRINCIPAL_NAME);
    static final Set<String> FUNCTIONS = Set.of("header", PARAM);

    private static final boolean HAS_SECURITY = ClassUtils.isPresent(
            "org.springframework.security.core.context.SecurityContextHolder", Caller.class.getClassLoader());

    private final @Nullable HttpCall request;

    Caller(@Nullable HttpCall request) {
        this.request = request;
    }

    /** Whether a principal is only Spring Security's stand-in for nobody. */
    public static boolean isAnonymous(Principal user) {
        return HAS_SECURITY && Security.isAnonymous(user);
    }

    /** {@code clientIp}. */
    public String getClientIp() {
        return request().clientIp();
    }

    /** {@code principalName}, which is null for an anonymous caller. Spring Security's user needs no request. */
    public @Nullable String getPrincipalName() {
        Principal user = HAS_SECURITY ? Security.user() : null;
        if (user != null && !isAnonymous(user)) {
            return user.getName();
        }
        // With neither a user nor a request the context was lost, and all callers would share one allowance unnoticed.
        return user != null && request == null ? null : request().principalName();
    }

    /** {@code header('...')}. */
    public @Nullable String header(String name) {
        return request().header(name);
    }

    /** {@code param('...')}. */
    public @Nullable String param(String name) {
        return request().param(name);
    }

    private HttpCall request() {
        if (request == null) {
            throw new NoRequestException();
        }
        return request;
    }

    static final class NoRequestException extends IllegalStateException {
        NoRequestException() {
            super("the call is not part of an HTTP request");
        }
    }

    private static final class Security {
        static @Nullable Principal user() {
            return SecurityContextHolder.getContext().getAuthentication();
        }

        static boolean isAnonymous(Principal user) {
            return user instanceof AnonymousAuthenticationToken
                    || (user instanceof Authentication token && !token.isAuthenticated());
        }
    }
}
