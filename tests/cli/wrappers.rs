//! A mistake with a lock is shown at the call of its wrapper, and what was stored for the wrapper still holds.

use serde_json::json;

use crate::project::{NONE, Project};

/// Line 14 locks what line 19 frees.
const SOURCE: &str = "\
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
static pthread_mutex_t own;
static void die(void) { pthread_mutex_unlock(&own); exit(1); }
static void safe_lock(pthread_mutex_t *mutex) {
    int error = pthread_mutex_lock(mutex);
    if (error) { fprintf(stderr, \"cannot lock: %d\", error); die(); }
}
struct queue { int size; pthread_mutex_t lock; };
static void *worker(void *given) {
    struct queue *queue = given;
    safe_lock(&own);
    safe_lock(&queue->lock);
    return 0;
}
int main(void) {
    pthread_t thread; struct queue *queue = calloc(1, sizeof *queue); pthread_create(&thread, 0, worker, queue);
    free(queue);
    return pthread_join(thread, 0);
}
";

#[test]
fn the_solver_the_runs_and_a_native_run_all_show_the_caller() {
    let project = Project::with("a.c", SOURCE);
    for command in ["check", "check --whole-steps=0", "check --confirm", "run"] {
        let run = project.canary(&format!("{command} a.c --format json"));
        assert_eq!(run.findings(), ["use-after-free a.c:14"], "{command}");
        let finding = &run.json()["findings"][0];
        assert!(finding["message"].as_str().unwrap().contains("may use `queue`"), "{finding}");
        let fault = finding["schedule"].as_array().unwrap().last().unwrap();
        assert_eq!(fault["wrappers"][0]["function"], "safe_lock", "{command}");
    }
}

#[test]
fn a_function_that_does_more_than_pass_its_lock_on_is_no_wrapper() {
    let project = Project::with("a.c", SOURCE);
    project.edit("a.c", "die(); }\n}", "die(); }\n    pthread_mutex_unlock(mutex); }");
    assert_eq!(project.check("a.c").findings(), ["use-after-free a.c:7"]);
}

#[test]
fn a_comment_or_an_entry_inside_the_wrapper_still_covers_the_finding() {
    let project = Project::with("a.c", SOURCE);
    let end = |function, text| json!({ "file": "a.c", "function": function, "text": text });
    let entry = |freed| {
        json!({
            "sink": end("safe_lock", "int error = pthread_mutex_lock(mutex);"), "source": end("main", freed),
            "rule": "use-after-free", "confidence": "likely", "fingerprint": "0",
        })
    };
    for (freed, found) in [("free(queue);", 0), ("free(other);", 1)] {
        project.write("known.json", json!({ "version": 1, "entries": [entry(freed)] }).to_string());
        assert_eq!(project.check("a.c --baseline known.json").findings().len(), found);
    }
    project.edit("a.c", "lock(mutex);", "lock(mutex); // canary-ignore use-after-free: known");
    let run = project.check("a.c");
    assert_eq!(run.findings(), NONE);
    assert!(!run.notes().contains("unused"));
}

#[test]
fn a_lock_that_a_method_takes_for_another_is_named_as_that_member() {
    let source = "\
#include <pthread.h>
struct Pool {
    virtual ~Pool() {}
    void acquire() { pthread_mutex_lock(&lock); }
    void release() { pthread_mutex_unlock(&lock); }
    int total() { acquire(); int sum = errors; release(); return sum; }
    int errors = 0;
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
};
static void *work(void *pool) { static_cast<Pool *>(pool)->errors++; return pool; }
int main() { Pool pool; pthread_t t; pthread_create(&t, 0, work, &pool); pool.total(); pthread_join(t, 0); }
";
    let run = Project::with("a.cpp", source).canary("check a.cpp --rules data-race --format json");
    let message = &run.json()["findings"][0]["message"];
    assert!(message.as_str().unwrap().contains("`this->lock`"), "{message}");
}
