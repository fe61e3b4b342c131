//! What findings of the rules on races and locks say, and shapes of real code that they have to leave alone.

use crate::project::{NONE, Project, ROOT};

fn in_episodes(source: &str) -> Vec<String> {
    let source = format!("#include <pthread.h>\n#include <stdlib.h>\n{source}");
    Project::with("a.c", source)
        .check("a.c --whole-steps 0 --rules data-race,deadlock,sync-misuse")
        .findings()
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
    assert_eq!(in_episodes(source), NONE);
    assert_eq!(in_episodes(&source.replace("if (!is_filled)", "")).len(), 1);
}

#[test]
fn a_lock_that_is_taken_and_given_up_in_the_test_of_a_loop() {
    let source = "#define SYNC(m) for (int i = 0; i ? (pthread_mutex_unlock(&m), 0) : (pthread_mutex_lock(&m), 1); i = 1)
        static pthread_mutex_t lock; static int done;
        static void *run(void *p) { SYNC(lock) done++; return p; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); SYNC(lock) { done++; } }";
    assert_eq!(in_episodes(source), NONE);
    assert_eq!(in_episodes(&source.replace("{ done++; }", "{} done++;")).len(), 1);
}

#[test]
fn a_function_that_returns_with_a_lock_for_its_caller_to_give_up() {
    let source = "static pthread_mutex_t lock; static int items;
        static int find(void) { pthread_mutex_lock(&lock); if (items) return 1; pthread_mutex_unlock(&lock); return 0; }
        static void *run(void *p) { if (find()) { items--; pthread_mutex_unlock(&lock); } return p; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); pthread_mutex_lock(&lock); items++; pthread_mutex_unlock(&lock); }";
    assert_eq!(in_episodes(source), NONE);
    assert_eq!(
        in_episodes(&source.replace("items--; pthread_mutex_unlock(&lock);", "items--;")),
        ["deadlock a.c:6"]
    );
}
