// The state that the files of the runtime share.

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <linux/close_range.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;

#include "format.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define ADD(place, value) __atomic_fetch_add(&(place), value, __ATOMIC_SEQ_CST)
#define OP(kind) ((kind) & OP_MASK)
#define SLOW __attribute__((noinline))
#define REPLACES __attribute__((weak))

// The function of the C library that one of ours takes the place of.
#define REAL(name)                                                      \
    ({                                                                  \
        static __typeof__(name) *real;                                  \
        if (!real) real = (__typeof__(name) *)next_definition(#name);   \
        real;                                                           \
    })

// Where a hook was called from.
struct caller {
    u64 pc;
    u64 *frame;
};
#define CALLER ((struct caller){(u64)__builtin_return_address(0), *(u64 **)__builtin_frame_address(0)})

// What a thread is about to do.
struct access {
    u64 address, size, value;
    u32 kind;
    struct caller caller;
};

struct hold {
    bool is_on, is_released, leads;
    u32 target;
    // Of the held threads, the one with the highest turn is let go first.
    u64 turn;
    // Other threads that touch this memory meet the held one. The size is zero if there is none.
    u64 address, size;
    u32 kind, site;
    // What another thread has done to that memory meanwhile, if the access is now a fault.
    u32 fault;
    struct deed source;
};

struct held_lock {
    u64 lock;
    u32 site;
    bool is_shared;
};

// The load of a pointer that was null or uninitialised.
struct bad_load {
    u64 address, value;
};

struct fold {
    u32 tag, number;
};

struct thread {
    u32 id;
    // It grows at each synchronisation. Repeats are folded only within an epoch.
    u32 epoch;
    u32 clock, epoch_start;
    // Set within the runtime and within a lock's own code, where hooks do nothing.
    u32 busy;
    bool is_gone, is_joined;
    // Whether the program has given it its stack, and may use that memory again once it has ended.
    bool is_stack_lent;
    pid_t tid;
    pthread_t handle;
    u64 stack_low, stack_size;
    // The address of its `self`, which lies beside its stack.
    struct thread **self;

    struct hold hold;
    u32 last_target;
    // A held thread that it has overtaken, and has yet to make way for.
    struct thread *overtaken;
    // When its sleep ends, and how long it has been polling without a write that others can see.
    u64 wakes_at;
    u32 polls;

    struct held_lock locks[32];
    u32 lock_count;
    // What it waits for, with no timeout: a lock, a thread's number or another object.
    u64 awaited;
    u32 wait_site;
    // Of the call that it is in, between two hooks.
    u32 call_site;

    // What it has passed to the program's own deallocator.
    struct recycled {
        u64 object, size;
        u32 holds_begun;
    } recycled;

    struct bad_load bad_loads[8];
    u32 bad_load_count;
    bool is_last_load_tested, has_crashed;
    // The write by which it has last overtaken a thread, with its whole stack.
    u64 written;
    u32 written_site;

    // For each site and kilobyte: a tag, and how often it was accessed in this epoch.
    u32 recent[8192];
    struct fold events[4096], quotas[1024];
};

static struct thread nobody = {.busy = 1};
static _Thread_local struct thread *self __attribute__((tls_model("local-exec"))) = &nobody;
// Set in a thread that is to stay `nobody`.
static _Thread_local bool is_unrecorded __attribute__((tls_model("local-exec")));
static struct thread *threads[MOST_THREADS];
static struct trace *trace;
static struct plan plan;
static struct point *points;
static u64 started_at;
// Set in an enforced run. Every thread then stays `nobody`, so that nothing is recorded.
static const struct order *order;

#define EACH_THREAD(each)                                                                      \
    for (struct thread **at_ = threads + 1, **end_ = threads + thread_count(), *each; at_ < end_; at_++) \
        if ((each = LOAD(*at_)) && !each->is_gone)

static u32 thread_count(void) { return MIN(LOAD(trace->header.threads), MOST_THREADS); }

static struct thread *adopt_thread(void);
static void start_monitor(void);
static void report(u32 kind, u32 count, const struct deed *deeds);

// Gives the calling thread, marked as busy, or null if its hook is to do nothing.
static inline struct thread *enter(void) {
    struct thread *t = self;
    if (t == &nobody) t = adopt_thread();
    if (t->busy) return NULL;
    t->busy = 1;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return t;
}

static inline void leave(struct thread *t) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    t->busy = 0;
}

static inline u64 mix(u64 hash, u64 value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

static inline bool overlap(u64 a, u64 a_size, u64 b, u64 b_size) {
    return a < b + b_size && b < a + a_size;
}

static inline struct deed deed_of(const struct thread *t, u32 part, u32 site) {
    return (struct deed){part, t->id, site, t->last_target, t->lock_count};
}
