package dev.ratelimit.spring.web.servlet;

import dev.ratelimit.spring.RateLimitExceededException;
import dev.ratelimit.spring.call.Admission;
import dev.ratelimit.spring.call.Rule;
import dev.ratelimit.spring.web.RefusalHandlers;
import dev.ratelimit.spring.web.WebRules;
import jakarta.servlet.AsyncEvent;
import jakarta.servlet.AsyncListener;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpFilter;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.springframework.http.server.PathContainer;
import org.springframework.web.cors.CorsUtils;
import org.springframework.web.util.UriUtils;

/** Applies routes on Spring MVC, and answers refusals that other filters throw. */
final class ServletRouteFilter extends HttpFilter {
    private static final String CHARGED = ServletRouteFilter.class.getName();

    private final WebRules rules;
    private final ServletRefusals refusals;
    private final WebRules.Side side;

    ServletRouteFilter(WebRules rules, ServletRefusals refusals, WebRules.Side side) {
        this.rules = rules;
        this.refusals = refusals;
        this.side = side;
    }

    @Override
    protected void doFilter(HttpServletRequest request, HttpServletResponse response, FilterChain chain)
            throws IOException, ServletException {
        Admission admission = rules.hasRoutes(side) ? admit(request, response) : null;
        if (admission != null && !admission.isAdmitted()) {
            refusals.answerInFilter(request, response, admission.refusal());
            return;
        }
        if (admission == null || !admission.needsFinishing()) {
            serve(request, response, chain);
            return;
        }
        admission.start();
        try {
            serve(request, response, chain);
        } finally {
            if (request.isAsyncStarted()) {
                request.getAsyncContext().addListener(new EndOfResponse(admission));
            } else {
                admission.finish();
            }
        }
    }

    private void serve(HttpServletRequest request, HttpServletResponse response, FilterChain chain)
            throws IOException, ServletException {
        try {
            chain.doFilter(request, response);
        } catch (ServletException | RuntimeException failure) {
            RateLimitExceededException refusal = RefusalHandlers.refusalIn(failure);
            if (refusal == null || response.isCommitted()) {
                throw failure;
            }
            refusals.answerInFilter(request, response, refusal);
        }
    }

    private @Nullable Admission admit(HttpServletRequest request, HttpServletResponse response) {
        ServletCall call = new ServletCall(rules, request, response);
        // A forward may reach another route, but none is charged twice for one request.
        List<Rule> charged = call.attribute(CHARGED, ArrayList::new);
        int chargedBefore = charged.size();
        String method = CorsUtils.isPreFlightRequest(request) ? WebRules.PREFLIGHT : request.getMethod();
        String path = request.getRequestURI().substring(request.getContextPath().length());
        rules.addMatches(side, method, PathContainer.parsePath(path), charged);
        if (request.getPathInfo() != null && !request.getServletPath().isEmpty()) {
            // Under spring.mvc.servlet.path, mappings are written without that prefix.
            rules.addMatches(
                    side,
                    method,
                    PathContainer.parsePath(UriUtils.encodePath(request.getPathInfo(), StandardCharsets.UTF_8)),
                    charged);
        }
        if (charged.size() == chargedBefore) {
            return null;
        }
        return rules.guardOf(charged.subList(chargedBefore, charged.size())).admit(new Object[0], call);
    }

    /** A container completes every asynchronous request, also after a timeout or an error. */
    private record EndOfResponse(Admission admission) implements AsyncListener {
        @Override
        public void onComplete(AsyncEvent event) {
            admission.finish();
        }

        /** A new asynchronous cycle drops the listeners of the last. */
        @Override
        public void onStartAsync(AsyncEvent event) {
            event.getAsyncContext().addListener(this);
        }

        @Override
        public void onTimeout(AsyncEvent event) {}

        @Override
        public void onError(AsyncEvent event) {}
    }
}
