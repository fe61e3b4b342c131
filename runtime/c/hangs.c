// Tells a deadlock, and then ends the process. A thread of the runtime's own looks for two kinds.
//
// In a *cycle*, each thread waits for a lock that the next holds, or for the next to end.
// In a *hang*, every thread of the process waits with no timeout on a futex that only this process can
// wake. Neither rests on how long anything has taken, so a slow program is never called stuck.

#define LOOK_EVERY 5000
// A thread's state is read while it runs, so the same must be seen this many times in a row.
#define LOOKS 3

static bool has_monitor;

struct blocker {
    struct thread *thread;
    // Where it has taken the lock. Zero for a thread that is joined.
    u32 lock_site;
};

// An unlock through a pointer or in a library has no hook. It shows once another thread has had the lock.
static bool is_still_held(const struct thread *t, const struct held_lock *held) {
    u64 last = cells_of(held->lock)->read;
    u32 kind = kind_of(site_in(last));
    if (!is_others(t, last) || (OP(kind) != OP_LOCK && OP(kind) != OP_UNLOCK)) return true;
    return held->is_shared && (OP(kind) == OP_UNLOCK || kind & IS_SHARED);
}

static struct blocker blocker_of(const struct thread *t) {
    u32 kind = kind_of(LOAD(t->wait_site));
    if (OP(kind) == OP_JOIN) return (struct blocker){threads[t->awaited % MOST_THREADS], 0};
    for (u32 id = 1; OP(kind) == OP_LOCK && id < thread_count(); id++) {
        struct thread *other = LOAD(threads[id]);
        for (u32 i = 0; other && i < other->lock_count; i++) {
            const struct held_lock *held = &other->locks[i];
            if (held->lock != t->awaited || (held->is_shared && kind & IS_SHARED)) continue;
            if (is_still_held(other, held)) return (struct blocker){other, held->site};
        }
    }
    return (struct blocker){0};
}

// A thread that waits for its own lock is left to the test for a hang: another may yet unlock it.
static bool is_in_cycle(const struct thread *t) {
    const struct thread *at = t;
    for (u32 length = 1; length <= 64 && (at = blocker_of(at).thread); length++)
        if (at == t) return length > 1;
    return false;
}

static bool waits_for_this_process(struct thread *t) {
    char text[256];
    long number;
    unsigned long word, operation, value, timeout;
    if (read_of_thread(t->tid, "syscall", text, sizeof text) <= 0) return false;
    if (sscanf(text, "%ld %lx %lx %lx %lx", &number, &word, &operation, &value, &timeout) != 5) return false;
    bool is_private = operation & FUTEX_PRIVATE_FLAG || OP(kind_of(t->wait_site)) == OP_JOIN;
    return number == SYS_futex && !timeout && is_private && is_asleep(t);
}

// A signal's handler may post a semaphore, wake a futex or end the process, and a parent may end a
// child that has nothing more to do. A parent that itself waits for a child will not.
static bool may_be_woken_from_outside(void) {
    u64 synchronous = 1 << (SIGSEGV - 1) | 1 << (SIGBUS - 1) | (u64)3 << 31;
    char path[64], place[32];
    snprintf(path, sizeof path, "/proc/%d/wchan", getppid());
    bool is_awaited = getpgrp() == getpid() || (read_file(path, place, sizeof place) > 0 && strcmp(place, "do_wait") == 0);
    return !is_awaited || process_status("SigCgt:", 16) & ~synchronous;
}

// Whether the thread waits, by way of locks and joins alone, for itself or for a thread that has ended.
static bool is_past_waking(const struct thread *t) {
    const struct thread *at = t;
    for (u32 length = 1; length <= 64 && (at = blocker_of(at).thread); length++)
        if (at == t || at->is_gone) return true;
    return false;
}

// The thread to report of those that hang, or null.
static struct thread *hanging_thread(void) {
    static const u32 blame[OP_MASK + 1] = {[OP_LOCK] = 4, [OP_WAIT] = 3, [OP_PASS] = 2, [OP_JOIN] = 1};
    struct thread *worst = NULL;
    u64 count = 0;
    EACH_THREAD(t) {
        if (!waits_for_this_process(t) && !(is_asleep(t) && t->is_gone)) return NULL;
        count += !t->is_gone || t->id == 1;
        if (!t->is_gone && (!worst || blame[OP(kind_of(t->wait_site))] > blame[OP(kind_of(worst->wait_site))])) worst = t;
    }
    if (!worst || !worst->wait_site || process_status("Threads:", 10) > count + 1) return NULL;
    return is_past_waking(worst) || !may_be_woken_from_outside() ? worst : NULL;
}

static void report_deadlock(struct thread *sink, bool is_cycle) {
    struct deed deeds[MOST_DEEDS];
    u32 count = 0;
    struct blocker first = blocker_of(sink);
    if (first.lock_site) deeds[count++] = deed_of(first.thread, PART_SOURCE, first.lock_site);
    EACH_THREAD(t) {
        if (t == sink || !t->wait_site || count + 3 > MOST_DEEDS || (is_cycle && !is_in_cycle(t))) continue;
        struct blocker blocker = blocker_of(t);
        if (blocker.lock_site) deeds[count++] = deed_of(blocker.thread, PART_OTHER, blocker.lock_site);
        deeds[count++] = deed_of(t, PART_LATE_SOURCE, t->wait_site);
    }
    deeds[count++] = deed_of(sink, PART_SINK, sink->wait_site);
    report(FAULT_DEADLOCK, count, deeds);
    kill(getpid(), SIGKILL);
}

static void *monitor(void *unused) {
    is_unrecorded = true;
    // With a table of files of its own, it takes no descriptor that the program counts on getting.
    system_call(SYS_close_range, 0, UINT_MAX, CLOSE_RANGE_UNSHARE, 0);
    if (order) return watch_turns();
    u64 last_state = 0;
    for (u32 looks = 0;; pause_for(LOOK_EVERY)) {
        u64 clocks = 0;
        struct thread *in_cycle = NULL;
        bool is_any_left = false;
        EACH_THREAD(t) {
            is_any_left = true;
            if (!in_cycle && OP(kind_of(LOAD(t->wait_site))) == OP_LOCK && is_in_cycle(t)) in_cycle = t;
            clocks = mix(clocks, t->clock);
        }
        // The main thread may have ended by itself, and this one must not keep the process alive.
        if (!is_any_left) return unused;
        u64 state = in_cycle ? mix(in_cycle->id, in_cycle->clock) : clocks;
        looks = state == last_state && !is_stopping ? looks + 1 : 0;
        last_state = state;
        if (in_cycle && looks >= LOOKS) report_deadlock(in_cycle, true);
        if (in_cycle || looks == 0) continue;
        struct thread *hanging = hanging_thread();
        if (!hanging) looks = 0;
        else if (looks >= LOOKS) report_deadlock(hanging, false);
    }
}

static void start_monitor(void) {
    if (LOAD(has_monitor) || __atomic_test_and_set(&has_monitor, __ATOMIC_SEQ_CST)) return;
    sigset_t all, old;
    pthread_t handle;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    if (REAL(pthread_create)(&handle, NULL, monitor, NULL) == 0) pthread_detach(handle);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}
