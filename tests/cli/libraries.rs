//! Libraries without `main`, and users' own models.

use crate::project::{BUGGY, Project};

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
fn a_library_needs_to_be_told_how_it_is_called() {
    let project = Project::with("a.c", CACHE);
    project.canary("check a.c").fails_with(&["no unit defines `main`", "--entry"]);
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
