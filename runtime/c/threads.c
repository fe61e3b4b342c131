// Spawns and joins. Threads past the limit run unrecorded.

// Of the first spawns, the plan may say which of the two threads goes on.
#define ORDERED_SPAWNS 24

struct start {
    struct thread *thread;
    void *(*entry)(void *);
    void *argument;
};

static struct thread *new_thread(void) {
    u32 id = ADD(trace->header.threads, 1);
    if (id >= MOST_THREADS) return NULL;
    struct thread *t = reserve(sizeof *t);
    t->id = id;
    t->epoch = 1;
    return t;
}

static void take_stack(struct thread *t) {
    extern void *__libc_stack_end;
    pthread_attr_t attributes;
    struct rlimit limit;
    if (t->id == 1 && getrlimit(RLIMIT_STACK, &limit) == 0) {
        t->stack_size = MIN(limit.rlim_cur, (u64)64 << 20);
        t->stack_low = (u64)__libc_stack_end - t->stack_size;
    } else if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, (void **)&t->stack_low, &t->stack_size);
        pthread_attr_destroy(&attributes);
        // An earlier thread may have had the same stack.
        discard(poison_of(t->stack_low), t->stack_size / 8);
        retire(t, t->stack_low, t->stack_size, false);
    }
}

static void become(struct thread *t) {
    t->busy = 1;
    t->self = &self;
    t->handle = pthread_self();
    self = t;
    take_stack(t);
    STORE(t->tid, gettid());
    STORE(threads[t->id], t);
}

// For the main thread, and for one that a library has started in some way of its own.
static struct thread *adopt_thread(void) {
    if (is_unrecorded || !site_table) return &nobody;
    int saved = errno;
    struct thread *t = new_thread();
    is_unrecorded = !t;
    if (t) become(t), leave(t);
    errno = saved;
    return self;
}

static bool goes_first(u32 first, const struct thread *child) {
    return plan.first == first && child->id <= ORDERED_SPAWNS && now() - started_at < (u64)plan.last_hold_millis * 1000;
}

static void *run_thread(void *data) {
    struct start start = *(struct start *)data;
    __libc_free(data);
    become(start.thread);
    if (goes_first(FIRST_PARENT, start.thread)) make_way(start.thread, LEADS, 0, plan.hold_micros);
    leave(start.thread);
    return start.entry(start.argument);
}

static int spawn(pthread_t *handle, const pthread_attr_t *attributes, void *(*entry)(void *), void *argument, struct caller caller) {
    if (free_party()) return spawn_in_turn(party, handle, attributes, entry, argument);
    struct thread *t = enter(), *child = t ? new_thread() : NULL;
    struct start *start = child ? __libc_malloc(sizeof *start) : NULL;
    if (t && !start) leave(t);
    if (!start) return REAL(pthread_create)(handle, attributes, entry, argument);
    u32 site = whole_site(t, caller, OP_SPAWN);
    settle(t);
    start_monitor();
    note_sync(t, site, 0, child->id);
    child->clock = t->clock;
    note_handed_out((u64)argument);
    // glibc keeps the top of a stack, which is null unless the program has set one.
    char *stack;
    size_t size;
    child->is_stack_lent = attributes && pthread_attr_getstack(attributes, (void **)&stack, &size) == 0 && (u64)stack + size;
    trace->header.spawns[child->id] = (struct spawn){t->id, site, module_of((u64)entry) ? frame_of((u64)entry) + 1 : 0};
    *start = (struct start){child, entry, argument};
    STORE(threads[child->id], child);
    int error = REAL(pthread_create)(handle, attributes, run_thread, start);
    if (error) child->is_gone = true, __libc_free(start);
    else if (goes_first(FIRST_CHILD, child)) make_way(t, LEADS, 0, plan.hold_micros / 4);
    leave(t);
    return error;
}

// The newest thread with that handle. A thread that has not begun has yet to note its own.
static struct thread *thread_with(pthread_t handle) {
    for (u32 id = thread_count(); id-- > 1;) {
        struct thread *t = LOAD(threads[id]);
        if (t && !t->is_joined && LOAD(t->tid) && pthread_equal(t->handle, handle)) return t;
    }
    return NULL;
}

static int join(pthread_t handle, void **result, struct caller caller) {
    take_own_step(STEP_JOIN, handle);
    struct thread *t = enter();
    if (!t) return REAL(pthread_join)(handle, result);
    u32 site = whole_site(t, caller, OP_JOIN);
    settle(t);
    // Once the thread is joined its handle may be reused, so it has to be known before.
    EACH_THREAD(other)
        while (!LOAD(other->tid) && !other->is_gone) system_call(SYS_sched_yield, 0, 0, 0, 0);
    struct thread *joined = thread_with(handle);
    await(t, site, joined ? joined->id : 0);
    leave(t);
    int error = REAL(pthread_join)(handle, result);
    STORE(t->wait_site, 0);
    if (error || !joined || !enter()) return error;
    joined->is_gone = joined->is_joined = true;
    discard(joined->recent, sizeof joined->recent + sizeof joined->events + sizeof joined->quotas);
    tick(t, joined->clock);
    note_sync(t, site, 0, joined->id);
    leave(t);
    return 0;
}

REPLACES int pthread_create(pthread_t *handle, const pthread_attr_t *attributes, void *(*entry)(void *), void *argument) {
    return spawn(handle, attributes, entry, argument, CALLER);
}

REPLACES int pthread_join(pthread_t handle, void **result) { return join(handle, result, CALLER); }

// In glibc, a `thrd_t` is a `pthread_t`. An `int` comes back in the low half of a pointer's register.
REPLACES int thrd_create(thrd_t *handle, thrd_start_t entry, void *argument) {
    int error = spawn(handle, NULL, (void *(*)(void *))(void (*)(void))entry, argument, CALLER);
    return !error ? thrd_success : error == ENOMEM ? thrd_nomem : thrd_error;
}

REPLACES int thrd_join(thrd_t handle, int *result) {
    void *value;
    if (join(handle, &value, CALLER)) return thrd_error;
    if (result) *result = (int)(u64)value;
    return thrd_success;
}
