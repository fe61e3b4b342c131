// Locks, condition variables, semaphores and barriers. The twin's code calls a hook on each side of
// whatever has a model of one. Only the waits of the C library are replaced, since C++ makes those
// from its own library.

// The bytes of a destroyed object. While they stay the same, nothing has made a new one there.
// If destroying it has not changed them, that cannot be told, and the destruction does not count.
static u64 look_of(u64 object) {
    u64 hash = 1;
    for (u64 at = object & ~7ul; at < object + 40 && at / 4096 == object / 4096; at += 8) hash = mix(hash, *(u64 *)at);
    return hash;
}

// What each operation on such an object does first.
static void approach_object(struct thread *t, u32 site, u64 object, u32 kind, struct caller caller) {
    if (!approach(t, site, &(struct access){object, 4, UNKNOWN, kind, caller}, true)) return;
    u64 write = cells_of(object)->write;
    if (OP(kind) != OP_LOCK || !is_others(t, write) || OP(kind_of(site_in(write))) != OP_DESTROY) return;
    struct deed source = deed_of(threads[thread_in(write)], PART_SOURCE, site_in(write));
    if (*remains_of(object) == look_of(object))
        report(FAULT_USE_AFTER_DESTROY, 2, (struct deed[]){source, deed_of(t, PART_SINK, site)});
}

static void await(struct thread *t, u32 site, u64 object) {
    // A program that has started no thread can hang too, but not on a lock that it does not hold.
    bool may_hang = OP(kind_of(site)) != OP_LOCK;
    for (u32 i = 0; i < t->lock_count; i++) may_hang |= t->locks[i].lock == object;
    if (may_hang) start_monitor();
    t->awaited = object;
    STORE(t->wait_site, site);
    tick(t, 0);
}

static void have_locked(struct thread *t, u32 site, u64 lock) {
    note_sync(t, site, lock, UNKNOWN);
    if (t->lock_count < COUNT(t->locks))
        t->locks[t->lock_count++] = (struct held_lock){lock, site, kind_of(site) & IS_SHARED};
    t->polls++;
}

static bool drop_lock(struct thread *t, u64 lock) {
    for (u32 i = t->lock_count; i-- > 0;) {
        if (t->locks[i].lock != lock) continue;
        memmove(&t->locks[i], &t->locks[i + 1], (--t->lock_count - i) * sizeof *t->locks);
        return true;
    }
    return false;
}

static void unlock(struct thread *t, u64 lock, struct caller caller) {
    u32 site = whole_site(t, caller, OP_UNLOCK);
    approach_object(t, site, lock, OP_UNLOCK, caller);
    if (drop_lock(t, lock)) return note_sync(t, site, lock, UNKNOWN);
    // Another thread has locked it.
    EACH_THREAD(other)
        for (u32 i = 0; i < other->lock_count; i++)
            if (other->locks[i].lock == lock) other->locks[i].lock = 0;
}

// A semaphore or a barrier orders threads as an atomic counter does. Once the call has returned,
// another thread may have freed it, and so the read after it is only remembered.
static void count_on(struct thread *t, u32 op, u64 object, struct caller caller) {
    u32 kind = op | IS_ATOMIC | 4 << SIZE_SHIFT, site = whole_site(t, caller, kind);
    if (op == OP_READ || approach(t, site, &(struct access){object, 4, UNKNOWN, kind, caller}, true))
        remember(t, site, object, kind, UNKNOWN);
    new_epoch(t);
}

// The function may have a body with hooks of its own, and then the thread stays busy until
// the hook after the call. For `OP_WAIT` the object is the lock that the wait gives up.
void canary_before(u64 object, u32 kind) {
    struct thread *t = enter();
    if (!t) {
        if (self != &nobody && kind & HAS_HOOKS) self->busy++;
        return;
    }
    struct caller caller = CALLER;
    t->call_site = OP(kind) == OP_UNLOCK ? 0 : whole_site(t, caller, kind);
    switch (OP(kind)) {
    case OP_UNLOCK:
    case OP_WAIT: unlock(t, object, caller); break;
    case OP_POST:
    case OP_PASS: count_on(t, OP_UPDATE, object, caller); break;
    default: approach_object(t, t->call_site, object, kind, caller);
    }
    bool may_block = OP(kind) == OP_LOCK || OP(kind) == OP_WAIT || OP(kind) == OP_PASS;
    if (may_block && !(kind & IS_TRY)) await(t, t->call_site, object);
    if (OP(kind) == OP_DESTROY) *remains_of(object) = look_of(object);
    if (!(kind & HAS_HOOKS)) leave(t);
}

void canary_after(u64 object, u32 kind, u64 has_succeeded) {
    struct thread *t = kind & HAS_HOOKS ? self : enter();
    if (!t || t == &nobody || !t->busy) return;
    if (t->busy > 1) return (void)t->busy--;
    struct caller caller = CALLER;
    STORE(t->wait_site, 0);
    if (OP(kind) == OP_LOCK && has_succeeded) {
        // The lock may have been freed while the thread waited for it.
        if (*poison_of(object) & ~WATCHED) examine(t, t->call_site, &(struct access){object, 4, UNKNOWN, kind, caller});
        have_locked(t, t->call_site, object);
    } else if (OP(kind) == OP_LOCK) {
        t->polls++;
    } else if (OP(kind) == OP_WAIT) {
        have_locked(t, whole_site(t, caller, OP_LOCK), object);
    } else if (OP(kind) == OP_PASS && has_succeeded) {
        count_on(t, OP_READ, object, caller);
    } else if (OP(kind) == OP_DESTROY && has_succeeded && *remains_of(object) != look_of(object)) {
        note_sync(t, t->call_site, object, 4);
        cells_of(object)->write = cell_of(t, t->call_site) | NOTED;
        *remains_of(object) = look_of(object);
        doom(t, object, 1, ANY_HOLD, FAULT_USE_AFTER_DESTROY, caller, kind);
    } else if (OP(kind) == OP_INIT) {
        cells_of(object)->write = 0;
    } else if (OP(kind) == OP_UNLOCK) {
        settle(t);
    }
    leave(t);
}

static u64 begin_sleep(u64 micros);
static void end_timed_wait(u64 began, bool has_timed_out, struct caller caller);
static u64 micros_until(const struct timespec *time);

static u64 begin_wait(void *condition, void *mutex, const struct timespec *deadline, struct caller caller) {
    struct thread *t = enter();
    if (!t) return 0;
    u32 site = whole_site(t, caller, OP_WAIT);
    approach(t, site, &(struct access){(u64)condition, 4, UNKNOWN, OP_WAIT, caller}, false);
    unlock(t, (u64)mutex, caller);
    if (!deadline) await(t, site, (u64)condition);
    leave(t);
    return deadline ? begin_sleep(micros_until(deadline)) : 0;
}

// To hold a thread that has woken, it gives the mutex up again. That is as if it had woken later.
static void end_wait(void *mutex, u64 began, bool has_timed_out, struct caller caller) {
    if (began) end_timed_wait(began, has_timed_out, caller);
    struct thread *t = enter();
    if (!t) return;
    STORE(t->wait_site, 0);
    u32 site = whole_site(t, caller, OP_LOCK);
    bool is_unlocked = site_states[site].point && pthread_mutex_unlock(mutex) == 0;
    approach_object(t, site, (u64)mutex, OP_LOCK, caller);
    if (is_unlocked) {
        await(t, site, (u64)mutex);
        pthread_mutex_lock(mutex);
        STORE(t->wait_site, 0);
    }
    have_locked(t, site, (u64)mutex);
    leave(t);
}

static u64 micros_for(const struct timespec *deadline) { return deadline ? micros_until(deadline) : UNKNOWN; }

#define WAIT(name, deadline, timed_out, ...)                        \
    if (free_party())                                               \
        return wait_in_turn(party, condition, mutex, micros_for(deadline)) ? timed_out : 0; \
    u64 began = begin_wait(condition, mutex, deadline, CALLER);     \
    int result = REAL(name)(condition, mutex, ##__VA_ARGS__);       \
    end_wait(mutex, began, result == timed_out, CALLER);            \
    return result

REPLACES int pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex) {
    WAIT(pthread_cond_wait, NULL, ETIMEDOUT);
}

REPLACES int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex, const struct timespec *time) {
    WAIT(pthread_cond_timedwait, time, ETIMEDOUT, time);
}

REPLACES int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock, const struct timespec *time) {
    WAIT(pthread_cond_clockwait, time, ETIMEDOUT, clock, time);
}

// In glibc, a `mtx_t` is a `pthread_mutex_t`.
REPLACES int cnd_wait(cnd_t *condition, mtx_t *mutex) { WAIT(cnd_wait, NULL, thrd_timedout); }

REPLACES int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const struct timespec *time) {
    WAIT(cnd_timedwait, time, thrd_timedout, time);
}
