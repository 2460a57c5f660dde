package dev.ratelimit.sample;

import static dev.ratelimit.Algorithm.SMOOTH_BURSTY;

import dev.ratelimit.spring.RateLimited;
import java.time.Instant;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RestController;

/** Limits that make callers wait their turn. Only a wait of over ten seconds is refused. */
@RestController
class PacingController {
    record Started(Instant at) {}

    @PostMapping("/tasks")
    @RateLimited(permitsPerSecond = 2, algorithm = SMOOTH_BURSTY, maxWait = "10s")
    public Started submitTask() {
        return new Started(Instant.now());
    }

    @PostMapping("/packets")
    @RateLimited(permitsPerSecond = 5000, algorithm = SMOOTH_BURSTY, cost = "#packet.length", maxWait = "10s")
    public Started sendPacket(@RequestBody byte[] packet) {
        return new Started(Instant.now());
    }

    @PostMapping("/reports")
    @RateLimited(permits = 3, per = "1s", maxWait = "10s")
    public Started startReport() {
        return new Started(Instant.now());
    }
}
