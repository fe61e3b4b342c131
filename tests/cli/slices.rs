//! Shapes that real libraries have, decided by runs of slices alone. `--whole-steps 0` keeps the solver out.

use crate::project::Project;

const HEADERS: &str = "#include <pthread.h>\n#include <stdatomic.h>\n#include <stdlib.h>\n";

fn findings(source: &str) -> Vec<String> {
    Project::with("a.c", HEADERS.to_owned() + source)
        .canary("check a.c --whole-steps 0 --format json")
        .findings()
}

/// The program is quiet, and draws that finding once `right` has been changed to `wrong`.
#[track_caller]
pub fn is_quiet_until(source: &str, [right, wrong]: [&str; 2], finding: &str) {
    assert_eq!(findings(source), [""; 0]);
    let found = findings(&source.replacen(right, wrong, 1));
    assert!(found.iter().any(|each| each == finding), "{found:?}");
}

#[test]
fn a_member_that_is_freed_only_where_it_is_an_object_of_its_own() {
    let source = "struct list { int is_allocated, size; };
        struct owner { pthread_t thread; int ticks; struct list list; };
        static void destroy(struct list *list) { if (list->is_allocated) free(list); }
        static void *run(void *p) { struct owner *owner = p; destroy(&owner->list); return 0; }
        static struct owner *start(void) { struct owner *o = calloc(1, sizeof *o); pthread_create(&o->thread, 0, run, o); return o; }
        static void stop(struct owner *owner) { owner->ticks++; pthread_join(owner->thread, 0); }
        int main(void) { stop(start()); }";
    is_quiet_until(
        source,
        ["if (list->is_allocated) free(list)", "free((char *)list - 12)"],
        "use-after-free a.c:9",
    );
}

#[test]
fn two_threads_that_each_free_after_the_last_release() {
    let source = "struct peer { atomic_int references; };
        static void release(struct peer *peer) { if (atomic_fetch_sub(&peer->references, 1) == 1) free(peer); }
        static void *run(void *peer) { release(peer); return 0; }
        static struct peer *start(void) { pthread_t t; struct peer *p = malloc(4); p->references = 2; pthread_create(&t, 0, run, p); return p; }
        int main(void) { release(start()); }";
    is_quiet_until(source, ["references = 2", "references = 1"], "use-after-free a.c:5");
}

#[test]
fn a_pointer_into_what_is_allocated_behind_a_struct_is_followed() {
    let source = "struct slot { int *data; };
        struct table { long count; struct slot *slots; };
        static void *run(void *p) { struct table *table = p; *table->slots->data = 1; return 0; }
        int main(void) { pthread_t t; struct table *table = malloc(64); table->slots = (struct slot *)&table[1];
            int *data = table->slots->data = malloc(4); pthread_create(&t, 0, run, table); free(data); }";
    assert_eq!(findings(source), ["use-after-free a.c:6"]);
}

#[test]
fn calls_of_a_function_without_parameters_start_one_class_of_threads() {
    let source = "static pthread_t thread; static void *run(void *p) { return p; }
        static long start(void) { return pthread_create(&thread, 0, run, 0); }
        int main(void) { start(); start(); start(); }";
    let report =
        Project::with("a.c", HEADERS.to_owned() + source).canary("check a.c --format json").json();
    assert_eq!(report["summary"]["spawn_sites"], 1);
}

#[test]
fn a_destructor_that_runs_only_if_the_thread_did_not_start() {
    let source = "struct client { pthread_t thread; int ticks, *log; };
        static void *run(void *p) { struct client *c = p; c->ticks++; if (c->ticks < 0 && c->ticks > 0) *c->log = 1; return 0; }
        static void destroy(struct client *c) { free(c->log); free(c); }
        static struct client *start(void) { struct client *c = calloc(1, sizeof *c); c->log = malloc(4);
            if (pthread_create(&c->thread, 0, run, c)) { destroy(c); return 0; } return c; }
        int main(void) { pthread_join(start()->thread, 0); }";
    is_quiet_until(source, ["if (pthread_create", "if (!pthread_create"], "use-after-free a.c:5");
}

#[test]
fn a_join_of_another_object_of_one_type_is_not_the_threads_join() {
    let source = "struct service { pthread_t thread; int ticks; };
        static void *run(void *p) { ((struct service *)p)->ticks++; return 0; }
        int main(void) { struct service *a = calloc(1, sizeof *a), *b = calloc(1, sizeof *b);
            pthread_create(&a->thread, 0, run, a); pthread_create(&b->thread, 0, run, b);
            pthread_join(a->thread, 0); free(a); free(b); }";
    assert_eq!(findings(source), ["use-after-free a.c:5"]);
}

#[test]
fn a_variable_that_a_copied_closure_has_captured() {
    let source = "#include <atomic>
#include <functional>
#include <thread>
#include <vector>
void open_file(int);
static void open_all(const std::vector<int> &files, int threads) {
    std::atomic<size_t> next(0);
    std::atomic<bool> failed(false);
    std::function<void()> work([&] {
        for (size_t at; (at = next.fetch_add(1)) < files.size() && !failed;) open_file(files[at]);
    });
    std::vector<std::thread> helpers;
    for (int i = 1; i < threads; i++) helpers.emplace_back(work);
    work();
    for (auto &helper : helpers) helper.detach();
}
int main(int n, char **) { std::vector<int> files(n); while (n--) { open_all(files, n); open_all(files, n + 1); open_all(files, n + 2); } }";
    for (end, expected) in
        [("detach", &["use-after-scope a.cpp:10", "use-after-free a.cpp:10"][..]), ("join", &[])]
    {
        let project = Project::with("a.cpp", source.replace("detach", end));
        assert_eq!(project.check("a.cpp --whole-steps 0").findings(), expected);
    }
}

#[test]
fn the_object_that_a_task_unpacks_and_calls_a_method_of() {
    let source = "#include <mutex>
        #include <pthread.h>
        struct Store { int flushes = 0, size = 0; void flush() { flushes++; } };
        struct Job { Store *store; int priority; };
        static void flush(void *p) { Job job = *static_cast<Job *>(p); job.store->flush(); }
        static struct { std::mutex lock; void (*run)(void *); void *argument; } pool;
        static void *work(void *) { pool.lock.lock(); auto run = pool.run; void *p = pool.argument; pool.lock.unlock(); if (run) run(p); return 0; }
        static void submit(Store *store) { std::lock_guard held(pool.lock); pool.run = flush; pool.argument = new Job{store, 1}; }
        static Store *open() { Store *store = new Store; store->size = 1; return store; }
        static void close(Store *store) { delete store; }
        int main(int n, char **) { pthread_t t; pthread_create(&t, 0, work, 0); while (n--) { Store *store = open(); submit(store); close(store); } }";
    assert_eq!(
        Project::with("a.cpp", source).check("a.cpp --whole-steps 0").findings(),
        ["use-after-free a.cpp:3"]
    );
}

#[test]
fn what_clears_up_after_a_spawn_that_failed_in_a_callee() {
    let source = "struct signal { pthread_mutex_t *lock; };
        struct worker { pthread_t thread; pthread_mutex_t lock; struct signal wake; };
        static struct worker reaper;
        static void *run(void *p) { pthread_mutex_lock(reaper.wake.lock); return p; }
        static void clear(void) { reaper.wake.lock = 0; }
        static int spawn(void) { return pthread_create(&reaper.thread, 0, run, 0) ? 12 : 0; }
        static void start(void) { reaper.wake.lock = &reaper.lock; if (spawn() != 0) clear(); }
        int main(void) { start(); }";
    assert_eq!(findings(source), [""; 0]);
    assert_eq!(findings(&source.replace("!= 0", "== 0")), ["null-dereference a.c:7"]);
}

#[test]
fn a_walk_along_a_list_is_no_wait_for_the_thread_that_adds_to_it() {
    let source = "struct item { struct item *next; };
        struct service { pthread_t thread; struct item *items; };
        static void *run(void *p) { struct service *s = p; struct item *new = malloc(8); new->next = s->items; s->items = new; return 0; }
        static struct service *start(void) { struct service *s = calloc(1, sizeof *s); pthread_create(&s->thread, 0, run, s); return s; }
        static int stop(struct service *s) { int n = 0; for (struct item *i = s->items; i; i = i->next) n++; free(s); return n; }
        int main(void) { return stop(start()); }";
    assert_eq!(findings(source), ["use-after-free a.c:6"]);
}

#[test]
fn only_a_wait_for_the_count_of_tasks_protects_their_object() {
    let source = "#include <condition_variable>
        #include <pthread.h>
        static struct { std::mutex lock; void (*run)(void *); void *argument; } pool;
        static void *work(void *) { pool.lock.lock(); auto run = pool.run; void *p = pool.argument; pool.lock.unlock(); if (run) run(p); return 0; }
        static void submit(void (*run)(void *), void *p) { std::lock_guard held(pool.lock); pool.run = run; pool.argument = p; }
        struct Store { int flushed = 0, flushes = 0, purges = 0; std::mutex lock; std::condition_variable done;
            void flush() { flushed++; std::lock_guard held(lock); purges = 0; flushes--; done.notify_all(); }
            static void run(void *p) { static_cast<Store *>(p)->flush(); }
            void put() { std::lock_guard held(lock); flushes++; submit(run, this); }
            void close() { std::unique_lock held(lock); while (purges) done.wait(held); stop(held, true); }
            using Held = std::unique_lock<std::mutex>;
            void stop(Held &held, bool waits) { if (waits) drain(held); }
            void drain(Held &held) { settle(held); }
            void settle(Held &held) { while (flushes) done.wait(held); } };
        static Store *open() { return new Store; }
        static void end(Store *store) { store->close(); delete store; }
        int main(int n, char **) { pthread_t t; pthread_create(&t, 0, work, 0); while (n--) { Store *store = open(); store->put(); end(store); } }";
    for (test, expected) in [("true", &[][..]), ("false", &["use-after-free a.cpp:7"])] {
        let project = Project::with("a.cpp", source.replace("true", test));
        assert_eq!(project.check("a.cpp --whole-steps 0").findings(), expected);
    }
}

#[test]
fn one_join_does_not_cover_a_loop_of_spawns() {
    let source = "static pthread_t threads[8]; static int *blocks, next, oldest;
        static void *decode(void *index) { blocks[(long)index] = 1; return 0; }
        static void refill(void) { do pthread_create(&threads[next], 0, decode, (void *)(long)next); while (++next < 8 && rand());
            pthread_join(threads[oldest++], 0); }
        static void finish(void) { REST free(blocks); }
        int main(void) { blocks = calloc(8, 4); refill(); finish(); }";
    assert_eq!(findings(&source.replace("REST", "")), ["use-after-free a.c:5"]);
    assert_eq!(
        findings(
            &source.replace("REST", "while (oldest < next) pthread_join(threads[oldest++], 0);")
        ),
        [""; 0]
    );
}

#[test]
fn a_semaphore_that_a_detached_thread_posts_last_is_its_join() {
    let source = "#include <semaphore.h>
        static sem_t idle; static int *buffer;
        static void *sum(void *unused) { *buffer += 1; free(buffer); buffer = 0; sem_post(&idle); return 0; }
        static void hand_out(void) { pthread_t t; WAIT buffer = malloc(4); pthread_create(&t, 0, sum, 0); }
        int main(void) { sem_init(&idle, 0, 1); while (rand()) hand_out(); }";
    assert_eq!(findings(&source.replace("WAIT", "sem_wait(&idle);")), [""; 0]);
    assert!(findings(&source.replace("WAIT", "")).contains(&"null-dereference a.c:6".to_owned()));
}

#[test]
fn a_worker_does_not_share_its_object_with_the_helper_of_another() {
    let source = "struct coder { pthread_t helper; int *table; };
        static struct coder *spare;
        static void *help(void *p) { struct coder *coder = p; *coder->table = 1; return 0; }
        static void resize(struct coder *coder) { coder->table = 0; coder->table = malloc(4); }
        static void encode(struct coder *coder) { resize(coder); pthread_create(&coder->helper, 0, help, coder);  pthread_join(coder->helper, 0); }
        static void *work(void *slot) { encode(*(struct coder **)slot); return 0; }
        int main(void) { pthread_t t; while (rand()) { struct coder **slot = malloc(8); *slot = calloc(1, sizeof **slot); pthread_create(&t, 0, work, slot); } }";
    is_quiet_until(
        source,
        ["pthread_join(coder->helper, 0)", "resize(coder)"],
        "null-dereference a.c:6",
    );
}

#[test]
fn locks_of_one_array_may_guard_what_their_indices_stand_for() {
    let source = "static pthread_mutex_t *stripes; static int *old, *new; static unsigned moved, is_moving;
        static void *find(void *unused) { unsigned bucket = rand(); pthread_mutex_lock(&stripes[bucket & 15]);
        int *at = is_moving && bucket >= moved ? &old[bucket] : &new[bucket]; int seen = *at; pthread_mutex_unlock(&stripes[bucket & 15]); return (void *)(long)seen; }
        static void *move(void *unused) { for (;;) { unsigned bucket = moved; pthread_mutex_lock(&stripes[bucket & 15]);
        if (is_moving && ++moved == 64) { free(old); is_moving = 0; } pthread_mutex_unlock(&stripes[bucket & 15]); } }
        int main(void) { pthread_t t; stripes = calloc(16, sizeof *stripes); is_moving = 1; old = calloc(64, 4); new = calloc(64, 4); pthread_create(&t, 0, find, 0); pthread_create(&t, 0, move, 0); }";
    is_quiet_until(
        source,
        ["pthread_mutex_lock(&stripes[bucket & 15]);", ""],
        "use-after-free a.c:6",
    );
}

#[test]
fn a_null_that_sets_up_for_a_thread_which_is_started_later_clears_nothing() {
    let source = "static pthread_mutex_t lock; static int *current; static int one;
        static void *crawl(void *unused) { pthread_mutex_lock(&lock); current = &one; rand(); int seen = *current; pthread_mutex_unlock(&lock); return (void *)(long)seen; }
        static void *serve(void *unused) { pthread_t t; if (rand()) pthread_create(&t, 0, crawl, 0); return 0; }
        static void set_up(void) { current = 0; }
        int main(void) { pthread_t t; set_up(); pthread_create(&t, 0, serve, 0); pthread_create(&t, 0, crawl, 0); }";
    is_quiet_until(
        source,
        [
            "set_up(); pthread_create(&t, 0, serve, 0);",
            "pthread_create(&t, 0, serve, 0); set_up();",
        ],
        "null-dereference a.c:5",
    );
}

#[test]
fn a_buffer_has_no_one_owner_if_its_maker_serves_other_objects_too() {
    let source = "struct text { long size; char *bytes; };
        static struct text banner; static _Thread_local struct text *own;
        static void grow(struct text *text) { if (text->size < 0) { text->size = 0; grow(text); return; } text->bytes = malloc(64); text->size = text->bytes[1]; }
        static void parse(void) { *own->bytes = 1; free(own->bytes); }
        static void open_text(void) { own = calloc(1, sizeof *own); grow(own); for (int i = 0; i < 64; i++) own->size += rand(); }
        static void *reload(void *unused) { while (banner.size) { open_text(); parse(); } return 0; }
        int main(void) { pthread_t t; grow(&banner); open_text(); pthread_create(&t, 0, reload, 0); parse(); }";
    is_quiet_until(source, ["_Thread_local ", ""], "double-free a.c:7");
}

#[test]
fn a_null_that_sets_up_a_table_clears_nothing() {
    let source = "#include <string.h>
        static const char *escapes[256]; static char out[4];
        static void *serve(void *unused) { unsigned char at = rand(); if (escapes[at]) memcpy(out, escapes[at], 3); return 0; }
        static void set_up(void) { for (int i = 0; i < 256; i++) if (i % 2 == 0) escapes[i] = 0; else escapes[i] = \"xyz\"; }
        int main(void) { pthread_t t; pthread_create(&t, 0, serve, 0); set_up(); }";
    let clears = ["escapes[i] = 0;", "escapes[i] = out, escapes[i] = 0;"];
    is_quiet_until(source, clears, "null-dereference a.c:6");
}

#[test]
fn the_funnel_tells_a_refuted_path_from_a_cut_one() {
    let source = "int *early, *joined, *unreached, mode;
        static void *run(void *p) { *early = *joined + *unreached; return 0; }
        int main(void) {
            pthread_t thread;
            early = malloc(4), joined = malloc(4), unreached = malloc(4);
            pthread_create(&thread, 0, run, 0);
            free(early);
            for (int i = 0; i < 3; i++) mode += i;
            if (mode == 7) free(unreached);
            pthread_join(thread, 0);
            free(joined);
        }";
    let run = Project::with("a.c", HEADERS.to_owned() + source)
        .canary("check a.c --whole-steps 0 --rules use-after-free --format json -v");
    let funnel = serde_json::json!({
        "sources": 3, "paths": 3, "refuted": 1, "likely": 1, "possible": 0, "cut": 1
    });
    assert_eq!(run.json()["summary"]["funnel"], funnel);
    assert!(run.err.contains("3 sources, 3 with a path: 1 refuted, 1 likely, 0 possible, 1 cut"));
}

#[test]
fn a_null_that_is_handed_to_a_thread_whatever_the_inputs() {
    let source = "static void *run(void *p) { ++*(int *)p; return 0; }
        int main(void) {
            pthread_t thread;
            int *count = calloc(1, sizeof *count);
            if (rand() % 2) srand(1);
            pthread_create(&thread, 0, run, count);
            pthread_join(thread, 0);
        }";
    is_quiet_until(source, ["run, count", "run, 0"], "null-dereference a.c:4");
}

#[test]
fn a_pointer_that_memset_clears_under_a_thread() {
    let source = "void *memset(void *, int, size_t);
        struct job { int *count; };
        static void *run(void *p) { ++*((struct job *)p)->count; return 0; }
        int main(void) {
            pthread_t thread;
            static struct job job; job.count = calloc(1, sizeof(int));
            pthread_create(&thread, 0, run, &job);
            pthread_join(thread, 0);
            memset(&job, 0, sizeof job);
        }";
    is_quiet_until(source, ["pthread_join(thread, 0);", ""], "null-dereference a.c:6");
}

#[test]
fn memset_clears_only_the_cells_that_held_a_pointer() {
    let source = "void *memset(void *, int, size_t);
        static struct job { int *count, *extra; } job;
        static void *run(void *p) { if (rand() == 7 && rand() == 0) ++*job.extra; return p; }
        int main(void) { pthread_t thread; job.count = calloc(1, sizeof(int));
            pthread_create(&thread, 0, run, 0); memset(&job, 0, sizeof job); }";
    is_quiet_until(source, ["job.count =", "job.count = job.extra ="], "null-dereference a.c:6");
}

#[test]
fn the_end_of_a_long_loop_that_starts_its_thread_on_the_way() {
    let source = "struct log { pthread_t thread; int has_thread; atomic_long lines; } *shared;
        static void *flush(void *p) { shared->lines = 0; return p; }
        static void add(void) {
            shared->lines++;
            if (!shared->has_thread) shared->has_thread = !pthread_create(&shared->thread, 0, flush, 0);
        }
        int main(void) {
            shared = calloc(1, sizeof *shared);
            for (int i = 0; i < 100000000; i++) add();
            pthread_join(shared->thread, 0);
            free(shared);
        }";
    is_quiet_until(source, ["pthread_join(shared->thread, 0);", ""], "use-after-free a.c:5");
}

#[test]
fn a_handler_that_a_compound_literal_puts_in_a_list() {
    let source = "struct item { struct item *next; int key; void (*handle)(void); };
        int *count;
        static void bump(void) { ++*count; }
        static void *run(void *p) {
            struct item *head = 0;
            for (int i = 0; i < 2; i++) {
                struct item *item = malloc(sizeof *item);
                if (!item) break;
                *item = (struct item){head, i, bump};
                head = item;
            }
            for (; head; head = head->next) head->handle();
            return p;
        }
        int main(void) { pthread_t thread; count = malloc(4); pthread_create(&thread, 0, run, 0); }";
    let dump = Project::with("a.c", HEADERS.to_owned() + source).canary("dump threads a.c");
    assert!(dump.out.contains("bump: writes"), "{}", dump.out);
}

#[test]
fn globals_are_destroyed_under_running_threads_unless_the_process_fails() {
    let source = "#include <cstdlib>\n#include <thread>\n#include <vector>
        std::vector<int> table(4);
        int main() { std::thread([] { table[0]++; }).detach(); std::exit(1); }";
    let project = Project::with("a.cpp", source);
    assert_eq!(project.check("a.cpp").findings(), [""; 0]);
    project.edit("a.cpp", "exit(1)", "exit(0)");
    assert_eq!(project.check("a.cpp").findings(), ["use-after-free a.cpp:5"]);
}
