// Is loaded into every process of a build. A compiler or a linker is handed to `canary` before its
// `main` begins, and any other process only keeps this library in its children's environment.
//
// Under `canary run` it starts a program's twin in its place instead.
//
// Beside the library lies a link to `canary`, or a tree of links to the twins, so no variable but
// LD_PRELOAD has to survive.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define VARIABLE "LD_PRELOAD="
#define RUN_VARIABLE "CANARY_RUN"
#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef char *const List[];
typedef int Exec(const char *, List, List);
typedef int Spawn(pid_t *, const char *, const posix_spawn_file_actions_t *, const posix_spawnattr_t *, List, List);

static Exec *real_execve, *real_execvpe;
static Spawn *real_spawn, *real_spawnp;
static const char *library = "";
// In `canary` itself nothing is passed on, so what a compiler runs is not recorded a second time.
static bool is_canary;

// GCC's AddressSanitizer otherwise refuses to start behind another library.
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

// A name may have a target before it and a version after it, as in x86_64-linux-gnu-gcc-12.
static bool is_tool(const char *path) {
    static const char *const tools[] = {
        "cc", "c++", "gcc", "g++", "clang", "clang++", "icx", "icpx", "gcc-posix", "g++-posix",
        "ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold", "ccache", "sccache", "distcc", "icecc", "buildcache",
    };
    const char *name = basename(path);
    size_t end = strlen(name);
    while (end > 0 && strchr("0123456789.-", name[end - 1])) end--;
    for (size_t i = 0; i < COUNT(tools); i++) {
        size_t length = strlen(tools[i]);
        if (length > end || memcmp(name + end - length, tools[i], length) != 0) continue;
        if (length == end || name[end - length - 1] == '-') return true;
    }
    return false;
}

// Another library's constructor may start a process before this one's has run.
static void find_real(void) {
    if (real_spawnp) return;
    Dl_info info;
    if (dladdr((void *)is_tool, &info)) library = info.dli_fname;
    real_execve = dlsym(RTLD_NEXT, "execve");
    real_execvpe = dlsym(RTLD_NEXT, "execvpe");
    real_spawn = dlsym(RTLD_NEXT, "posix_spawn");
    real_spawnp = dlsym(RTLD_NEXT, "posix_spawnp");
}

static size_t length_of(List list) {
    size_t length = 0;
    while (list && list[length]) length++;
    return length;
}

// The twin of /a/b is twins/a/b. It is told the folder, which has its plan and takes its trace.
static void start_twin(List words, List environment) {
    int folder = basename(library) - library;
    char twin[2 * PATH_MAX], entry[PATH_MAX + sizeof RUN_VARIABLE];
    int start = snprintf(twin, PATH_MAX, "%.*stwins", folder, library);
    ssize_t length = start < PATH_MAX ? readlink("/proc/self/exe", twin + start, PATH_MAX - 1) : -1;
    if (length < 0) return;
    twin[start + length] = 0;
    if (access(twin, X_OK) != 0) return;
    size_t count = length_of(environment);
    char *copy[count + 2];
    snprintf(entry, sizeof entry, RUN_VARIABLE "=%.*s", folder, library);
    memcpy(copy, environment, count * sizeof *copy);
    copy[count] = entry;
    copy[count + 1] = NULL;
    real_execve(twin, words, copy);
}

// glibc gives constructors the arguments of `main`.
__attribute__((constructor)) static void start(int count, char **words, char **environment) {
    int saved = errno;
    find_real();
    start_twin(words, environment);
    errno = saved;
    is_canary = count > 1 && strcmp(words[1], SUBCOMMAND) == 0;
    if (count < 2 || is_canary || !is_tool(words[0])) return;
    char canary[PATH_MAX], *handed[count + 5];
    snprintf(canary, sizeof canary, "%.*scanary", (int)(basename(library) - library), library);
    handed[0] = canary;
    handed[1] = SUBCOMMAND;
    handed[2] = (char *)library;
    handed[3] = (char *)getauxval(AT_EXECFN);
    memcpy(handed + 4, words, (count + 1) * sizeof *words);
    // If this fails, the tool runs unrecorded.
    real_execve(canary, handed, environment);
}

static const char *preloaded(List environment) {
    for (size_t i = length_of(environment); i-- > 0;)
        if (strncmp(environment[i], VARIABLE, strlen(VARIABLE)) == 0) return environment[i] + strlen(VARIABLE);
    return "";
}

static char *const *keep(List environment, char **copy, char *entry, size_t room) {
    const char *others = preloaded(environment);
    if (is_canary || strstr(others, library)) return environment;
    size_t kept = 0;
    for (size_t i = 0; environment && environment[i]; i++)
        if (strncmp(environment[i], VARIABLE, strlen(VARIABLE)) != 0) copy[kept++] = environment[i];
    snprintf(entry, room, VARIABLE "%s%s%s", others, *others ? ":" : "", library);
    copy[kept++] = entry;
    copy[kept] = NULL;
    return copy;
}

// Declares `kept`, on the stack, since the caller may be the child of a `vfork`.
#define KEEP(environment)                                                                \
    find_real();                                                                         \
    char *copy[length_of(environment) + 2];                                              \
    char entry[sizeof VARIABLE + strlen(preloaded(environment)) + 1 + strlen(library)]; \
    char *const *kept = keep(environment, copy, entry, sizeof entry)

int execve(const char *path, List words, List environment) {
    KEEP(environment);
    return real_execve(path, words, kept);
}

int execvpe(const char *name, List words, List environment) {
    KEEP(environment);
    return real_execvpe(name, words, kept);
}

int execv(const char *path, List words) { return execve(path, words, environ); }

int execvp(const char *name, List words) { return execvpe(name, words, environ); }

int posix_spawn(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, List words, List environment) {
    KEEP(environment);
    return real_spawn(child, path, actions, attributes, words, kept);
}

int posix_spawnp(pid_t *child, const char *name, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, List words, List environment) {
    KEEP(environment);
    return real_spawnp(child, name, actions, attributes, words, kept);
}
