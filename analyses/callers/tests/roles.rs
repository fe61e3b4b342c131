//! The place in a life cycle that each exported function is given.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};

use canary_callers::{Assumption, Exports, callers, probe};
use canary_ir::{Home, link};
use canary_lift::{Origin, lift};
use canary_models::Models;
use canary_pointers::code::Code;

const PRELUDE: &str = "#include <pthread.h>
    #include <stdlib.h>
    typedef struct { pthread_t thread; pthread_mutex_t lock; int size; } pool;
    static void *work(void *given) { return given; }
";

fn assumed(source: &str) -> Vec<Assumption> {
    let mut clang = Command::new("clang-22");
    clang.args("-x c -c -emit-llvm -g -O1 -Xclang -disable-llvm-passes -o - -".split(' '));
    let mut clang = clang.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    write!(clang.stdin.take().unwrap(), "{PRELUDE}{source}").unwrap();
    let models = Models::built_in();
    let known = BTreeSet::from_iter(models.names().map(str::to_owned));
    let unit = lift(&clang.wait_with_output().unwrap().stdout, Origin::Compiler, &known).unwrap();
    let probe = probe(&[&unit]);
    let (linked, main) = link(
        &[(&probe, Home::default()), (&unit, Home::default())],
        probe.find_function("main").unwrap(),
    );
    let code = Code::new(&linked, &models);
    callers(&Exports::new(&[&unit], &code, main))
        .into_iter()
        .map(|caller| caller.assumption)
        .collect()
}

#[test]
fn roles_come_from_types_and_bodies_and_not_from_names() {
    let [alone, together] = &assumed(
        "int a(pool **out) { *out = calloc(1, sizeof(pool)); return 0; }
        void b(pool *p, int size) { p->size = size; }
        int c(pool *p) { return pthread_create(&p->thread, 0, work, p); }
        void d(pool *p) { pthread_mutex_lock(&p->lock); p->size++; pthread_mutex_unlock(&p->lock); }
        int e(const pool *p) { return p->size; }
        void f(pool *p) { pthread_join(p->thread, 0); }
        void g(pool **p) { free(*p); *p = 0; }",
    )[..] else {
        panic!("there are two programs")
    };
    let steps = [
        &alone.makers,
        &alone.setters,
        &alone.starters,
        &alone.users,
        &alone.stoppers,
        &alone.destroyers,
    ];
    assert_eq!(steps.map(|names| names.concat()), ["a", "b", "c", "de", "f", "g"]);
    assert_eq!((together.users.concat().as_str(), together.is_concurrent), ("d", true));
}

#[test]
fn a_function_that_keeps_the_lock_is_a_user_only_if_callers_cannot_unlock() {
    let source = "pool *make(void) { return calloc(1, sizeof(pool)); }
        int enter(pool *p) { pthread_mutex_lock(&p->lock); if (p->size) return 0; pthread_mutex_unlock(&p->lock); return -1; }";
    let leave = "void leave(pool *p) { pthread_mutex_unlock(&p->lock); }";
    assert_eq!(["", leave].map(|more| assumed(&format!("{source}{more}")).len()), [1, 0]);
}

#[test]
fn a_destroyer_that_joins_needs_no_stopper() {
    let source = "int init(pool *p) { pthread_mutex_init(&p->lock, 0); return pthread_create(&p->thread, 0, work, p); }
        void stop(pool *p) { pthread_join(p->thread, 0); }
        void end(pool *p) { STOP pthread_mutex_destroy(&p->lock); }";
    let stoppers =
        ["", "stop(p);"].map(|call| assumed(&source.replace("STOP", call))[0].stoppers.concat());
    assert_eq!(stoppers, ["stop", ""]);
}
