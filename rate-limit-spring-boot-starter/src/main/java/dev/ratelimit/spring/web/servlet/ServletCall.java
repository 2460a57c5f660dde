package dev.ratelimit.spring.web.servlet;

import static java.util.Objects.requireNonNull;

import dev.ratelimit.spring.web.Connection;
import dev.ratelimit.spring.web.WebCall;
import dev.ratelimit.spring.web.WebRules;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.security.Principal;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** A request on Spring MVC. */
final class ServletCall extends WebCall {
    private final HttpServletRequest request;
    private final @Nullable HttpServletResponse response;

    ServletCall(WebRules rules, HttpServletRequest request, @Nullable HttpServletResponse response) {
        super(rules);
        this.request = request;
        this.response = response;
    }

    @Override
    public @Nullable String principalName() {
        Principal user = request.getUserPrincipal();
        return user == null ? null : user.getName();
    }

    @Override
    public @Nullable String header(String name) {
        return request.getHeader(name);
    }

    @Override
    public @Nullable String param(String name) {
        return request.getParameter(name);
    }

    @Override
    protected Connection connection() {
        return requireNonNull(Connection.of(request));
    }

    @Override
    @SuppressWarnings("unchecked")
    protected <T> T attribute(String name, Supplier<T> ifAbsent) {
        T value = (T) request.getAttribute(name);
        if (value == null) {
            value = ifAbsent.get();
            request.setAttribute(name, value);
        }
        return value;
    }

    @Override
    protected void setHeader(String name, String value) {
        if (response != null) {
            response.setHeader(name, value);
        }
    }
}
