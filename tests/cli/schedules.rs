//! Saved schedules, and `--replay`.

use std::fs;

use crate::project::{BUGGY, Project};

const FOUND: [&str; 1] = ["use-after-free a.c:4"];

/// Saves the one schedule of the command as `run.json`.
fn saved(source: &str, command: &str) -> Project {
    let project = Project::with("a.c", source);
    project.shell(&format!(
        "canary {command} a.c --exit-zero --save-schedules out && mv out/*.json run.json"
    ));
    project
}

#[test]
fn a_schedule_is_replayed_into_the_same_fault() {
    let needs_input = BUGGY.replace("free(block);", "if (rand() == 1234) free(block);");
    for (source, command) in
        [(BUGGY, "check --confirm"), (&needs_input, "check --confirm"), (&needs_input, "explore")]
    {
        let project = saved(source, command);
        let run = project.canary("explore a.c --replay run.json --format=json");
        assert_eq!((run.code, run.findings()), (1, FOUND.map(String::from).to_vec()));
        assert_eq!(run.json()["findings"][0]["confidence"], "confirmed");
    }
}

#[test]
fn a_replay_prints_each_step() {
    let out = saved(BUGGY, "explore").canary("explore a.c --replay run.json").out;
    let (steps, report) = out.split_once("\n\n").unwrap();
    assert!(
        steps.contains(
            "1. main    starts thread `worker` (a.c:9)\n    2. main    frees `block` (a.c:10)"
        ),
        "{out}"
    );
    assert!(report.contains("3. worker  writes `*block` (a.c:4)"), "{out}");
}

#[test]
fn a_schedule_of_version_1_is_replayed() {
    let project =
        Project::with("a.c", BUGGY.replace("free(block);", "if (rand() == 1234) free(block);"));
    let stored = include_str!("stored/schedule-1.json");
    // An editor may have given it a byte order mark and other line ends.
    for text in [stored.to_owned(), format!("\u{feff}{}", stored.replace('\n', "\r\n"))] {
        project.write("run.json", text);
        assert_eq!(project.canary("explore a.c --replay run.json --format=json").findings(), FOUND);
    }
}

#[test]
fn a_schedule_picks_its_program() {
    let project = saved(BUGGY, "explore");
    project.write("b.c", BUGGY);
    project.write("c.c", BUGGY);
    assert_eq!(project.canary("explore b.c a.c --replay run.json --format=json").findings(), FOUND);
    project
        .canary("explore b.c c.c --replay run.json")
        .fails_with(&["run.json", "no program starts at `main` in a.c"]);
}

#[test]
fn a_schedule_that_does_not_fit_is_an_error() {
    let project = saved(BUGGY, "explore");
    project.edit("a.c", "pthread_create(&thread, 0, worker, block);", "thread = pthread_self();");
    project.canary("explore a.c --replay run.json").fails_with(&[
        "run.json",
        "does not fit",
        "turn",
    ]);
    let text = fs::read_to_string(project.path("run.json")).unwrap();
    project.write("run.json", text.replace("\"version\":1", "\"version\":2"));
    project.canary("explore a.c --replay run.json").fails_with(&[
        "run.json",
        "version 2",
        "newer canary",
    ]);
    project.write("run.json", &text[..text.len() / 2]);
    project
        .canary("explore a.c --replay run.json")
        .fails_with(&["run.json", "not a saved schedule"]);
}

#[test]
fn a_report_does_not_overwrite_the_schedule() {
    saved(BUGGY, "explore")
        .canary("explore a.c --replay run.json -o run.json")
        .fails_with(&["overwrite"]);
}
