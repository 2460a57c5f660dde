package dev.ratelimit.spring.web.servlet;

import static java.util.Objects.requireNonNull;

import dev.ratelimit.spring.RateLimitExceededException;
import dev.ratelimit.spring.web.Problem;
import dev.ratelimit.spring.web.RefusalHandlers;
import dev.ratelimit.spring.web.WebRules;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.Optional;
import org.apache.commons.logging.LogFactory;
import org.jspecify.annotations.Nullable;
import org.springframework.context.ApplicationContext;
import org.springframework.core.Ordered;
import org.springframework.http.MediaType;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.web.context.request.ServletWebRequest;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.servlet.HandlerExceptionResolver;
import org.springframework.web.servlet.ModelAndView;
import org.springframework.web.servlet.handler.HandlerExceptionResolverComposite;
import org.springframework.web.servlet.mvc.method.annotation.ExceptionHandlerExceptionResolver;
import org.springframework.web.servlet.mvc.method.annotation.ServletInvocableHandlerMethod;

/** Answers refusals on Spring MVC, ahead of the resolver that would hand them to a catch-all. */
final class ServletRefusals implements HandlerExceptionResolver, Ordered {
    private final WebRules rules;
    private final RefusalHandlers handlers;
    private final SingletonSupplier<Optional<OwnHandlerInvoker>> invoker;

    ServletRefusals(WebRules rules, ApplicationContext context) {
        this.rules = rules;
        this.handlers = new RefusalHandlers(context);
        this.invoker = SingletonSupplier.of(() -> context.getBeanProvider(HandlerExceptionResolverComposite.class)
                .orderedStream()
                .flatMap(composite -> composite.getExceptionResolvers().stream())
                .filter(ExceptionHandlerExceptionResolver.class::isInstance)
                .findFirst()
                .map(springs -> new OwnHandlerInvoker((ExceptionHandlerExceptionResolver) springs)));
    }

    @Override
    public int getOrder() {
        return HIGHEST_PRECEDENCE;
    }

    @Override
    public @Nullable ModelAndView resolveException(
            HttpServletRequest request, HttpServletResponse response, @Nullable Object handler, Exception failure) {
        RateLimitExceededException refusal = RefusalHandlers.refusalIn(failure);
        return refusal == null || response.isCommitted() ? null : answer(request, response, handler, refusal);
    }

    /** Answers from a filter, where there is nothing to render a view. */
    void answerInFilter(HttpServletRequest request, HttpServletResponse response, RateLimitExceededException refusal) {
        if (!answer(request, response, null, refusal).isEmpty()) {
            send(new ServletCall(rules, request, response).problemFor(refusal), response);
        }
    }

    private ModelAndView answer(
            HttpServletRequest request,
            HttpServletResponse response,
            @Nullable Object handler,
            RateLimitExceededException refusal) {
        if (handlers.naming(refusal, handler) != null) {
            ModelAndView own = invoker.obtain()
                    .map(resolver -> resolver.resolveException(request, response, handler, refusal))
                    .orElse(null);
            if (own != null) {
                return own;
            }
        }
        send(new ServletCall(rules, request, response).problemFor(refusal), response);
        return new ModelAndView();
    }

    private static void send(Problem problem, HttpServletResponse response) {
        byte[] body = problem.json();
        response.setStatus(problem.status());
        response.setContentType(MediaType.APPLICATION_PROBLEM_JSON_VALUE);
        response.setContentLength(body.length);
        try {
            response.getOutputStream().write(body);
        } catch (IOException clientIsGone) {
            LogFactory.getLog(ServletRefusals.class).debug("Could not send a refusal", clientIsGone);
        }
    }

    /** Spring's way of calling a handler, with our choice of one: Spring's would be a catch-all that comes before it. */
    private final class OwnHandlerInvoker extends ExceptionHandlerExceptionResolver {
        OwnHandlerInvoker(ExceptionHandlerExceptionResolver springs) {
            setArgumentResolvers(requireNonNull(springs.getArgumentResolvers()).getResolvers());
            setReturnValueHandlers(
                    requireNonNull(springs.getReturnValueHandlers()).getHandlers());
        }

        @Override
        protected boolean shouldApplyTo(HttpServletRequest request, @Nullable Object handler) {
            return true;
        }

        @Override
        protected @Nullable ServletInvocableHandlerMethod getExceptionHandlerMethod(
                @Nullable HandlerMethod handler, Exception refusal, ServletWebRequest request) {
            HandlerMethod own = handlers.naming((RateLimitExceededException) refusal, handler);
            return own == null ? null : new ServletInvocableHandlerMethod(own);
        }
    }
}
