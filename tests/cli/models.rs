//! Users' own runtimes: their models, and clang's thread-safety attributes.

use crate::project::{Project, ROOT};

#[track_caller]
fn is_quiet_until(project: &Project, file: &str, edit: [&str; 2], finding: &str) {
    project.is_quiet_until(file, "--models=m.toml", edit, finding);
}

fn with_models(file: &str, source: &str, models: &str) -> Project {
    let project = Project::with(file, source);
    project.write("m.toml", format!("[functions]\n{models}"));
    project
}

#[test]
fn the_pool_of_the_manual_runs_its_tasks_until_it_is_drained() {
    let read = |name| std::fs::read(format!("{ROOT}/examples/pool/{name}")).unwrap();
    let project = Project::with("sum.c", read("sum.c"));
    project.write("m.toml", read("pool.toml"));
    assert!(project.check("sum.c").notes().contains("`add_up` to `pool_submit`"));
    assert_eq!(project.check("sum.c --models=m.toml").findings(), ["use-after-free sum.c:13"]);
    project.edit(
        "sum.c",
        "    free(numbers);\n    pool_wait(pool);",
        "    pool_wait(pool);\n    free(numbers);",
    );
    is_quiet_until(
        &project,
        "sum.c",
        ["    pool_wait(pool);", "    pool_wait(pool_new(1));"],
        "use-after-free sum.c:13",
    );
}

#[test]
fn a_spawn_may_return_its_handle() {
    let source = "\
void *task_start(const char *, void (*)(int *), int *), task_join(void *), *malloc(unsigned long), free(void *);
static void work(int *job) { *job = 1; }
int main(void) { int *job = malloc(4); void *task = task_start(\"work\", work, job); task_join(task); free(job); }";
    let models = "task_start = { does.start = { entry = 1, argument = 2 } }\ntask_join = { does.join = { handle = 0 } }";
    is_quiet_until(
        &with_models("a.c", source, models),
        "a.c",
        [" task_join(task);", ""],
        "use-after-free a.c:2",
    );
}

#[test]
fn the_last_reference_frees_the_object() {
    let source = "\
#include <pthread.h>
int *item_new(void), *item_ref(int *); void item_unref(int *); static int seen;
static void *work(void *item) { seen = *(int *)item; item_unref(item); return 0; }
int main(void) { pthread_t t; int *item = item_new(); pthread_create(&t, 0, work, item_ref(item)); item_unref(item); pthread_join(t, 0); }";
    let models = "item_new = { does.allocate = {} }
        item_ref = { does.retain = { object = 0 }, returns.argument = 0 }
        item_unref = { does.drop = { object = 0 } }";
    is_quiet_until(
        &with_models("a.c", source, models),
        "a.c",
        ["item_ref(item))", "item)"],
        "use-after-free a.c:3",
    );
}

#[test]
fn a_guard_holds_its_lock_for_its_scope() {
    let source = "\
#include <thread>
namespace lib { struct Mutex { long word; }; struct Guard { void *held; Guard(Mutex &); ~Guard(); }; }
lib::Mutex one, other; int count;
void add() { lib::Guard guard(one); count++; }
int main() { std::thread t(add); { lib::Guard guard(one); count++; } t.join(); }";
    let models = r#""lib::Guard::Guard" = { does.guard = { guard = 0, lock = 1 } }
        "lib::Guard::~Guard" = { does.end-guard = { guard = 0 } }"#;
    let edit = ["{ lib::Guard guard(one); count++; } t", "{ lib::Guard guard(one); add(); } t"];
    is_quiet_until(&with_models("a.cpp", source, models), "a.cpp", edit, "deadlock a.cpp:4");
}

#[test]
fn thread_safety_attributes_make_a_lock_of_a_type_with_no_bodies() {
    let source = "\
#include <thread>
struct __attribute__((capability(\"mutex\"))) Mutex {
    void Lock() __attribute__((acquire_capability())); void Unlock() __attribute__((unlock_function())); long word;
};
struct __attribute__((scoped_lockable)) Hold {
    Hold(Mutex *m) __attribute__((acquire_capability(m))) : m(m) { m->Lock(); }
    ~Hold() __attribute__((release_capability())) { m->Unlock(); } Mutex *m;
};
Mutex a, b; int count;
int main() { std::thread t([] { Hold one(&a), two(&b); count++; }); { Hold x(&a), y(&b); count++; } t.join(); }";
    is_quiet_until(
        &with_models("a.cpp", source, ""),
        "a.cpp",
        ["x(&a), y(&b)", "x(&b), y(&a)"],
        "deadlock a.cpp:10",
    );
}

#[test]
fn a_function_may_have_the_name_of_such_an_attribute() {
    let source = crate::project::BUGGY
        .replace("free(block);", "void (*unlock_function)(void *) = free; unlock_function(block);");
    assert_eq!(Project::with("a.c", source).check("a.c").findings(), ["use-after-free a.c:4"]);
}

#[test]
fn each_of_two_threads_that_drain_a_pool_waits_for_its_own_task() {
    let source = "\
#include <pthread.h>
#include <stdlib.h>
void submit(void (*)(int *), int *), drain(void), unref(void *);
static void fill(int *job) { *job = 1; }
static void *use(void *none) { int *job = malloc(4); submit(fill, job); unref(malloc(1)); drain(); free(job); return none; }
int main(void) { pthread_t t; pthread_create(&t, 0, use, 0); use(0); pthread_join(t, 0); }";
    let models = "submit = { does.submit = { entry = 0, argument = 1 } }
        drain = { does.drain = {} }
        unref = { does.drop = { object = 0 } }";
    is_quiet_until(
        &with_models("a.c", source, models),
        "a.c",
        [" drain(); ", " "],
        "use-after-free a.c:4",
    );
}
