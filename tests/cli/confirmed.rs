//! A finding is confirmed only if its own fault has happened, with inputs that a real run could have.

use serde_json::Value;

use crate::project::{BUGGY, NONE, Project};

/// The free depends on the condition.
fn explored(condition: &str) -> Value {
    let source = BUGGY.replace("free(block);", &format!("if ({condition}) free(block);"));
    let headers = "#include <arpa/inet.h>\n#include <errno.h>\n#include <stdio.h>\n#include <time.h>\n#include <unistd.h>\n";
    let project = Project::with("a.c", format!("{headers}{source}"));
    project.canary("explore a.c --format=json --min-confidence=possible").json()["findings"][0]
        .clone()
}

#[test]
fn a_finding_gives_the_inputs_that_it_needs() {
    let finding = explored("rand() == 7");
    assert_eq!(finding["confidence"], "confirmed");
    assert_eq!(finding["inputs"], serde_json::json!(["`rand` takes in 7 at line 15 in `main`"]));
    assert_eq!(explored("1")["inputs"], serde_json::json!([]));
}

#[test]
fn what_no_real_run_could_have_is_not_confirmed() {
    for condition in [
        "rand() < 0",
        "inet_pton(AF_INET, \"10.0.0.1\", &(int){0}) != 1",
        "localtime(&(time_t){0})->tm_mon > 11",
        "!getenv(\"A\") != !getenv(\"A\")",
        "sysconf(_SC_PAGESIZE) != sysconf(_SC_PAGESIZE)",
        "(errno = 0, strtol(\"99999999999999999999\", 0, 10), errno == 0)",
        "(errno = 0, !fopen(\"a\", \"r\") && errno == 0)",
    ] {
        assert_ne!(explored(condition)["confidence"], "confirmed", "{condition}");
    }
    assert_eq!(explored("getenv(\"A\") && !getenv(\"B\")")["confidence"], "confirmed");
}

#[test]
fn a_place_that_a_guess_has_chosen_races_only_possibly() {
    let source = "#include <pthread.h>\n#include <stdlib.h>
        static int slots[2];
        static void *work(void *name) { slots[div(*(char *)name, 2).quot & 1]++; return 0; }
        int main(void) { pthread_t t; pthread_create(&t, 0, work, \"a\"); work(\"c\"); return pthread_join(t, 0); }";
    let project = Project::with("a.c", source);
    assert_eq!(project.check("a.c --rules=data-race").findings(), NONE);
    project.edit("a.c", "div(*(char *)name, 2).quot & 1", "*(char *)name & 1");
    assert_eq!(project.check("a.c --rules=data-race").findings(), ["data-race a.c:4"]);
}

#[test]
fn what_the_standard_library_makes_up_for_the_user_confirms_nothing() {
    let source = "fn main() { assert!(std::thread::current().name().is_some()); }";
    let project = Project::with("a.rs", source);
    assert_eq!(project.canary("explore a.rs --format=json").findings(), NONE);
    project.edit("a.rs", "std::thread::current().name()", "None::<u8>");
    assert_eq!(
        project.canary("explore a.rs --format=json").findings(),
        ["assertion-failure a.rs:1"]
    );
}
