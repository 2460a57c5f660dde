package dev.ratelimit.sample;

import dev.ratelimit.spring.RateLimited;
import java.util.List;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

/** Limits that refuse. */
@RestController
class CatalogueController {
    private static final List<String> PRODUCTS = List.of("black tea", "green tea", "coffee", "cocoa");

    @GetMapping("/products")
    @RateLimited(permitsPerSecond = 10)
    public List<String> products() {
        return PRODUCTS;
    }

    /** Its numbers are in application.yml. */
    @GetMapping("/search")
    @RateLimited("search")
    public List<String> search(@RequestParam(defaultValue = "") String q) {
        return PRODUCTS.stream().filter(product -> product.contains(q)).toList();
    }
}
