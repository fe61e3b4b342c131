//! Bad input gets exit 2, and an error that names the file and the cause.

use std::fs;

use crate::project::{BUGGY, Project, Run};

fn with_bitcode() -> (Project, Vec<u8>) {
    let project = Project::with("a.c", BUGGY);
    project.clang("-g -c -emit-llvm a.c -o a.bc");
    let bytes = fs::read(project.path("a.bc")).unwrap();
    (project, bytes)
}

#[test]
fn a_missing_file() {
    Project::new().canary("check gone.c").fails_with(&["gone.c", "no such file"]);
}

#[test]
fn an_empty_file() {
    for name in ["a.c", "a.bc", "a.ll", "compile_commands.json"] {
        Project::with(name, "").canary(&format!("check {name}")).fails_with(&[name, "is empty"]);
    }
}

#[test]
fn a_file_of_another_kind() {
    Project::with("notes.txt", "hello")
        .canary("check notes.txt")
        .fails_with(&["notes.txt", "canary reads"]);
    Project::with("a.bc", "hello")
        .canary("check a.bc")
        .fails_with(&["a.bc", "neither LLVM bitcode nor"]);
}

#[test]
fn a_folder_without_a_database() {
    Project::with("src/a.c", BUGGY)
        .canary("check src")
        .fails_with(&["src", "no compile_commands.json"]);
}

#[test]
fn truncated_bitcode() {
    let (project, bytes) = with_bitcode();
    for length in [2, 40, bytes.len() / 2] {
        project.write("cut.bc", &bytes[..length]);
        project.canary("check cut.bc").fails_with(&["cut.bc", "truncated or corrupt"]);
    }
}

#[test]
fn damaged_bitcode_is_refused_or_checked_and_never_crashes_the_run() {
    let (project, bytes) = with_bitcode();
    let mut refused = 0;
    for step in 0..24 {
        let mut damaged = bytes.clone();
        damaged[40 + step * (bytes.len() - 200) / 24] ^= 1 << (step % 8);
        project.write("damaged.bc", damaged);
        let run = project.canary("check damaged.bc");
        assert!(!run.err.contains("panicked"), "step {step}: {}", run.err);
        refused += usize::from(run.code == 2 && run.err.contains("damaged.bc"));
    }
    assert!(refused > 0);
}

/// Makes `LLVM22` into `LLVM23` in the first record, which may start at any bit.
fn raise_producer_version(bytes: &mut [u8]) -> bool {
    let bit = |bytes: &[u8], at: usize| bytes[at / 8] >> (at % 8) & 1;
    // In the 6-bit alphabet of bitcode, `M` is 38 and the digit `n` is 52 + n.
    let letter =
        |bytes: &[u8], at: usize| (0..6).map(|index| bit(bytes, at + index) << index).sum::<u8>();
    let found = (32..400).find(|&at| {
        [38, 54, 54].iter().zip(0..).all(|(&code, n)| letter(bytes, at + 6 * n) == code)
    });
    found.inspect(|at| bytes[(at + 12) / 8] ^= 1 << ((at + 12) % 8)).is_some()
}

#[test]
fn bitcode_from_a_newer_llvm() {
    let (project, mut bytes) = with_bitcode();
    assert!(raise_producer_version(&mut bytes));
    // What a newer writer adds is, to this reader, a record that makes no sense.
    let middle = bytes.len() / 2;
    bytes[middle..middle + 64].fill(0xff);
    project.write("new.bc", bytes);
    project.canary("check new.bc").fails_with(&[
        "new.bc",
        "written by LLVM 23",
        "reads LLVM 22 and older",
    ]);
}

#[test]
fn a_source_that_does_not_compile() {
    Project::with("a.c", "int main(void) { return x; }")
        .canary("check a.c")
        .fails_with(&["a.c: it does not compile", "undeclared identifier 'x'"]);
}

#[test]
fn no_clang() {
    let project = Project::with("a.c", BUGGY);
    Run::of(project.command().args(["check", "a.c"]).env("PATH", "")).fails_with(&[
        "a.c",
        "needs clang",
        "CANARY_CLANG",
    ]);
    Run::of(project.command().args(["check", "a.c"]).env("CANARY_CLANG", "clang-0"))
        .fails_with(&["clang-0 is not a program"]);
}

#[test]
fn no_code() {
    Project::with("a.c", "extern int x;").canary("check a.c").fails_with(&["no code to check"]);
}

#[test]
fn a_unit_that_fails_does_not_stop_the_rest() {
    let project = Project::with("a.c", BUGGY);
    project.write("broken.c", "int f(");
    let run = project.canary("check a.c broken.c --format json");
    run.fails_with(&["broken.c"]);
    assert_eq!(run.findings(), ["use-after-free a.c:4"]);
    assert_eq!(project.canary("check a.c broken.c --keep-going").code, 1);
}

#[test]
fn bitcode_without_debug_information_is_checked_with_a_hint() {
    let project = Project::with("a.c", BUGGY);
    project.clang("-c -emit-llvm a.c -o a.bc");
    let run = project.canary("check a.bc");
    assert_eq!(run.code, 1);
    assert!(
        run.out.contains("thread `worker` may use") && run.out.contains("compile with -g"),
        "{}",
        run.out
    );
}

#[test]
fn a_report_never_overwrites_an_input() {
    let project = Project::with("a.c", BUGGY);
    project.canary("check a.c --output ./a.c").fails_with(&["a.c", "overwrite an input"]);
    project
        .canary("check a.c --output gone/report")
        .fails_with(&["gone/report", "cannot be written"]);
    assert_eq!(fs::read_to_string(project.path("a.c")).unwrap(), BUGGY);
}
