// Atomics that are wider than a register. As in libatomic they take a lock, which here is the same for all.

static char wide_lock[40] __asm__("canary.wide_lock");

STAND_IN("canary.begin_wide", void begin_wide(void)) { lock(wide_lock); }
STAND_IN("canary.end_wide", void end_wide(void)) { unlock(wide_lock); }

STAND_IN("__atomic_load", void wide_load(size_t size, void *object, void *result)) {
    lock(wide_lock);
    __builtin_memcpy(result, object, size);
    unlock(wide_lock);
}

STAND_IN("__atomic_store", void wide_store(size_t size, void *object, void *value)) { wide_load(size, value, object); }

STAND_IN("__atomic_exchange", void wide_exchange(size_t size, void *object, void *value, void *result)) {
    char *new = __builtin_alloca(size);
    __builtin_memcpy(new, value, size);
    lock(wide_lock);
    __builtin_memcpy(result, object, size);
    __builtin_memcpy(object, new, size);
    unlock(wide_lock);
}

STAND_IN("__atomic_compare_exchange", bool wide_compare_exchange(size_t size, void *object, void *expected, void *value)) {
    lock(wide_lock);
    bool is_same = size == 16 ? (WORD(object, 0) == WORD(expected, 0)) & (WORD(object, 8) == WORD(expected, 8))
                              : memcmp(object, expected, size) == 0;
    if (is_same) __builtin_memcpy(object, value, size);
    else __builtin_memcpy(expected, object, size);
    unlock(wide_lock);
    return is_same;
}
