//! Shapes that real libraries have, and that an episode must get right although it
//! starts in unknown memory.

use crate::project::Project;

const HEADERS: &str = "#include <pthread.h>\n#include <stdatomic.h>\n#include <stdlib.h>\n";

fn findings(source: &str) -> Vec<String> {
    Project::with("a.c", HEADERS.to_owned() + source)
        .canary("check a.c --whole-steps 0 --format json")
        .findings()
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
    assert_eq!(findings(source), [""; 0]);
}

#[test]
fn two_threads_that_each_free_after_the_last_release() {
    let source = "struct peer { atomic_int references; };
        static void release(struct peer *peer) { if (atomic_fetch_sub(&peer->references, 1) == 1) free(peer); }
        static void *run(void *peer) { release(peer); return 0; }
        static struct peer *start(void) { pthread_t t; struct peer *p = malloc(4); p->references = 2; pthread_create(&t, 0, run, p); return p; }
        int main(void) { release(start()); }";
    assert_eq!(findings(source), [""; 0]);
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
    assert_eq!(findings(source), [""; 0]);
}
