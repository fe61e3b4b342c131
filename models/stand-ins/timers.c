// POSIX timers. One with SIGEV_THREAD calls its function in a thread of its own, at any time while it is armed.
// Neither disarming nor deleting it waits for a call that is under way. Other timers never expire.

#define SIGEV_THREAD 2

// Each setting of the timer has a number, and ends the thread of the one before.
struct timer { void (*function)(void *); void *value; size_t setting; };
struct ticker { struct timer *timer; size_t setting; bool repeats; };

STAND_IN("canary.ticker", void *tick(struct ticker *ticker)) {
    struct timer *timer = ticker->timer;
    do {
        sched_yield();
        if (LOAD(timer->setting) != ticker->setting) break;
        timer->function(timer->value);
    } while (ticker->repeats);
    return NULL;
}

// A `struct sigevent` is its value, the signal, the kind of notice, and the function.
int timer_create(int clock, void *event, struct timer **result) {
    struct timer *timer = calloc(1, sizeof *timer);
    if (event && AT(int, event, 12) == SIGEV_THREAD) *timer = (struct timer){POINTER(event, 16), POINTER(event, 0)};
    *result = timer;
    return 0;
}

// A `struct itimerspec` is the interval, and then the time until the first expiry.
int timer_settime(struct timer *timer, int flags, const void *when, void *old) {
    size_t thread, setting = ADD(timer->setting, 1) + 1;
    for (int at = 0; old && at < 32; at += 8) WORD(old, at) = anything();
    if (!timer->function || !(WORD(when, 16) | WORD(when, 24))) return 0;
    struct ticker *ticker = malloc(sizeof *ticker);
    *ticker = (struct ticker){timer, setting, WORD(when, 0) | WORD(when, 8)};
    spawn(&thread, tick, ticker);
    return 0;
}

int timer_delete(struct timer *timer) {
    ADD(timer->setting, 1);
    return 0;
}
