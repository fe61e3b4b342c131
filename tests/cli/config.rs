//! `canary.toml`.

use crate::project::{BUGGY, NONE, Project};

const FOUND: [&str; 1] = ["use-after-free a.c:4"];

fn with(config: impl AsRef<[u8]>) -> Project {
    let project = Project::with("a.c", BUGGY);
    project.write("canary.toml", config);
    project
}

#[test]
fn a_flag_wins_over_its_key() {
    let project = with("\u{feff}rules = [\"double-free\"]\r\nmin-confidence = \"confirmed\"\r\n");
    assert_eq!(project.check("a.c").json()["rules"], serde_json::json!(["double-free"]));
    assert_eq!(project.check("a.c --rules all").json()["summary"]["hidden_findings"], 1);
    assert_eq!(project.check("a.c --rules all --min-confidence likely").findings(), FOUND);
    project.write("other.toml", "");
    assert_eq!(project.check("a.c --config other.toml").findings(), FOUND);
}

#[test]
fn its_paths_are_from_its_own_folder() {
    let project = with(b"# caf\xe9\nmodels = [\"my models/m.toml\"]\nentries = [\"start\"]\n");
    project.write(
        "a.c",
        BUGGY.replace("main", "start").replace("free(", "extern void drop(void *); drop("),
    );
    project.write("my models/m.toml", "[functions]\ndrop = { does.free = { pointer = 0 } }\n");
    let run = project
        .shell("git init -q; mkdir sub; cd sub; canary check ../a.c --format=json --exit-zero");
    assert_eq!(run.findings(), FOUND);
}

#[test]
fn excluded_code_is_read_and_not_reported() {
    let project = with("exclude = [\"vendor/\", \"./demo.c\"]");
    project.write("vendor/lib.c", BUGGY.replace("main", "run"));
    project.write("vendor/broken.c", "int");
    project.write("demo.c", BUGGY);
    project.write("b.c", "int run(void); int main(void) { return run(); }");
    let run = project.check("b.c demo.c vendor/lib.c vendor/broken.c");
    let summary = &run.json()["summary"];
    assert_eq!(
        (run.code, &summary["programs"], &summary["excluded_findings"]),
        (0, &1.into(), &1.into())
    );
    assert_eq!(project.check("a.c vendor/lib.c").findings(), FOUND);
}

#[test]
fn budgets_are_obeyed_and_their_cuts_are_shown() {
    let run = with("[budgets]\nwhole-steps = 0\nepisodes = 0\n").check("a.c");
    assert_eq!(run.findings(), NONE);
    assert!(run.notes().contains("1 path from a source to another thread cut"), "{}", run.notes());
}

#[test]
fn a_mistake_is_named_with_a_suggestion() {
    for (config, cause) in [
        ("exlude = []", "did you mean `exclude`?"),
        ("min_confidence = 'likely'", "did you mean `min-confidence`?"),
        ("rules = ['use-after-fre']", "did you mean `use-after-free`?"),
        ("[budgets]\nepisode = 1", "did you mean `episodes`?"),
        ("[budgets]\nrules = []", "above [budgets]"),
        ("\nrules = 3", "line 2"),
        ("exclude = ['{a']", "{a"),
    ] {
        with(config).check("a.c").fails_with(&["canary.toml", cause]);
    }
}
