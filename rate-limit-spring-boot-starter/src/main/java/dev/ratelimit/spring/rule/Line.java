package dev.ratelimit.spring.rule;

import dev.ratelimit.TimeSource;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * The stacks that wait for one limit, key by key. Only the first in a line tries again when a permit is due. If all did,
 * each permit would wake every waiter.
 */
final class Line {
    private final TimeSource time;
    private final Map<Object, LinkedHashSet<Place>> byKey = new HashMap<>();

    Line(TimeSource time) {
        this.time = time;
    }

    synchronized Place join(Claim claim, boolean blocking) {
        Place place = new Place(claim, blocking);
        LinkedHashSet<Place> places = byKey.computeIfAbsent(claim.key, key -> new LinkedHashSet<>());
        places.add(place);
        if (places.size() == 1) {
            place.turn.complete(null);
        }
        return place;
    }

    /** Removes a place, and returns the one that has become first through that. */
    private synchronized @Nullable Place remove(Place place) {
        LinkedHashSet<Place> places = byKey.get(place.claim.key);
        if (places == null) {
            return null;
        }
        boolean wasFirst = places.iterator().next() == place;
        places.remove(place);
        if (places.isEmpty()) {
            byKey.remove(place.claim.key);
            return null;
        }
        return wasFirst ? places.iterator().next() : null;
    }

    final class Place {
        /** Completes when this place is first. */
        final CompletableFuture<Void> turn = new CompletableFuture<>();

        private final Claim claim;
        private final boolean blocking;

        private Place(Claim claim, boolean blocking) {
            this.claim = claim;
            this.blocking = blocking;
        }

        boolean isFor(Claim other) {
            return claim == other;
        }

        @SuppressWarnings("FutureReturnValueIgnored")
        void leave() {
            Place next = remove(this);
            if (next != null && next.blocking) {
                // Without a worker, since the workers themselves may all be waiting in this line.
                next.turn.complete(null);
            } else if (next != null) {
                // Not on this thread, which has a call of its own to get on with.
                time.schedule(0, () -> next.turn.complete(null));
            }
        }
    }
}
