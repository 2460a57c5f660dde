package dev.ratelimit.sample.manual;

import static org.assertj.core.api.Assertions.assertThat;

import dev.ratelimit.ManualTimeSource;
import dev.ratelimit.spring.RateLimiterRegistry;
import dev.ratelimit.spring.autoconfigure.RateLimitAutoConfiguration;
import java.time.Duration;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.test.context.TestConfiguration;
import org.springframework.boot.webmvc.test.autoconfigure.WebMvcTest;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.ComponentScan.Filter;
import org.springframework.context.annotation.FilterType;
import org.springframework.test.web.servlet.assertj.MockMvcTester;

// The controller is package-private, so it is picked by name.
@WebMvcTest(
        useDefaultFilters = false,
        includeFilters = @Filter(type = FilterType.REGEX, pattern = ".*CatalogueController"))
@ImportAutoConfiguration(RateLimitAutoConfiguration.class)
class SliceTest {
    @TestConfiguration
    static class ManualClock {
        @Bean
        ManualTimeSource time() {
            return new ManualTimeSource();
        }
    }

    @Autowired
    private MockMvcTester mvc;

    @Autowired
    private ManualTimeSource time;

    @BeforeEach
    void startRested(@Autowired RateLimiterRegistry registry) {
        registry.resetAll();
    }

    @Test
    void theSixthSearchIsRefusedForTenSeconds() {
        for (int i = 0; i < 5; i++) {
            assertThat(mvc.get().uri("/search")).hasStatusOk();
        }
        assertThat(mvc.get().uri("/search")).hasStatus(429).hasHeader("Retry-After", "10");

        time.advance(Duration.ofSeconds(10));
        assertThat(mvc.get().uri("/search")).hasStatusOk();
    }
}
