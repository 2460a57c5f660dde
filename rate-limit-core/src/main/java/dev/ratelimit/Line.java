package dev.ratelimit;

import static dev.ratelimit.Saturating.NEVER;
import static java.util.Objects.requireNonNull;

import dev.ratelimit.Decision.Reason;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The one way to wait: for one limit or a stack, blocking or not, in any store. This is for the starter.
 *
 * <p>A call first asks its store, behind whoever is waiting. If it is told to wait and may, it joins the queue of the one
 * allowance that holds it longest, and so holds up nobody on the others. Waiters own no permits, so leaving is free and
 * any change applies to them. Each queue's {@link QueueScheduler} gets the permits as turns come.
 *
 * <p>One lock guards all queues, since a stack moves between them. Nothing blocks under it, and no users' code runs.
 */
public final class Line {
    final TimeSource time;
    private final Executor threads;
    private final int maxThreads;
    private final long originNanos;
    private final AtomicLong arrivals = new AtomicLong();

    /** Calls whose future is still to be completed, or that have waited and are still running. */
    private final AtomicLong pendingCalls = new AtomicLong();

    private final Map<Allowance, QueueScheduler> queues = new HashMap<>();
    private final Set<QueueScheduler> withBookings = new LinkedHashSet<>();
    private final Set<Waiter> waiters = new LinkedHashSet<>();
    private final Set<QueueScheduler> toAdvance = new LinkedHashSet<>();
    private final Queue<Runnable> afterLock = new ConcurrentLinkedQueue<>();
    private boolean closedToRequests;
    private boolean closed;

    /** A line whose delayed calls run on a bounded number of platform threads. */
    public Line(TimeSource time) {
        this(time, SystemTimeSource::onAnyThread, SystemTimeSource.MAX_WORKERS);
    }

    /** A line whose delayed calls each get a virtual thread from that executor if they need one. */
    public Line(TimeSource time, Executor virtualThreads) {
        this(time, virtualThreads, Integer.MAX_VALUE);
    }

    private Line(TimeSource time, Executor threads, int maxThreads) {
        this.time = time;
        this.threads = threads;
        this.maxThreads = maxThreads;
        this.originNanos = time.nanoTime();
    }

    /**
     * The direct path of a stack, as {@link LiveLimit#tryTake} is of one limit. It passes over null claims. False is no
     * refusal, and has taken nothing.
     */
    public boolean tryTake(@Nullable Claim[] claims) {
        return MemoryStore.tryTake(claims, 0, time.nanoTime());
    }

    /**
     * Gets all the permits or none, blocking for as long as the claims allow.
     *
     * @param forRequest whether an HTTP request waits for the call
     * @return a decision for each claim
     */
    public List<Decision> admit(List<Claim> claims, boolean forRequest) throws InterruptedException {
        long order = orderOfArrival(claims);
        List<Claim> asked = behindWaiters(claims);
        List<Decision> answers = Stacks.reserve(asked, 0).join();
        if (!mayWait(asked, answers)) {
            return answers;
        }
        Thread caller = Thread.currentThread();
        Waiter waiter = new Waiter(claims, order, forRequest, nowNanos(), self -> LockSupport.unpark(caller));
        waiter.blocks = true;
        enter(waiter, asked, answers);
        try {
            List<Decision> outcome;
            while ((outcome = poll(waiter)) == null) {
                block(waiter);
            }
            return outcome;
        } finally {
            leave(waiter);
        }
    }

    /**
     * Like {@link #admit}, without blocking. Cancelling the future leaves the line.
     *
     * @param then makes the result. It runs on this thread if the answer is there at once, and else on a worker.
     */
    @SuppressWarnings("FutureReturnValueIgnored") // Every outcome reaches the returned future.
    public <T> CompletableFuture<T> admitAsync(
            List<Claim> claims, boolean forRequest, Function<List<Decision>, T> then) {
        long order = orderOfArrival(claims);
        List<Claim> asked = behindWaiters(claims);
        CompletableFuture<List<Decision>> first = Stacks.reserve(asked, 0);
        if (first.isDone() && !mayWait(asked, first.join())) {
            return first.thenApply(then);
        }
        Delivery<T> delivery = new Delivery<>(claims, then, executorFor(claims), this);
        first.whenComplete((answers, failure) -> {
            if (failure != null || !mayWait(asked, answers)) {
                delivery.send(first::join);
                return;
            }
            Waiter waiter = new Waiter(claims, order, forRequest, nowNanos(), self -> delivery.send(() -> poll(self)));
            enter(waiter, asked, answers);
            // Not whenComplete, which would wrap each cancellation in a new exception.
            delivery.result.handle((value, cancelled) -> {
                if (leave(waiter)) {
                    callFinished();
                }
                return null;
            });
        });
        return delivery.result;
    }

    /** Books a claim for whenever its wait allows, and leaves the waiting out, as a dry run does. */
    public CompletableFuture<List<Decision>> book(Claim claim) {
        List<Claim> asked = behindWaiters(List.of(claim));
        return Stacks.reserve(asked, asked.get(0).permitsAhead() == 0 ? claim.maxWaitNanos() : 0);
    }

    /** Refuses the HTTP requests that are waiting, and those that would have to from now on. */
    public void closeToRequests() {
        locked(() -> {
            closedToRequests = true;
            refuseShutOut();
        });
    }

    /** Refuses all who are waiting, and those who would have to from now on. */
    public void close() {
        locked(() -> {
            closed = true;
            refuseShutOut();
        });
    }

    /** Keeps the line from being idle until {@link #callFinished}. */
    public void callStarted() {
        pendingCalls.incrementAndGet();
    }

    /** Ends what {@link #callStarted} began. */
    public void callFinished() {
        pendingCalls.decrementAndGet();
    }

    /** Whether every call is finished, every future has been completed, and what was chained to it has returned. */
    public boolean isIdle() {
        return pendingCalls.get() == 0;
    }

    CompletableFuture<List<Decision>> peek(Claim claim) {
        return Stacks.peek(behindWaiters(List.of(claim)));
    }

    /** Changes an allowance in its store, and has that apply to those who wait for it. */
    CompletableFuture<Void> apply(Allowance allowance, Change change) {
        if (change instanceof Change.Settle settle) {
            return settle(allowance, settle);
        }
        recall(allowance, isForAllKeys(change));
        return allowance
                .owner
                .store
                .apply(allowance, change)
                .thenRun(() -> reschedule(allowance, isForAllKeys(change)));
    }

    static boolean isForAllKeys(Change change) {
        return change instanceof Change.CarryOver
                || (change instanceof Change.Pause pause && pause.allKeys())
                || (change instanceof Change.Reset reset && reset.allKeys());
    }

    /** Gives back what is booked on an allowance, ahead of a change that the bookings must not escape. */
    void recall(Allowance allowance, boolean allKeys) {
        forEachQueueOn(allowance, allKeys, QueueScheduler::recall);
    }

    void reschedule(Allowance allowance, boolean allKeys) {
        forEachQueueOn(allowance, allKeys, queue -> {
            queue.recall();
            advanceSoon(queue);
        });
    }

    Workers newWorkers() {
        return new Workers(threads, maxThreads);
    }

    long nowNanos() {
        return time.nanoTime() - originNanos;
    }

    /** Runs a step and the scheduling that follows from it, and then, without the lock, wakes whom that concerns. */
    void locked(Runnable step) {
        synchronized (this) {
            step.run();
            advanceQueues();
        }
        for (Runnable task = afterLock.poll(); task != null; task = afterLock.poll()) {
            task.run();
        }
    }

    // All that follows up to the private methods is for the schedulers, which hold the lock.

    /** Runs a step under the lock once a store has answered, which in memory it has already. */
    @SuppressWarnings("FutureReturnValueIgnored")
    void whenAnswered(CompletableFuture<?> answer, Runnable step) {
        if (answer.isDone()) {
            step.run();
        } else {
            afterLock.add(() -> answer.whenComplete((value, failure) -> locked(step)));
        }
    }

    /** The claims with what earlier waiters want of each, leaving out one queue whose order the caller keeps itself. */
    List<Claim> behind(List<Claim> claims, long order, @Nullable QueueScheduler except) {
        PermitsAhead ahead = new PermitsAhead();
        List<Claim> latest = new ArrayList<>(claims.size());
        for (Claim claim : claims) {
            QueueScheduler queue = queues.get(claim.allowance());
            if (queue != null && queue != except) {
                queue.waiting.countBefore(order, claims, ahead);
            }
            latest.add(queue == null ? claim : new Claim(queue.allowance, claim.permits(), claim.maxWaitNanos(), 0));
        }
        latest.replaceAll(ahead::addedTo);
        return latest;
    }

    /** Acts on a refusal of a waiter: ends its wait if that would be too long, or else moves it to what holds it. */
    void judge(Waiter waiter, List<Claim> asked, List<Decision> answers) {
        int longest = Stacks.longestWait(answers);
        Claim holder = asked.get(longest);
        if (!fitsIn(holder.maxWaitNanos() - (nowNanos() - waiter.arrivedNanos), answers.get(longest))) {
            refuse(waiter, asked, answers);
        } else if (!holder.allowance().equals(waiter.holder.allowance())) {
            takeOutOfQueue(waiter);
            waiter.moveTo(holder, nowNanos());
            join(waiter);
        }
    }

    void wake(Waiter waiter) {
        if (!waiter.woken && !waiter.polling) {
            waiter.woken = true;
            afterLock.add(() -> waiter.wake.accept(waiter));
        }
    }

    /** Whether a waiter's turn belongs to an earlier one, who is held by another allowance that both want. */
    boolean hasEarlierElsewhere(Waiter waiter) {
        for (Claim claim : waiter.claims) {
            QueueScheduler queue = queues.get(claim.allowance());
            if (queue != null && queue != waiter.queue && queue.hasEarlierOn(waiter.holder.allowance(), waiter.order)) {
                return true;
            }
        }
        return false;
    }

    void askAgain(Allowance allowance) {
        QueueScheduler queue = queues.get(allowance);
        if (queue != null) {
            queue.askAgain();
        }
    }

    void advanceSoon(QueueScheduler queue) {
        toAdvance.add(queue);
    }

    void remove(QueueScheduler queue) {
        if (queues.remove(queue.allowance, queue)) {
            queue.allowance.owner.countQueues(-1);
        }
    }

    int queueCount() {
        return queues.size();
    }

    private CompletableFuture<Void> settle(Allowance allowance, Change.Settle settle) {
        LiveLimit owner = allowance.owner;
        // A bucket refunds nothing past a booking. In a shared store that stays, since others may have booked behind
        // it.
        if (!owner.isShared() && settle.actualPermits() < settle.grant().permits()) {
            forEachQueueOn(allowance, false, QueueScheduler::giveBackBookings);
        }
        CompletableFuture<Void> settled = owner.store.apply(allowance, settle);
        return settled.isDone() && owner.waiterCount == 0
                ? settled
                : settled.thenRun(() -> forEachQueueOn(allowance, false, QueueScheduler::askAgain));
    }

    /** Taken before the store is asked, since its answers may come in another order. */
    private long orderOfArrival(List<Claim> claims) {
        for (int i = 0; i < claims.size(); i++) {
            if (claims.get(i).maxWaitNanos() > 0) {
                return arrivals.incrementAndGet();
            }
        }
        return 0;
    }

    private List<Claim> behindWaiters(List<Claim> claims) {
        for (int i = 0; i < claims.size(); i++) {
            if (claims.get(i).allowance().owner.queueCount > 0) {
                return behindAllWaiters(claims);
            }
        }
        return claims;
    }

    private List<Claim> behindAllWaiters(List<Claim> claims) {
        List<Claim> asked = new ArrayList<>();
        locked(() -> {
            for (Claim claim : claims) {
                QueueScheduler queue = queues.get(claim.allowance());
                if (queue != null) {
                    queue.follow(claim.allowance());
                }
            }
            advanceQueues();
            asked.addAll(behind(claims, Long.MAX_VALUE, null));
        });
        return asked;
    }

    /** Whether a call that has just come is refused only for now. */
    private static boolean mayWait(List<Claim> asked, List<Decision> answers) {
        int longest = Stacks.longestWait(answers);
        boolean mayWait = !answers.get(longest).allowed();
        for (int i = 0; mayWait && i < asked.size(); i++) {
            // A shorter wait that comes of the waiters ahead will be over by the time that they have gone.
            boolean counts = i == longest || asked.get(i).permitsAhead() == 0;
            mayWait = !counts || fitsIn(asked.get(i).maxWaitNanos(), answers.get(i));
        }
        return mayWait;
    }

    private static boolean fitsIn(long patienceNanos, Decision answer) {
        return answer.allowed() || (patienceNanos > 0 && answer.retryNanos() <= Math.min(patienceNanos, NEVER - 1));
    }

    private void enter(Waiter waiter, List<Claim> asked, List<Decision> answers) {
        locked(() -> {
            waiter.holder = asked.get(Stacks.longestWait(answers));
            waiters.add(waiter);
            waiter.claims.forEach(claim -> claim.allowance().owner.countWaiters(1));
            if (isShutOut(waiter)) {
                refuseAsShuttingDown(waiter);
                return;
            }
            join(waiter);
            if (!behind(waiter.claims, waiter.order, null).equals(asked)) {
                requireNonNull(waiter.queue).review(waiter);
            }
        });
    }

    private void join(Waiter waiter) {
        queues.computeIfAbsent(waiter.holder.allowance(), allowance -> {
                    allowance.owner.countQueues(1);
                    return new QueueScheduler(this, allowance);
                })
                .add(waiter);
    }

    /**
     * Called by the thread that would run the call, so that the call really starts when its permits are dated.
     *
     * @return null while it must go on waiting, or if it has left
     */
    private @Nullable List<Decision> poll(Waiter waiter) {
        AtomicReference<@Nullable List<Decision>> outcome = new AtomicReference<>();
        locked(() -> {
            waiter.woken = false;
            waiter.polling = true;
            if (waiters.contains(waiter)) {
                if (waiter.queue == null) {
                    join(waiter);
                }
                advanceSoon(requireNonNull(waiter.queue));
                advanceQueues();
                if (waiter.queue != null && waiter.queue.tryStart(waiter)) {
                    forget(waiter);
                }
            }
            waiter.polling = false;
            outcome.set(waiter.outcome);
        });
        return outcome.get();
    }

    private void block(Waiter waiter) throws InterruptedException {
        if (time == SystemTimeSource.INSTANCE) {
            SystemTimeSource.park(NEVER);
            return;
        }
        // Any other clock may be one that moves only when it is slept on.
        long nanos;
        synchronized (this) {
            nanos = waiter.queue == null ? 0 : waiter.queue.nanosUntilNextStep();
        }
        time.sleep(nanos);
        if (nanos == 0) {
            SystemTimeSource.park(TimeUnit.MICROSECONDS.toNanos(100));
        }
    }

    /** False if the wait was over already. */
    private boolean leave(Waiter waiter) {
        AtomicBoolean left = new AtomicBoolean();
        if (waiter.outcome == null) {
            locked(() -> {
                takeOutOfQueue(waiter);
                left.set(forget(waiter));
            });
        }
        return left.get();
    }

    private void refuse(Waiter waiter, List<Claim> asked, List<Decision> answers) {
        takeOutOfQueue(waiter);
        forget(waiter);
        waiter.end(asked, answers);
        wake(waiter);
    }

    private void refuseShutOut() {
        // From the back, so that no booking is handed to one who is about to be refused.
        waiters.stream()
                .filter(this::isShutOut)
                .sorted(WaitQueue.BY_ARRIVAL.reversed())
                .toList()
                .forEach(this::refuseAsShuttingDown);
    }

    private void refuseAsShuttingDown(Waiter waiter) {
        refuse(waiter, List.of(waiter.holder), List.of(Decision.refusal(Reason.SHUTTING_DOWN, waiter.holder)));
    }

    private boolean isShutOut(Waiter waiter) {
        return closed || (closedToRequests && waiter.forRequest);
    }

    private static void takeOutOfQueue(Waiter waiter) {
        if (waiter.queue != null) {
            waiter.queue.remove(waiter);
        }
    }

    private boolean forget(Waiter waiter) {
        boolean wasWaiting = waiters.remove(waiter);
        if (wasWaiting) {
            waiter.claims.forEach(claim -> claim.allowance().owner.countWaiters(-1));
        }
        return wasWaiting;
    }

    /** The queues of an allowance or of its whole limit, and those in which a stack has booked it. */
    private void forEachQueueOn(Allowance allowance, boolean allKeys, Consumer<QueueScheduler> action) {
        if (allowance.owner.waiterCount > 0) {
            Predicate<Allowance> changes = other -> allKeys ? other.owner == allowance.owner : other.equals(allowance);
            locked(() -> Stream.concat(
                            allKeys ? queues.values().stream() : Stream.ofNullable(queues.get(allowance)),
                            withBookings.stream())
                    .filter(queue -> queue.dependsOn(changes))
                    .distinct()
                    .toList()
                    .forEach(action));
        }
    }

    private void advanceQueues() {
        while (!toAdvance.isEmpty()) {
            QueueScheduler queue = toAdvance.iterator().next();
            toAdvance.remove(queue);
            queue.advance();
            if (queue.hasBookings()) {
                withBookings.add(queue);
            } else {
                withBookings.remove(queue);
            }
        }
    }

    private Executor executorFor(List<Claim> claims) {
        boolean onRealTime = time == SystemTimeSource.INSTANCE
                || claims.stream().anyMatch(claim -> claim.allowance().owner.isShared());
        // A test's clock runs what falls due itself, on the thread that advances it.
        return onRealTime
                ? claims.get(0).allowance().owner.workersForCaller()
                : task -> {
                    var unused = time.schedule(0, task);
                };
    }
}
