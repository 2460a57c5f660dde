package dev.ratelimit.spring.woven;

import static org.assertj.core.api.Assertions.assertThat;

import dev.ratelimit.spring.ChildJvm;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(180)
class WeavingTest {
    private static String run(String... arguments) throws Exception {
        Path weaver = Path.of(org.aspectj.weaver.loadtime.Agent.class
                .getProtectionDomain()
                .getCodeSource()
                .getLocation()
                .toURI());
        List<String> options =
                List.of("-javaagent:" + weaver, "-Dorg.aspectj.weaver.loadtime.configuration=woven-aop.xml");
        return ChildJvm.outputOf(ChildJvm.start(ChildJvm.thisJavaHome(), options, WovenApplication.class, arguments));
    }

    @Test
    void selfCallsAndPrivateMethodsAreLimitedAndChargedOnce() throws Exception {
        assertThat(run("aspectj"))
                .contains(
                        "private 2",
                        "self-call 3",
                        "stacked 4",
                        "composed 5",
                        "class 6",
                        "super 7",
                        "fallback",
                        "future ran later",
                        "on an interface: the weaver cannot see",
                        "outside aop.xml: not woven");
    }

    @Test
    void wovenCodeIsChargedOnceUnderProxiesToo() throws Exception {
        assertThat(run("proxy")).contains("class 6");
    }
}
