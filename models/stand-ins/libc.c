// The functions of the C library whose effect depends on their arguments, or that call back.

_Noreturn void exit(int);
int sem_init(void *, int, unsigned);

int pthread_equal(size_t one, size_t other) { return one == other; }
int thrd_equal(size_t one, size_t other) { return one == other; }

// The lock of a stream is recursive, as any that a stand-in takes is.
void flockfile(void *stream) { lock(stream); }
void funlockfile(void *stream) { unlock(stream); }

// A program's own `error`, of which there is no body, mostly takes a pointer first.
void error(size_t status, int number, const char *format) {
    if ((unsigned)status - 1 < 255) exit(status);
}
void error_at_line(size_t status, int number, const char *file, unsigned line, const char *format) {
    error(status, number, format);
}

#define O_CREAT 0100

void *sem_open(const char *name, int flags, unsigned mode, unsigned count) {
    use(name);
    void *semaphore = malloc(32);
    sem_init(semaphore, 0, flags & O_CREAT ? count : (unsigned)anything());
    return semaphore;
}
