// Sleeps and futexes. A hold has to know when a sleeping thread will wake by itself, and a prediction
// how long a program has slept in place of waiting.

// The deadline may be by either clock. That of the calendar is decades ahead of the other.
static u64 micros_until(const struct timespec *time) {
    u64 deadline = micros_of(time), calendar = clock_micros(CLOCK_REALTIME);
    u64 current = deadline > calendar / 2 ? calendar : now();
    return deadline > current ? deadline - current : 0;
}

static u64 begin_sleep(u64 micros) {
    u64 began = now();
    struct thread *t = enter();
    if (t) {
        settle(t);
        leave(t);
    }
    if (self != &nobody) STORE(self->wakes_at, now() + micros);
    if (party) STORE(party->is_napping, true);
    return began;
}

// `is_over` says that the time has run out, and that no other thread has ended the sleep.
static void end_sleep(u64 began, bool is_over, struct caller caller) {
    if (self != &nobody) STORE(self->wakes_at, 0);
    if (party) STORE(party->is_napping, false);
    struct thread *t = is_over ? enter() : NULL;
    if (!t) return;
    t->polls += LOOKS_PER_SLEEP;
    note_sync(t, site_of(OP_SLEEP, &caller.pc, 0), 0, now() - began);
    leave(t);
}

static void end_timed_wait(u64 began, bool has_timed_out, struct caller caller) {
    if (has_timed_out && LOAD(holders)) STORE(has_hold_timed_out, true);
    end_sleep(began, has_timed_out, caller);
}

#define SLEEP(micros, call)                 \
    u64 began = begin_sleep(micros);        \
    __auto_type result = call;              \
    end_sleep(began, true, CALLER);         \
    return result

REPLACES unsigned sleep(unsigned seconds) { SLEEP((u64)seconds * 1000000, REAL(sleep)(seconds)); }
REPLACES int usleep(useconds_t micros) { SLEEP(micros, REAL(usleep)(micros)); }

REPLACES int nanosleep(const struct timespec *time, struct timespec *left) {
    SLEEP(micros_of(time), REAL(nanosleep)(time, left));
}

REPLACES int thrd_sleep(const struct timespec *time, struct timespec *left) {
    SLEEP(micros_of(time), REAL(thrd_sleep)(time, left));
}

REPLACES int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left) {
    SLEEP(flags & TIMER_ABSTIME ? micros_until(time) : micros_of(time), REAL(clock_nanosleep)(clock, flags, time, left));
}

REPLACES int sched_yield(void) {
    if (self != &nobody) self->polls += LOOKS_PER_SLEEP / 10;
    return system_call(SYS_sched_yield, 0, 0, 0, 0);
}

// Rust and C++ wait on futexes through this.
REPLACES long syscall(long number, ...) {
    long a[6];
    va_list list;
    va_start(list, number);
    for (u32 i = 0; i < COUNT(a); i++) a[i] = va_arg(list, long);
    va_end(list);
    int command = a[1] & FUTEX_CMD_MASK;
    bool is_wait = number == SYS_futex && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET);
    const struct timespec *time = is_wait ? (const struct timespec *)a[3] : NULL;
    // Within the call of a lock, it is the lock that the thread waits for.
    struct thread *t = is_wait && !self->wait_site ? enter() : NULL;
    if (t) {
        settle(t);
        if (!time) await(t, whole_site(t, CALLER, OP_WAIT), a[0]);
        leave(t);
    }
    u64 began = time ? begin_sleep(command == FUTEX_WAIT ? micros_of(time) : micros_until(time)) : 0;
    long result = REAL(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    if (time) end_timed_wait(began, result < 0 && errno == ETIMEDOUT, CALLER);
    if (t) {
        STORE(t->wait_site, 0);
        new_epoch(t);
    }
    return result;
}
