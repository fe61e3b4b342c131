//! `canary-ignore` comments.

use crate::project::{BUGGY, NONE, Project, Run};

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

const TWO_WAYS: &str = "\
#include <pthread.h>
#include <stdlib.h>
static int *first, *second;
static void touch(int *block) { *block = 1; }
static void early(void) { touch(first); /* early */ }
static void late(void) { touch(first); /* late */ }
static void *worker(void *none) { if (rand()) early(); else late(); return none; }
static void *other(void *none) { *second = 1; return none; }
static void release(int *block) { if (*block != 7) free(block); }
int main(void) {
    pthread_t a, b; first = calloc(1, 4); second = calloc(1, 4);
    pthread_create(&a, 0, worker, 0); pthread_create(&b, 0, other, 0);
    release(first); /* first */
    release(second); /* second */
}
";

/// The functions on the stack of each fault, with comments at those marks.
fn left_by(marks: &[&str], flags: &str) -> Vec<String> {
    let project = Project::with("a.c", TWO_WAYS);
    for mark in marks {
        project.edit("a.c", &format!("/* {mark} */"), "// canary-ignore use-after-free: known\n");
    }
    let run = project.check(&format!("a.c {flags}"));
    assert!(!run.notes().contains("unused"), "{marks:?} {flags}: {}", run.notes());
    let stack = |finding: &serde_json::Value| {
        let frames = finding["schedule"].as_array().unwrap().last().unwrap()["stack"]
            .as_array()
            .unwrap()
            .iter();
        Vec::from_iter(frames.map(|frame| frame["function"].as_str().unwrap())).join(" ")
    };
    run.json()["findings"].as_array().unwrap().iter().map(stack).collect()
}

#[test]
fn a_comment_at_any_frame_covers_only_the_ways_that_pass_through_it() {
    for flags in ["", "--whole-steps=0"] {
        assert_eq!(left_by(&["first"], flags), ["other"]);
        assert_eq!(left_by(&["early", "second"], flags), ["touch late worker"]);
        assert_eq!(left_by(&["late", "second"], flags), ["touch early worker"]);
        assert_eq!(left_by(&["early", "late", "second"], flags), NONE);
    }
}

#[test]
fn a_comment_at_one_free_hides_no_other_of_the_same_teardown() {
    let source = "#include <pthread.h>
        #include <stdlib.h>
        static int *head, *tail;
        static void *worker(void *none) { *head = 1;
            *head += *tail; return none; }
        int main(void) { pthread_t t; head = malloc(4); tail = malloc(4); pthread_create(&t, 0, worker, 0);
            free(head); // canary-ignore use-after-free: known
            /* more */ }";
    let project = Project::with("a.c", source);
    assert_eq!(project.check("a.c").findings(), NONE);
    project.edit("a.c", "/* more */", "free(tail);");
    assert_eq!(project.check("a.c").findings(), ["use-after-free a.c:5"]);
}

#[test]
fn a_comment_at_a_use_covers_the_next_use_in_its_function_and_none_in_another() {
    let project = Project::with(
        "a.c",
        BUGGY.replace("= 1;", "= 1; // canary-ignore use-after-free: known\n *(int *)block = 2;"),
    );
    assert_eq!(project.check("a.c").findings(), NONE);
    project.edit(
        "a.c",
        "static void *worker",
        "static void again(int *block) { *block = 3; }\nstatic void *worker",
    );
    project.edit("a.c", "*(int *)block = 2;", "again(block);");
    assert_eq!(project.check("a.c").findings(), ["use-after-free a.c:3"]);
}
