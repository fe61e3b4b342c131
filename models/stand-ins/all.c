// Stand-ins: simple bodies for functions of the standard libraries that are compiled ahead of time,
// or whose real code only obscures what they do. They are read by the analysis, and never run.
//
// One is named by the symbol of the function that it replaces, or by that function's plain name.
// After a plain name, `/N` asks for N parameters, and `<T>` for a first generic argument of that name.
// Fields are reached by byte offsets, which fit any type that the analysis knows an object by.

#include <stdbool.h>
#include <stddef.h>

// Declares the function under the name, and begins its definition.
#define STAND_IN(name, ...) __VA_ARGS__ __asm__(name); __VA_ARGS__
// Gives a second name to a stand-in.
#define ALSO(name, first, identifier) void identifier(void) __asm__(name) __attribute__((alias(first)))

#define AT(type, object, offset) (*(type *)((char *)(object) + (offset)))
#define POINTER(object, offset) AT(void *, object, offset)
#define WORD(object, offset) AT(size_t, object, offset)
#define ADD(place, amount) __atomic_fetch_add(&(place), amount, __ATOMIC_SEQ_CST)

// Calls the function in a slot of a C++ object's vtable.
#define VIRTUAL(object, slot) ((void (*)(void *))POINTER(POINTER(object, 0), 8 * (slot)))(object)

// These have models.
void *malloc(size_t);
void *calloc(size_t, size_t);
void *realloc(void *, size_t);
void free(void *);
size_t strlen(const char *);
int pthread_join(size_t, void **);
int lock(void *) __asm__("pthread_mutex_lock");
int unlock(void *) __asm__("pthread_mutex_unlock");
int pthread_cond_wait(void *, void *);
int pthread_cond_broadcast(void *);
int pthread_mutex_trylock(void *);
int timed_wait(void *condition, void *lock) __asm__("canary.timed_wait");
int sched_yield(void);
void leave_to_runs(void) __asm__("canary.leave_to_runs");
void begin_section(void) __asm__("canary.begin_section");
void end_section(void) __asm__("canary.end_section");
_Noreturn void give_up(void) __asm__("canary.give_up");
void spawn(size_t *handle, void *entry, void *argument) __asm__("canary.spawn");
void use(const void *) __asm__("canary.use");
_Noreturn void block(void) __asm__("canary.block");
_Noreturn void throw(void) __asm__("canary.throw");
void move(void *to, const void *from, size_t length) __asm__("canary.move");
void fill(void *to, char byte, size_t length) __asm__("canary.fill");
size_t search(const char *text, size_t length, const char *wanted, size_t count, size_t from, int how) __asm__("canary.search");
int anything(void) __asm__("canary.anything");
int memcmp(const void *, const void *, size_t);
int await_change(const void *word, unsigned old) __asm__("canary.await");

#include "tasks.c"
#include "atomics.c"
#include "boost.c"
#include "cxxabi.c"
#include "glib.c"
#include "libc.c"
#include "libcxx.c"
#include "libevent.c"
#include "libstdcxx.c"
#include "libuv.c"
#include "openmp.c"
#include "rust.c"
#include "strings.c"
#include "timers.c"
#include "users.c"
