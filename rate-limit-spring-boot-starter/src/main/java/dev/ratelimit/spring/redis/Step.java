package dev.ratelimit.spring.redis;

import dev.ratelimit.Algorithm;
import dev.ratelimit.Decision;
import dev.ratelimit.RateLimit;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** One store step on its way to the script and back. */
final class Step {
    static final int MAX_BYTES = 2 + 2 * Short.BYTES + 10 * Double.BYTES;

    /** In the order of the script's numbers. */
    enum Kind {
        RESERVE,
        PEEK,
        SETTLE,
        PAUSE,
        PAUSE_ALL,
        RESET
    }

    /** How the script knows a grant again. */
    record Receipt(double stateId, double stampMicros, double startTicks, double restedTicks) {}

    record Answer(Decision.Reason reason, long remaining, long waitNanos, long restedNanos, Receipt receipt) {
        static Answer read(ByteBuffer reply) {
            Decision.Reason reason = switch (reply.get()) {
                case 0 -> Decision.Reason.ALLOWED;
                case 1 -> Decision.Reason.EXHAUSTED;
                default -> Decision.Reason.TOO_LARGE;
            };
            return new Answer(
                    reason,
                    (long) reply.getDouble(),
                    nanos(reply.getDouble()),
                    nanos(reply.getDouble()),
                    new Receipt(reply.getDouble(), reply.getDouble(), reply.getDouble(), reply.getDouble()));
        }

        private static long nanos(double micros) {
            return TimeUnit.MICROSECONDS.toNanos((long) Math.ceil(micros));
        }
    }

    final KeyNames.Address address;
    final long madeAtNanos = System.nanoTime();

    /** Completes with null if Redis did not answer, and on an I/O thread if it did. */
    final CompletableFuture<@Nullable Answer> done = new CompletableFuture<>();

    volatile @Nullable Answer answer;

    private final Kind kind;
    private final ScriptLimit limit;
    private final long limitAgeMicros;
    private final long permits;
    private final double amount;
    private final @Nullable Receipt receipt;

    /** The amount is the longest wait or the pause in microseconds, or the actual permits of a settlement. */
    Step(
            Kind kind,
            KeyNames.Address address,
            ScriptLimit limit,
            long limitAgeMicros,
            long permits,
            double amount,
            @Nullable Receipt receipt) {
        this.kind = kind;
        this.address = address;
        this.limit = limit;
        this.limitAgeMicros = limitAgeMicros;
        this.permits = permits;
        this.amount = amount;
        this.receipt = receipt;
    }

    static Step pauseAll(KeyNames.Address address, Duration duration) {
        return new Step(
                Kind.PAUSE_ALL, address, ScriptLimit.UNLIMITED, 0, 0, ScriptLimit.microsRoundedUp(duration), null);
    }

    /** A write that harms nothing, for each of the two scripts. */
    static List<Step> probes(KeyNames.Address address) {
        return Stream.of(ScriptLimit.UNLIMITED, ScriptLimit.of(RateLimit.slidingWindow(1, Duration.ofSeconds(1))))
                .map(limit -> new Step(Kind.PAUSE_ALL, address, limit, 0, 0, 1000, null))
                .toList();
    }

    boolean isForWindow() {
        return limit.algorithm() == Algorithm.SLIDING_WINDOW;
    }

    boolean isPause() {
        return kind == Kind.PAUSE || kind == Kind.PAUSE_ALL;
    }

    boolean isReset() {
        return kind == Kind.RESET;
    }

    /** This pause, less the time since it was asked for. */
    Step restOfPause() {
        double restMicros = amount - (double) (System.nanoTime() - madeAtNanos) / 1000;
        return new Step(kind, address, limit, limitAgeMicros, 0, Math.max(0, Math.ceil(restMicros)), null);
    }

    @SuppressWarnings("EnumOrdinal") // Only the script in this same jar reads it.
    void write(ByteBuffer request, int stateIndex, int pauseIndex) {
        request.put((byte) kind.ordinal())
                .put(limit.code())
                .putShort((short) stateIndex)
                .putShort((short) pauseIndex);
        request.putDouble(limit.permitTicks()).putDouble(limit.speed()).putDouble(limit.capacityTicks());
        request.putDouble((double) limitAgeMicros).putDouble((double) permits).putDouble(amount);
        if (receipt != null) {
            request.putDouble(receipt.stateId()).putDouble(receipt.stampMicros());
            request.putDouble(receipt.startTicks()).putDouble(receipt.restedTicks());
        }
    }
}
