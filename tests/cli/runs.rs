//! `canary run`: what it predicts and makes happen, and what it leaves alone.

use crate::project::{NONE, Project, Run};

const HEADERS: &str = "#include <pthread.h>\n#include <semaphore.h>\n#include <stdlib.h>\n#include <threads.h>\n\
                       #include <time.h>\n#include <unistd.h>\n#line 1\n";

/// Each of the first three runs has the use before the free. Line 2 uses what line 8 frees.
pub const LATE_FREE: &str = "\
static sem_t started;
static void *worker(void *block) { sem_post(&started); *(int *)block = 1; return 0; }
int main(void) {
    pthread_t thread; int *block = malloc(4); sem_init(&started, 0, 0);
    pthread_create(&thread, 0, worker, block);
    sem_wait(&started);
    usleep(20000);
    free(block);
    return pthread_join(thread, 0);
}";

pub fn with_headers(source: &str) -> String {
    format!("{HEADERS}{source}\n")
}

/// With a fixed number of runs, so that the load of the machine does not count.
pub fn run(project: &Project, arguments: &str) -> Run {
    let own = "run --format=json --runs=48".split(' ');
    project.canary_with(own.chain(arguments.split_whitespace()))
}

fn findings(source: &str, flags: &str) -> Vec<String> {
    run(&Project::with("a.c", with_headers(source)), &format!("a.c {flags}")).findings()
}

/// The program has the fault, and has none of any rule once `old` is `new`.
#[track_caller]
pub fn assert_pair(source: &str, rule: &str, lines: &[u32], [old, new]: [&str; 2]) {
    let found = findings(source, &format!("--rules={rule}"));
    let is_expected = |line: &u32| found == [format!("{rule} a.c:{line}")];
    assert!(lines.iter().any(is_expected), "{found:?}");
    assert!(source.contains(old));
    assert_eq!(findings(&source.replace(old, new), "--rules=static"), NONE);
}

#[test]
fn assembly_that_writes_one_operand_still_reads_another() {
    let copy = r#"int copy; asm volatile("movl %1, %%eax; movl %%eax, %0" : "=m"(copy) : "m"(*(int *)block) : "eax");"#;
    let source = LATE_FREE.replace("*(int *)block = 1;", copy);
    assert_pair(&source, "use-after-free", &[2], ["free(block);", ""]);
}

#[test]
fn a_use_is_held_until_the_free() {
    let joined = [
        "usleep(20000);\n    free(block);\n    return pthread_join(thread, 0);",
        "pthread_join(thread, 0); free(block);",
    ];
    assert_pair(LATE_FREE, "use-after-free", &[2], joined);
}

#[test]
fn a_static_finding_that_is_provoked_is_one_confirmed_finding() {
    let project = Project::with("a.c", with_headers(LATE_FREE));
    let (checked, ran) = (project.check("a.c").json(), run(&project, "a.c").json());
    let all = project.canary("run a.c --format=json --runs=48 --min-confidence=possible").json();
    assert_eq!(checked["findings"][0]["confidence"], "likely");
    assert_eq!(ran["findings"][0]["fingerprint"], checked["findings"][0]["fingerprint"]);
    assert_eq!(all["findings"].as_array().unwrap().len(), 1);
    assert_eq!(all["findings"][0]["confidence"], "confirmed");
}

/// Figure 1 of the paper. The second worker comes late, so the two have different jobs in each run
/// that is not held.
const TWO_WORKERS: &str = "\
struct job { struct job *next; int x; };
static struct job *h;
static pthread_mutex_t l = PTHREAD_MUTEX_INITIALIZER;
static void *work(void *is_late) {
    if (is_late) usleep(20000);
    struct job *p = h; h = h->next;
    pthread_mutex_lock(&l); p->x++; pthread_mutex_unlock(&l);
    free(p);
    return 0;
}
int main(void) {
    for (int i = 0; i < 2; i++) { struct job *new = calloc(1, sizeof *new); new->next = h; h = new; }
    pthread_t a, b;
    pthread_create(&a, 0, work, 0); pthread_create(&b, 0, work, &b);
    pthread_join(a, 0); pthread_join(b, 0);
}";

#[test]
fn two_threads_that_had_different_objects_are_made_to_have_one() {
    let locked = [
        "struct job *p = h; h = h->next;",
        "pthread_mutex_lock(&l); struct job *p = h; h = h->next; pthread_mutex_unlock(&l);",
    ];
    assert_pair(TWO_WORKERS, "use-after-free", &[6, 7], locked);
}

#[test]
fn only_the_reordering_of_pointer_flow_predicts_that_from_one_run() {
    // The static analysis must have no finding for the prediction to give way to.
    let hidden = "#include <stdio.h>\nint main(void) { char text[32]; void *(*entry)(void *);
        sprintf(text, \"%p\", (void *)work); sscanf(text, \"%p\", (void **)&entry);";
    let source = TWO_WORKERS.replace("int main(void) {", hidden).replace("0, work,", "0, entry,");
    let project = Project::with("a.c", with_headers(&source.replace("20000", "300000")));
    let command = "run a.c --format=json --runs=1 --min-confidence=possible --rules=double-free";
    let predicted = project.canary(command);
    assert_eq!(predicted.findings(), ["double-free a.c:8"]);
    assert!(predicted.out.contains("the trace of a run can be reordered into it"));
    assert_eq!(project.canary(&format!("{command} --no-flow-reordering")).findings(), NONE);
}

#[test]
fn a_pointer_is_cleared_between_its_test_and_its_use() {
    let source = "\
static int value, *shared = &value; static pthread_mutex_t m = PTHREAD_MUTEX_INITIALIZER;
static void *worker(void *none) {
    pthread_mutex_lock(&m); int is_set = shared != 0; pthread_mutex_unlock(&m); pthread_mutex_lock(&m);
    if (is_set) *shared = 1;
    pthread_mutex_unlock(&m); return none;
}
int main(void) {
    pthread_t thread; pthread_create(&thread, 0, worker, 0); usleep(20000);
    pthread_mutex_lock(&m); shared = 0; pthread_mutex_unlock(&m);
    return pthread_join(thread, 0);
}";
    assert_pair(
        source,
        "null-dereference",
        &[4],
        [" pthread_mutex_unlock(&m); pthread_mutex_lock(&m);", ""],
    );
}

#[test]
fn a_thread_of_c11_loads_a_pointer_before_it_is_set() {
    let source = "\
struct job { _Atomic(int *) result; };
static int worker(void *job) { usleep(20000); return *((struct job *)job)->result; }
int main(void) {
    static int value; thrd_t thread; struct job *job = malloc(sizeof *job);
    thrd_create(&thread, worker, job); job->result = &value;
    return thrd_join(thread, 0);
}";
    let swapped = [
        "thrd_create(&thread, worker, job); job->result = &value;",
        "job->result = &value; thrd_create(&thread, worker, job);",
    ];
    assert_pair(source, "uninitialized-pointer", &[2], swapped);
}

#[test]
fn a_variable_ends_under_a_thread() {
    let source = "\
static void *worker(void *number) { return (void *)(long)*(int *)number; }
static pthread_t thread;
static void start(void) { int number = 1; pthread_create(&thread, 0, worker, &number); usleep(20000); }
int main(void) { start(); pthread_join(thread, 0); }";
    assert_pair(source, "use-after-scope", &[1], ["int number", "static int number"]);
}

#[test]
fn two_threads_are_made_to_meet_in_a_race() {
    let source = "\
static int count;
static void *worker(void *none) { count++; return none; }
int main(void) { pthread_t thread; pthread_create(&thread, 0, worker, 0); usleep(20000); count++; pthread_join(thread, 0); }";
    assert_pair(source, "data-race", &[2, 3], ["static int", "static _Atomic int"]);
}

#[test]
fn the_races_that_follow_from_one_are_listed_under_it() {
    let source = "\
static struct task { int runs, sum; } tasks[2]; static int next;
static void count(struct task *task) { task->runs++; }
static void add(struct task *task) { task->sum++; }
static void *worker(void *none) {
    struct task *task = &tasks[next++];
    count(task); add(task);
    return none;
}
int main(void) {
    pthread_t one, two; pthread_create(&one, 0, worker, 0); usleep(20000); pthread_create(&two, 0, worker, 0);
    pthread_join(one, 0); return pthread_join(two, 0);
}";
    assert_eq!(findings(source, "--rules=data-race"), ["data-race a.c:5"]);
    // With one task for both, each race is there whatever becomes of the others.
    let apart = source.replace("&tasks[next++]", "tasks; next++");
    assert_eq!(findings(&apart, "--rules=data-race").len(), 3);
}

#[test]
fn opposite_orders_of_locks_are_run_into_the_deadlock() {
    let source = "\
static pthread_mutex_t a = PTHREAD_MUTEX_INITIALIZER, b = PTHREAD_MUTEX_INITIALIZER;
static void both(pthread_mutex_t *first, pthread_mutex_t *second) {
    pthread_mutex_lock(first);
    pthread_mutex_lock(second);
    pthread_mutex_unlock(second); pthread_mutex_unlock(first);
}
static void *worker(void *none) { both(&b, &a); return none; }
int main(void) { pthread_t thread; pthread_create(&thread, 0, worker, 0); usleep(20000); both(&a, &b); pthread_join(thread, 0); }";
    assert_pair(source, "deadlock", &[4], ["both(&b, &a)", "both(&a, &b)"]);
}

#[test]
fn a_hold_for_a_static_finding_outlasts_the_sleep_of_the_other_thread() {
    let source = "\
static pthread_mutex_t report = PTHREAD_MUTEX_INITIALIZER;
static void *worker(void *none) { pthread_mutex_lock(&report); pthread_mutex_unlock(&report); return none; }
int main(void) {
    pthread_t thread; pthread_create(&thread, 0, worker, 0); usleep(60000);
    pthread_mutex_lock(&report); pthread_join(thread, 0); pthread_mutex_unlock(&report);
}";
    let mend = [
        "pthread_mutex_lock(&report); pthread_join(thread, 0);",
        "pthread_join(thread, 0); pthread_mutex_lock(&report);",
    ];
    assert_pair(source, "deadlock", &[2, 5], mend);
}

#[test]
fn a_semaphore_may_be_freed_by_the_thread_that_it_wakes() {
    let source = "\
static void *worker(void *done) { sem_post(done); sem_post(done); return 0; }
int main(void) {
    pthread_t thread; sem_t *done = malloc(sizeof *done); sem_init(done, 0, 0);
    pthread_create(&thread, 0, worker, done); sem_wait(done); free(done); pthread_join(thread, 0);
}";
    assert_pair(
        source,
        "use-after-free",
        &[1],
        ["sem_post(done); sem_post(done);", "sem_post(done);"],
    );
}

#[test]
fn a_block_that_goes_back_to_the_programs_own_pool_is_freed() {
    let pool = "static void *pool[1]; static int pooled;
static void release(void *block) { if (pooled) free(block); else *(void **)block = pool[0], pool[0] = block, pooled = 1; }\n#line 1\n";
    let source = format!(
        "{pool}{}",
        LATE_FREE.replace("free(block)", "release(block)").replace("malloc(4)", "malloc(8)")
    );
    assert_pair(
        &source,
        "use-after-free",
        &[2],
        ["usleep(20000);", "pthread_join(thread, 0); release(block); return 0;"],
    );
}

#[test]
fn a_program_that_gives_up_on_a_held_thread_has_no_finding() {
    let source = "\
static pthread_mutex_t m = PTHREAD_MUTEX_INITIALIZER; static pthread_cond_t c = PTHREAD_COND_INITIALIZER; static int done;
static void *worker(void *block) {
    *(int *)block = 1;
    pthread_mutex_lock(&m); done = 1; pthread_cond_signal(&c); pthread_mutex_unlock(&m); return 0;
}
int main(void) {
    pthread_t thread; int *block = malloc(4); struct timespec end; clock_gettime(CLOCK_REALTIME, &end);
    if ((end.tv_nsec += 15000000) > 999999999) end.tv_nsec -= 1000000000, end.tv_sec++;
    pthread_create(&thread, 0, worker, block);
    pthread_mutex_lock(&m);
    while (!done) if (pthread_cond_timedwait(&c, &m, &end)) break;
    pthread_mutex_unlock(&m);
    free(block); pthread_join(thread, 0);
}";
    assert_pair(source, "use-after-free", &[3], ["break;", "abort();"]);
}

#[test]
fn a_fault_that_no_schedule_changes_is_a_warning() {
    let source =
        LATE_FREE.replace("usleep(20000);", "pthread_join(thread, 0); free(block); return *block;");
    let run = run(&Project::with("a.c", with_headers(&source)), "a.c");
    assert_eq!(run.findings(), NONE);
    assert!(
        run.notes().contains("every run has a fault (use-after-free) in `main`"),
        "{}",
        run.notes()
    );
}

#[test]
fn threads_of_cpp_and_of_rust_are_known() {
    let cpp = "#include <chrono>\n#include <thread>\nint main() {
        int *block = new int;
        std::thread worker([block] { *block = 1; });
        std::this_thread::sleep_for(std::chrono::milliseconds(20)); delete block; worker.join();
    }";
    let rust = "fn main() {
        let block = Box::into_raw(Box::new(0u32)) as usize;
        let worker = std::thread::spawn(move || unsafe { *(block as *mut u32) = 1 });
        std::thread::sleep(std::time::Duration::from_millis(20)); drop(unsafe { Box::from_raw(block as *mut u32) }); worker.join().unwrap();
    }";
    let fixes = [
        ("delete block; worker.join();", "worker.join(); delete block;"),
        (
            "drop(unsafe { Box::from_raw(block as *mut u32) }); worker.join().unwrap();",
            "worker.join().unwrap(); drop(unsafe { Box::from_raw(block as *mut u32) });",
        ),
    ];
    for ((name, source, line), (old, new)) in
        [("a.cpp", cpp, 5), ("a.rs", rust, 3)].into_iter().zip(fixes)
    {
        let project = Project::with(name, source);
        assert_eq!(run(&project, name).findings(), [format!("use-after-free {name}:{line}")]);
        project.edit(name, old, new);
        assert_eq!(run(&project, &format!("{name} --rules=static")).findings(), NONE);
    }
}

#[test]
fn the_locks_of_rust_are_locks() {
    // The third thread never ends, so only the cycle tells the deadlock.
    let source = "use std::{sync::{Mutex, RwLock}, thread, time::Duration};
        static A: Mutex<()> = Mutex::new(()); static B: RwLock<()> = RwLock::new(());
        fn main() {
            thread::spawn(|| loop { thread::sleep(Duration::from_secs(1)) });
            let worker = thread::spawn(|| { let (_a, _b) = (A.lock(), B.write()); });
            thread::sleep(Duration::from_millis(20)); drop((B.read(), A.lock())); worker.join().unwrap();
        }";
    let project = Project::with("a.rs", source);
    let found = run(&project, "a.rs --rules=deadlock").findings();
    assert!(found == ["deadlock a.rs:5"] || found == ["deadlock a.rs:6"], "{found:?}");
    project.edit("a.rs", "(B.read(), A.lock())", "(A.lock(), B.read())");
    assert_eq!(run(&project, "a.rs --rules=static").findings(), NONE);
}

#[test]
fn the_summary_names_what_the_workload_has_not_reached() {
    let source = LATE_FREE.replace(
        "int main(void) {",
        "int main(int count, char **words) { if (count < 2) return 0;",
    );
    let project = Project::with("a.c", with_headers(&source));
    assert_eq!(run(&project, "a.c").json()["summary"]["hidden_findings"], 1);
    let idle = run(&project, "a.c --min-confidence=likely");
    assert_eq!(idle.json()["findings"][0]["confidence"], "likely");
    let notes = idle.notes();
    assert!(notes.contains("1 thread never reached by the workload: `worker`"), "{notes}");
    assert!(
        notes.contains("1 static candidate never reached by the workload: use-after-free at a.c:2"),
        "{notes}"
    );
    let busy = run(&project, "a.c --argument=go");
    assert_eq!(busy.findings(), ["use-after-free a.c:2"]);
    assert!(!busy.notes().contains("never reached"));
}
