// Keeps the threads of an enforced run to a tree of schedules.
//
// A thread that comes to a step leaves it in its party, and sleeps. Whichever thread finds that the one whose
// turn it is has come, follows the edge of that step, and goes on down the tree as far as it can. So the
// threads of a barrier wake once, as they would without it. Between their steps, all run at once.

#define LOOK_AT_TURNS_EVERY 20000
// In microseconds: how long a lock that the books have as free may take, and how long an exit waits for its turn.
#define STUCK_AFTER 2000000
#define EXIT_PATIENCE 100000

// The values of a party's `grant`.
enum { AWAITS, SLEEPS, GRANTED };

static const struct node *nodes;
static const struct edge *edges;
static const u64 *contexts;
static const u8 *renumberings;

static bool turns_lock;
static u32 node_now;
// The thread that is doing its step for real. The next step has to wait for that.
static struct party *in_step;
// How many steps have been taken, and how many of them were no polls.
static u64 steps_taken, real_steps;
static _Thread_local struct party *party __attribute__((tls_model("local-exec")));

// All threads sleep on this word, each with a bit of its own, so that one call wakes those of a barrier. With a
// call for each, the first that woke would take the core of the thread that has yet to wake the others.
static u32 rings;

static void use_bell(int operation, u32 value, u32 bells) {
    int saved = errno;
    REAL(syscall)(SYS_futex, &rings, operation, value, NULL, NULL, bells);
    errno = saved;
}

static int open_in_folder(const char *name, int flags) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return *folder ? system_call(SYS_openat, AT_FDCWD, (long)path, flags | O_CLOEXEC, 0600) : -1;
}

// Ends the process. canary says why.
static _Noreturn void depart(u32 reason, const struct party *p, u32 seconds) {
    struct departure departure = {p ? p->step.context : 0, reason, node_now, p ? p->step.operation : 0, seconds};
    system_call(SYS_write, open_in_folder("departures", O_WRONLY | O_APPEND), (long)&departure, sizeof departure, 0);
    _exit(2);
}

static struct party *party_in_turn(void) {
    const struct node *node = &nodes[node_now];
    return node->kind == NODE_TURN && members >> node->target & 1 ? parties[node->target] : NULL;
}

static void begin_epoch(const struct node *node) {
    struct party *old[MOST_PARTIES];
    u64 old_members = members;
    memcpy(old, parties, sizeof old);
    members = 0;
    for (u32 number = 0; number < node->count; number++) {
        u32 was = renumberings[node->first + number];
        if (!(old_members >> was & 1)) depart(LEFT_AT_DEAD_END, NULL, 0);
        old_members &= ~((u64)1 << was);
        (parties[number] = old[was])->number = number;
        members |= BIT(parties[number]);
    }
    if (old_members) depart(LEFT_AT_DEAD_END, NULL, 0);
    node_now = node->target;
}

static const struct edge *edge_of(struct party *p) {
    const struct edge *first = edges + nodes[node_now].first, *end = first + nodes[node_now].count;
    for (const struct edge *edge = first; edge < end; edge++)
        if (edge->is_postponed && edge->context == p->step.context && edge->operation == p->step.operation) return edge;
    struct outcome outcome = keep_books(p);
    for (const struct edge *edge = first; edge < end; edge++)
        if (edge->context == p->step.context && edge->operation == p->step.operation && edge->waits == outcome.waits &&
            edge->others == outcome.others)
            return edge;
    depart(LEFT_BY_STEP, p, 0);
}

// `woken` gathers the bells of the threads that sleep.
static void grant(struct party *p, bool has_waited, u32 *woken) {
    p->has_step = false;
    p->has_waited = has_waited;
    u32 bell = p->bell;
    if (__atomic_exchange_n(&p->grant, GRANTED, __ATOMIC_SEQ_CST) == SLEEPS) *woken |= bell;
}

// A step that has to wait stays in its party, and is tried again at the thread's next turn.
static void take_edge(struct party *p, const struct edge *edge, u32 *woken) {
    switch (p->step.operation) {
    case STEP_END: return __libc_free(p);
    case STEP_WAIT: p->step.operation = STEP_WAKE; return;
    case STEP_BARRIER:
        EACH_PARTY(each, edge->others) grant(each, true, woken);
        // falls through
    case STEP_JOIN:
        if (!edge->waits) grant(p, false, woken);
        return;
    case STEP_TIMED_WAIT:
    case STEP_POLL:
    case STEP_SIGNAL:
    case STEP_BROADCAST:
    case STEP_ONCE: return grant(p, edge->waits, woken);
    case STEP_LOCK:
    case STEP_READ_LOCK:
    case STEP_WAKE:
    case STEP_ACQUIRE:
        if (edge->waits) return;
        // falls through
    default: in_step = p, grant(p, edge->waits, woken);
    }
}

// Takes the steps that can be taken, and gives up the lock.
static void go_down(void) {
    u32 woken = 0;
    for (;;) {
        const struct node *node = &nodes[node_now];
        struct party *p = party_in_turn();
        if (node->kind == NODE_NEXT_EPOCH) begin_epoch(node);
        else if (in_step || (node->kind == NODE_END && !members) || (p && !p->has_step)) break;
        else if (!p) depart(LEFT_AT_DEAD_END, NULL, 0);
        else {
            const struct edge *edge = edge_of(p);
            node_now = edge->next;
            steps_taken++;
            real_steps += edge->operation != STEP_POLL;
            if (!edge->is_postponed) take_edge(p, edge, &woken);
        }
    }
    spin_unlock(&turns_lock);
    if (woken) ADD(rings, 1), use_bell(FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, woken);
}

static void leave_step(struct party *p, struct step step) {
    start_monitor();
    spin_lock(&turns_lock);
    p->step = step;
    p->has_step = true;
    p->grant = AWAITS;
    go_down();
}

// Returns once the thread may do the step. Gives `has_waited`.
static bool take_step(struct party *p, struct step step) {
    leave_step(p, step);
    u32 seen = AWAITS;
    if (LOAD(p->grant) != GRANTED && __atomic_compare_exchange_n(&p->grant, &seen, SLEEPS, false, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE))
        for (u32 heard; heard = LOAD(rings), LOAD(p->grant) != GRANTED;) use_bell(FUTEX_WAIT_BITSET_PRIVATE, heard, p->bell);
    return p->has_waited;
}

static void end_step(struct party *p) {
    if (__atomic_load_n(&in_step, __ATOMIC_RELAXED) != p) return;
    spin_lock(&turns_lock);
    in_step = NULL;
    go_down();
}

// So that the other threads get as far in each run.
static void wait_for_turn_to_exit(void) {
    for (u64 last = 0, idle = 0; party && idle < EXIT_PATIENCE; idle += 100, pause_for(100)) {
        spin_lock(&turns_lock);
        bool is_own = party_in_turn() == party;
        if (steps_taken != last) last = steps_taken, idle = 0;
        spin_unlock(&turns_lock);
        if (is_own) return;
    }
}

// Whether a thread waits for nothing but its turn.
static bool is_any_held_up(void) {
    bool is_any = false;
    EACH_PARTY(each, members) is_any |= each->has_step && !each->awaited;
    return is_any;
}

// The thread whose turn it is may be waiting for one that waits for its turn: through a pipe, or by spinning on
// a plain variable. That cannot be told from a long computation, and so there is a limit on both.
static void *watch_turns(void) {
    for (u64 last = 0, stalled = 0, blocked = 0;; pause_for(LOOK_AT_TURNS_EVERY)) {
        spin_lock(&turns_lock);
        if (!members) return spin_unlock(&turns_lock), NULL;
        struct party *late = in_step ?: party_in_turn();
        u32 operation = in_step ? in_step->step.operation : 0;
        bool is_locking = operation == STEP_LOCK || operation == STEP_READ_LOCK || operation == STEP_WAKE || operation == STEP_ACQUIRE;
        if (steps_taken != last || !late || LOAD(late->is_napping) || !(is_locking || is_any_held_up())) {
            last = steps_taken, stalled = blocked = 0;
        } else {
            stalled += LOOK_AT_TURNS_EVERY;
            blocked = state_of(LOAD(late->tid)) == 'S' ? blocked + LOOK_AT_TURNS_EVERY : 0;
        }
        if (is_locking && blocked > STUCK_AFTER) depart(LEFT_STUCK, late, 0);
        if (blocked > (u64)order->patience_if_blocked * 1000000) depart(LEFT_WAITING, NULL, order->patience_if_blocked);
        if (stalled > (u64)order->patience_if_running * 1000000) depart(LEFT_WAITING, NULL, order->patience_if_running);
        spin_unlock(&turns_lock);
    }
}

// Gives whether there is an order. canary has checked it.
static bool read_order(void) {
    int file = open_in_folder("order", O_RDONLY);
    if (file < 0) return false;
    order = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
    if (order == MAP_FAILED) run_out_of_memory();
    close(file);
    close(open_in_folder("departures", O_WRONLY | O_CREAT));
    nodes = (const struct node *)(order + 1);
    edges = (const struct edge *)(nodes + order->nodes);
    contexts = (const u64 *)(edges + order->edges);
    renumberings = (const u8 *)(contexts + order->contexts);
    return true;
}
