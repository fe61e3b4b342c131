//! The flags of a build that change what its sources mean, and how they are linked.

use serde_json::json;

use crate::project::{BUGGY, NONE, Project, Run};

const FOUND: [&str; 1] = ["use-after-free a.c:4"];

/// The bug is there only if the preprocessor's condition holds.
fn check(condition: &str, command: &str) -> Run {
    let source = BUGGY.replace("free(block);", &format!("\n#if {condition}\nfree(block);\n#endif"));
    let project = Project::with("a.c", source);
    project.write("own/early.h", "#define EARLY 1\n");
    project
        .write("compile_commands.json", json!([{ "file": "a.c", "command": command }]).to_string());
    project.check("")
}

#[track_caller]
fn is_decided_by(condition: &str, [with, without]: [&str; 2]) {
    let run = check(condition, with);
    assert_eq!(run.findings(), FOUND, "{with}: {}", run.err);
    assert_eq!(check(condition, without).findings(), NONE, "{without}");
}

#[test]
fn long_forms_mean_what_the_short_ones_do() {
    for flags in [
        "--define-macro=EARLY",
        "--define-macro EARLY=1",
        "--include own/early.h",
        "--include-directory=own --include=early.h",
        "--imacros=own/early.h",
    ] {
        is_decided_by(
            "EARLY",
            [&format!("gcc {flags} -c a.c"), "gcc -DEARLY --undefine-macro EARLY -c a.c"],
        );
    }
    is_decided_by("__STDC_VERSION__ == 199901", ["gcc --std gnu99 -c a.c", "gcc -c a.c"]);
}

#[test]
fn the_source_sees_the_builds_level_of_optimisation() {
    is_decided_by("defined __OPTIMIZE__", ["gcc -O0 -O2 -c a.c", "gcc -c a.c"]);
    is_decided_by("!defined __OPTIMIZE__", ["gcc -O2 -O0 -c a.c", "gcc -Og -c a.c"]);
    is_decided_by("defined __OPTIMIZE_SIZE__", ["gcc -Os -c a.c", "gcc -O3 -c a.c"]);
}

#[test]
fn only_a_language_before_the_file_counts() {
    for command in [
        "icx -xHost -c a.c",
        "icx -xcore-avx2 -c a.c",
        "gcc -x c++ -x none -c a.c",
        "gcc -c a.c -x assembler b.s",
    ] {
        assert_eq!(check("!defined __cplusplus", command).findings(), FOUND, "{command}");
    }
    check("1", "gcc -x assembler -c a.c").fails_with(&["no code"]);
}

#[test]
fn a_cross_compiler_has_the_target_of_its_name() {
    let source = "int pthread_create(long *, void *, void *(*)(void *), void *); void *malloc(unsigned long), free(void *);
        static void *work(void *job) { ++*(int *)job; return 0; }
        int main(void) { long t; int *job = malloc(4); pthread_create(&t, 0, work, job); if ((char)-1 > 0) free(job); }";
    let project = Project::with("a.c", source);
    for (compiler, found) in
        [("/opt/bin/aarch64-linux-gnu-gcc-12", &["use-after-free a.c:2"][..]), ("musl-gcc", &[])]
    {
        let entry = json!([{ "file": "a.c", "arguments": [compiler, "-c", "a.c"] }]);
        project.write("compile_commands.json", entry.to_string());
        assert_eq!(project.check("").findings(), found);
    }
    project.edit("compile_commands.json", "musl-gcc", "arm-none-eabi-gcc");
    assert!(project.check("").notes().contains("mean: --target=arm-none-eabi;"));
}

#[test]
fn a_flag_that_is_left_out_and_may_matter_is_named() {
    let notes =
        check("1", "gcc -fplan9-extensions -march=nothing -fPIC -fno-strict-aliasing -c a.c")
            .notes();
    assert!(notes.contains("mean: -fplan9-extensions, -march=nothing;"), "{notes}");
    assert!(
        !check("1", "gcc -fPIC -Wall -fstack-protector -flto -c a.c").notes().contains("left out")
    );
}

#[test]
fn modules_of_cpp_are_refused_by_name() {
    let project = Project::with("a.cpp", "import jobs;\nint main() {}\n");
    project.check("a.cpp").fails_with(&["does not build C++ modules"]);
}

fn frees_in_a_library() -> Project {
    let project = Project::with(
        "a.c",
        format!(
            "{}void retire(int *);",
            BUGGY.replace("free(block)", "void retire(int *); retire(block)")
        ),
    );
    project.write("frees.c", "#include <stdlib.h>\nvoid finish(int *job) { free(job); }\n");
    project.write("keeps.c", "void finish(int *job) {}\n");
    project.write("retire.c", "void finish(int *);\n__attribute__((visibility(\"default\"))) void retire(int *job) { finish(job); }\n");
    project
}

#[test]
fn each_library_has_its_own_hidden_symbols() {
    for (hides, found) in [("-fvisibility=hidden", &[][..]), ("", &FOUND)] {
        let project = frees_in_a_library();
        project.write("build.sh", format!(
            "gcc -fPIC -shared frees.c -o libfirst.so && gcc {hides} -fPIC -shared keeps.c retire.c -o libsecond.so \
             && gcc a.c -L. -lfirst -lsecond -o app"
        ));
        project.shell("canary build -- sh build.sh");
        assert_eq!(project.check("").findings(), found);
    }
}

#[test]
fn a_wrapped_symbol_goes_to_its_wrapper() {
    for (wrapper, found) in [("", &[][..]), ("__real_finish(job);", &FOUND)] {
        let project = frees_in_a_library();
        project.write(
            "wrap.c",
            format!("void __real_finish(int *); void __wrap_finish(int *job) {{ {wrapper} }}"),
        );
        project.shell("canary build -- gcc a.c frees.c retire.c wrap.c -Xlinker --wrap -Xlinker finish -o app");
        assert_eq!(project.check("").findings(), found);
    }
}
