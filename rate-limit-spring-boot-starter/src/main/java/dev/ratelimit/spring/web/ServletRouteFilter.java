package dev.ratelimit.spring.web;

import dev.ratelimit.spring.RateLimitExceededException;
import dev.ratelimit.spring.rule.Admission;
import dev.ratelimit.spring.rule.Guard;
import dev.ratelimit.spring.rule.Rule;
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
        Routes routes = rules.routes(side);
        Admission admission = routes.all().isEmpty() ? null : admit(routes, request, response);
        if (admission != null && !admission.isAdmitted()) {
            refusals.answerInFilter(request, response, admission.refusal());
            return;
        }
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

    private @Nullable Admission admit(Routes routes, HttpServletRequest request, HttpServletResponse response) {
        ServletCall call = new ServletCall(rules, request, response);
        // A forward may reach another route, but none is charged twice for one request.
        List<Rule> charged = call.attribute(CHARGED, ArrayList::new);
        int chargedBefore = charged.size();
        String method = CorsUtils.isPreFlightRequest(request) ? Routes.PREFLIGHT : request.getMethod();
        String path = request.getRequestURI().substring(request.getContextPath().length());
        routes.addMatches(method, PathContainer.parsePath(path), charged);
        if (request.getPathInfo() != null && !request.getServletPath().isEmpty()) {
            // Under spring.mvc.servlet.path, mappings are written without that prefix.
            routes.addMatches(
                    method,
                    PathContainer.parsePath(UriUtils.encodePath(request.getPathInfo(), StandardCharsets.UTF_8)),
                    charged);
        }
        if (charged.size() == chargedBefore) {
            return null;
        }
        return new Guard(charged.subList(chargedBefore, charged.size()), true, rules.limits())
                .admit(new Object[0], call);
    }
}
