package dev.ratelimit.spring.redis;

import java.util.ArrayList;
import java.util.List;

/** Pauses that a server missed, to be sent first when it is back. Unlike a charge, a pause does no harm twice. */
final class UnsentPauses {
    private static final int MAX_PAUSES = 10_000;

    private final List<Step> pauses = new ArrayList<>();

    /** Takes note of any step that got no answer. */
    void note(Step step) {
        if ((step.kind == Step.Kind.PAUSE || step.kind == Step.Kind.PAUSE_ALL) && pauses.size() < MAX_PAUSES) {
            pauses.add(step);
        } else if (step.kind == Step.Kind.RESET) {
            pauses.removeIf(pause -> pause.address().equals(step.address()));
        }
    }

    List<Step> drain() {
        List<Step> rests = pauses.stream().map(Step::restOfPause).toList();
        pauses.clear();
        return rests;
    }
}
