package dev.ratelimit.sample.demo;

import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import org.springframework.boot.web.servlet.FilterRegistration;
import org.springframework.stereotype.Component;
import org.springframework.web.filter.OncePerRequestFilter;

/** Notes a request's arrival before any limit sees it. The time goes in a header, so that a refusal has it too. */
@Component
@FilterRegistration(urlPatterns = "/demo/*")
class ArrivalFilter extends OncePerRequestFilter {
    @Override
    protected void doFilterInternal(HttpServletRequest request, HttpServletResponse response, FilterChain chain)
            throws ServletException, IOException {
        Arrival arrival = Arrival.now();
        request.setAttribute("arrival", arrival);
        response.setHeader("Arrived-Millis", Long.toString(arrival.millis()));
        chain.doFilter(request, response);
    }
}
