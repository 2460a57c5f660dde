package dev.ratelimit.sample;

import dev.ratelimit.spring.RateLimited;
import org.springframework.stereotype.Service;

@Service
class Accounts {
    /** Three wrong passwords a minute for each user. A right one costs nothing. */
    @RateLimited(name = "login", permits = 3, per = "1m", key = "#user.toLowerCase()", actualCost = "#result ? 0 : 1")
    public boolean logIn(String user, String password) {
        return user.equalsIgnoreCase("demo") && password.equals("demo");
    }
}
