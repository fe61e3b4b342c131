// libc++.

ALSO("std::__1::thread::join", "std::thread::join", libcxx_join);
ALSO("std::__1::thread::detach", "std::thread::detach", libcxx_detach);
ALSO("std::__1::condition_variable::wait/2", "std::condition_variable::wait/2", libcxx_wait);

int pthread_cond_timedwait(void *, void *, const void *);

STAND_IN("std::__1::condition_variable::__do_timed_wait", void libcxx_timed_wait(void *condition, void **guard, size_t deadline)) {
    pthread_cond_timedwait(condition, *guard, &deadline);
}


STAND_IN("std::__1::thread::~thread", void end_thread(size_t *thread)) {
    if (*thread) __builtin_unreachable();
}

STAND_IN("std::__1::__call_once", void call_once(size_t *state, void *argument, void (*routine)(void *))) {
    lock(state);
    if (!*state) {
        routine(argument);
        *state = ~0ul;
    }
    unlock(state);
}

// A count of owners is one less than there are.
#define OWNERS(counts) AT(long, counts, 8)

STAND_IN("std::__1::__shared_weak_count::__release_weak", void release_weak(void *counts)) {
    if (ADD(AT(long, counts, 16), -1) == 0) VIRTUAL(counts, 4);
}

STAND_IN("std::__1::__shared_weak_count::lock", void *lock_weak(void *counts)) {
    long owners = OWNERS(counts);
    if (owners == -1) return NULL;
    if (!__sync_bool_compare_and_swap(&OWNERS(counts), owners, owners + 1)) block();
    return counts;
}

STAND_IN("_ZNSt13exception_ptrC1ERKS_", void *copy_exception(void **to, void **from)) {
    *to = *from;
    return to;
}
ALSO("_ZNSt13exception_ptraSERKS_", "_ZNSt13exception_ptrC1ERKS_", assign_exception);

// The barrier's algorithm is a count of arrivals, and the place of the number that are expected.
STAND_IN("std::__1::__construct_barrier_algorithm_base", void *new_barrier(size_t *expected)) {
    void *barrier = calloc(2, 8);
    POINTER(barrier, 8) = expected;
    return barrier;
}

STAND_IN("std::__1::__arrive_barrier_algorithm_base", bool libcxx_arrive(void *barrier)) {
    if (ADD(WORD(barrier, 0), 1) + 1 != WORD(POINTER(barrier, 8), 0)) return false;
    WORD(barrier, 0) = 0;
    return true;
}

// The state that a promise shares with its futures. Slot 2 of its vtable ends it, and slot 3 runs it.
#define FAILURE(state) POINTER(state, 16)
#define MUTEX(state) ((char *)(state) + 24)
#define FLAGS(state) AT(unsigned, state, 112)
enum { CONSTRUCTED = 1, READY = 4, DEFERRED = 8 };

STAND_IN("std::__1::__assoc_sub_state::__sub_wait", void wait_locked(void *state, void *guard)) {
    if (FLAGS(state) & READY) return;
    if (!(FLAGS(state) & DEFERRED)) block();
    FLAGS(state) &= ~DEFERRED;
    unlock(MUTEX(state));
    AT(bool, guard, 8) = false;
    VIRTUAL(state, 3);
}

STAND_IN("std::__1::__assoc_sub_state::wait", void wait_for_state(void *state)) {
    void *guard[2];
    lock(MUTEX(state));
    wait_locked(state, guard);
    unlock(MUTEX(state));
}

STAND_IN("std::__1::__assoc_sub_state::copy", void wait_or_throw(void *state)) {
    wait_for_state(state);
    if (FAILURE(state)) rethrow_exception(&FAILURE(state));
}

STAND_IN("std::__1::__assoc_sub_state::set_value", void set_value(void *state)) {
    lock(MUTEX(state));
    FLAGS(state) |= CONSTRUCTED | READY;
    unlock(MUTEX(state));
}
ALSO("std::__1::__assoc_sub_state::__make_ready", "std::__1::__assoc_sub_state::set_value", make_ready);

STAND_IN("std::__1::__assoc_sub_state::set_exception", void set_exception(void *state, void **exception)) {
    FAILURE(state) = *exception;
    set_value(state);
}

STAND_IN("std::__1::__assoc_sub_state::__on_zero_shared", void end_state(void *state)) {}

// `promise<void>` and `future<void>`. Each is a pointer to its state.
static void *const state_vtable[] __asm__("canary.state") = {NULL, NULL, end_state};

STAND_IN("_ZNSt3__17promiseIvEC1Ev", void new_promise(void **promise)) {
    *promise = calloc(1, 120);
    POINTER(*promise, 0) = (void *)state_vtable;
}

STAND_IN("_ZNSt3__16futureIvEC1EPNS_17__assoc_sub_stateE", void new_future(void **future, void *state)) {
    ADD(OWNERS(state), 1);
    *future = state;
}

STAND_IN("_ZNSt3__16futureIvED1Ev", void end_future(void **future)) {
    if (*future && ADD(OWNERS(*future), -1) == 0) VIRTUAL(*future, 2);
}
ALSO("_ZNSt3__113shared_futureIvED1Ev", "_ZNSt3__16futureIvED1Ev", end_shared_future);

STAND_IN("_ZNSt3__16futureIvE3getEv", void get_future(void **future)) {
    wait_or_throw(*future);
    *future = NULL;
}

STAND_IN("_ZNSt3__17promiseIvE10get_futureEv", void future_of(void **future, void **promise)) {
    new_future(future, *promise);
}

STAND_IN("_ZNSt3__17promiseIvE9set_valueEv", void keep_promise(void **promise)) { set_value(*promise); }

STAND_IN("_ZNSt3__17promiseIvE13set_exceptionESt13exception_ptr", void fail_promise(void **promise, void **exception)) {
    set_exception(*promise, exception);
}

// A hash table keeps its one bucket.
STAND_IN("std::__1::__hash_table::__rehash", void rehash(void *table)) {
    if (WORD(table, 8)) return;
    POINTER(table, 0) = calloc(1, 8);
    WORD(table, 8) = 1;
}
