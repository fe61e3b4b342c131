// What clang calls for OpenMP's directives. A team has two threads, unless the program asks for a number.
// A region inside another has one. Tasks have no stand-in, so a program that makes one draws a warning.
// So does a region that shares more than 24 variables, which is not run.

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
    int size;
    size_t barrier[4];
    void *copied;
    EACH_WORD(FIELD)
};
struct member { struct team *team; int number; };

static int omp_usual __asm__("canary.omp_usual") = 2;
static _Thread_local int omp_asked __asm__("canary.omp_asked"), omp_alone __asm__("canary.omp_alone");
static _Thread_local struct member *omp_self __asm__("canary.omp_self");
// The iterations that a thread has yet to be given.
static _Thread_local long omp_first __asm__("canary.omp_first"), omp_last __asm__("canary.omp_last");
static _Thread_local int omp_ends __asm__("canary.omp_ends");

STAND_IN("omp_get_thread_num", int omp_number(void)) { return omp_self && !omp_alone ? omp_self->number : 0; }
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
