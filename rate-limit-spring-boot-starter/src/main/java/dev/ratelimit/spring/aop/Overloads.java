package dev.ratelimit.spring.aop;

import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.springframework.aop.support.AopUtils;
import org.springframework.util.ReflectionUtils;

/** The methods of a class by name, inherited and private ones included, without those that are overridden. */
final class Overloads {
    private static final ClassValue<Map<String, List<Method>>> BY_NAME = new ClassValue<>() {
        @Override
        protected Map<String, List<Method>> computeValue(Class<?> type) {
            Map<String, List<Method>> byName = new TreeMap<>();
            Set<Method> seen = new HashSet<>();
            ReflectionUtils.doWithMethods(
                    type,
                    method -> {
                        Method specific = Modifier.isStatic(method.getModifiers())
                                ? method
                                : AopUtils.getMostSpecificMethod(method, type);
                        if (seen.add(specific)) {
                            byName.computeIfAbsent(method.getName(), name -> new ArrayList<>())
                                    .add(specific);
                        }
                    },
                    ReflectionUtils.USER_DECLARED_METHODS);
            return byName;
        }
    };

    private Overloads() {}

    static List<Method> of(Class<?> type, String name) {
        return BY_NAME.get(type).getOrDefault(name, List.of());
    }

    static List<Method> all(Class<?> type) {
        return BY_NAME.get(type).values().stream().flatMap(List::stream).toList();
    }
}
