//! The stand-ins of crates, against the real ones. `tests/crates` has pairs of programs, which are marked as the cases are.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::cargo::{package, run};
use crate::project::{NONE, Project, ROOT};

fn pairs() -> Project {
    let project = Project::new();
    project.shell(&format!(
        "cd '{ROOT}/tests/crates' && cp -r Cargo.* src \"$OLDPWD\" && cargo fetch --locked"
    ));
    project
}

#[test]
fn each_faulty_program_is_reported_at_a_marked_line_and_nothing_else_is() {
    let project = pairs();
    let run = run(&project, "--locked --rules=static --dependencies");
    let mut found = BTreeSet::new();
    for finding in run.findings() {
        let (rule, place) = finding.split_once(' ').unwrap();
        let (file, line) = place.split_once(':').unwrap();
        let source = fs::read_to_string(project.path(file)).unwrap_or_default();
        let marked = source.lines().nth(line.parse::<usize>().unwrap() - 1).unwrap_or_default();
        assert!(marked.ends_with(&format!("// expect: {rule}")), "{finding}");
        found.insert(project.path(file));
    }
    let programs =
        fs::read_dir(project.path("src/bin")).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(
        found,
        programs.filter(|path| path.to_str().unwrap().ends_with("_bad.rs")).collect()
    );
    assert!(!run.notes().contains("has no stand-ins"), "{}", run.notes());
    assert!(!run.out.contains("src/task/spawn.rs"), "a spawn is shown at the user's call");
}

/// A crate that only has the name of a known one, and whose own lock is taken twice.
fn with_namesake(version: &str, source: impl Fn(&Path) -> String) -> Project {
    let project = Project::new();
    project.write(
        "dep/Cargo.toml",
        format!("[package]\nname = \"dashmap\"\nversion = \"{version}\"\nedition = \"2021\"\n"),
    );
    project.write(
        "dep/src/lib.rs",
        "pub fn touch(m: &std::sync::Mutex<u8>) { let _held = m.lock(); }",
    );
    project.shell("cd dep && git init -q && git add . && git -c user.name=n -c user.email=n@example.com commit -qm first");
    package(
        &project,
        ".",
        "app",
        &format!("[dependencies]\ndashmap = {{ {} }}\n", source(&project.path("dep"))),
    );
    project.write("src/main.rs", "fn main() { let m = Default::default(); dashmap::touch(&m); let _held = m.lock(); dashmap::touch(&m); }");
    project.shell("CARGO_HOME=$PWD/home cargo fetch");
    project
}

fn check(project: &Project) -> (Vec<String>, String) {
    let mut command = crate::cargo::cargo(project, "--rules=deadlock");
    let run = crate::project::Run::of(command.env("CARGO_HOME", project.path("home")));
    (run.findings(), run.notes())
}

#[test]
fn a_release_that_is_not_known_is_read_as_it_is_and_draws_a_warning() {
    for (version, reason) in
        [("99.0.0", "the known releases are"), ("6.0.0", "in src/lib.rs, it has no function")]
    {
        let (findings, notes) =
            check(&with_namesake(version, |path| format!("git = \"file://{}\"", path.display())));
        assert_eq!(findings, ["deadlock src/main.rs:1"]);
        assert!(
            notes.contains(&format!("dashmap {version} has no stand-ins, since {reason}")),
            "{notes}"
        );
    }
}

#[test]
fn a_crate_of_the_workspace_itself_gets_no_stand_ins() {
    let project = with_namesake("6.0.0", |_| "path = \"dep\"".to_owned());
    let (findings, notes) = check(&project);
    assert!(findings.len() == 1 && !notes.contains("stand-ins"), "{findings:?} {notes}");
    project.edit("src/main.rs", "let _held = m.lock();", "");
    assert_eq!(check(&project).0, NONE);
}
