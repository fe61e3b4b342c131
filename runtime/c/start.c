// The start of the process, forks, and its end.

// How long the threads that are still running get once the process exits.
#define LINGER_PATIENCE 5000
#define LINGER_BOUND 50000

// The child has one thread, and a trace of its own that starts with the sites of its parent.
static void after_fork(void) {
    int saved = errno;
    struct trace *old = trace, *new = open_trace();
    u32 thread_total = thread_count();
    memcpy(new->header.modules, old->header.modules, module_count * sizeof *old->header.modules);
    memcpy(new->header.spawns, old->header.spawns, thread_total * sizeof *old->header.spawns);
    memcpy(new->sites, old->sites, site_count * sizeof *old->sites);
    new->header.sites = site_count;
    new->header.threads = thread_total;
    trace = new;
    munmap(old, trace_size());
    EACH_THREAD(t) t->is_gone = t != self;
    if (self != &nobody) {
        self->tid = gettid();
        self->overtaken = NULL;
        memset(self->events, 0, sizeof self->events);
    }
    if (quarantine.lock) quarantine.count = quarantine.bytes = 0;
    sites_lock = holds_lock = faults_lock = quarantine.lock = has_monitor = false;
    holders = 0;
    errno = saved;
}

static void start(int count, char **words, char **environment) {
    (void)count, (void)words;
    static const char variable[] = "CANARY_RUN=";
    for (; *environment; environment++)
        if (strncmp(*environment, variable, strlen(variable)) == 0)
            snprintf(folder, sizeof folder, "%s", *environment + strlen(variable));
    if (read_order()) return start_in_order(), (void)(errno = 0);
    started_at = now();
    read_plan();
    trace = open_trace();
    trace->header.threads = 1;
    set_up_shadow();
    set_up_sites();
    set_up_faults();
    adopt_thread();
    pthread_atfork(NULL, NULL, after_fork);
    errno = 0;
}

// This runs before the constructors of the program and of its libraries.
__attribute__((section(".preinit_array"), used)) static void (*const starter)(int, char **, char **) = start;

// A thread that nobody waits for is mostly cut off by the exit, before it gets to its fault. Here
// the exiting thread is slow instead, after the program's own destructors.
__attribute__((destructor(101))) static void linger(void) {
    if (order) return wait_for_turn_to_exit();
    struct thread *t = thread_count() > 2 ? enter() : NULL;
    if (!t) return;
    make_way(t, ENDS_PROCESS, LINGER_PATIENCE, LINGER_BOUND);
    while (LOAD(is_stopping)) pause_for(10000);
    leave(t);
}
