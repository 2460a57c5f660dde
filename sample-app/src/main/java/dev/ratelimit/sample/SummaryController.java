package dev.ratelimit.sample;

import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

@RestController
class SummaryController {
    private final VendorClient vendor;

    SummaryController(VendorClient vendor) {
        this.vendor = vendor;
    }

    @PostMapping("/summaries")
    Vendor.Reply summarize(@RequestParam String text) {
        return vendor.summarize(text);
    }
}
