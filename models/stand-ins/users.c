// What a call becomes whose model starts, submits, drains, guards, retains or drops. `src/input/lowering.rs` passes
// the arguments that the model names, and last the result.

void lock_for_caller(void *) __asm__("canary.lock");
void read_for_caller(void *) __asm__("canary.read_first");

// What is known of a pool or a counted object, whose own bytes are not to be touched.
struct record {
    void *key;
    struct record *next;
    struct group tasks;
    // One thread at a time waits for those, since it takes them off the list.
    size_t draining;
    // The references beyond the first.
    size_t more;
};

static struct record *records __asm__("canary.records");

static struct record *record_of(void *key) {
    leave_to_runs();
    for (;;) {
        struct record *first = LOAD(records);
        for (struct record *each = first; each; each = each->next)
            if (__atomic_load_n(&each->key, __ATOMIC_RELAXED) == key) return each;
        struct record *fresh = calloc(1, sizeof *fresh);
        fresh->key = key;
        fresh->next = first;
        if (__atomic_compare_exchange_n(&records, &first, fresh, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) return fresh;
    }
}

STAND_IN("canary.start", size_t start(void *entry, void *argument)) {
    size_t thread;
    spawn(&thread, entry, argument);
    return thread;
}

STAND_IN("canary.submit", void *submit(void *pool, void *entry, void *argument, void *result)) {
    start_task(&record_of(pool)->tasks, entry, argument, NULL);
    return result;
}

STAND_IN("canary.drain", void *drain(void *pool, void *result)) {
    struct record *record = record_of(pool);
    lock(&record->draining);
    await_tasks(&record->tasks);
    unlock(&record->draining);
    return result;
}

STAND_IN("canary.guard", void *guard(void **guard, void *lock, void *result)) {
    lock_for_caller(*guard = lock);
    return result;
}

STAND_IN("canary.shared_guard", void *shared_guard(void **guard, void *lock, void *result)) {
    read_for_caller(*guard = lock);
    return result;
}

STAND_IN("canary.end_guard", void *end_guard(void **guard, void *result)) {
    unlock(*guard);
    return result;
}

STAND_IN("canary.retain", void *retain(void *object, void *result)) {
    if (!object) return result;
    use(object);
    __atomic_fetch_add(&record_of(object)->more, 1, __ATOMIC_RELAXED);
    return result;
}

STAND_IN("canary.drop", void *drop(void *object, void *result)) {
    if (!object) return result;
    use(object);
    struct record *record = record_of(object);
    if (__atomic_fetch_sub(&record->more, 1, __ATOMIC_ACQ_REL) == 0) {
        // No key is the address of a record.
        __atomic_store_n(&record->key, record, __ATOMIC_RELAXED);
        free(object);
    }
    return result;
}
