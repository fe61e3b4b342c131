//! `canary-ignore` comments.

use crate::project::{BUGGY, Project, Run};

fn with(old: &str, new: &str, flags: &str) -> Run {
    let project = Project::with("a.c", BUGGY);
    project.edit("a.c", old, new);
    project.check(&format!("a.c {flags}"))
}

#[test]
fn a_comment_at_either_end_suppresses_a_finding() {
    for (old, new) in [
        ("free(block);", "free(block); // canary-ignore use-after-free: it is a test"),
        (
            "free(block);",
            "/* canary-ignore use-after-free: a reason\r\n * that goes on */\r\n\r\nfree(block);",
        ),
        ("= 1;", "= '\"'; /* canary-ignore use-after-free: why */"),
    ] {
        let run = with(old, new, "");
        assert_eq!(
            (run.code, run.notes()),
            (0, "1 finding suppressed by a comment\n".to_owned()),
            "{new}"
        );
    }
}

#[test]
fn a_comment_that_does_nothing_is_reported() {
    for (comment, warning) in [
        (
            "// canary-ignore use-after-free",
            "a.c:10: the suppression has no effect: it needs a rule and a reason",
        ),
        ("/* canary-ignore use-after-free: */", "it needs a rule and a reason"),
        ("// canary-ignore use-after-fre: why", "did you mean `use-after-free`?"),
        ("// canary-ignore double-free: why", "a.c:10: the suppression of double-free is unused"),
        (
            "\n// canary-ignore use-after-free: why",
            "a.c:11: the suppression of use-after-free is unused",
        ),
    ] {
        let run = with("free(block);", &format!("free(block); {comment}"), "");
        assert!(run.code == 1 && run.notes().contains(warning), "{comment}: {}", run.notes());
    }
}

#[test]
fn a_string_is_no_comment_and_a_rule_that_did_not_run_is_not_unused() {
    let run =
        with("free(block);", "free(block); (void)\"// canary-ignore use-after-free: why\";", "");
    assert_eq!((run.code, run.notes()), (1, String::new()));
    let run = with(
        "free(block);",
        "free(block); // canary-ignore use-after-free: why",
        "--rules double-free",
    );
    assert_eq!((run.code, run.notes()), (0, String::new()));
}
