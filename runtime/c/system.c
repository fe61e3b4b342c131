// System calls, time, and what the kernel says of a thread.
//
// A hook must leave `errno` as it was and must be no cancellation point, so nothing here goes
// through the C library's wrappers.

static void *next_definition(const char *name) {
    int saved = errno;
    // Some releases of glibc otherwise give the condition variables of before 2003.
    void *found = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2") ?: dlsym(RTLD_NEXT, name);
    errno = saved;
    return found;
}

static long system_call(long number, long a, long b, long c, long d) {
    int saved = errno;
    long result = REAL(syscall)(number, a, b, c, d, 0L, 0L);
    errno = saved;
    return result;
}

static u64 micros_of(const struct timespec *time) {
    return MIN((u64)time->tv_sec, (u64)1 << 40) * 1000000 + time->tv_nsec / 1000;
}

static u64 clock_micros(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return micros_of(&time);
}

static u64 now(void) { return clock_micros(CLOCK_MONOTONIC); }

static void pause_for(u64 micros) {
    struct timespec time = {micros / 1000000, micros % 1000000 * 1000};
    system_call(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, (long)&time, 0);
}

static void spin_lock(bool *lock) {
    while (__atomic_test_and_set(lock, __ATOMIC_ACQUIRE)) system_call(SYS_sched_yield, 0, 0, 0, 0);
}

static void spin_unlock(bool *lock) { __atomic_clear(lock, __ATOMIC_RELEASE); }

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t);
extern void __libc_free(void *);

static _Noreturn void run_out_of_memory(void) {
    static const char text[] = "canary: the twin cannot get the memory that it needs; is `ulimit -v` set?\n";
    system_call(SYS_write, 2, (long)text, sizeof text - 1, 0);
    _exit(127);
}

// A little zeroed memory, from the C library's own heap.
static void *lasting(u64 size) {
    void *start = __libc_calloc(1, size);
    if (!start) run_out_of_memory();
    return start;
}

// Zeroed memory, which costs nothing until it is touched.
static void *reserve(u64 size) {
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) run_out_of_memory();
    madvise(start, size, MADV_DONTDUMP);
    madvise(start, size, MADV_NOHUGEPAGE);
    return start;
}

// Reads the start of a file as a string, and gives its length or -1.
static long read_file(const char *path, void *buffer, long room) {
    long file = system_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC, 0);
    if (file < 0) return -1;
    long length = system_call(SYS_read, file, (long)buffer, room - 1, 0);
    system_call(SYS_close, file, 0, 0, 0);
    ((char *)buffer)[MAX(length, 0)] = 0;
    return length;
}

static long read_of_thread(pid_t tid, const char *name, char *text, long room) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", tid, name);
    return read_file(path, text, room);
}

// The kernel's letter for it, or zero if that cannot be read.
static char state_of(pid_t tid) {
    char text[96];
    if (read_of_thread(tid, "stat", text, sizeof text) <= 0) return 0;
    const char *name_end = strrchr(text, ')');
    return name_end ? name_end[2] : 'R';
}

// Whether the thread has ended, or sleeps in the kernel. A thread that is woken stops sleeping
// at once, even if it has to wait for a core.
static bool is_asleep(struct thread *t) {
    if (!LOAD(t->tid)) return false;
    char state = state_of(t->tid);
    if (!state) return t->is_gone = system_call(SYS_tgkill, getpid(), t->tid, 0, 0) < 0;
    t->is_gone |= state == 'Z';
    return state == 'S' || state == 'Z';
}

// A number of the calling thread's status in /proc, such as "Threads:".
static u64 process_status(const char *field, int base) {
    char text[4096];
    const char *found = read_file("/proc/thread-self/status", text, sizeof text) > 0 ? strstr(text, field) : NULL;
    return found ? strtoull(found + strlen(field), NULL, base) : 0;
}
