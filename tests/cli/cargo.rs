//! `cargo canary`, run through cargo.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::languages::BUGGY_RUST;
use crate::project::{NONE, Project, Run};

pub fn cargo(project: &Project, arguments: &str) -> Command {
    let folder = Path::new(env!("CARGO_BIN_EXE_cargo-canary")).parent().unwrap().to_owned();
    let path = env::join_paths(
        [folder].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())),
    );
    let mut command = Command::new(env!("CARGO"));
    command
        .current_dir(project.path(""))
        .env("PATH", path.unwrap())
        .env("CANARY_CACHE_DIR", project.cache());
    command.env_remove("CARGO_TARGET_DIR").env_remove("RUSTFLAGS").env_remove("OUT_DIR");
    command.args(["canary", "--offline", "--format=json"]).args(arguments.split_whitespace());
    command
}

pub fn run(project: &Project, arguments: &str) -> Run {
    Run::of(&mut cargo(project, arguments))
}

pub fn package(project: &Project, folder: &str, name: &str, more: &str) {
    let manifest =
        format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2024\"\n{more}");
    project.write(&format!("{folder}/Cargo.toml"), manifest);
}

const BUILD_SCRIPT: &str = r#"fn main() { cc::Build::new().file("native/session.c").define("CLOSES", None).compile("session"); }"#;

const SESSION_IN_C: &str = "\
#include <stdlib.h>
struct session { int id, hits; };
struct session *session_open(void) { return calloc(1, sizeof(struct session)); }
#ifdef CLOSES
void session_close(struct session *session) { free(session); }
#endif
";

const SESSION_IN_RUST: &str = "\
#[repr(C)]
struct Session { id: i32, hits: i32 }
struct Handle(*mut Session);
unsafe impl Send for Handle {}
unsafe extern \"C\" {
    fn session_open() -> *mut Session;
    fn session_close(session: *mut Session);
}
fn main() {
    let session = unsafe { session_open() };
    let handle = Handle(session);
    let thread = std::thread::spawn(move || unsafe { (*{ handle }.0).hits += 1 });
    unsafe { session_close(session) };
    thread.join().unwrap();
}
";

#[test]
fn a_rust_thread_uses_what_c_frees() {
    let project = Project::with("src/main.rs", SESSION_IN_RUST);
    // canary's own build has fetched `cc`.
    package(&project, ".", "app", "[build-dependencies]\ncc = \"1\"\n");
    project.write("build.rs", BUILD_SCRIPT);
    project.write("native/session.c", SESSION_IN_C);
    for compiler in [None, None, Some(which::which("clang-22").unwrap())] {
        let found =
            Run::of(cargo(&project, "").env_remove("CC").envs(compiler.map(|path| ("CC", path))));
        assert_eq!(found.findings(), ["use-after-free src/main.rs:12"], "{}", found.err);
        // A free is shown at the call of its wrapper.
        assert_eq!(found.json()["findings"][0]["source"]["line"], 13);
    }
    let (close, join) =
        ("    unsafe { session_close(session) };\n", "    thread.join().unwrap();\n");
    project.write(
        "src/main.rs",
        SESSION_IN_RUST.replace(close, "").replace(join, &format!("{join}{close}")),
    );
    assert_eq!(run(&project, "").findings(), NONE);
}

#[test]
fn the_build_has_its_own_folder_keeps_rustflags_and_is_reused() {
    let project = Project::with(
        "src/main.rs",
        format!("{BUGGY_RUST}fn main() {{ if cfg!(racy) {{ race() }} }}\n"),
    );
    package(&project, ".", "app", "");
    let racy = || Run::of(cargo(&project, "").env("RUSTFLAGS", "--cfg racy"));
    let (first, second) = (racy(), racy());
    assert_eq!(
        (first.code, first.findings()),
        (1, vec!["use-after-free src/main.rs:6".to_owned()])
    );
    assert!(
        first.err.contains("Checking app") && !second.err.contains("Checking app"),
        "{}",
        second.err
    );
    assert_eq!(first.out, second.out);
    let made: Vec<_> = fs::read_dir(project.path("target"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    assert_eq!(made, ["canary"]);
    assert_eq!(run(&project, "").code, 0);
}

#[test]
fn cargos_flags_choose_what_is_checked() {
    let project = Project::with(
        "Cargo.toml",
        "[workspace]\nmembers = [\"app\", \"meter\"]\ndefault-members = [\"app\"]\nresolver = \"3\"\n",
    );
    package(
        &project,
        "app",
        "app",
        "[dependencies]\nmeter.path = \"../meter\"\n[features]\nracy = []\n",
    );
    project.write(
        "app/src/main.rs",
        "fn main() { if cfg!(feature = \"racy\") || !cfg!(debug_assertions) { meter::race() } }",
    );
    project.write("app/src/bin/idle.rs", "fn main() {}");
    project.write("app/examples/demo.rs", "fn main() { meter::race() }");
    package(&project, "meter", "meter", "");
    project.write(
        "meter/src/lib.rs",
        format!("{BUGGY_RUST}#[test]\nfn races() {{ race() }}\n#[test]\nfn idles() {{}}\n"),
    );
    for (arguments, programs, is_found) in [
        ("", 2, false),
        ("--features racy --locked", 2, true),
        ("--features racy --bin idle", 1, false),
        ("--release", 2, true),
        ("--example demo", 1, true),
        ("--workspace", 2, false),
        ("--workspace --tests", 2, true),
        ("-p meter", 3, true),
        ("-p meter --lib", 3, true),
        ("--manifest-path meter/Cargo.toml --lib --entry meter::race", 1, true),
    ] {
        let found = run(&project, arguments);
        assert_eq!(
            found.findings(),
            Vec::from_iter(is_found.then_some("use-after-free meter/src/lib.rs:6")),
            "{arguments}"
        );
        assert_eq!(found.json()["summary"]["programs"], programs, "{arguments}");
    }
}

const POOL: &str = "\
pub struct Block(*mut u32);
unsafe impl Sync for Block {}
impl Block {
    pub fn new() -> Self { Self(Box::into_raw(Box::new(0))) }
    pub fn bump(&self) { unsafe { *self.0 += 1 } }
    pub fn close(&self) { drop(unsafe { Box::from_raw(self.0) }) }
}
";

fn with_dependency(main: &str) -> Project {
    let project = Project::with("src/main.rs", main);
    package(
        &project,
        ".",
        "app",
        "[dependencies]\npool.path = \"vendor/pool\"\n[workspace]\nexclude = [\"vendor\"]\n",
    );
    package(&project, "vendor/pool", "pool", "");
    project.write("vendor/pool/src/lib.rs", format!("{BUGGY_RUST}{POOL}"));
    project
}

#[test]
fn a_finding_wholly_in_a_dependency_is_counted_and_shown_on_request() {
    let project = with_dependency("fn main() { pool::race() }");
    let quiet = run(&project, "");
    assert_eq!((quiet.code, &quiet.json()["summary"]["dependency_findings"]), (0, &1.into()));
    assert_eq!(
        run(&project, "--dependencies").findings(),
        ["use-after-free vendor/pool/src/lib.rs:6"]
    );
}

#[test]
fn a_misused_dependency_is_reported_at_the_users_calls() {
    let main = "fn main() {
        let block = pool::Block::new();
        std::thread::scope(|scope| {
            scope.spawn(|| block.bump());
            block.close();
        });
    }";
    let found = run(&with_dependency(main), "");
    assert_eq!(found.findings(), ["use-after-free src/main.rs:4"]);
    assert_eq!(found.json()["findings"][0]["source"]["line"], 5);
}

#[test]
fn errors_name_their_cause() {
    let project = Project::with("src/main.rs", "fn main() { missing() }");
    run(&project, "").fails_with(&["could not find `Cargo.toml`"]);
    package(&project, ".", "app", "");
    run(&project, "").fails_with(&["cannot find function `missing`", "cargo cannot build it"]);
    run(&project, "-p other").fails_with(&["other", "cargo cannot build it"]);
    project.canary("check .").fails_with(&["run `cargo canary`"]);
}

#[test]
fn a_saved_schedule_is_replayed() {
    let project = Project::with("src/main.rs", format!("{BUGGY_RUST}fn main() {{ race() }}"));
    package(&project, ".", "app", "");
    let found = run(&project, "--confirm --save-schedules out").findings();
    project.shell("mv out/*.json run.json");
    let replayed = run(&project, "--replay run.json");
    assert_eq!((replayed.code, replayed.findings()), (1, found), "{}", replayed.err);
}

#[test]
fn the_binaries_and_the_tests_are_run_and_a_fault_is_replayed() {
    let project = Project::new();
    package(&project, ".", "pool", "");
    project.write("src/main.rs", "fn main() { pool::work(true) }");
    project.write("tests/hasty.rs", "#[test] fn works() { pool::work(false) }");
    project.write(
        "src/lib.rs",
        "pub fn work(waits: bool) {
            let block = Box::into_raw(Box::new(0u32)) as usize;
            let worker = std::thread::spawn(move || unsafe { *(block as *mut u32) = 1 });
            if waits { worker.join().unwrap() } else { std::thread::sleep(std::time::Duration::from_millis(20)) }
            drop(unsafe { Box::from_raw(block as *mut u32) });
        }",
    );
    let (flags, found) = ("--run --runs=32", ["use-after-free src/lib.rs:3"]);
    assert_eq!(run(&project, &format!("{flags} --bins")).findings(), NONE);
    assert_eq!(run(&project, &format!("{flags} --save-schedules=out")).findings(), found);
    project.shell("mv out/*.json run.json");
    assert_eq!(run(&project, "--run --replay=run.json").findings(), found);
}

#[test]
fn what_another_crates_macro_writes_may_be_unsafe() {
    let project = Project::with(
        "src/main.rs",
        "fn main() {
            let job = Box::into_raw(Box::new(1)) as usize;
            let worker = std::thread::spawn(move || raw::bump!(job));
            raw::release!(job); worker.join().unwrap();
        }",
    );
    project.write(
        "raw/src/lib.rs",
        "#[macro_export] macro_rules! bump { ($p:expr) => { unsafe { *($p as *mut i32) += 1 } }; }
        #[macro_export] macro_rules! release { ($p:expr) => { drop(unsafe { Box::from_raw($p as *mut i32) }) }; }",
    );
    package(&project, "raw", "raw", "");
    package(&project, ".", "app", "[dependencies]\nraw = { path = \"raw\" }\n");
    assert_eq!(run(&project, "").findings(), ["use-after-free src/main.rs:3"]);
    project.edit(
        "src/main.rs",
        "raw::release!(job); worker.join().unwrap();",
        "worker.join().unwrap(); raw::release!(job);",
    );
    assert_eq!(run(&project, "").findings(), NONE);
}

#[test]
fn a_scan_builds_a_workspace_with_its_own_configuration_and_names_what_it_skips() {
    let project = Project::with(
        "app/src/main.rs",
        format!("{BUGGY_RUST}fn main() {{ if cfg!(racy) {{ race() }} }}\n"),
    );
    project.write("app/tool.rs", "fn main() {}");
    let tool = "[features]\nmore = []\n[[bin]]\nname = \"tool\"\npath = \"tool.rs\"\nrequired-features = [\"more\"]\n";
    package(&project, "app", "app", tool);
    let scan = || {
        Run::of(
            project
                .command()
                .args(["scan", "--format=json"])
                .env_remove("RUSTFLAGS")
                .env_remove("CARGO_TARGET_DIR"),
        )
    };
    assert_eq!(scan().findings(), NONE);
    project.write("app/.cargo/config.toml", "[build]\nrustflags = [\"--cfg\", \"racy\"]\n");
    let run = scan();
    assert_eq!(run.findings(), ["use-after-free app/src/main.rs:6"]);
    assert!(run.notes().contains("are off: `tool`"), "{}", run.notes());
}

#[test]
fn the_executor_searches_a_package_and_what_was_left_out_is_named() {
    let project = Project::new();
    package(&project, ".", "app", "[workspace]\nmembers = [\"other\"]\n");
    package(&project, "other", "other", "");
    project.write("other/src/lib.rs", "");
    project.write("src/main.rs", format!("{BUGGY_RUST}fn main() {{ race() }}"));
    project.write("examples/demo.rs", "fn main() {}");
    let searched = run(&project, "--explore --rules=use-after-free");
    assert_eq!(searched.json()["findings"][0]["confidence"], "confirmed");
    let notes = searched.notes();
    assert!(
        notes.contains("`demo`; --all-targets") && notes.contains("`other`; --workspace"),
        "{notes}"
    );
    assert!(!run(&project, "--workspace --all-targets").notes().contains("not checked:"));
}

#[test]
fn the_executor_knows_a_hash_map() {
    let project = Project::new();
    package(&project, ".", "app", "");
    let main = "use std::collections::HashMap;
        fn main() {
            let mut map = HashMap::from([(1u8, 1u8)]);
            let first = &raw const map[&1] as usize;
            let reader = std::thread::spawn(move || unsafe { *(first as *const u8) });
            reader.join().unwrap();
            map.extend((2..9).map(|key| (key, key)));
        }";
    project.write("src/main.rs", main);
    assert_eq!(run(&project, "--explore").findings(), NONE);
    project.edit("src/main.rs", "reader.join().unwrap();", "");
    assert_eq!(
        run(&project, "--explore --rules=use-after-free").findings(),
        ["use-after-free src/main.rs:5"]
    );
}
