// The steps of an enforced run: the hooks of its twin, and what it does in the place of the C library.
//
// Locks and semaphores are still taken for real, once it is the thread's turn. Condition variables and barriers
// are not used at all, since the schedule says when a thread goes on.

// In microseconds: how long a timed wait sleeps between two polls, if no other thread has moved.
#define POLL_EVERY 500

// The hash of the calls that lead to where the thread is, as far as any schedule has them.
static _Thread_local u64 context __attribute__((tls_model("local-exec")));
static pthread_key_t end_key;

u64 canary_own_context(void) { return context; }

u64 canary_context(u64 unused, u32 place, u64 outer) {
    (void)unused;
    return context = place ? mix(outer, place) : outer;
}

static int compare_contexts(const void *a, const void *b) {
    return (*(const u64 *)a > *(const u64 *)b) - (*(const u64 *)a < *(const u64 *)b);
}

// The calling thread, unless its steps are not to be ordered now.
static struct party *free_party(void) { return party && !party->depth ? party : NULL; }

void canary_step(u64 object, u32 operation, u64 count) {
    struct party *p = party;
    if (!p || p->depth++) return;
    if (operation == STEP_SET_COUNT) {
        spin_lock(&turns_lock);
        *count_of(object) = count;
        return spin_unlock(&turns_lock);
    }
    bool may_be_librarys = operation == STEP_ATOMIC || operation == STEP_ONCE;
    if (!may_be_librarys || bsearch(&context, contexts, order->contexts, sizeof *contexts, compare_contexts))
        take_step(p, (struct step){operation, context, object});
}

void canary_stepped(void) {
    if (!party) return;
    if (party->depth == 1) end_step(party);
    party->depth--;
}

// The key's value is set again until the last round, so that the destructors of other keys come before the end.
static void end_party(void *round) {
    struct party *p = party;
    if ((u64)round < PTHREAD_DESTRUCTOR_ITERATIONS) return (void)pthread_setspecific(end_key, (char *)round + 1);
    party = NULL;
    if (p) leave_step(p, (struct step){STEP_END});
}

static void become_party(struct party *p) {
    static u32 started;
    party = p;
    p->bell = 1u << ADD(started, 1) % 32;
    STORE(p->tid, gettid());
    pthread_setspecific(end_key, (void *)1);
}

struct party_start {
    struct party party;
    void *(*entry)(void *), *argument;
};

static void *run_party(void *data) {
    struct party_start *start = data;
    become_party(&start->party);
    return start->entry(start->argument);
}

static int spawn_in_turn(struct party *p, pthread_t *handle, const pthread_attr_t *attributes, void *(*entry)(void *), void *argument) {
    struct party_start *start = lasting(sizeof *start);
    start->entry = entry, start->argument = argument;
    p->depth++;
    take_step(p, (struct step){STEP_SPAWN, context, .child = &start->party});
    if (REAL(pthread_create)(handle, attributes, run_party, start)) depart(LEFT_WITHOUT_THREAD, p, 0);
    start->party.handle = *handle;
    canary_stepped();
    return 0;
}

// For a step that has nothing to do for real. Gives `has_waited`.
static bool take_own_step(u32 operation, u64 object) {
    struct party *p = free_party();
    if (!p) return false;
    p->depth++;
    bool has_waited = take_step(p, (struct step){operation, context, object});
    p->depth--;
    return has_waited;
}

// Gives whether it has timed out. `micros` is `UNKNOWN` for a wait with no deadline.
static bool wait_in_turn(struct party *p, void *condition, void *mutex, u64 micros) {
    struct step step = {STEP_WAIT, context, (u64)mutex, (u64)condition};
    p->depth++;
    pthread_mutex_unlock(mutex);
    if (micros != UNKNOWN) {
        step.operation = STEP_TIMED_WAIT, step.deadline = now() + micros + 1;
        take_step(p, step);
        step.operation = STEP_POLL;
        for (u64 seen = LOAD(real_steps); take_step(p, step); seen = LOAD(real_steps))
            if (seen == LOAD(real_steps)) pause_for(POLL_EVERY);
        step.operation = STEP_WAKE;
    }
    take_step(p, step);
    bool has_timed_out = p->polled;
    p->polled = 0;
    pthread_mutex_lock(mutex);
    canary_stepped();
    return has_timed_out;
}

REPLACES int pthread_cond_signal(pthread_cond_t *condition) {
    take_own_step(STEP_SIGNAL, (u64)condition);
    return REAL(pthread_cond_signal)(condition);
}

REPLACES int pthread_cond_broadcast(pthread_cond_t *condition) {
    take_own_step(STEP_BROADCAST, (u64)condition);
    return REAL(pthread_cond_broadcast)(condition);
}

// In glibc, a `cnd_t` is a `pthread_cond_t`.
REPLACES int cnd_signal(cnd_t *condition) { return pthread_cond_signal((pthread_cond_t *)condition) ? thrd_error : thrd_success; }
REPLACES int cnd_broadcast(cnd_t *condition) { return pthread_cond_broadcast((pthread_cond_t *)condition) ? thrd_error : thrd_success; }

REPLACES int pthread_barrier_wait(pthread_barrier_t *barrier) {
    if (!free_party()) return REAL(pthread_barrier_wait)(barrier);
    return take_own_step(STEP_BARRIER, (u64)barrier) ? 0 : PTHREAD_BARRIER_SERIAL_THREAD;
}

// The child of a fork has no schedule.
static void leave_order(void) { party = NULL; }

static void start_in_order(void) {
    parties[0] = lasting(sizeof *parties[0]);
    parties[0]->handle = pthread_self();
    members = 1;
    pthread_key_create(&end_key, end_party);
    pthread_atfork(NULL, NULL, leave_order);
    become_party(parties[0]);
}
