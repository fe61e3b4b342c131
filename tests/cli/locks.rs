//! What findings of the rules on races and locks say, and shapes of real code that they have to leave alone.

use crate::project::{NONE, Project, ROOT};

fn in_slices(source: &str) -> Vec<String> {
    let source = format!("#include <pthread.h>\n#include <stdlib.h>\n{source}");
    Project::with("a.c", source).check("a.c --whole-steps 0 --rules static").findings()
}

#[test]
fn a_race_is_one_finding_for_each_field_and_names_the_lock() {
    let project = Project::with("a.c", "#include <pthread.h>
        static struct cache { int hits, misses; pthread_mutex_t lock; } cache;
        static void *run(void *p) { pthread_mutex_lock(&cache.lock);
            cache.hits++; cache.hits++;
            cache.misses++; pthread_mutex_unlock(&cache.lock); return p; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); return cache.hits + cache.misses + cache.hits; }");
    let run = project.check("a.c --rules data-race");
    assert_eq!(run.findings(), ["data-race a.c:4", "data-race a.c:5"]);
    let message = run.json()["findings"][0]["message"].as_str().unwrap().to_owned();
    assert!(
        message.contains("write `cache.hits`")
            && message.contains("`cache.lock`, which thread `run` holds"),
        "{message}"
    );
    assert_eq!(project.check("a.c").findings(), NONE);
}

#[test]
fn a_deadlock_is_shown_at_the_calls_of_a_wrapper_from_another_file() {
    let project = Project::with(
        "port.h",
        "#include <pthread.h>\nstatic void take(pthread_mutex_t *m) { pthread_mutex_lock(m); }",
    );
    project.write("a.c", "#include \"port.h\"
        static pthread_mutex_t keys, values;
        static void *run(void *p) { take(&keys); take(&values); pthread_mutex_unlock(&values); pthread_mutex_unlock(&keys); return p; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); take(&values); take(&keys); }");
    let run = project.check("a.c --rules deadlock");
    assert_eq!(run.findings(), ["deadlock a.c:4"]);
    assert_eq!(
        run.json()["findings"][0]["message"],
        "thread `main` may wait for ever for `keys`, which thread `run` holds while it waits for `values`"
    );
}

#[test]
fn a_thread_takes_no_step_before_it_is_started() {
    let run = Project::new()
        .check(&format!("{ROOT}/tests/cases/races/deadlock_order_bad.rs --rules deadlock"));
    let steps = run.json()["findings"][0]["schedule"].as_array().unwrap().clone();
    let started = steps
        .iter()
        .position(|step| step["action"].as_str().unwrap().starts_with("starts"))
        .unwrap();
    assert!(steps[..started].iter().all(|step| step["thread"] == "main"), "{steps:?}");
}

#[test]
fn a_program_of_one_thread_can_lock_twice() {
    let project = Project::with(
        "a.c",
        "#include <pthread.h>\nstatic pthread_mutex_t m;\nint main(void) { pthread_mutex_lock(&m); pthread_mutex_lock(&m); }",
    );
    assert_eq!(project.check("a.c --rules deadlock").findings(), ["deadlock a.c:3"]);
}

#[test]
fn a_table_that_is_filled_once_under_a_lock() {
    let source = "static pthread_mutex_t lock; static int is_filled, table;
        static void fill(void) { pthread_mutex_lock(&lock); if (!is_filled) table = 3; is_filled = 1; pthread_mutex_unlock(&lock); }
        static void *run(void *p) { fill(); return p + table; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); fill(); return table; }";
    assert_eq!(in_slices(source), NONE);
    assert_eq!(in_slices(&source.replace("if (!is_filled)", "")).len(), 1);
}

#[test]
fn a_lock_that_is_taken_and_given_up_in_the_test_of_a_loop() {
    let source = "#define SYNC(m) for (int i = 0; i ? (pthread_mutex_unlock(&m), 0) : (pthread_mutex_lock(&m), 1); i = 1)
        static pthread_mutex_t lock; static int done;
        static void *run(void *p) { SYNC(lock) done++; return p; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); SYNC(lock) { done++; } }";
    assert_eq!(in_slices(source), NONE);
    assert_eq!(in_slices(&source.replace("{ done++; }", "{} done++;")).len(), 1);
}

#[test]
fn a_function_that_returns_with_a_lock_for_its_caller_to_give_up() {
    let source = "static pthread_mutex_t lock; static int items = 1;
        static int find(void) { pthread_mutex_lock(&lock); if (items) return 1; pthread_mutex_unlock(&lock); return 0; }
        static void *run(void *p) { if (find()) { items--; pthread_mutex_unlock(&lock); } return p; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); pthread_mutex_lock(&lock); items++; pthread_mutex_unlock(&lock); }";
    assert_eq!(in_slices(source), NONE);
    assert_eq!(
        in_slices(&source.replace("items--; pthread_mutex_unlock(&lock);", "items--;")),
        ["deadlock a.c:6"]
    );
}

/// What is found with the solver, and by slices alone.
fn findings_of_either(source: &str, rule: &str) -> [Vec<String>; 2] {
    let project =
        Project::with("a.c", format!("#include <pthread.h>\n#include <stdlib.h>\n{source}"));
    ["", "--whole-steps 0"]
        .map(|flags| project.check(&format!("a.c --rules {rule} {flags}")).findings())
}

#[test]
fn a_lock_that_its_definition_initialises_is_not_initialised_again() {
    let source = "static pthread_mutex_t log_lock, lock =\r\n    PTHREAD_MUTEX_INITIALIZER;
        static void *work(void *unused) { pthread_mutex_lock(&lock); pthread_mutex_unlock(&lock); return 0; }
        static void set_up(void) { pthread_mutex_init(&log_lock, 0);
            FIRST pthread_mutex_init(&lock, 0); }
        int main(void) { pthread_t thread; set_up(); pthread_create(&thread, 0, work, 0); pthread_join(thread, 0); }";
    let twice = source.replace("FIRST", "");
    assert_eq!(findings_of_either(&twice, "sync-misuse"), [["sync-misuse a.c:7"]; 2]);
    let project = Project::with("a.c", format!("#include <pthread.h>\n{twice}"));
    assert_eq!(project.canary("explore a.c --format json").findings(), ["sync-misuse a.c:6"]);
    let destroyed = source.replace("FIRST", "pthread_mutex_destroy(&lock);");
    assert_eq!(findings_of_either(&destroyed, "sync-misuse"), [[""; 0]; 2]);
}

#[test]
fn a_function_that_is_called_with_a_lock_may_return_with_it() {
    let source = "static pthread_mutex_t lock; static int left;
        static void step(void) { pthread_mutex_unlock(&lock); int more = rand(); pthread_mutex_lock(&lock);
            if (!more) return;
            pthread_mutex_unlock(&lock); rand(); pthread_mutex_lock(&lock); left--; }
        static void *work(void *unused) { pthread_mutex_lock(&lock); while (left) step(); pthread_mutex_unlock(&lock); return 0; }
        int main(void) { pthread_t thread; left = 9; while (rand()) pthread_create(&thread, 0, work, 0); }";
    assert_eq!(findings_of_either(source, "deadlock"), [[""; 0]; 2]);
}

#[test]
fn the_callbacks_of_an_event_loop_are_checked() {
    let source = "struct event { void *fields[16]; }; void *event_base_new(void); int event_base_loop(void *, int);
        int event_assign(struct event *, void *, int, short, void (*)(int, short, void *), void *), event_add(struct event *, void *);
        static pthread_mutex_t lock; static int watchers; static struct event event;
        static void watch(int fd, short kinds, void *unused) { pthread_mutex_lock(&lock);
            if (rand()) { UNLOCK return; }
            watchers++; pthread_mutex_unlock(&lock); }
        static void *serve(void *base) { event_base_loop(base, 0); return 0; }
        int main(void) { pthread_t thread; void *base = event_base_new(); event_assign(&event, base, 0, 2, watch, 0);
            event_add(&event, 0); pthread_create(&thread, 0, serve, base); pthread_mutex_lock(&lock); pthread_mutex_unlock(&lock); }";
    assert!(
        findings_of_either(&source.replace("UNLOCK", ""), "deadlock")
            .iter()
            .all(|found| found.len() == 1)
    );
    assert_eq!(
        findings_of_either(&source.replace("UNLOCK", "pthread_mutex_unlock(&lock);"), "deadlock"),
        [[""; 0]; 2]
    );
}
