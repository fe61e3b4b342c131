//! Input past the limits that `docs/scans.md` states.

use crate::project::{BUGGY, Project};

#[test]
fn a_file_that_is_too_large_is_refused_unread() {
    let project = Project::with("a.c", BUGGY);
    project.shell("truncate -s 5G large.bc large.json");
    project.check("large.bc").fails_with(&["large.bc", "limit of 4.0 GiB"]);
    for flags in ["large.json", "a.c --baseline large.json"] {
        project.check(flags).fails_with(&["large.json", "limit of 1.0 GiB"]);
    }
    project.check("a.c --config /dev/zero").fails_with(&["limit of 16.0 MiB"]);
}

#[test]
fn nesting_that_is_too_deep_is_refused() {
    let (project, depth) = (Project::with("a.c", BUGGY), 200_000);
    project.write("deep.json", "[".repeat(depth));
    project.canary("merge deep.json").fails_with(&["recursion limit"]);
    project.write("deep.toml", format!("rules = {}{}", "[".repeat(200), "]".repeat(200)));
    project.check("a.c --config deep.toml").fails_with(&["deep.toml", "recurs"]);
    project.write(
        "deep.ll",
        format!("@a = external global {}i8{}", "{".repeat(depth), "}".repeat(depth)),
    );
    project.check("deep.ll").fails_with(&["nested too deeply"]);
}

#[test]
fn response_files_that_multiply_are_refused() {
    let project =
        Project::with("compile_commands.json", r#"[{"file": "a.c", "command": "cc @0"}]"#);
    for level in 0..8 {
        project.write(&level.to_string(), format!("@{} ", level + 1).repeat(10));
    }
    project.write("8", "-g ".repeat(1000));
    project.check("").fails_with(&["limit of 1000000 words"]);
}

#[test]
fn a_type_that_is_its_own_base_is_an_error_and_no_hang() {
    let source =
        "typedef long count; count twice(count given) { count own = given; return own + own; }";
    let project = Project::with("a.c", source);
    project.clang("-g -O1 -Xclang -disable-llvm-passes -S -emit-llvm a.c -o a.ll");
    project.shell(
        r"sed -Ei 's/^(![0-9]+) = (.*DW_TAG_typedef.*baseType: )![0-9]+/\1 = distinct \2\1/' a.ll",
    );
    project.check("a.ll").fails_with(&["a.ll", "did not finish"]);
}
