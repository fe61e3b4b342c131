//! Races, deadlocks and misuse, as runs of slices alone decide them. Each correct program has a faulty twin.

use crate::project::{NONE, Project, Run};

const HEADERS: &str = "#define _GNU_SOURCE\n#include <pthread.h>\n#include <semaphore.h>\n#include <stdlib.h>\n#include <unistd.h>\n";

fn check(source: &str, flags: &str) -> Run {
    Project::with("a.c", HEADERS.to_owned() + source)
        .check(&format!("a.c --whole-steps 0 --rules static {flags}"))
}

/// The program is quiet, and draws one finding that says so once `right` has been changed to `wrong`.
#[track_caller]
fn is_quiet_until(source: &str, [right, wrong]: [&str; 2], words: &str) {
    assert_eq!(check(source, "").findings(), NONE);
    let run = check(&source.replacen(right, wrong, 1), "");
    assert_eq!(run.findings().len(), 1, "{:?}", run.findings());
    let message = run.json()["findings"][0]["message"].to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn two_objects_of_one_type_are_told_apart() {
    let source = "struct coder { int level; };
        static struct coder *make(void) { return calloc(1, sizeof(struct coder)); }
        static void *run(void *p) { ((struct coder *)p)->level++; return 0; }
        int main(void) { pthread_t t; struct coder *encoder = make(), *decoder = make();
            pthread_create(&t, 0, run, encoder); run(decoder); pthread_join(t, 0); }";
    is_quiet_until(source, ["run(decoder)", "run(encoder)"], "->level`");
}

#[test]
fn locks_that_one_function_destroys_too_early_are_one_finding() {
    let source = "static pthread_mutex_t first, second;
        static void pass(pthread_mutex_t *lock) { pthread_mutex_lock(lock); pthread_mutex_unlock(lock); }
        static void *run(void *p) { pass(&first);
            pthread_mutex_lock(&second); pthread_mutex_unlock(&second); return p; }
        static void destroy_second(void) { pthread_mutex_destroy(&second); }
        int main(void) { pthread_t t; pthread_mutex_init(&first, 0); pthread_mutex_init(&second, 0);
            pthread_create(&t, 0, run, 0); pthread_join(t, 0);
            pthread_mutex_destroy(&first); destroy_second(); }";
    is_quiet_until(source, ["pthread_join(t, 0);", ""], "has destroyed it");
}

#[test]
fn an_object_that_is_handed_over_through_a_free_list() {
    let source = "static pthread_mutex_t lock; static struct job { struct job *next; int size; } jobs[1], *spare;
        static void *run(void *p) { struct job *job = p; job->size = 0;
            pthread_mutex_lock(&lock); job->next = spare; spare = job; pthread_mutex_unlock(&lock); /* done */ return 0; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, jobs);
            pthread_mutex_lock(&lock); struct job *job = spare; pthread_mutex_unlock(&lock);
            if (job) job->size = 4; pthread_join(t, 0); }";
    is_quiet_until(source, ["/* done */", "job->size = 1;"], "`job->size`");
}

#[test]
fn a_race_that_an_unrelated_lock_hides_in_most_schedules() {
    let source = "static pthread_mutex_t lock; static int count, ticks;
        static void tick(void) { for (int i = 0; i < 40; i++) { pthread_mutex_lock(&lock); ticks++; pthread_mutex_unlock(&lock); } }
        static void *run(void *p) { pthread_mutex_lock(&lock); count++; pthread_mutex_unlock(&lock); return p; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); sleep(1); tick(); pthread_join(t, 0); count = 0; tick(); }";
    is_quiet_until(source, ["pthread_join(t, 0);", ""], "`count`");
}

#[test]
fn a_pipe_orders_its_threads() {
    let source = "static int ends[2], result;
        static void *run(void *p) { result = 1; write(ends[1], \"\", 1); return p; }
        int main(void) { pthread_t t; char byte; pipe(ends); pthread_create(&t, 0, run, 0); read(ends[0], &byte, 1); return result; }";
    is_quiet_until(source, ["read(ends[0], &byte, 1);", ""], "`result`");
}

#[test]
fn a_plain_flag_is_one_race_and_the_data_behind_it_is_none() {
    let source = "static _Atomic int is_ready; static int data;
        static void *run(void *p) { data = 1; is_ready = 1; return p; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); while (!is_ready) sleep(1); return data; }";
    is_quiet_until(source, ["_Atomic", "volatile"], "`is_ready`");
}

#[test]
fn one_dropped_lock_around_many_fields_is_one_finding() {
    let source = "static pthread_mutex_t lock; static struct { int first, last, size, sum; } queue;
        static void add(void) { queue.first++; queue.last++; queue.size++; queue.sum++; }
        static void *run(void *p) { pthread_mutex_lock(&lock); add(); pthread_mutex_unlock(&lock); return p; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); pthread_join(t, 0); add(); }";
    is_quiet_until(source, ["pthread_join(t, 0);", ""], "`lock`");
}

#[test]
fn a_second_read_lock_behind_a_waiting_writer() {
    let source = "static pthread_rwlock_t lock;
        static void *run(void *p) { pthread_rwlock_wrlock(&lock); pthread_rwlock_unlock(&lock); return p; }
        int main(void) { pthread_t t; pthread_rwlockattr_t kind; pthread_rwlockattr_init(&kind);
            pthread_rwlockattr_setkind_np(&kind, PTHREAD_RWLOCK_PREFER_READER_NP); pthread_rwlock_init(&lock, &kind);
            pthread_create(&t, 0, run, 0); pthread_rwlock_rdlock(&lock); pthread_rwlock_rdlock(&lock);
            pthread_rwlock_unlock(&lock); pthread_rwlock_unlock(&lock); pthread_join(t, 0); }";
    is_quiet_until(source, ["PREFER_READER", "PREFER_WRITER_NONRECURSIVE"], "`lock`");
}

#[test]
fn a_second_read_lock_of_rust() {
    let source = "static TABLE: std::sync::RwLock<u32> = std::sync::RwLock::new(0);
        fn main() { let writer = std::thread::spawn(|| *TABLE.write().unwrap() += 1);
            let first = TABLE.read().unwrap(); drop(first);
            { let _second = TABLE.read().unwrap(); }
            LAST writer.join().unwrap(); }";
    let findings =
        |source: String| Project::with("a.rs", source).check("a.rs --rules deadlock").findings();
    assert_eq!(findings(source.replace("LAST", "")), NONE);
    assert_eq!(
        findings(source.replace("drop(first);", "").replace("LAST", "drop(first);")),
        ["deadlock a.rs:4"]
    );
}

#[test]
fn a_flag_that_is_set_and_signalled_outside_the_mutex_of_its_waiter() {
    let source = "static pthread_mutex_t lock; static pthread_cond_t wake; static _Atomic int stops;
        static void *run(void *p) { pthread_mutex_lock(&lock); while (!stops) pthread_cond_wait(&wake, &lock); pthread_mutex_unlock(&lock); return p; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); stops = 1;
            pthread_mutex_lock(&lock); pthread_mutex_unlock(&lock); pthread_cond_signal(&wake); pthread_join(t, 0); }";
    let dropped = [
        "pthread_mutex_lock(&lock); pthread_mutex_unlock(&lock); pthread_cond_signal",
        "pthread_cond_signal",
    ];
    is_quiet_until(source, dropped, "having missed the last signal of thread `main`");
}

#[test]
fn two_semaphores_that_are_taken_in_opposite_orders() {
    let source = "static sem_t left, right;
        static void eat(sem_t *first, sem_t *second) { sem_wait(first); sem_wait(second); sem_post(second); sem_post(first); }
        static void *run(void *p) { eat(&left, &right); return p; }
        int main(void) { pthread_t t; sem_init(&left, 0, 1); sem_init(&right, 0, 1); pthread_create(&t, 0, run, 0);
            eat(&left, &right); pthread_join(t, 0); }";
    is_quiet_until(
        source,
        ["eat(&left, &right);", "eat(&right, &left);"],
        "no other thread can go on",
    );
}

#[test]
fn a_sleeper_that_is_cancelled_does_not_hang() {
    let source = "static sem_t work;
        static void *run(void *p) { sem_wait(&work); return p; }
        int main(void) { pthread_t t; sem_init(&work, 0, 0); pthread_create(&t, 0, run, 0); pthread_cancel(t); pthread_join(t, 0); }";
    is_quiet_until(source, ["pthread_cancel(t);", ""], "no other thread can go on");
}

#[test]
fn a_wait_that_the_callback_of_another_library_may_end() {
    let source = "static sem_t done; void subscribe(void (*)(void));
        static void on_event(void) { sem_post(&done); }
        int main(void) { sem_init(&done, 0, 0); subscribe(on_event); sem_wait(&done); }";
    is_quiet_until(source, ["subscribe(on_event);", ""], "no other thread can go on");
}

#[test]
fn opposite_orders_that_cannot_meet_are_only_possible() {
    let source = "static pthread_mutex_t keys, values; static sem_t done;
        static void both(pthread_mutex_t *first, pthread_mutex_t *second) {
            pthread_mutex_lock(first); pthread_mutex_lock(second); pthread_mutex_unlock(second); pthread_mutex_unlock(first); }
        static void *run(void *p) { both(&keys, &values); sem_post(&done); return p; }
        int main(void) { pthread_t t; sem_init(&done, 0, 0); pthread_create(&t, 0, run, 0); sem_wait(&done); both(&values, &keys); }";
    is_quiet_until(source, ["sem_wait(&done);", ""], "while it waits for");
    assert_eq!(check(source, "--min-confidence possible").findings(), ["deadlock a.c:8"]);
}

#[test]
fn a_lock_in_a_variable_of_a_loop_is_new_in_each_iteration() {
    let source = "int main(void) { for (int i = 0; i < 3; i++) { /* own */ pthread_mutex_t lock; pthread_mutex_init(&lock, 0); } }";
    is_quiet_until(source, ["/* own */", "static"], "may initialise `lock`");
}

#[test]
fn a_recursive_mutex_may_be_locked_again() {
    let source = "static pthread_mutex_t lock;
        int main(void) { pthread_mutexattr_t kind; pthread_mutexattr_init(&kind); pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
            pthread_mutex_init(&lock, &kind); pthread_mutex_lock(&lock); pthread_mutex_lock(&lock); }";
    is_quiet_until(source, ["MUTEX_RECURSIVE", "MUTEX_NORMAL"], "which it holds itself");
}

#[test]
fn what_no_run_has_got_to_is_counted_and_explained() {
    let source = "static int count, mode;
        static void rare(void) { count++; }
        static void *run(void *p) { if (mode) rare(); return p; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); return count; }";
    let notes = check(source, "").notes();
    assert!(notes.contains("1 function not reached by a run"), "{notes}");
    let why = Project::with("a.c", HEADERS.to_owned() + source)
        .canary("why a.c:7 a.c --whole-steps 0 --rules data-race");
    assert!(why.out.contains("cut: no run got to the line"), "{}", why.out);
    assert_eq!(check(&source.replace("mode;", "mode = 1;"), "").findings().len(), 1);
}

#[test]
fn static_names_the_rules_that_need_no_run_and_the_summary_those_that_are_off() {
    let project = Project::with("a.c", "int main(void) {}");
    let report = project.check("a.c --rules static").json();
    assert_eq!(report["rules"].as_array().unwrap().len(), 9);
    assert_eq!(
        report["summary"]["rules_off"],
        serde_json::json!(["out-of-bounds", "assertion-failure"])
    );
    let line = "rules that were off: taint-flow, data-race, deadlock, sync-misuse, out-of-bounds, assertion-failure";
    assert!(project.canary("check a.c").out.contains(line));
    assert!(!project.canary("check a.c --rules all").out.contains("were off"));
}

#[test]
fn a_section_that_ends_early_is_one_race_and_not_all_that_follows() {
    let source = "static pthread_mutex_t lock; static struct task { int runs, sum, mark; } tasks[2]; static int count = 2;
        static void *run(void *p) { pthread_mutex_lock(&lock); struct task *task = &tasks[count > 1];
            count--; pthread_mutex_unlock(&lock);
            task->runs++;
            task->sum++;
            task->mark++; return p; }
        int main(void) { pthread_t a, b; pthread_create(&a, 0, run, 0); pthread_create(&b, 0, run, 0); pthread_join(a, 0); pthread_join(b, 0); }";
    let early = ["count--; pthread_mutex_unlock(&lock);", "pthread_mutex_unlock(&lock); count--;"];
    is_quiet_until(source, early, "`count`");
    let report = check(&source.replacen(early[0], early[1], 1), "").json();
    let others = report["findings"][0]["others"].as_array().unwrap();
    assert!(others.iter().any(|other| other["sink"]["line"] == 9), "{others:?}");
}

#[test]
fn a_race_lies_at_the_access_that_lacks_the_lock() {
    let locked = "pthread_mutex_lock(&lock); count = 1; pthread_mutex_unlock(&lock);";
    for (in_worker, in_main, line) in [(locked, "count = 2;", 9), ("count = 2;", locked, 7)] {
        let source = format!(
            "static pthread_mutex_t lock; static int count;
            static void *run(void *p) {{ {in_worker} return p; }}
            int main(void) {{ pthread_t t; pthread_create(&t, 0, run, 0);
                {in_main} pthread_join(t, 0); }}"
        );
        assert_eq!(check(&source, "").findings(), [format!("data-race a.c:{line}")]);
    }
}

#[test]
fn settings_that_a_stub_has_written_do_not_give_two_threads_one_object() {
    let source = "static struct context { int frame; } *contexts[3]; static int workers, spare; static unsigned sum;
        static void configure(void) { for (int i = 0; i < 20000; i++) sum = sum * 3 + i; workers = 1 + sum % 2; spare = workers; }
        static void *run(void *p) { ((struct context *)p)->frame++; return 0; }
        int main(void) { pthread_t t; for (int i = 0; i < 3; i++) contexts[i] = calloc(1, 4);
            configure(); pthread_create(&t, 0, run, contexts[spare]); contexts[0]->frame++; pthread_join(t, 0); }";
    is_quiet_until(source, ["spare = workers", "spare = 0"], "->frame`");
}

#[test]
fn the_locks_of_openssl() {
    let source = "void *CRYPTO_THREAD_lock_new(void); int CRYPTO_THREAD_read_lock(void *), CRYPTO_THREAD_write_lock(void *), CRYPTO_THREAD_unlock(void *);
        static void *lock; static int count;
        static void *run(void *p) { CRYPTO_THREAD_write_lock(lock); count++; CRYPTO_THREAD_unlock(lock); return p; }
        int main(void) { pthread_t t; lock = CRYPTO_THREAD_lock_new(); pthread_create(&t, 0, run, 0); run(0); pthread_join(t, 0); }";
    is_quiet_until(source, ["THREAD_write_lock(lock)", "THREAD_read_lock(lock)"], "`count`");
}

#[test]
fn the_races_of_a_missing_join_are_one_finding_and_that_of_its_flag_is_another() {
    let source = "static int stops, lines, bytes, errors, *log;
        static void *run(void *p) { do { lines++; bytes++; errors++; usleep(1); } while (!stops); ++*log; return p; }
        int main(void) { pthread_t t; log = calloc(1, 4); pthread_create(&t, 0, run, 0); stops = 1; usleep(1); pthread_join(t, 0);
            lines = 0;
            bytes = 0;
            errors = 0; free(log); }";
    let races = |source: &str| {
        check(source, "").findings().iter().filter(|each| each.starts_with("data-race")).count()
    };
    assert_eq!([races(source), races(&source.replace("pthread_join(t, 0);", ""))], [1, 2]);
}

#[test]
fn a_load_that_the_compiler_could_make_early_is_made_only_where_the_program_does() {
    let source = "static int shared;
        static void *run(void *p) { int local = rand(), *from = &shared; if (!p) from = &local; srand(*from); return p; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); shared = 1; pthread_join(t, 0); }";
    is_quiet_until(source, ["run, 0)", "run, &t)"], "while thread `main` writes");
}

#[test]
fn the_races_of_one_call_that_lacks_a_lock_are_one_finding() {
    let source = "static pthread_mutex_t lock; static int first, second;
        static void touch(int *cell) { ++*cell; }
        static void *run(void *p) { pthread_mutex_lock(&lock); first = 1;
            second = 1; pthread_mutex_unlock(&lock); return p; }
        int main(void) { pthread_t t; int *cells[] = {&first, &second}; pthread_create(&t, 0, run, 0);
            for (int i = 0; i < 2; i++) touch(cells[i]);
            pthread_join(t, 0); }";
    assert_eq!(check(source, "").findings(), ["data-race a.c:7"]);
}

#[test]
fn races_on_what_a_racing_load_has_found_are_listed_under_that_race() {
    let source = "#include <pthread.h>\n#include <stdlib.h>
        struct job { int size, kind; }; static struct job first, *current = &first;
        static void *work(void *none) { struct job *job = current;
            job->size++;
            job->kind++; return 0; }
        int main(void) { pthread_t t; pthread_create(&t, 0, work, 0);
            struct job *job = malloc(8); current = job;
            job->size = 1;
            job->kind = 2; return pthread_join(t, 0); }";
    let project = crate::project::Project::with("a.c", source);
    let count = || project.check("a.c --rules=data-race --whole-steps=0").findings().len();
    assert_eq!(count(), 1);
    project.edit("a.c", "malloc(8); current = job;", "current;");
    assert_eq!(count(), 2);
}

#[test]
fn a_destructor_races_with_a_virtual_call_only_where_it_changes_the_vtable() {
    let source = "#include <pthread.h>
        struct Task { virtual void run() {} virtual ~Task() { IN_BASE } pthread_t thread; };
        struct Timer : Task { void run() override {} ~Timer() override { IN_DERIVED } };
        static void *work(void *task) { static_cast<Task *>(task)->run(); return nullptr; }
        int main() { Timer timer; pthread_create(&timer.thread, nullptr, work, &timer); }";
    let project = Project::with("a.cpp", source);
    for command in ["check --whole-steps 1", "check", "explore"] {
        let count = |joins, other| {
            let flags = format!("-D{joins}=pthread_join(thread,0); -D{other}=");
            project
                .canary(&format!("{command} a.cpp --rules data-race --format json -- {flags}"))
                .findings()
                .len()
        };
        assert_eq!(
            [count("IN_DERIVED", "IN_BASE"), count("IN_BASE", "IN_DERIVED")],
            [0, 1],
            "{command}"
        );
    }
}
