//! Correct programs in which a twin could see a fault that is none, each beside a faulty one.

use crate::project::{NONE, Project};
use crate::runs::{assert_pair, run, with_headers};

#[test]
fn a_load_that_only_the_compiler_makes_is_no_race() {
    let source = "\
static int shared; static _Atomic int ready;
static void *worker(void *none) { shared = 42; ready = 1; return none; }
static int get(void) { int fallback = 0, *place = &shared; if (!ready) fallback = shared, place = &fallback; return *place; }
int main(void) { pthread_t thread; pthread_create(&thread, 0, worker, 0); int got = get(); pthread_join(thread, 0); return got == 7; }";
    assert_pair(source, "data-race", &[2, 3], ["fallback = shared, ", ""]);
}

#[test]
fn a_lock_that_is_given_up_through_a_pointer_is_in_no_cycle() {
    let source = "\
static pthread_mutex_t m = PTHREAD_MUTEX_INITIALIZER; int (*unlock)(pthread_mutex_t *) = pthread_mutex_unlock;
static void *worker(void *none) { pthread_mutex_lock(&m); usleep(40000); pthread_mutex_unlock(&m); return none; }
int main(void) {
    pthread_t a, b; pthread_mutex_lock(&m); /* unlock */
    pthread_create(&a, 0, worker, 0); usleep(5000); pthread_create(&b, 0, worker, 0); pthread_join(b, 0); pthread_join(a, 0);
}";
    assert_pair(source, "deadlock", &[2], ["/* unlock */", "unlock(&m);"]);
}

#[test]
fn a_deallocator_may_wait_before_it_frees() {
    let source = "\
static int ends[2]; static char byte;
static void *worker(void *block) { *(int *)block = 1; return (void *)write(ends[1], \"x\", 1); }
static void release(void *block) { usleep(5000); free(block); }
int main(void) { pthread_t thread; int *block = malloc(4); pipe(ends); pthread_create(&thread, 0, worker, block); release(block); pthread_join(thread, 0); }";
    assert_pair(source, "use-after-free", &[2], ["usleep(5000);", "read(ends[0], &byte, 1);"]);
}

#[test]
fn a_variable_of_a_library_may_lie_where_one_has_ended() {
    let source = "#include <ftw.h>\n#line 1
static void *worker(void *status) { return (void *)((struct stat *)status)->st_size; }
static void *ended; static void scribble(void) { char text[4096]; getcwd(text, sizeof text); ended = text; }
static int visit(const char *path, const struct stat *status, int kind) {
    pthread_t thread; pthread_create(&thread, 0, worker, (void *)status); return !pthread_join(thread, 0);
}
int main(void) { void (*volatile call)(void) = scribble; call(); pthread_t thread; pthread_create(&thread, 0, worker, ended); pthread_join(thread, 0); }";
    let walks = [
        "pthread_t thread; pthread_create(&thread, 0, worker, ended); pthread_join(thread, 0);",
        "ftw(\".\", visit, 4);",
    ];
    assert_pair(source, "use-after-scope", &[1], walks);
}

#[test]
fn a_pointer_past_an_array_is_to_no_other_variable() {
    let source = "\
static char *text; static void *worker(void *none) { return getcwd(text, 0); }
int main(void) {
    { char first[16]; getcwd(first, 16); text = first; }
    { char second[16] = \"\"; getcwd(second, 16); /* past */ pthread_t thread; pthread_create(&thread, 0, worker, 0); pthread_join(thread, 0); }
}";
    assert_pair(source, "use-after-scope", &[1], ["/* past */", "text = second + 16;"]);
}

#[test]
fn a_wait_that_a_signal_ends_is_no_deadlock() {
    let source = "#include <signal.h>\n#line 1
static pthread_mutex_t m = PTHREAD_MUTEX_INITIALIZER; static sem_t rung; static void ring(int number) { sem_post(&rung); }
static void *worker(void *none) { pthread_mutex_lock(&m); pthread_mutex_unlock(&m); return none; }
int main(void) {
    pthread_t thread; sem_init(&rung, 0, 0); pthread_mutex_lock(&m); pthread_create(&thread, 0, worker, 0); /* alarm */
    while (sem_wait(&rung)) {}
    pthread_mutex_unlock(&m); pthread_join(thread, 0);
}";
    assert_pair(
        source,
        "deadlock",
        &[2],
        ["/* alarm */", "signal(SIGALRM, ring); ualarm(60000, 0);"],
    );
}

#[test]
fn a_child_that_its_parent_ends_is_no_deadlock() {
    let source = "#include <signal.h>\n#include <sys/wait.h>\n#line 1
int main(void) {
    sem_t never; sem_init(&never, 0, 0); pid_t child = fork();
    if (!child) return sem_wait(&never);
    usleep(60000); /* kill */ wait(0);
}";
    assert_pair(source, "deadlock", &[3], ["/* kill */", "kill(child, SIGTERM);"]);
}

#[test]
fn a_lock_may_be_made_again_by_assignment() {
    let source = "\
static struct locks { char name[200]; pthread_rwlock_t shared; pthread_mutex_t plain; } fresh, locks;
static void *worker(void *none) { pthread_rwlock_rdlock(&locks.shared); pthread_rwlock_unlock(&locks.shared); pthread_mutex_lock(&locks.plain); pthread_mutex_unlock(&locks.plain); return none; }
int main(void) {
    for (int i = 0; i < 2; i++) {
        pthread_t thread; /* again */ pthread_create(&thread, 0, worker, 0); pthread_join(thread, 0);
        pthread_rwlock_destroy(&locks.shared); pthread_mutex_destroy(&locks.plain);
    }
}";
    assert_pair(source, "sync-misuse", &[2], ["/* again */", "locks = fresh;"]);
}

#[test]
fn a_stack_that_the_program_has_lent_is_its_own_again() {
    let source = "\
static _Alignas(4096) char stack[1 << 17]; static char *seen;
static void *worker(void *none) { char text[64]; getcwd(text, 64); seen = text; return none; }
int main(void) {
    pthread_t thread; pthread_attr_t lent; pthread_attr_init(&lent); pthread_attr_setstack(&lent, stack, sizeof stack);
    pthread_create(&thread, 0, worker, 0); pthread_join(thread, 0); return *seen == 1;
}";
    assert_pair(source, "use-after-scope", &[5], ["&thread, 0, worker", "&thread, &lent, worker"]);
}

#[test]
fn a_twin_keeps_the_programs_own_malloc_and_its_descriptors() {
    let source = "#include <fcntl.h>
        extern \"C\" {
            void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t); void __libc_free(void *); static int calls;
            void *malloc(size_t size) noexcept { calls++; return __libc_malloc(size); }
            void *calloc(size_t count, size_t size) noexcept { return __libc_calloc(count, size); }
            void free(void *block) noexcept { __libc_free(block); }
        }
        int *volatile number;
        int main() {
            pthread_t thread; pthread_create(&thread, 0, [](void *none) { return none; }, 0); pthread_join(thread, 0);
            int before = calls; number = new int; delete number;
            for (int i = 0; i < 30000; i++) if (close(0), open(\"/dev/null\", O_RDONLY) != 0) return 1;
            return write(1, calls > before ? \"whole\" : \"other\", 5) != 5;
        }";
    let project = Project::with("a.cpp", with_headers(source));
    let run = run(&project, "a.cpp");
    assert_eq!(run.findings(), NONE);
    assert!(run.err.contains("whole"), "{}{}", run.err, run.notes());
}

#[test]
fn a_lock_with_both_a_model_and_a_body_is_taken_once() {
    let main = "void uv_mutex_lock(void *), uv_mutex_unlock(void *); static pthread_mutex_t lock; static int count;
        static void *work(void *none) { uv_mutex_lock(&lock); count++; uv_mutex_unlock(&lock); return none; }
        int main(void) { pthread_t t; pthread_create(&t, 0, work, 0); usleep(9000); work(0); return pthread_join(t, 0); }";
    let project = Project::with("a.c", with_headers(main));
    let library = "void uv_mutex_lock(void *m) { pthread_mutex_lock(m); } void uv_mutex_unlock(void *m) { pthread_mutex_unlock(m); }";
    project.write("uv.c", with_headers(library));
    assert_eq!(run(&project, "a.c uv.c --rules=static").findings(), NONE);
    project.edit("a.c", "count++; uv_mutex_unlock(&lock);", "uv_mutex_unlock(&lock); count++;");
    assert_eq!(run(&project, "a.c uv.c --rules=static").findings(), ["data-race a.c:2"]);
}
