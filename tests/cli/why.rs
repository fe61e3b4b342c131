//! `canary why` names the stage that decided.

use crate::project::{BUGGY, Project};

#[track_caller]
fn says(source: &str, arguments: &str, words: &str) {
    let run = Project::with("src/a.c", source).canary(&format!("why {arguments} src/a.c"));
    assert!(run.code == 0 && run.out.contains(words), "{}{}", run.out, run.err);
}

fn joined_first() -> String {
    BUGGY
        .replace("free(block);", "pthread_join(thread, 0); free(block);")
        .replace("return pthread_join(thread, 0)", "return 0")
}

#[test]
fn a_finding_from_either_end() {
    for place in ["a.c:4", "src/a.c:10"] {
        says(
            BUGGY,
            place,
            "use-after-free, from src/a.c:10 in main to src/a.c:4 in worker\n  slice: likely",
        );
    }
}

#[test]
fn a_join() {
    says(&joined_first(), "a.c:10", "happens-before: refuted");
}

#[test]
fn a_flag() {
    let waits = BUGGY
        .replace("static void", "static _Atomic int done; static void")
        .replace("return 0;", "done = 1; return 0;");
    says(
        &waits.replace("free(block);", "while (!done) {} free(block);"),
        "a.c:10",
        "solver: refuted",
    );
}

#[test]
fn a_wait_that_runs_obey() {
    let waits = BUGGY
        .replace("static void", "static _Atomic int done; static void")
        .replace("return 0;", "done = 1; return 0;");
    let source = waits.replace("free(block);", "while (!done) {} free(block);");
    says(&source, "a.c:10 --whole-steps 0", "slice: refuted: runs got to both ends");
}

#[test]
fn a_path_that_no_run_has_examined_is_cut_and_not_refuted() {
    let project = Project::with("a.c", BUGGY);
    project.write("canary.toml", "budgets = { whole-steps = 0, slice-steps = 0 }");
    let out = project.canary("why a.c:10 a.c").out;
    assert!(
        out.contains("slice: cut: no run got to the source") && !out.contains("refuted"),
        "{out}"
    );
}

#[test]
fn a_line_that_nothing_flows_to() {
    says(&BUGGY.replace("free(block);", "*block = 2;"), "a.c:10", "search: no value flows");
}

#[test]
fn a_line_without_code() {
    let project = Project::with("a.c", BUGGY);
    project.canary("why a.c:1 a.c").fails_with(&["a.c:1", "has no code"]);
    project.canary("why a.c a.c").fails_with(&["a file and a line"]);
}
