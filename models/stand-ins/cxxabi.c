// Exceptions and local statics, as the Itanium C++ ABI has them. An exception is never freed, and
// its type is kept in the word before it.

static _Thread_local void *thrown __asm__("canary.thrown");

_Noreturn void __cxa_throw(void *exception, void *type, void *destructor) {
    POINTER(exception, -8) = type;
    thrown = exception;
    throw();
}

_Noreturn void __cxa_rethrow(void) { throw(); }
void *__cxa_begin_catch(void *ignored) { return thrown; }
void *__cxa_get_exception_ptr(void *ignored) { return thrown; }

STAND_IN("std::current_exception", void current_exception(void **result)) { *result = thrown; }

STAND_IN("std::rethrow_exception", _Noreturn void rethrow_exception(void **exception)) {
    thrown = *exception;
    throw();
}

// The type information of a class with one base is its vtable, its name and that base.
extern void *const one_base[] __asm__("_ZTVN10__cxxabiv120__si_class_type_infoE");

#define BASE_OF(type) ((type) && POINTER(type, 0) == one_base + 2 ? POINTER(type, 16) : NULL)

// A thread that exits unwinds with no exception, and only a handler of anything catches that.
STAND_IN("canary.catches", int catches(void *handled)) {
    if (!thrown) return 0;
    void *type = POINTER(thrown, -8), *parent = BASE_OF(type), *second = BASE_OF(parent);
    void *third = BASE_OF(second), *fourth = BASE_OF(third);
    return (handled == type) | (handled == parent) | (handled == second) | (handled == third) | (handled == fourth);
}

extern void *const no_base[] __asm__("_ZTVN10__cxxabiv117__class_type_infoE");

// The word before a vtable's functions leads to the type. A cast fails if that has a chain of single
// bases, none of which is wanted. Any other is taken to succeed, at the same address.
void *__dynamic_cast(void *object, void *from, void *wanted) {
    void *type = POINTER(POINTER(object, 0), -8);
    while (type != wanted && POINTER(type, 0) == one_base + 2) type = POINTER(type, 16);
    return type != wanted && POINTER(type, 0) == no_base + 2 ? NULL : object;
}

#define EXCEPTION(name, base) const void *const _ZTI##name[] = {one_base + 2, NULL, _ZTI##base}

const void *const _ZTISt9exception[2];
EXCEPTION(St9bad_alloc, St9exception);
EXCEPTION(St11logic_error, St9exception);
EXCEPTION(St12domain_error, St11logic_error);
EXCEPTION(St12length_error, St11logic_error);
EXCEPTION(St12out_of_range, St11logic_error);
EXCEPTION(St16invalid_argument, St11logic_error);
EXCEPTION(St13runtime_error, St9exception);
EXCEPTION(St11range_error, St13runtime_error);
EXCEPTION(St14overflow_error, St13runtime_error);
EXCEPTION(St15underflow_error, St13runtime_error);
EXCEPTION(St12system_error, St13runtime_error);
EXCEPTION(NSt3__112system_errorE, St13runtime_error);

int __cxa_guard_acquire(char *guard) {
    lock(guard);
    if (!*guard) return 1;
    unlock(guard);
    return 0;
}

void __cxa_guard_release(char *guard) {
    *guard = 1;
    unlock(guard);
}

void __cxa_guard_abort(char *guard) { unlock(guard); }
