//! Compilation databases as tools write them, and linking.

use serde_json::{Value, json};

use crate::project::{BUGGY, Project};

/// The bug is there only if the header is found and `EARLY` is `1 + 1`.
fn two_units() -> Project {
    let project = Project::with("include dir/job.h", "void *work(void *);\n");
    project.write(
        "src/work.c",
        "#include \"job.h\"\nvoid *work(void *p) { *(int *)p = 1; return 0; }\n",
    );
    project.write(
        "src/main.c",
        "#include <pthread.h>\n#include <stdlib.h>\n#include \"job.h\"\nint main(void) {\n pthread_t t; int *p = malloc(4);\n \
         pthread_create(&t, 0, work, p);\n if (EARLY == 2) free(p);\n return pthread_join(t, 0);\n}\n",
    );
    project.write("build/.keep", "");
    project
}

#[track_caller]
fn finds_the_bug(project: &Project, entry: impl Fn(&str) -> Value) {
    project.write(
        "build/compile_commands.json",
        json!([entry("../src/main.c"), entry("../src/work.c")]).to_string(),
    );
    let before = project.listing();
    let run = project.canary("check . --format json");
    assert_eq!(
        (run.findings(), run.code),
        (vec!["use-after-free src/work.c:2".to_owned()], 1),
        "{}",
        run.err
    );
    assert_eq!(project.listing(), before);
}

#[test]
fn the_command_form_with_quotes_and_a_launcher() {
    let project = two_units();
    let command = |file: &str| {
        format!(
            "CCACHE_DIR=/x /usr/bin/ccache gcc \"-I../include dir\" -DEARLY=1\\ +\\ 1 -o x.o -c {file}"
        )
    };
    finds_the_bug(
        &project,
        |file| json!({ "directory": project.path("build"), "file": file, "command": command(file) }),
    );
}

#[test]
fn the_arguments_form_with_a_relative_directory() {
    let entry = |file: &str| json!({ "directory": ".", "file": file, "arguments": ["cc", "-I", "../include dir", "-D", "EARLY=1 + 1", "-c", file] });
    finds_the_bug(&two_units(), entry);
}

#[test]
fn nested_response_files() {
    let project = two_units();
    project.write("build/outer.rsp", "\u{feff}-DEARLY=2\r\n@inner.rsp\r\n");
    project.write("build/inner.rsp", "'-I../include dir'");
    finds_the_bug(
        &project,
        |file| json!({ "directory": ".", "file": file, "command": format!("cc @outer.rsp -c {file}") }),
    );
}

#[test]
fn flags_that_only_gcc_knows_or_that_write_files() {
    let flags = "-fconserve-stack -fanalyzer -mindirect-branch=thunk -mno-fp-ret-in-387-x -Wlogical-op -Werror -specs=x \
                 -MD -MF deps.d -Wp,-MMD,more.d,-DEARLY=2 -save-temps -gsplit-dwarf --coverage -ftime-trace '-I../include dir'";
    finds_the_bug(
        &two_units(),
        |file| json!({ "directory": ".", "file": file, "command": format!("gcc {flags} -c {file}") }),
    );
}

#[test]
fn a_database_with_a_byte_order_mark_or_in_utf_16() {
    let project = Project::with("a.c", BUGGY);
    let text = "\u{feff}".to_owned()
        + &json!([{ "directory": ".", "file": "a.c", "command": "cc -c a.c" }]).to_string()
        + "\r\n";
    for bytes in
        [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        project.write("compile_commands.json", bytes);
        assert_eq!(project.canary("check --format json").findings(), ["use-after-free a.c:4"]);
    }
}

#[test]
fn other_languages_are_named_and_left_out() {
    let project = Project::with("a.c", BUGGY);
    let entries = ["a.c", "fast.S"]
        .map(|file| json!({ "directory": ".", "file": file, "command": format!("cc -c {file}") }));
    project.write("compile_commands.json", json!(entries).to_string());
    let run = project.canary("check");
    assert!(run.code == 1 && run.out.contains("neither C nor C++: fast.S"), "{}", run.out);
}

#[test]
fn broken_databases() {
    let broken = [
        ("[{\"directory\": \".\"", "EOF while parsing"),
        ("{}", "not a compilation database"),
        ("[]", "no entries"),
        (r#"[{"file": "a.c"}]"#, "neither `command` nor `arguments`"),
        (r#"[{"file": "a.c", "command": "cc 'a.c"}]"#, "missing closing quote"),
        (r#"[{"file": "a.c", "command": "cc @gone a.c"}]"#, "response file gone"),
    ];
    for (text, cause) in broken {
        Project::with("compile_commands.json", text)
            .canary("check")
            .fails_with(&["compile_commands.json", cause]);
    }
}

#[test]
fn each_main_is_its_own_program() {
    let project = Project::with("bad.c", BUGGY);
    project.write("good.c", BUGGY.replace("free(block);", ""));
    let run = project.canary("check good.c bad.c --format json");
    assert_eq!(run.findings(), ["use-after-free bad.c:4"]);
    assert_eq!(run.json()["summary"]["programs"], 2);
}

#[test]
fn a_strong_definition_wins_over_a_weak_one() {
    let project =
        Project::with("a.c", BUGGY.replace("free(block);", "void drop(void *); drop(block);"));
    project.write("weak.c", "__attribute__((weak)) void drop(void *p) {}");
    project.write("strong.c", "void free(void *); void drop(void *p) { free(p); }");
    assert_eq!(project.canary("check a.c weak.c").code, 0);
    assert_eq!(project.canary("check a.c weak.c strong.c").code, 1);
}

#[test]
fn compiler_arguments_reach_clang() {
    let project = Project::with("a.c", BUGGY.replace("free(block);", "if (EARLY) free(block);"));
    assert_eq!(
        ["0", "1"].map(|value| project.canary(&format!("check a.c -- -DEARLY={value}")).code),
        [0, 1]
    );
}

#[test]
fn a_header_is_named_rightly_from_a_build_folder_that_is_a_link() {
    let (worker, main) = BUGGY.split_once("int main").unwrap();
    let project = Project::with("real/include/worker.h", worker);
    project.write("real/a.c", format!("#include \"worker.h\"\nint main{main}"));
    let entry = json!({ "directory": project.path("build"), "file": "../a.c", "command": "cc -I../include -c ../a.c" });
    project.write("real/out/compile_commands.json", json!([entry]).to_string());
    project.shell("ln -s real/out build");
    assert_eq!(project.check(".").findings(), ["use-after-free real/include/worker.h:4"]);
    project.check(". -o build/compile_commands.json").fails_with(&["overwrite"]);
}
