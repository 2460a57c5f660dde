package dev.ratelimit;

import static dev.ratelimit.Saturating.NEVER;
import static java.util.Objects.requireNonNull;
import static java.util.concurrent.CompletableFuture.completedFuture;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.function.Predicate;

/**
 * Gets the permits for one allowance's waiters as their turns come, and wakes them. The {@link Line}'s lock guards it.
 *
 * <p>As a rule it asks when the first is due, and takes only what is there. It books ahead in two cases. A limit that
 * cannot save up permits would lose some to each late timer, so it is booked a margin ahead. And a waiter whose turn
 * other instances keep taking books this one allowance for as far ahead as it takes, and gets its others when that is due.
 */
final class QueueScheduler {
    /** How late a timer or a thread may ordinarily be. */
    static final long MIN_MARGIN_NANOS = TimeUnit.MILLISECONDS.toNanos(20);

    private static final long MAX_MARGIN_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

    /** How often a shared store is asked whether another instance has changed anything. */
    private static final long POLL_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

    /** With many queues each asks less often, so that all together ask at most once in this time. */
    private static final long POLL_SPACING_NANOS = TimeUnit.MILLISECONDS.toNanos(1);

    /** Bounds what a stall or a change has to give back. */
    private static final int MAX_BOOKED = 256;

    final WaitQueue waiting = new WaitQueue();

    /** As the latest call had it, since a key's own limit applies when first seen. */
    Allowance allowance;

    private final Line line;
    private final List<Waiter> booked = new ArrayList<>();
    private long marginNanos = MIN_MARGIN_NANOS;
    private long askAtNanos;
    private boolean asking;
    private int batchSize = 1;

    /** Tells an answer that was asked for before a recall. */
    private int recalls;

    private final Alarm alarm;

    private record Question(
            Waiter waiter, List<Claim> claims, CompletableFuture<List<Decision>> answer, boolean takes) {}

    QueueScheduler(Line line, Allowance allowance) {
        this.line = line;
        this.allowance = allowance;
        this.alarm = new Alarm(line, () -> line.advanceSoon(this));
    }

    /** Asks a store on behalf of waiters, who must get an answer whatever happens. */
    private static CompletableFuture<List<Decision>> ask(
            List<Claim> claims, Function<List<Claim>, CompletableFuture<List<Decision>>> step) {
        return claims.isEmpty()
                ? completedFuture(List.of())
                : completedFuture(claims).thenCompose(step).exceptionally(failure -> {
                    System.getLogger(Line.class.getName())
                            .log(System.Logger.Level.ERROR, "A waiting call is refused", failure);
                    return claims.stream()
                            .map(claim -> Decision.refusal(Decision.Reason.STORE_UNAVAILABLE, claim))
                            .toList();
                });
    }

    void add(Waiter waiter) {
        waiter.queue = this;
        waiting.add(waiter);
        if (waiting.first() == waiter) {
            askAtNanos = 0;
        }
        line.advanceSoon(this);
    }

    /** If it had a booking, those behind it each move up one. */
    void remove(Waiter waiter) {
        List<Booking> freed = waiter.booking == null ? List.of() : unbookFrom(booked.indexOf(waiter));
        waiting.remove(waiter);
        waiter.queue = null;
        handOut(freed);
        // It counted as ahead of later calls on each of its allowances.
        waiter.claims.forEach(claim -> line.askAgain(claim.allowance()));
    }

    /** Ends the wait with a grant, if that is due. */
    boolean tryStart(Waiter waiter) {
        Booking booking = waiter.booking;
        if (booking == null || !waiter.isDue(line.nowNanos())) {
            return false;
        }
        booked.remove(waiter);
        waiter.queue = null;
        waiter.booking = null;
        long waitedNanos = booking.startNanos() - waiter.arrivedNanos;
        waiter.end(
                booking.claims(),
                booking.grants().stream()
                        .map(grant -> grant.afterWaiting(Math.max(0, waitedNanos)))
                        .toList());
        waiter.claims.stream()
                .map(Claim::allowance)
                .filter(other -> !other.equals(allowance))
                .forEach(line::askAgain);
        line.advanceSoon(this);
        return true;
    }

    /** Asks for a waiter that need not be first, because its time is up or more have come before it than it knew. */
    void review(Waiter waiter) {
        List<Claim> claims = line.behind(waiter.enforcedClaims(), waiter.order, null);
        CompletableFuture<List<Decision>> answer = ask(claims, asked -> Stacks.reserve(asked, 0));
        int recallsBefore = recalls;
        line.whenAnswered(answer, () -> {
            Booking booking = Booking.of(claims, answer.join(), line.nowNanos());
            if (waiter.queue != this || waiter.booking != null || recalls != recallsBefore) {
                booking.giveBack();
            } else if (Stacks.allAllowed(booking.grants())) {
                book(waiter, booking, 0);
                askAgain();
            } else {
                line.judge(waiter, claims, booking.grants());
            }
        });
    }

    void askAgain() {
        askAtNanos = 0;
        line.advanceSoon(this);
    }

    void follow(Allowance latest) {
        if (!latest.followsSameLimitAs(allowance)) {
            allowance = latest;
            recall();
            line.advanceSoon(this);
        }
    }

    /** Those still on their way too. */
    void giveBackBookings() {
        giveBack(unbookFrom(0));
        recalls++;
        askAtNanos = 0;
    }

    /** Starts afresh after a change. */
    void recall() {
        giveBackBookings();
        if (!waiting.isEmpty()) {
            waiting.first().forgetTurns();
        }
    }

    /** Whether one who came before that place in the order is here, and wants that allowance too. */
    boolean hasEarlierOn(Allowance other, long order) {
        PermitsAhead ahead = new PermitsAhead();
        List<Claim> probe = List.of(new Claim(other, 0, 0, 0));
        waiting.countBefore(order, probe, ahead);
        return ahead.has(other)
                || booked.stream()
                        .anyMatch(waiter -> waiter.order < order && Stacks.indexOf(other, waiter.claims) >= 0);
    }

    boolean hasBookings() {
        return !booked.isEmpty();
    }

    boolean dependsOn(Predicate<Allowance> changes) {
        return changes.test(allowance)
                || booked.stream()
                        .flatMap(waiter -> waiter.claims.stream())
                        .map(Claim::allowance)
                        .anyMatch(changes);
    }

    /** Zero while the next step is up to another thread or a store. */
    long nanosUntilNextStep() {
        boolean othersTurn =
                asking || alarm.atNanos == NEVER || booked.stream().anyMatch(waiter -> waiter.woken && waiter.blocks);
        return othersTurn ? 0 : Math.max(0, alarm.atNanos - line.nowNanos());
    }

    /** Does all that is due, and sets the alarm for the rest. */
    void advance() {
        dropStaleBookings(line.nowNanos());
        long nowNanos;
        do {
            nowNanos = line.nowNanos();
        } while (askIfDue(nowNanos) || reviewIfExpired(nowNanos));

        long nextNanos = Math.min(askAtNanos > nowNanos ? askAtNanos : NEVER, waiting.nextDeadlineNanos());
        for (Waiter waiter : booked) {
            if (waiter.isDue(nowNanos)) {
                line.wake(waiter);
                nextNanos =
                        booked.size() < MAX_BOOKED ? nextNanos : Math.min(nextNanos, waiter.tooLateNanos(marginNanos));
            } else if (startOf(waiter) > nowNanos) {
                nextNanos = Math.min(nextNanos, startOf(waiter));
            }
        }
        if (waiting.isEmpty() && booked.isEmpty() && !asking) {
            line.remove(this);
            alarm.cancel();
        } else {
            alarm.ringBy(nextNanos, nowNanos);
        }
    }

    /** Calls that started now on permits dated long ago would bunch with those that are due now. So all book again. */
    private void dropStaleBookings(long nowNanos) {
        boolean anyLate = false;
        for (Waiter waiter : booked) {
            if (nowNanos >= waiter.tooLateNanos(marginNanos)) {
                waiter.noteLateStart();
                anyLate = true;
            }
        }
        if (anyLate) {
            // Their threads may be waiting for a body that waits behind them. They get their places back when they
            // come.
            List<Waiter> absent = booked.stream().filter(waiter -> waiter.woken).toList();
            recall();
            absent.forEach(this::remove);
        }
    }

    private boolean reviewIfExpired(long nowNanos) {
        if (waiting.nextDeadlineNanos() > nowNanos) {
            return false;
        }
        review(waiting.postponeNextDeadline(Saturating.add(nowNanos, marginNanos)));
        return true;
    }

    private boolean askIfDue(long nowNanos) {
        Waiter last = booked.isEmpty() ? null : booked.get(booked.size() - 1);
        boolean lacksSome =
                last != null && !requireNonNull(last.booking).missingFor(last).isEmpty();
        if (asking) {
            return false;
        } else if (last != null && lacksSome && startOf(last) <= nowNanos) {
            askForTheRest(last, requireNonNull(last.booking));
        } else if (nowNanos < askAtNanos) {
            return false;
        } else if (last != null && (lacksSome || startOf(last) - nowNanos > marginNanos)) {
            watch(last, nowNanos);
        } else if (waiting.isEmpty() || booked.size() >= MAX_BOOKED) {
            return false;
        } else {
            askForTheFirst(nowNanos);
        }
        return true;
    }

    /** A store that answers at once is asked for one waiter at a time, and any other for as many as went last time. */
    private void askForTheFirst(long nowNanos) {
        List<Question> questions = new ArrayList<>();
        for (Waiter waiter : waiting) {
            Question question = questionFor(waiter, nowNanos);
            questions.add(question);
            if (question.answer.isDone()
                    || waiter.overtaken
                    || !question.takes
                    || questions.size() >= Math.min(batchSize, MAX_BOOKED - booked.size())) {
                break;
            }
        }
        askAtNanos = NEVER;
        int recallsBefore = recalls;
        await(
                CompletableFuture.allOf(questions.stream().map(Question::answer).toArray(CompletableFuture<?>[]::new)),
                () -> takeAnswers(questions, recalls == recallsBefore));
    }

    private Question questionFor(Waiter waiter, long nowNanos) {
        List<Claim> all = line.behind(waiter.enforcedClaims(), waiter.order, this);
        if (line.hasEarlierElsewhere(waiter)) {
            // That one goes first, and then has this queue ask again. Meanwhile this may belong in another queue.
            return new Question(waiter, all, ask(all, Stacks::peek), false);
        }
        boolean isFirstOnAll = all.stream().allMatch(claim -> claim.permitsAhead() == 0);
        int own = Stacks.indexOf(allowance, all);
        boolean booksOwnAhead = waiter.overtaken && isFirstOnAll && own >= 0 && waiter == waiting.first();
        List<Claim> claims = booksOwnAhead ? List.of(all.get(own)) : all;
        long aheadNanos = booksOwnAhead ? NEVER : Math.max(lookAheadNanos(all), waiter.mayKeepIdleNanos());
        long maxWaitNanos = isFirstOnAll ? Math.max(0, Math.min(aheadNanos, waiter.latestStartNanos() - nowNanos)) : 0;
        return new Question(waiter, claims, ask(claims, asked -> Stacks.reserve(asked, maxWaitNanos)), true);
    }

    private void takeAnswers(List<Question> questions, boolean current) {
        long nowNanos = line.nowNanos();
        List<Booking> bookings = new ArrayList<>();
        boolean heldUp = false;
        long nextAskNanos = nowNanos;
        int answered = 0;
        for (Question question : questions) {
            Waiter waiter = question.waiter;
            List<Decision> answers = question.answer.join();
            if (Stacks.allAllowed(answers) && question.takes) {
                bookings.add(Booking.of(question.claims, answers, nowNanos));
            } else if (Stacks.allAllowed(answers)) {
                nextAskNanos = heldUp ? nextAskNanos : NEVER;
                heldUp = true;
            } else if (current && !heldUp && waiter.queue == this) {
                line.judge(waiter, question.claims, answers);
                heldUp = waiter.queue == this;
                nextAskNanos = heldUp ? nextAskNanos(question, nowNanos) : nowNanos;
            }
            answered += heldUp ? 0 : 1;
        }
        askAtNanos = Math.min(askAtNanos, nextAskNanos);
        batchSize = 2 * answered + 1;
        if (current) {
            handOut(bookings);
        } else {
            giveBack(bookings);
        }
    }

    /** When to ask again for a first waiter that has been told to wait. */
    private long nextAskNanos(Question refused, long nowNanos) {
        Waiter waiter = refused.waiter;
        List<Decision> answers = refused.answer.join();
        long waitNanos = answers.get(Stacks.longestWait(answers)).retryNanos();
        // A wait behind earlier calls is only a forecast.
        boolean isFirstOnAll = refused.takes && refused.claims.stream().allMatch(claim -> claim.permitsAhead() == 0);
        long slipNanos = isFirstOnAll ? waiter.noteTurn(nowNanos, waitNanos) : 0;
        // Half way into the margin, so that each step books several.
        long earlyNanos = waitNanos > marginNanos ? lookAheadNanos(refused.claims) / 2 : 0;
        long dueNanos = Saturating.add(nowNanos, waitNanos - earlyNanos);
        if (!allowance.owner.isShared()) {
            return dueNanos;
        }
        if (!waiter.overtaken && slipNanos > marginNanos && waiter.firstForNanos(nowNanos) >= POLL_NANOS) {
            waiter.overtaken = true;
            return nowNanos;
        }
        return Math.min(dueNanos, nextPollNanos(nowNanos));
    }

    private void askForTheRest(Waiter waiter, Booking partial) {
        List<Claim> rest = line.behind(partial.missingFor(waiter), waiter.order, this);
        CompletableFuture<List<Decision>> answer = ask(rest, asked -> Stacks.reserve(asked, 0));
        await(answer, () -> {
            askAtNanos = 0;
            Booking more = Booking.of(rest, answer.join(), 0);
            if (!partial.equals(waiter.booking)) {
                more.giveBack();
            } else if (Stacks.allAllowed(more.grants())) {
                waiter.booking = partial.with(more);
            } else {
                line.judge(waiter, rest, more.grants());
            }
        });
    }

    /** Nobody can go before a booking that is far ahead. But another instance's reset would have made it void. */
    private void watch(Waiter waiter, long nowNanos) {
        Booking booking = requireNonNull(waiter.booking);
        askAtNanos = booking.startNanos();
        if (allowance.owner.isShared()) {
            askAtNanos = Math.min(askAtNanos, nextPollNanos(nowNanos));
            CompletableFuture<List<Decision>> answer =
                    ask(List.of(new Claim(allowance, waiter.holder.permits(), 0, 0)), Stacks::peek);
            await(answer, () -> {
                long leftNanos = booking.startNanos() - line.nowNanos();
                if (booking.equals(waiter.booking)
                        && answer.join().get(0).retryNanos() < leftNanos - MAX_MARGIN_NANOS) {
                    recall();
                }
            });
        }
    }

    private void await(CompletableFuture<?> answer, Runnable step) {
        if (answer.isDone()) {
            step.run();
            return;
        }
        asking = true;
        long askedAtNanos = line.nowNanos();
        line.whenAnswered(answer, () -> {
            asking = false;
            marginNanos = Math.min(MAX_MARGIN_NANOS, MIN_MARGIN_NANOS + 2 * (line.nowNanos() - askedAtNanos));
            step.run();
            line.advanceSoon(this);
        });
    }

    /** Gives bookings to the waiters in order. Where one does not fit, those that are due later book again. */
    private void handOut(List<Booking> bookings) {
        long nowNanos = line.nowNanos();
        List<Booking> unused = new ArrayList<>();
        boolean lastLacksSome = false;
        for (Booking booking : bookings) {
            boolean wanted =
                    !lastLacksSome && !waiting.isEmpty() && (unused.isEmpty() || booking.startNanos() <= nowNanos);
            // Only a round trip can have made a booking later than was asked for.
            if (wanted
                    && booking.fits(waiting.first(), nowNanos, marginNanos - MIN_MARGIN_NANOS)
                    && !line.hasEarlierElsewhere(waiting.first())) {
                Waiter first = waiting.first();
                book(first, booking, booked.size());
                lastLacksSome = !booking.missingFor(first).isEmpty();
            } else {
                unused.add(booking);
            }
        }
        giveBack(unused);
    }

    private void book(Waiter waiter, Booking booking, int place) {
        waiting.remove(waiter);
        waiter.booking = booking;
        booked.add(place, waiter);
    }

    private List<Booking> unbookFrom(int index) {
        List<Waiter> behind = booked.subList(index, booked.size());
        List<Booking> freed = new ArrayList<>();
        for (Waiter waiter : behind) {
            freed.add(requireNonNull(waiter.booking));
            waiter.booking = null;
            waiting.add(waiter);
        }
        behind.clear();
        return freed;
    }

    /** The latest first, since only a limit's last grant can always be undone. */
    private static void giveBack(List<Booking> bookings) {
        for (int i = bookings.size() - 1; i >= 0; i--) {
            bookings.get(i).giveBack();
        }
    }

    /** A limit that saves up a second of permits loses next to nothing to a late timer. */
    private long lookAheadNanos(List<Claim> claims) {
        for (Claim claim : claims) {
            RateLimit limit = claim.allowance().limit();
            if (limit.capacity() < limit.permitsPerSecond()) {
                return marginNanos;
            }
        }
        return 0;
    }

    private long nextPollNanos(long nowNanos) {
        return nowNanos + Math.max(POLL_NANOS, line.queueCount() * POLL_SPACING_NANOS);
    }

    private static long startOf(Waiter waiter) {
        return requireNonNull(waiter.booking).startNanos();
    }
}
