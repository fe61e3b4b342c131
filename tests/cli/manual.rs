//! `canary explain`, `doctor`, `completions` and `man`.

use crate::project::{Project, Run};

#[test]
fn explain_lists_the_rules_and_describes_each() {
    let project = Project::new();
    let list = project.canary("explain").out;
    assert!(list.contains("taint-flow"));
    for rule in list.lines().map(|line| line.split(' ').next().unwrap()) {
        assert!(project.canary(&format!("explain {rule}")).out.contains("## Remedy"));
    }
    project.canary("explain double-fre").fails_with(&["similar", "double-free"]);
}

#[test]
fn doctor_finds_what_is_wrong() {
    let project = Project::new();
    let healthy = project.canary("doctor");
    assert_eq!(
        (healthy.code, healthy.out.matches("bug is found").count()),
        (0, 3),
        "{}",
        healthy.out
    );
    project.write("canary.toml", "rule = []");
    let ill = Run::of(project.command().arg("doctor").env("CANARY_CLANG", "no-such-clang"));
    assert_eq!(ill.code, 2);
    assert!(
        ill.out.contains("error  C: it needs clang") && ill.out.contains("`rules`?"),
        "{}",
        ill.out
    );
}

#[test]
fn completions_work_in_bash_and_each_command_has_a_page() {
    let project = Project::new();
    let script = "source <(canary completions bash); COMP_WORDS=(canary check --wr); COMP_CWORD=2; \
                  _canary canary --wr check; echo $COMPREPLY";
    assert_eq!(project.shell(&format!("bash -c '{script}'")).out, "--write-baseline\n");
    assert!(project.canary("man").out.contains(".TH canary 1"));
    project
        .shell("canary man -o pages; grep -q baseline pages/canary-check.1 pages/cargo-canary.1");
}
