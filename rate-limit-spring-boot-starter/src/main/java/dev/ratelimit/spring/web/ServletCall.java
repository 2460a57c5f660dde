package dev.ratelimit.spring.web;

import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import jakarta.servlet.http.HttpServletResponse;
import java.net.InetAddress;
import java.security.Principal;
import java.util.Collections;
import java.util.List;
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
    @Nullable
    InetAddress peer() {
        return AddressRange.parseAddress(String.valueOf(unwrapped().getRemoteAddr()));
    }

    @Override
    List<String> forwardedFor() {
        return Collections.list(unwrapped().getHeaders(ClientAddresses.FORWARDED_FOR));
    }

    @Override
    @SuppressWarnings("unchecked")
    <T> T attribute(String name, Supplier<T> ifAbsent) {
        T value = (T) request.getAttribute(name);
        if (value == null) {
            value = ifAbsent.get();
            request.setAttribute(name, value);
        }
        return value;
    }

    @Override
    void setHeader(String name, String value) {
        if (response != null) {
            response.setHeader(name, value);
        }
    }

    // Spring's ForwardedHeaderFilter wraps the request and reports the leftmost address, which any client can forge.
    private HttpServletRequest unwrapped() {
        HttpServletRequest inner = request;
        while (inner instanceof HttpServletRequestWrapper wrapper) {
            inner = (HttpServletRequest) wrapper.getRequest();
        }
        return inner;
    }
}
