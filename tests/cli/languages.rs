//! What is particular to C++ and Rust sources.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::project::{Project, ROOT, Run};

/// Line 6 uses what line 8 frees.
pub const BUGGY_RUST: &str = "\
struct Raw(*mut u32);
unsafe impl Send for Raw {}
pub fn race() {
    let block = Box::into_raw(Box::new(1));
    let raw = Raw(block);
    let thread = std::thread::spawn(move || unsafe { *{ raw }.0 = 2 });
    println!(\"started\");
    drop(unsafe { Box::from_raw(block) });
    thread.join().unwrap();
}
";

fn case(name: &str) -> Project {
    let source = fs::read(format!("{ROOT}/tests/cases/{name}")).unwrap();
    Project::with(name.rsplit('/').next().unwrap(), source)
}

#[test]
fn steps_are_in_the_users_frames_and_have_source_names() {
    for (name, thread, function) in [
        ("cpp/vector_growth_bad.cpp", "main::{lambda}", "TradeLog::append"),
        (
            "rust/mutex_guard_pointer_bad.rs",
            "next_hop",
            "mutex_guard_pointer_bad::Router::fail_over",
        ),
    ] {
        let file = name.rsplit('/').next().unwrap();
        let report = case(name).canary(&format!("check {file} --format json")).json();
        let finding = &report["findings"][0];
        assert_eq!(finding["source"]["function"], function);
        let steps = finding["schedule"].as_array().unwrap();
        assert_eq!(steps.last().unwrap()["thread"], thread);
        for frame in steps.iter().flat_map(|step| step["stack"].as_array().unwrap()) {
            assert_eq!(frame["file"], file, "{frame}");
        }
        assert!(
            !finding.to_string().contains("_M_") && !finding.to_string().contains("_ZN"),
            "{finding}"
        );
    }
}

#[test]
fn cpp_is_found_under_an_older_standard_and_as_optimised_bitcode() {
    let project = case("cpp/lambda_raw_pointer_bad.cpp");
    assert_eq!(project.canary("check lambda_raw_pointer_bad.cpp -- -std=c++11").code, 1);
    for level in ["-O0", "-O2"] {
        project.clang(&format!("-g {level} -c -emit-llvm lambda_raw_pointer_bad.cpp -o a.bc"));
        assert_eq!(project.canary("check a.bc").code, 1, "{level}");
    }
}

#[test]
fn a_rust_file_may_have_any_name_and_be_saved_on_windows() {
    let source = format!("\u{feff}{BUGGY_RUST}fn main() {{ race() }}\n").replace('\n', "\r\n");
    let project = Project::with("my tool.v2.rs", source);
    let run = project.canary_with(["check", "my tool.v2.rs", "--format=json"]);
    assert_eq!(run.findings(), ["use-after-free my tool.v2.rs:6"]);
    assert_eq!(project.listing().len(), 1);
}

#[test]
fn a_rust_library_starts_at_an_entry_given_by_its_path() {
    let project = Project::with("meter.rs", BUGGY_RUST);
    assert_eq!(project.check("meter.rs").findings(), ["use-after-free meter.rs:6"]);
    let run = project.canary("check meter.rs --entry meter::race --format json");
    assert_eq!(run.findings(), ["use-after-free meter.rs:6"]);
}

#[test]
fn rust_that_does_not_compile() {
    let project = Project::with("a.rs", "fn main() { missing() }");
    project
        .canary("check a.rs")
        .fails_with(&["a.rs: it does not compile", "cannot find function `missing`"]);
}

#[test]
fn a_rustc_that_is_missing_or_has_a_newer_llvm() {
    let project = Project::with("a.rs", "fn main() {}");
    let run = |arguments: &[&str]| {
        Run::of(project.command().env("RUSTC", project.path("rustc")).args(arguments))
    };
    run(&["check", "a.rs"]).fails_with(&["it needs rustc"]);
    project.write("rustc", "#!/bin/sh\necho 'release: 1.120.0'\necho 'LLVM version: 29.1.0'\n");
    fs::set_permissions(project.path("rustc"), fs::Permissions::from_mode(0o755)).unwrap();
    for arguments in [&["check", "a.rs"][..], &["canary"]] {
        run(arguments).fails_with(&["rustc 1.120.0 writes LLVM 29", "rustup toolchain install"]);
    }
}

#[test]
fn safe_rust_is_not_searched() {
    let project = case("rust/safe_thread_pool_ok.rs");
    let summary = &project.canary("check safe_thread_pool_ok.rs --format json").json()["summary"];
    assert_eq!((&summary["spawn_sites"], &summary["candidates"]), (&1.into(), &0.into()));
}

/// The search then has to find out for itself that they are correct.
#[test]
fn safe_rust_is_quiet_in_a_file_that_has_unsafe_code() {
    for name in [
        "safe_arc_mutex_ok.rs",
        "safe_channels_ok.rs",
        "safe_pipeline_ok.rs",
        "safe_scoped_chunks_ok.rs",
    ] {
        let source = fs::read_to_string(format!("{ROOT}/tests/cases/rust/{name}")).unwrap();
        let project = Project::with("a.rs", source + "unsafe fn unused() {}\n");
        assert_eq!(project.canary("check a.rs --format json").findings(), [""; 0], "{name}");
    }
}

#[test]
fn a_users_model_may_name_a_function_by_its_path() {
    let source = "\
#include <thread>
namespace pool { template <class T> void recycle(T *block) { static T *spare; spare = block; } }
int main() {
    int *block = new int;
    std::thread thread([block] { *block = 1; });
    pool::recycle(block);
    thread.join();
}
";
    let project = Project::with("a.cpp", source);
    project.write("m.toml", "[functions]\n\"pool::recycle\" = { does.free = { pointer = 0 } }");
    assert_eq!(project.canary("check a.cpp").code, 0);
    assert_eq!(
        project.canary("check a.cpp --models m.toml --format json").findings(),
        ["use-after-free a.cpp:5"]
    );
}
