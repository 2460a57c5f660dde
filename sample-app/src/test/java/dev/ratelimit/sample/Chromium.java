package dev.ratelimit.sample;

import static org.junit.jupiter.api.Assertions.fail;
import static org.junit.jupiter.api.Assumptions.abort;

import java.io.File;
import java.util.Arrays;
import java.util.Map;
import org.openqa.selenium.chrome.ChromeDriver;
import org.openqa.selenium.chrome.ChromeDriverService;
import org.openqa.selenium.chrome.ChromeOptions;

/** Starts the Chromium on the PATH, headless. Given both programs' paths, Selenium downloads nothing. */
final class Chromium {
    private Chromium() {}

    static ChromeDriver start() {
        var options = new ChromeOptions()
                .setBinary(find("chromium", "chromium-browser"))
                .addArguments(
                        "--headless",
                        "--disable-gpu",
                        "--disable-quic",
                        "--no-first-run",
                        "--disable-background-networking",
                        "--disable-component-update",
                        "--disable-sync");
        if ("root".equals(System.getProperty("user.name"))) {
            // Chromium will not start as root with its sandbox.
            options.addArguments("--no-sandbox");
        }
        options.setCapability(ChromeOptions.LOGGING_PREFS, Map.of("browser", "ALL", "performance", "ALL"));
        var service = new ChromeDriverService.Builder()
                .usingDriverExecutable(find("chromedriver"))
                .build();
        return new ChromeDriver(service, options);
    }

    private static File find(String... names) {
        String missing = "The page's test needs " + names[0] + " on the PATH";
        return Arrays.stream(System.getenv().getOrDefault("PATH", "").split(File.pathSeparator))
                .flatMap(directory -> Arrays.stream(names).map(name -> new File(directory, name)))
                .filter(file -> file.isFile() && file.canExecute())
                .findFirst()
                .orElseGet(() -> "true".equals(System.getenv("CI")) ? fail(missing) : abort(missing));
    }
}
