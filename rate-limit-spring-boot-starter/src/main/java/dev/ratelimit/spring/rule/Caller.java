package dev.ratelimit.spring.rule;

import java.security.Principal;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.springframework.security.authentication.AnonymousAuthenticationToken;
import org.springframework.security.core.Authentication;
import org.springframework.security.core.context.SecurityContextHolder;
import org.springframework.util.ClassUtils;

/** The root object of expressions: what they can say without a {@code #}. Public, so that SpEL can compile calls to it. */
public final class Caller {
    static final Set<String> PROPERTIES = Set.of("clientIp", "principalName");
    static final Set<String> FUNCTIONS = Set.of("header", "param");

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
        String secured = HAS_SECURITY ? Security.userName() : null;
        return secured != null || (HAS_SECURITY && request == null)
                ? secured
                : request().principalName();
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
        static @Nullable String userName() {
            Authentication user = SecurityContextHolder.getContext().getAuthentication();
            return user == null || isAnonymous(user) ? null : user.getName();
        }

        static boolean isAnonymous(Principal user) {
            return user instanceof AnonymousAuthenticationToken
                    || (user instanceof Authentication token && !token.isAuthenticated());
        }
    }
}
