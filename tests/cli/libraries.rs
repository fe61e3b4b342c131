//! Libraries without `main`, and users' own models.

use crate::cargo::{package, run};
use crate::project::{BUGGY, NONE, Project};

/// `cache_peek` forgets the lock that `cache_get` takes.
const CACHE: &str = "\
#include <pthread.h>
#include <stdlib.h>
struct cache { pthread_mutex_t lock; int *value; };
struct cache *cache_new(void) { struct cache *c = calloc(1, sizeof *c); c->value = calloc(1, 4); return c; }
int cache_get(struct cache *c) { pthread_mutex_lock(&c->lock); int v = *c->value; pthread_mutex_unlock(&c->lock); return v; }
int cache_peek(struct cache *c) { return *c->value; }
void cache_put(struct cache *c, int v) {
    int *fresh = malloc(4); *fresh = v;
    pthread_mutex_lock(&c->lock); free(c->value); c->value = fresh; pthread_mutex_unlock(&c->lock);
}
";

fn check(project: &Project, flags: &str) -> Vec<String> {
    project.canary(&format!("check a.c --format json {flags}")).findings()
}

#[test]
fn only_functions_that_take_the_lock_of_the_handle_run_at_the_same_time() {
    let project = Project::with("a.c", CACHE);
    let run = project.check("a.c --rules static");
    assert_eq!(run.findings(), NONE);
    let assumed = "a `cache` is made by `cache_new`; then used from two threads at once by `cache_get`, `cache_put`\n";
    assert!(run.notes().contains(assumed), "{}", run.notes());
    project.edit(
        "a.c",
        "int v = *c->value; pthread_mutex_unlock(&c->lock); return v;",
        "int *v = c->value; pthread_mutex_unlock(&c->lock); return *v;",
    );
    assert_eq!(check(&project, "--jobs=1"), ["use-after-free a.c:5"]);
}

/// `server_stop` has to come before `server_free`, and `server_set_step` before `server_start`.
const SERVER: &str = "\
#include <pthread.h>
#include <stdlib.h>
struct server { pthread_t thread; int step, count; };
static void *serve(void *given) { struct server *s = given; s->count += s->step; return 0; }
struct server *server_new(void) { return calloc(1, sizeof(struct server)); }
void server_set_step(struct server *s, int step) { s->step = step; }
int server_start(struct server *s) { return pthread_create(&s->thread, 0, serve, s); }
void server_stop(struct server *s) { pthread_join(s->thread, 0); }
void server_free(struct server *s) { free(s); }
";

#[test]
fn callers_keep_to_the_order_of_a_life_cycle() {
    let change = ["pthread_join(s->thread, 0);", "pthread_detach(s->thread);"];
    Project::with("a.c", SERVER).is_quiet_until("a.c", "", change, "use-after-free a.c:4");
}

#[test]
fn each_destroyer_that_does_not_join_comes_after_a_stopper() {
    let source = SERVER.replace(
        "*s) { pthread_join(s->thread, 0); }",
        "*s, int *count) { pthread_join(s->thread, 0); *count = s->count; }",
    ) + "void server_close(struct server *s) { int count; server_stop(s, &count); server_free(s); }";
    let change = ["pthread_join(s->thread, 0); *count = s->count;", "*count = 0;"];
    Project::with("a.c", source).is_quiet_until("a.c", "", change, "use-after-free a.c:4");
}

#[test]
fn globals_are_set_up_before_their_thread_starts() {
    let source = "#include <pthread.h>
        #include <stdlib.h>
        static pthread_t thread; static int *count;
        static void *serve(void *unused) { ++*count; return 0; }
        int init(int size) { if (size < 4) return -1; count = calloc(1, size); return 0; }
        int start(void) { return pthread_create(&thread, 0, serve, 0); }
        void stop(void) { pthread_join(thread, 0); }
        void clean_up(void) { free(count); }";
    let change = ["pthread_join(thread, 0);", ""];
    Project::with("a.c", source).is_quiet_until("a.c", "", change, "use-after-free a.c:4");
}

#[test]
fn a_method_that_a_thread_of_the_base_runs_is_not_called() {
    let source = "#include <thread>
        class Base { public: Base(); virtual ~Base(); void start(); void stop(); virtual void run() = 0; std::thread thread; };
        class Counter : public Base { public: Counter(); ~Counter(); void run() override; private: int *count; };
        void Counter::run() { ++*count; }
        Base::Base() {} Base::~Base() {} Counter::Counter() : count(new int(0)) {}
        void Base::start() { thread = std::thread([this] { run(); }); }
        void Base::stop() { if (thread.joinable()) thread.join(); }
        Counter::~Counter() { stop(); delete count; }";
    let project = Project::with("a.cpp", source);
    assert_eq!(project.check("a.cpp").findings(), NONE);
    assert!(!project.check("a.cpp").notes().contains("Counter::run"));
    project.edit("a.cpp", "stop(); delete count;", "delete count; stop();");
    assert_eq!(project.check("a.cpp").findings(), ["use-after-free a.cpp:4"]);
}

#[test]
fn a_method_that_returns_a_guard_is_not_called() {
    let source = "#include <mutex>
        struct Counter { Counter(); GUARD hold(); void add(); std::mutex lock; int count = 0; };
        Counter::Counter() {} GUARD Counter::hold() { lock.lock(); return GUARD(lock, std::adopt_lock); }
        void Counter::add() { std::lock_guard<std::mutex> held(lock); count++; }";
    let project = Project::with("a.cpp", source.replace("GUARD", "std::unique_lock<std::mutex>"));
    assert_eq!(project.check("a.cpp --rules=deadlock").findings(), NONE);
    project.write(
        "a.cpp",
        source.replace("GUARD(lock, std::adopt_lock)", "count").replace("GUARD", "int"),
    );
    assert!(!project.check("a.cpp --rules=deadlock").findings().is_empty());
}

#[test]
fn a_hidden_function_is_not_called() {
    let hidden = "__attribute__((visibility(\"hidden\")))";
    let restart = "void server_run(struct server *s) { pthread_t t; pthread_create(&t, 0, serve, s); s->step++; }";
    let project = Project::with("a.c", format!("{SERVER}{hidden} {restart}"));
    project.is_quiet_until("a.c", "", [hidden, ""], "data-race a.c:4");
}

#[test]
fn a_wait_that_another_caller_may_end_is_no_hang() {
    let queue = "#include <pthread.h>
        #include <stdlib.h>
        struct queue { pthread_mutex_t lock; pthread_cond_t filled; int items; };
        struct queue *queue_new(void) { return calloc(1, sizeof(struct queue)); }
        void queue_put(struct queue *q) { pthread_mutex_lock(&q->lock); q->items++; pthread_cond_signal(&q->filled); pthread_mutex_unlock(&q->lock); }
        void queue_take(struct queue *q) {
            pthread_mutex_lock(&q->lock); while (!q->items) pthread_cond_wait(&q->filled, &q->lock);
            q->items--; /* refill */ pthread_mutex_unlock(&q->lock); }";
    let project = Project::with("a.c", queue);
    assert_eq!(check(&project, "--rules=deadlock"), NONE);
    project.edit("a.c", "/* refill */", "queue_put(q);");
    assert_eq!(check(&project, "--rules=deadlock"), ["deadlock a.c:5"]);
}

/// `peek` lets go of the lock before it reads.
const SLOT: &str = "\
use std::sync::Mutex;
pub struct Slot<T>(Mutex<Box<T>>);
impl<T: Clone + Default> Slot<T> {
    pub fn new() -> Self { Self(Mutex::default()) }
    pub fn put(&self, value: T) { *self.0.lock().unwrap() = Box::new(value) }
    pub fn get(&self) -> T { T::clone(&self.0.lock().unwrap()) }
    pub fn peek(&self) -> usize { let at = std::ptr::from_ref::<T>(&self.0.lock().unwrap()); unsafe { *at.cast::<usize>() } }
}
";

#[test]
fn a_crate_without_tests_is_checked_through_its_generic_types() {
    let project =
        Project::with("src/lib.rs", "#[path = \"other.rs\"] mod inner; pub use inner::Slot;");
    project.write("src/other.rs", SLOT);
    package(&project, ".", "slots", "");
    let found = run(&project, "");
    assert_eq!(found.findings(), ["use-after-free src/other.rs:7"]);
    assert_eq!(run(&project, "--all-targets").findings(), found.findings());
    assert!(found.notes().contains("a `slots::Slot` is made by `new`"), "{}", found.notes());
    project.edit("src/other.rs", "peek(&self)", "peek(&mut self)");
    assert_eq!(run(&project, "--lib").findings(), NONE);
}

#[test]
fn generic_functions_can_be_named() {
    let source = "use std::sync::Mutex;
        static FIRST: Mutex<u8> = Mutex::new(0); static SECOND: Mutex<u8> = Mutex::new(0);
        pub fn forth<T>(_: &T) { let _held = FIRST.lock(); drop(SECOND.lock()) }
        pub fn back<T>(_: &T) { let _held = SECOND.lock(); drop(FIRST.lock()) }";
    let project = Project::with("test.rs", source);
    let check =
        |names| project.check(&format!("test.rs --rules=deadlock --concurrent {names}")).findings();
    assert_eq!(check("test::forth,test::forth"), NONE);
    assert_eq!(check("test::forth,test::back").len(), 1);
}

#[test]
fn a_library_with_no_threads_and_no_locks_has_nothing_to_check() {
    let project = Project::with("a.c", "int twice(int number) { return 2 * number; }");
    project.canary("check a.c").fails_with(&["no unit defines `main`", "--entry"]);
    project.write("a.c", CACHE);
    project.canary("check a.c --concurrent cache_get,cache_putt").fails_with(&["`cache_putt`"]);
}

#[test]
fn concurrent_functions_share_the_handle_with_or_without_a_constructor() {
    let project = Project::with("a.c", CACHE);
    for entry in ["--entry=cache_new", "--jobs=1"] {
        assert_eq!(
            check(&project, &format!("{entry} --concurrent cache_peek,cache_put")),
            ["use-after-free a.c:6"]
        );
        assert_eq!(
            check(&project, &format!("{entry} --concurrent cache_get,cache_put,cache_put")),
            [""; 0]
        );
    }
}

#[test]
fn each_list_is_a_program_of_its_own() {
    let flags =
        "--entry cache_new --concurrent cache_peek,cache_get --concurrent cache_get,cache_put";
    assert_eq!(check(&Project::with("a.c", CACHE), flags), [""; 0]);
}

#[test]
fn an_entry_that_starts_its_own_threads() {
    assert_eq!(
        check(&Project::with("a.c", BUGGY.replace("int main", "int serve")), "--entry serve"),
        ["use-after-free a.c:4"]
    );
}

#[test]
fn a_users_model_gives_an_unknown_function_its_meaning() {
    let project = Project::with(
        "a.c",
        BUGGY.replace("free(block);", "void give_back(int, void *); give_back(0, block);"),
    );
    project.write(
        "pool.toml",
        "\u{feff}[functions]\r\ngive_back = { does.free = { pointer = 1 } }\r\n",
    );
    assert!(project.canary("check a.c").out.contains("no body and no model: `give_back`"));
    assert_eq!(check(&project, "--models pool.toml"), ["use-after-free a.c:4"]);
}

#[test]
fn broken_models_are_refused_with_the_cause() {
    let project = Project::with("a.c", BUGGY);
    for (text, cause) in [
        ("[functions]\nf = { raeds = [0] }", "unknown field `raeds`"),
        ("[aliases]\nf = \"g\"", "`g`, which has no model"),
        ("[functions]\nmain = {}", "`main` cannot have a model"),
    ] {
        project.write("m.toml", text);
        project.canary("check a.c --models m.toml").fails_with(&["m.toml", cause]);
    }
    project.canary("check a.c --models gone.toml").fails_with(&["gone.toml", "no such file"]);
}
