package dev.ratelimit.spring.aop;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.RecordComponent;
import java.util.ArrayDeque;
import java.util.Collections;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.springframework.aot.hint.ExecutableMode;
import org.springframework.aot.hint.ReflectionHints;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.core.ResolvableType;
import org.springframework.expression.ExpressionException;
import org.springframework.expression.spel.SpelNode;
import org.springframework.expression.spel.ast.BeanReference;
import org.springframework.expression.spel.ast.MethodReference;
import org.springframework.expression.spel.ast.PropertyOrFieldReference;
import org.springframework.expression.spel.ast.TypeReference;
import org.springframework.expression.spel.ast.VariableReference;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import org.springframework.expression.spel.support.StandardTypeLocator;
import org.springframework.util.ClassUtils;
import org.springframework.util.StringUtils;

/**
 * Follows the member names in one expression through the declared types of its variables, beans and classes. Following
 * every getter instead would keep most of the JDK.
 */
final class ExpressionHints {
    private final AnnotatedMethod limited;
    private final ConfigurableBeanFactory beans;
    private final ReflectionHints hints;

    // A value is checked for these two before it serves as a key.
    private final Set<String> memberNames = new HashSet<>(Set.of("equals", "toString"));
    private final Deque<ResolvableType> reached = new ArrayDeque<>();

    ExpressionHints(AnnotatedMethod limited, ConfigurableBeanFactory beans, ReflectionHints hints) {
        this.limited = limited;
        this.beans = beans;
        this.hints = hints;
    }

    void register(String expression) {
        try {
            read(new SpelExpressionParser().parseRaw(expression).getAST());
        } catch (ExpressionException e) {
            throw limited.invalid(
                    "\"" + expression + "\" cannot be read: " + e.getSimpleMessage(), "Correct the expression");
        }
        Set<Class<?>> opened = new HashSet<>();
        // By text, since a type such as Enum<E extends Enum<E>> unfolds for ever into unequal objects.
        Set<String> unfolded = new HashSet<>();
        while (!reached.isEmpty()) {
            ResolvableType type = reached.remove();
            if (type.isArray()) {
                reached.add(type.getComponentType());
            } else if (unfolded.add(type.getType().getTypeName() + type.toClass())) {
                Collections.addAll(reached, type.getGenerics());
                if (opened.add(type.toClass())) {
                    open(type.toClass());
                }
            }
        }
    }

    private void read(SpelNode node) {
        if (node instanceof VariableReference) {
            reachVariable(node.toStringAST().substring(1));
        } else if (node instanceof BeanReference) {
            String name = node.toStringAST().replaceAll("^@|'", "");
            if (beans.containsBean(name)) {
                reached.add(ResolvableType.forClass(beans.getType(name, false)));
            }
        } else if (node instanceof TypeReference) {
            String name = node.getChild(0).toStringAST();
            if (ClassUtils.resolvePrimitiveClassName(name) == null) {
                reached.add(
                        ResolvableType.forClass(new StandardTypeLocator(beans.getBeanClassLoader()).findType(name)));
            }
        } else if (node instanceof PropertyOrFieldReference property) {
            String capitalized = StringUtils.capitalize(property.getName());
            memberNames.addAll(List.of(property.getName(), "get" + capitalized, "is" + capitalized));
        } else if (node instanceof MethodReference method) {
            memberNames.add(method.getName());
        }
        for (int i = 0; i < node.getChildCount(); i++) {
            read(node.getChild(i));
        }
    }

    private void reachVariable(String name) {
        Integer index = limited.parameters().get(name);
        if (index != null) {
            reached.add(ResolvableType.forMethodParameter(limited.method(), index, limited.beanClass()));
        }
        if (name.equals("result")) {
            reached.add(ResolvableType.forMethodReturnType(limited.method(), limited.beanClass()));
        }
    }

    private void open(Class<?> type) {
        hints.registerType(type);
        for (Method method : type.getMethods()) {
            if (memberNames.contains(method.getName())) {
                open(method, type);
            }
        }
        for (Field field : type.getFields()) {
            if (memberNames.contains(field.getName())) {
                hints.registerField(field);
                reached.add(ResolvableType.forField(field, type));
            }
        }
        // A record that is a key is read part by part.
        if (type.isRecord()) {
            for (RecordComponent component : type.getRecordComponents()) {
                open(component.getAccessor(), type);
            }
        }
    }

    private void open(Method method, Class<?> owner) {
        hints.registerMethod(method, ExecutableMode.INVOKE);
        reached.add(ResolvableType.forMethodReturnType(method, owner));
    }
}
