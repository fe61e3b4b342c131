// What clang calls for OpenMP's directives. A team has two threads, unless the program asks for a number.
// A region inside another has one. A region that shares more than 24 variables is not run, and draws a warning.

int pthread_barrier_init(void *, const void *, unsigned);
int pthread_barrier_wait(void *);
int pthread_spin_lock(void *);
int pthread_spin_trylock(void *);
int pthread_spin_unlock(void *);

#define EACH_WORD(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11) \
    f(12) f(13) f(14) f(15) f(16) f(17) f(18) f(19) f(20) f(21) f(22) f(23)
#define FIELD(n) void *word##n;
#define PARAMETER(n) , void *
#define PASSED(n) , team->word##n
#define TAKEN(n) if (count > n) team.word##n = __builtin_va_arg(list, void *);

struct team {
    void (*region)(int *, int * EACH_WORD(PARAMETER));
    int size, numbered;
    size_t barrier[4];
    void *copied;
    EACH_WORD(FIELD)
};
struct member { struct team *team; int number; bool is_task; };

static int omp_usual __asm__("canary.omp_usual") = 2;
static _Thread_local int omp_asked __asm__("canary.omp_asked"), omp_alone __asm__("canary.omp_alone");
static _Thread_local struct member *omp_self __asm__("canary.omp_self");
// The iterations that a thread has yet to be given.
static _Thread_local long omp_first __asm__("canary.omp_first"), omp_last __asm__("canary.omp_last");
static _Thread_local int omp_ends __asm__("canary.omp_ends");

// The tasks that this thread has started.
static _Thread_local struct group omp_tasks __asm__("canary.omp_tasks");

// Tasks with one number never overlap, and programs rely on that. So each task has a number that no other has.
STAND_IN("canary.omp_task_number", int omp_task_number(void)) {
    if (!omp_self->number) omp_self->number = omp_self->team->size + __atomic_fetch_add(&omp_self->team->numbered, 1, __ATOMIC_RELAXED);
    return omp_self->number;
}

STAND_IN("omp_get_thread_num", int omp_number(void)) {
    return !omp_self || omp_alone ? 0 : omp_self->is_task ? omp_task_number() : omp_self->number;
}

STAND_IN("omp_get_num_threads", int omp_size(void)) { return omp_self && !omp_alone ? omp_self->team->size : 1; }
STAND_IN("omp_get_max_threads", int omp_most(void)) { return omp_usual; }
STAND_IN("omp_get_num_procs", int omp_processors(void)) { return 2; }
STAND_IN("omp_in_parallel", int omp_inside(void)) { return omp_self && omp_self->team->size > 1; }
STAND_IN("omp_set_num_threads", void omp_set_size(int size)) { omp_usual = size; }
STAND_IN("omp_set_dynamic", void omp_set_dynamic_teams(int is_on)) {}
STAND_IN("__kmpc_global_thread_num", int omp_global_number(void *at)) { return 0; }
STAND_IN("__kmpc_push_num_threads", void omp_ask(void *at, int self, int size)) { omp_asked = size; }
STAND_IN("__kmpc_push_proc_bind", void omp_bind(void *at, int self, int how)) {}
STAND_IN("__kmpc_serialized_parallel", void omp_begin_alone(void *at, int self)) { omp_alone++; }
STAND_IN("__kmpc_end_serialized_parallel", void omp_end_alone(void *at, int self)) { omp_alone--; }

// The one call that may pass more arguments than its callee takes.
STAND_IN("canary.call_with_words", void omp_enter(struct team *team, int number)) {
    team->region(&number, &number EACH_WORD(PASSED));
}

STAND_IN("canary.omp_member", void *omp_member(struct member *self)) {
    omp_self = self;
    omp_enter(self->team, self->number);
    await_tasks(&omp_tasks);
    return NULL;
}

STAND_IN("canary.omp_start", void omp_start(struct team *team, int number)) {
    struct member member = {team, number};
    size_t thread;
    if (number == 0) {
        omp_member(&member);
        omp_self = NULL;
        return;
    }
    spawn(&thread, omp_member, &member);
    omp_start(team, number - 1);
    pthread_join(thread, NULL);
}

STAND_IN("__kmpc_fork_call", void omp_fork(void *at, int count, void *region, ...)) {
    struct team team;
    __builtin_va_list list;
    if (count > 24) return;
    team.region = region;
    team.numbered = 0;
    team.size = omp_asked > 0 ? omp_asked : omp_usual;
    omp_asked = 0;
    __builtin_va_start(list, region);
    EACH_WORD(TAKEN)
    __builtin_va_end(list);
    if (omp_self) {
        omp_alone++;
        omp_enter(&team, 0);
        omp_alone--;
        return;
    }
    pthread_barrier_init(team.barrier, NULL, team.size);
    omp_start(&team, team.size - 1);
}

STAND_IN("__kmpc_barrier", void omp_barrier(void *at, int self)) {
    await_tasks(&omp_tasks);
    if (omp_size() > 1) pthread_barrier_wait(omp_self->team->barrier);
}

STAND_IN("__kmpc_flush", void omp_flush(void *at)) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
STAND_IN("__kmpc_master", int omp_is_first(void *at, int self)) { return omp_number() == 0; }
ALSO("__kmpc_single", "__kmpc_master", omp_single);
STAND_IN("__kmpc_masked", int omp_is_chosen(void *at, int self, int chosen)) { return omp_number() == chosen; }
STAND_IN("__kmpc_end_master", void omp_nothing(void *at, int self)) {}
ALSO("__kmpc_end_single", "__kmpc_end_master", omp_end_single);
ALSO("__kmpc_end_masked", "__kmpc_end_master", omp_end_masked);
ALSO("__kmpc_for_static_fini", "__kmpc_end_master", omp_end_static);
ALSO("__kmpc_dispatch_deinit", "__kmpc_end_master", omp_end_dispatch);

STAND_IN("__kmpc_copyprivate", void omp_copy(void *at, int self, size_t size, void *own, void (*copy)(void *, void *), int has_run)) {
    if (omp_size() == 1) return;
    if (has_run) omp_self->team->copied = own;
    omp_barrier(at, self);
    if (!has_run) copy(own, omp_self->team->copied);
    omp_barrier(at, self);
}

STAND_IN("__kmpc_critical", void omp_critical(void *at, int self, void *name)) { pthread_spin_lock(name); }
STAND_IN("__kmpc_critical_with_hint", void omp_hinted(void *at, int self, void *name, int hint)) { pthread_spin_lock(name); }
STAND_IN("__kmpc_end_critical", void omp_end_critical(void *at, int self, void *name)) { pthread_spin_unlock(name); }
ALSO("__kmpc_end_reduce_nowait", "__kmpc_end_critical", omp_end_reduce_nowait);

// With 1, each thread adds its own part to the whole.
STAND_IN("__kmpc_reduce", int omp_reduce(void *at, int self, int count, size_t size, void *own, void *add, void *name)) {
    pthread_spin_lock(name);
    return 1;
}
ALSO("__kmpc_reduce_nowait", "__kmpc_reduce", omp_reduce_nowait);

STAND_IN("__kmpc_end_reduce", void omp_end_reduce(void *at, int self, void *name)) {
    pthread_spin_unlock(name);
    omp_barrier(at, self);
}

STAND_IN("omp_init_lock", void omp_make_lock(int *word)) { *word = 0; }
STAND_IN("omp_destroy_lock", void omp_end_lock(void *word)) { use(word); }
STAND_IN("omp_set_lock", void omp_lock(void *word)) { pthread_spin_lock(word); }
STAND_IN("omp_unset_lock", void omp_unlock(void *word)) { pthread_spin_unlock(word); }
STAND_IN("omp_test_lock", int omp_try_lock(void *word)) { return pthread_spin_trylock(word) == 0; }
ALSO("omp_init_nest_lock", "omp_init_lock", omp_make_nested);
ALSO("omp_destroy_nest_lock", "omp_destroy_lock", omp_end_nested);
ALSO("omp_unset_nest_lock", "omp_unset_lock", omp_unlock_nested);
STAND_IN("omp_set_nest_lock", void omp_lock_nested(void *word)) { pthread_spin_lock(word); }
STAND_IN("omp_test_nest_lock", int omp_try_nested(void *word)) { return pthread_spin_trylock(word) == 0; }

// The ordered blocks of a loop exclude each other. Their order is not kept.
static int omp_in_order __asm__("canary.omp_in_order");
STAND_IN("__kmpc_ordered", void omp_begin_ordered(void *at, int self)) { pthread_spin_lock(&omp_in_order); }
STAND_IN("__kmpc_end_ordered", void omp_end_ordered(void *at, int self)) { pthread_spin_unlock(&omp_in_order); }

// A task is a pointer to what it shares, and the function that runs it. It ends only once its own tasks have, so
// `taskwait` and `taskgroup` both wait for all descendants.
STAND_IN("__kmpc_omp_task_alloc", void *omp_new_task(void *at, int self, int flags, size_t size, size_t shared, void *run)) {
    void *task = malloc(size);
    POINTER(task, 0) = malloc(shared);
    POINTER(task, 8) = run;
    AT(int, task, 16) = 0;
    return task;
}

static void omp_run_now(void *task) { ((int (*)(int, void *))POINTER(task, 8))(0, task); }

STAND_IN("canary.omp_task", void omp_run_task(struct team *team, void *task)) {
    struct member member = {team, 0, true};
    omp_self = &member;
    omp_run_now(task);
    await_tasks(&omp_tasks);
}

// An untied task gives itself back at each of its parts, and then has a part other than zero.
STAND_IN("__kmpc_omp_task", int omp_start_task(void *at, int self, void *task)) {
    if (omp_size() > 1 && !AT(int, task, 16)) start_task(&omp_tasks, omp_run_task, omp_self->team, task);
    else omp_run_now(task);
    return 0;
}

STAND_IN("__kmpc_omp_taskwait", int omp_await_tasks(void *at, int self)) {
    await_tasks(&omp_tasks);
    return 0;
}
ALSO("__kmpc_end_taskgroup", "__kmpc_omp_taskwait", omp_end_group);
ALSO("__kmpc_omp_wait_deps", "__kmpc_omp_taskwait", omp_await_some);
ALSO("__kmpc_omp_taskwait_deps_51", "__kmpc_omp_taskwait", omp_await_some_51);

// One with dependences waits for all earlier tasks, whatever they depend on.
STAND_IN("__kmpc_omp_task_with_deps", int omp_start_dependent(void *at, int self, void *task)) {
    await_tasks(&omp_tasks);
    return omp_start_task(at, self, task);
}

// The task has the bounds of the whole loop, and is not split.
STAND_IN("__kmpc_taskloop", void omp_task_loop(void *at, int self, void *task)) { omp_run_now(task); }

ALSO("__kmpc_taskgroup", "__kmpc_end_master", omp_begin_group);
ALSO("__kmpc_omp_taskyield", "__kmpc_end_master", omp_yield);
ALSO("__kmpc_omp_task_begin_if0", "__kmpc_end_master", omp_begin_undeferred);
ALSO("__kmpc_omp_task_complete_if0", "__kmpc_end_master", omp_end_undeferred);

// clang counts every loop from zero by one. Each thread gets one stretch of it, whatever the schedule,
// except that chunks of a static schedule go round in turn, as the standard promises.
#define LOOPS(suffix, type)                                                                                   \
    STAND_IN("__kmpc_for_static_init_" #suffix, void omp_split_##suffix(void *at, int self, int schedule,     \
             int *ends, type *first, type *last, type *stride, type step, type chunk)) {                      \
        type count = *last + 1, size = omp_size(), number = omp_number();                                     \
        type length = (schedule & 0xffff) == 33 ? chunk : (count + size - 1) / size;                          \
        *ends = (count - 1) / length % size == number;                                                        \
        *first = number * length;                                                                             \
        *last = *first + length - 1;                                                                          \
        *stride = size * length;                                                                              \
    }                                                                                                         \
    STAND_IN("__kmpc_dispatch_init_" #suffix, void omp_share_##suffix(void *at, int self, int schedule,       \
             type first, type last, type step, type chunk)) {                                                 \
        long length = ((long)last + omp_size()) / omp_size();                                                 \
        omp_first = omp_number() * length;                                                                    \
        omp_ends = omp_first + length > (long)last;                                                           \
        omp_last = omp_ends ? (long)last : omp_first + length - 1;                                            \
    }                                                                                                         \
    STAND_IN("__kmpc_dispatch_next_" #suffix, int omp_next_##suffix(void *at, int self, int *ends,            \
             type *first, type *last, type *stride)) {                                                        \
        if (omp_first > omp_last) return 0;                                                                   \
        *ends = omp_ends, *first = omp_first, *last = omp_last, *stride = 1;                                  \
        omp_first = omp_last + 1;                                                                             \
        return 1;                                                                                             \
    }
LOOPS(4, int)
LOOPS(4u, unsigned)
LOOPS(8, long)
LOOPS(8u, unsigned long)
