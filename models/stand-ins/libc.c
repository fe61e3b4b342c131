// The functions of the C library whose effect depends on their arguments, or that call back. Some also
// have a model, from which twins get their hooks.

typedef long ssize_t;

_Noreturn void exit(int);
int sem_init(void *, int, unsigned);
ssize_t read(int, void *, size_t);
ssize_t write(int, const void *, size_t);

int pthread_equal(size_t one, size_t other) { return one == other; }
int thrd_equal(size_t one, size_t other) { return one == other; }

// The lock of a stream is recursive, as any that a stand-in takes is.
void flockfile(void *stream) { lock(stream); }
void funlockfile(void *stream) { unlock(stream); }

// The status is an `int`. Another library's `error` may take a pointer first, which no `int` is equal to.
void error(size_t status, int number, const char *format) {
    if (status != 0 && status <= 0xffffffff) exit(status);
}
void error_at_line(size_t status, int number, const char *file, unsigned line, const char *format) {
    error(status, number, format);
}

// Text and paths, in terms of the functions that runs work out.
char *strrchr(const char *, int);
char *strchr(const char *, int);
char *strncpy(char *, const char *, size_t);
size_t strnlen(const char *, size_t);

char *strchrnul(const char *text, int byte) {
    char *found = strchr(text, byte);
    return found ? found : (char *)text + strlen(text);
}

char *stpncpy(char *to, const char *from, size_t most) { return strncpy(to, from, most) + strnlen(from, most); }

// The one of `<string.h>`.
char *basename(const char *path) {
    char *slash = strrchr(path, '/');
    return slash ? slash + 1 : (char *)path;
}

// The last slash of the path, once those at its end are gone. A path of slashes alone keeps one.
static char *last_inner_slash(char *path) {
    char *slash = strrchr(path, '/');
    if (!slash || slash[1] || slash == path) return slash;
    while (slash > path && *slash == '/') *slash-- = 0;
    return strrchr(path, '/');
}

// The one of `<libgen.h>`.
char *__xpg_basename(char *path) {
    if (!path || !*path) return ".";
    char *slash = last_inner_slash(path);
    return slash && slash[1] ? slash + 1 : path;
}

char *dirname(char *path) {
    char *end = path ? last_inner_slash(path) : NULL;
    if (!end) return ".";
    while (end > path && end[-1] == '/') end--;
    end[end == path] = 0;
    return path;
}

#define O_CREAT 0100

void *sem_open(const char *name, int flags, unsigned mode, unsigned count) {
    use(name);
    void *semaphore = malloc(32);
    sem_init(semaphore, 0, flags & O_CREAT ? count : (unsigned)anything());
    return semaphore;
}

// Sets of signals. Linux has 64, which fit in the first word.
int sigemptyset(size_t *set) { return *set = 0; }
int sigfillset(size_t *set) { return *set = -1, 0; }
int sigaddset(size_t *set, int signal) { return *set |= 1ul << (signal - 1), 0; }
int sigdelset(size_t *set, int signal) { return *set &= ~(1ul << (signal - 1)), 0; }
int sigismember(size_t *set, int signal) { return *set >> (signal - 1) & 1; }

ssize_t next_line(void *stream) __asm__("canary.line");
void receive(void *to, size_t length, void *stream) __asm__("canary.receive");

ssize_t getdelim(char **line, size_t *room, int delimiter, void *stream) {
    ssize_t length = next_line(stream);
    if (length <= 0) return -1;
    if (!*line || (size_t)length >= *room) *line = realloc(*line, *room = length + 1);
    receive(*line, length, stream);
    (*line)[length] = 0;
    return length;
}
ALSO("__getdelim", "getdelim", inner_getdelim);

ssize_t getline(char **line, size_t *room, void *stream) { return getdelim(line, room, '\n', stream); }

// A `struct iovec` is a pointer and a length.
#define EACH_PART(transfer, descriptor, parts, count)                             \
    ssize_t total = 0;                                                            \
    for (char *part = parts; part != (char *)(parts) + 16 * (count); part += 16) { \
        ssize_t done = transfer(descriptor, POINTER(part, 0), WORD(part, 8));     \
        if (done < 0) return total ? total : -1;                                  \
        total += done;                                                            \
        if ((size_t)done < WORD(part, 8)) break;                                  \
    }                                                                             \
    return total

ssize_t readv(int descriptor, void *parts, int count) { EACH_PART(read, descriptor, parts, count); }
ssize_t writev(int descriptor, void *parts, int count) { EACH_PART(write, descriptor, parts, count); }

// A `struct msghdr` has its parts at byte 16 and their number after that. No control data comes, and no flag.
ssize_t sendmsg(int descriptor, void *message) { return writev(descriptor, POINTER(message, 16), WORD(message, 24)); }

ssize_t recvmsg(int descriptor, void *message) {
    WORD(message, 40) = AT(int, message, 48) = 0;
    return readv(descriptor, POINTER(message, 16), WORD(message, 24));
}

// A sort by insertion.
typedef int Comparison(const void *, const void *, void *);

#define SORT(array, count, size, compare, context)                                              \
    char *spare = __builtin_alloca(size);                                                       \
    for (size_t sorted = 1; sorted < count; sorted++)                                           \
        for (size_t at = sorted; at > 0; at--) {                                                \
            char *later = array + at * size, *earlier = array + (at - 1) * size;                \
            if (compare(earlier, later, context) <= 0) break;                                   \
            __builtin_memcpy(spare, later, size);                                               \
            __builtin_memcpy(later, earlier, size);                                             \
            __builtin_memcpy(earlier, spare, size);                                             \
        }

#define PLAIN(one, other, context) compare(one, other)

void qsort(char *array, size_t count, size_t size, int compare(const void *, const void *)) {
    SORT(array, count, size, PLAIN, NULL)
}

void qsort_r(char *array, size_t count, size_t size, Comparison *compare, void *context) {
    SORT(array, count, size, compare, context)
}

void *bsearch(const void *key, char *array, size_t count, size_t size, int compare(const void *, const void *)) {
    for (size_t low = 0, high = count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = compare(key, array + middle * size);
        if (order == 0) return array + middle * size;
        if (order < 0) high = middle;
        else low = middle + 1;
    }
    return NULL;
}
