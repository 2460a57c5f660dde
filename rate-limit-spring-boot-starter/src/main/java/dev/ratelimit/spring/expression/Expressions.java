package dev.ratelimit.spring.expression;

import dev.ratelimit.spring.config.InvalidRateLimitException;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.context.expression.BeanFactoryResolver;
import org.springframework.expression.ExpressionException;
import org.springframework.expression.spel.SpelCompilerMode;
import org.springframework.expression.spel.SpelNode;
import org.springframework.expression.spel.SpelParserConfiguration;
import org.springframework.expression.spel.ast.BeanReference;
import org.springframework.expression.spel.ast.CompoundExpression;
import org.springframework.expression.spel.ast.Indexer;
import org.springframework.expression.spel.ast.InlineMap;
import org.springframework.expression.spel.ast.MethodReference;
import org.springframework.expression.spel.ast.Projection;
import org.springframework.expression.spel.ast.PropertyOrFieldReference;
import org.springframework.expression.spel.ast.Selection;
import org.springframework.expression.spel.ast.VariableReference;
import org.springframework.expression.spel.standard.SpelExpression;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import org.springframework.expression.spel.support.StandardEvaluationContext;
import org.springframework.expression.spel.support.StandardTypeLocator;

/** Parses the expressions of rules, and checks that everything they name exists. */
public final class Expressions {
    private final BeanFactory beans;
    private final StandardEvaluationContext shared = new StandardEvaluationContext();
    private final SpelExpressionParser interpreting;
    private final SpelExpressionParser compiling;

    /** Expressions may refer to these beans. */
    @SuppressWarnings("deprecation") // Its replacement is not in Boot 3.5.
    public Expressions(ConfigurableBeanFactory beans) {
        this.beans = beans;
        this.interpreting =
                new SpelExpressionParser(new SpelParserConfiguration(SpelCompilerMode.OFF, beans.getBeanClassLoader()));
        this.compiling = new SpelExpressionParser(
                new SpelParserConfiguration(SpelCompilerMode.IMMEDIATE, beans.getBeanClassLoader()));
        shared.setBeanResolver(new BeanFactoryResolver(beans));
        shared.setTypeLocator(new StandardTypeLocator(beans.getBeanClassLoader()));
    }

    /**
     * Parses one attribute, or returns null if it is empty.
     *
     * @param variables the index of each argument by its names, and {@link CallExpression#RESULT} for the result
     */
    public @Nullable CallExpression parse(String attribute, String text, Map<String, Integer> variables, String where) {
        if (text.isBlank()) {
            return null;
        }
        String subject = attribute + " \"" + text + "\"";
        try {
            SpelExpression interpreted = interpreting.parseRaw(text);
            Check check = new Check(subject, variables, where);
            check.visit(interpreted.getAST(), true);
            return new CallExpression(
                    where + ": " + subject,
                    interpreted,
                    () -> compiling.parseRaw(text),
                    shared,
                    check.usedVariables,
                    check.usedOfCaller);
        } catch (ExpressionException e) {
            throw new InvalidRateLimitException(
                    where,
                    subject + " does not parse: " + e.getSimpleMessage(),
                    "Write a SpEL expression, such as #id or #order.customerId");
        }
    }

    private final class Check {
        final Map<String, Integer> usedVariables = new HashMap<>();
        final Set<String> usedOfCaller = new HashSet<>();
        private final String subject;
        private final Map<String, Integer> variables;
        private final String where;
        private int nesting;

        Check(String subject, Map<String, Integer> variables, String where) {
            this.subject = subject;
            this.variables = variables;
            this.where = where;
        }

        /** A node that starts a chain is looked up on the {@link Caller}, unless it is inside a selection or an index. */
        void visit(SpelNode node, boolean startsChain) {
            if (node instanceof VariableReference) {
                variable(node.toStringAST().substring(1));
            } else if (node instanceof BeanReference) {
                bean(node.toStringAST().replaceAll("^@|'", ""));
            } else if (node instanceof PropertyOrFieldReference property && startsChain) {
                ofCaller(property.getName(), Caller.PROPERTIES);
            } else if (node instanceof MethodReference method && startsChain) {
                ofCaller(method.getName(), Caller.FUNCTIONS);
            }
            int inner = node instanceof Selection
                            || node instanceof Projection
                            || node instanceof Indexer
                            || node instanceof InlineMap
                    ? 1
                    : 0;
            nesting += inner;
            for (int i = 0; i < node.getChildCount(); i++) {
                visit(node.getChild(i), i == 0 || !(node instanceof CompoundExpression));
            }
            nesting -= inner;
        }

        private void variable(String name) {
            Integer index = variables.get(name);
            if (index != null) {
                usedVariables.put(name, index);
            } else if (name.equals("root")) {
                usedOfCaller.addAll(Caller.PROPERTIES);
            } else if (!name.equals("this")) {
                throw unknown("#" + name + ", which is not a parameter");
            }
        }

        private void bean(String name) {
            if (!beans.containsBean(name)) {
                throw new InvalidRateLimitException(
                        where, subject + " names @" + name + ", which is not a bean", "Correct the name");
            }
        }

        private void ofCaller(String name, Set<String> known) {
            if (known.contains(name)) {
                usedOfCaller.add(name);
            } else if (nesting == 0) {
                throw unknown(name + ", which does not exist");
            }
        }

        private InvalidRateLimitException unknown(String what) {
            Stream<String> choices = Stream.concat(
                    variables.keySet().stream().sorted().map(name -> "#" + name),
                    Stream.of("clientIp", "principalName", "header('...')", "param('...')", "a 'quoted' text"));
            return new InvalidRateLimitException(
                    where,
                    subject + " names " + what,
                    "Use " + choices.collect(Collectors.joining(", "))
                            + ". Parameters have names only if compiled with -parameters");
        }
    }
}
