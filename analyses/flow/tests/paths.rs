//! Which sources get a path, and which paths the spawns and joins order.

use std::collections::BTreeSet;

use canary_flow::{Flows, SourceKind};
use canary_lift::{Origin, lift};
use canary_models::Models;
use canary_threads::Analysis;

/// `reader` goes through the pointer in `slot`. Nothing reads `spare`.
const PRELUDE: &str = "
    declare ptr @malloc(i64)
    declare void @free(ptr)
    declare i32 @pthread_create(ptr, ptr, ptr, ptr)
    declare i32 @pthread_join(i64, ptr)
    @slot = internal global ptr null
    @spare = internal global ptr null
    @handle = internal global i64 0
    define ptr @reader(ptr %unused) {
        %job = load volatile ptr, ptr @slot
        store volatile i32 1, ptr %job
        ret ptr null
    }
    define ptr @freer(ptr %job) {
        call void @free(ptr %job)
        ret ptr null
    }";
const PUBLISH: &str = "store volatile ptr %job, ptr @slot";
const SPAWN: &str = "call i32 @pthread_create(ptr @handle, ptr null, ptr @reader, ptr null)";
const JOIN: &str = "%id = load i64, ptr @handle \n call i32 @pthread_join(i64 %id, ptr null)";
const FREE: &str = "call void @free(ptr %job)";

#[derive(Debug, PartialEq)]
enum Found {
    NoPath,
    Ordered,
    Parallel,
    Unfollowed,
}

/// What the graph has for each source of that kind, where `main` allocates `%job` and takes the steps.
fn found(kind: SourceKind, steps: &[&str]) -> Vec<Found> {
    found_within(usize::MAX, kind, steps)
}

fn found_within(most_states: usize, kind: SourceKind, steps: &[&str]) -> Vec<Found> {
    let (models, steps) = (Models::built_in(), steps.join("\n"));
    let text = format!(
        "{PRELUDE} define i32 @main() {{ %job = call ptr @malloc(i64 4) \n {steps} \n ret i32 0 }}"
    );
    let known = BTreeSet::from_iter(models.names().map(str::to_owned));
    let program = lift(text.as_bytes(), Origin::File, &known).expect("the text is valid IR");
    let main = program.find_function("main").expect("the text has a main");
    let analysis = Analysis::new(&program, &models, main);
    let sources = Flows::within(&analysis, false, most_states).sources;
    let wanted = sources.iter().filter(|source| source.kind == kind);
    let verdicts = wanted.map(|source| match source.path {
        _ if source.is_unfollowed => Found::Unfollowed,
        None => Found::NoPath,
        Some(path) if path.is_ordered => Found::Ordered,
        Some(_) => Found::Parallel,
    });
    verdicts.collect()
}

#[test]
fn a_free_has_a_path_only_through_a_channel_that_another_thread_loads() {
    let aside = "store volatile ptr %job, ptr @spare";
    assert_eq!(found(SourceKind::Free, &[PUBLISH, SPAWN, FREE]), [Found::Parallel]);
    assert_eq!(found(SourceKind::Free, &[aside, SPAWN, FREE]), [Found::NoPath]);
}

#[test]
fn a_free_whose_object_the_budget_leaves_out_is_not_said_to_have_no_path() {
    assert_eq!(found_within(0, SourceKind::Free, &[PUBLISH, SPAWN, FREE]), [Found::Unfollowed]);
    assert_eq!(found_within(1, SourceKind::Free, &[PUBLISH, SPAWN, FREE]), [Found::Parallel]);
    assert_eq!(found_within(0, SourceKind::Set, &[SPAWN, PUBLISH]), [Found::Parallel]);
}

#[test]
fn a_join_orders_only_what_comes_after_it() {
    assert_eq!(found(SourceKind::Free, &[PUBLISH, SPAWN, JOIN, FREE]), [Found::Ordered]);
    assert_eq!(found(SourceKind::Free, &[PUBLISH, SPAWN, FREE, JOIN]), [Found::Parallel]);
}

#[test]
fn two_children_run_in_parallel_unless_one_is_joined_before_the_other_starts() {
    let second = "call i32 @pthread_create(ptr @spare, ptr null, ptr @freer, ptr %job)";
    assert_eq!(found(SourceKind::Free, &[PUBLISH, SPAWN, second, JOIN]), [Found::Parallel]);
    assert_eq!(found(SourceKind::Free, &[PUBLISH, SPAWN, JOIN, second]), [Found::Ordered]);
}

#[test]
fn a_store_that_sets_a_pointer_is_ordered_by_a_later_spawn() {
    assert_eq!(found(SourceKind::Set, &[PUBLISH, SPAWN]), [Found::Ordered]);
    assert_eq!(found(SourceKind::Set, &[SPAWN, PUBLISH]), [Found::Parallel]);
}

#[test]
fn a_store_of_null_has_a_path_only_to_a_dereference_of_what_is_loaded_from_there() {
    let clear = |cell| format!("store volatile ptr null, ptr @{cell}");
    assert_eq!(found(SourceKind::Clear, &[PUBLISH, SPAWN, &clear("slot")]), [Found::Parallel]);
    assert_eq!(found(SourceKind::Clear, &[PUBLISH, SPAWN, &clear("spare")]), [Found::NoPath]);
}
