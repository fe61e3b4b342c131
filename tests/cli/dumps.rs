//! A snapshot of each stage. `INSTA_UPDATE=always` rewrites them.

use std::fs;
use std::path::Path;

use crate::project::{BUGGY, Project, ROOT};

fn dump(arguments: &str) -> String {
    let project =
        Project::with("a.c", fs::read(Path::new(ROOT).join("examples/logger.c")).unwrap());
    let run = project.canary(&format!("dump {arguments} a.c"));
    assert_eq!(run.code, 0, "{}", run.err);
    run.out
}

#[test]
fn ir() {
    insta::assert_snapshot!(dump("ir"));
}

#[test]
fn threads() {
    insta::assert_snapshot!(dump("threads") + &dump("threads --dot"));
}

#[test]
fn flow() {
    insta::assert_snapshot!(dump("flow"));
}

#[test]
fn the_graph_of_a_program_that_is_not_unrolled_is_its_flow() {
    assert_eq!(dump("graph --whole-steps 0"), dump("flow"));
    assert_eq!(dump("graph --dot --whole-steps 0"), dump("flow --dot"));
}

#[test]
fn graph() {
    insta::assert_snapshot!(dump("graph"));
}

#[test]
fn graph_as_dot_routes_interference_through_the_shared_cell() {
    let dot = dump("graph --dot");
    assert!(
        dot.starts_with("digraph {")
            && ["\"spawn\"", "\"store 1\"", "\"load\""].iter().all(|label| dot.contains(label)),
        "{dot}"
    );
}

#[test]
fn smt() {
    insta::assert_snapshot!(Project::with("a.c", BUGGY).canary("dump smt a.c").out);
}

#[test]
fn only_graphs_have_a_dot_form() {
    Project::with("a.c", BUGGY).canary("dump ir a.c --dot").fails_with(&["--dot"]);
}
