//! The stand-ins of crates, against the real ones. `tests/crates` has pairs of programs, which are marked as the cases are.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::cargo::{package, run};
use crate::project::{NONE, Project, ROOT};

fn pairs() -> Project {
    let project = Project::new();
    project.shell(&format!(
        "cp -r '{ROOT}/tests/crates/.' . && mv Cargo.toml.in Cargo.toml && cargo fetch --locked"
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

/// The dependency fills a table at length, counts that with an atomic, and exits unless the table is right.
#[test]
fn runs_get_past_the_set_up_of_a_dependency() {
    let project = Project::new();
    package(&project, "options", "options", "");
    project.write(
        "options/src/lib.rs",
        "use std::sync::atomic::{AtomicUsize, Ordering};
        static PARSES: AtomicUsize = AtomicUsize::new(0);
        fn table() -> Vec<Box<u64>> { (0..100_000).map(Box::new).collect() }
        pub fn parse() -> u64 {
            PARSES.fetch_add(1, Ordering::SeqCst);
            for (index, entry) in table().iter().enumerate() { if **entry != index as u64 { PARSES.store(0, Ordering::SeqCst); std::process::exit(2) } }
            if table().len() != 100_000 { std::process::exit(2) }
            2
        }",
    );
    package(&project, "app", "app", "[dependencies]\noptions = { path = \"../options\" }\n");
    project.write(
        "app/src/main.rs",
        "use std::sync::Mutex;
        static A: Mutex<u8> = Mutex::new(0); static B: Mutex<u8> = Mutex::new(0);
        fn main() { if options::parse() < 2 { return }
            let worker = std::thread::spawn(|| { let _held = A.lock(); drop(B.lock()) });
            { let _held = A.lock(); drop(B.lock()) } worker.join().unwrap() }",
    );
    let check = || {
        run(&project, "--manifest-path app/Cargo.toml --rules=deadlock --whole-steps=0").findings()
    };
    assert_eq!(check(), NONE);
    project.edit(
        "app/src/main.rs",
        "{ let _held = A.lock(); drop(B.lock()) } worker",
        "{ let _held = B.lock(); drop(A.lock()) } worker",
    );
    assert_eq!(check().len(), 1);
}
