//! `canary build`, under real build systems.

use std::fs;

use crate::project::{BUGGY, NONE, Project};

const FOUND: [&str; 1] = ["use-after-free pool.c:3"];

/// Two executables that define the same symbols, over one library. Only `hasty` has the bug.
pub fn two_executables() -> Project {
    let project = Project::with(
        "pool.c",
        "#include <pthread.h>
        #include <stdlib.h>
        static void *work(void *block) { *(int *)block = VALUE; return 0; }
        void stop(pthread_t thread);
        void run(void) {
            pthread_t thread; int *block = malloc(4);
            pthread_create(&thread, 0, work, block);
            stop(thread);
            free(block);
        }",
    );
    project.write("main.c", "void run(void); int main(void) { run(); }");
    project
        .write("careful.c", "#include <pthread.h>\nvoid stop(pthread_t t) { pthread_join(t, 0); }");
    project.write("hasty.c", "#include <pthread.h>\nvoid stop(pthread_t t) { pthread_detach(t); }");
    project.write(
        "Makefile",
        "CC = gcc\nCFLAGS = -O2 -DVALUE=1 -fconserve-stack\nall: careful hasty\n\
         careful hasty: %: %.o main.o libpool.a\n\t$(CC) -o $@ $@.o main.o -L. -lpool -pthread\n\
         libpool.a: pool.o\n\t$(AR) rcsD $@ $^\n",
    );
    project
}

#[track_caller]
fn assert_both_are_checked(project: &Project) {
    let run = project.check("");
    assert_eq!(run.findings(), FOUND);
    assert_eq!((&run.json()["summary"]["programs"], run.notes()), (&2.into(), String::new()));
}

#[test]
fn executables_with_the_same_symbols_are_kept_apart() {
    let project = two_executables();
    project.shell("canary build -- make careful");
    assert_eq!(project.check("").findings(), NONE);
    project.shell("canary build -- make -j2");
    assert_both_are_checked(&project);
}

#[test]
fn the_builds_own_files_and_output_are_untouched() {
    let project = two_executables();
    let sums = "cksum careful hasty *.o *.a; rm careful hasty *.o *.a";
    let plain = project.shell(&format!("make; {sums}"));
    assert_eq!(project.shell(&format!("canary build -- make; {sums}")).out, plain.out);
    assert_eq!(project.shell("git init -q; git status --short .canary").out, "");
}

#[test]
fn cmake() {
    for generator in [
        "'Unix Makefiles'",
        "Ninja -DCMAKE_NINJA_FORCE_RESPONSE_FILE=ON -DCMAKE_C_COMPILER=clang-22",
    ] {
        let project = two_executables();
        project.write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.13)\nproject(p C)\nfind_package(Threads)\n\
             add_library(pool STATIC pool.c)\ntarget_compile_definitions(pool PRIVATE VALUE=1)\n\
             foreach(name careful hasty)\nadd_executable(${name} main.c ${name}.c)\n\
             target_link_libraries(${name} pool Threads::Threads)\nendforeach()\n",
        );
        project.shell(&format!(
            "canary build -- sh -c \"cmake -B 'out dir' -G {generator} && cmake --build 'out dir'\""
        ));
        assert_both_are_checked(&project);
    }
}

#[test]
fn meson() {
    for kind in ["static_library", "shared_library"] {
        let project = two_executables();
        project.write(
            "meson.build",
            format!(
                "project('p', 'c', default_options: 'b_lundef=false')\n\
                 pool = {kind}('pool', 'pool.c', c_args: '-DVALUE=1')\n\
                 foreach name : ['careful', 'hasty']\n\
                 executable(name, 'main.c', name + '.c', link_with: pool)\nendforeach\n"
            ),
        );
        project.shell("canary build -- meson setup build 2>&1 | grep 'compiled nothing'");
        project.shell("cd build; canary build -- ninja");
        assert_both_are_checked(&project);
    }
}

#[test]
fn objects_are_followed_however_a_build_moves_them() {
    let project = two_executables();
    project.write(
        "build.sh",
        "env -i PATH=/usr/bin /usr/bin/gcc -DVALUE=1 -c pool.c -o t.o; mv t.o pool.o
         for name in careful hasty; do gcc -c $name.c -o t.o; cp t.o $name-part.o; done
         ar rc all.a pool.o; mkdir x; (cd x; ar x ../all.a; ar rcT thin.a pool.o)
         gcc -g -c main.c; strip -g main.o; ld -r main.o hasty-part.o -o both.o
         gcc both.o x/thin.a -o hasty; echo main.c careful-part.o all.a >list; gcc @list; rm list
         echo 'int main(void) {}' >conftest.c; gcc conftest.c -o conftest; rm conftest*",
    );
    project.shell("canary build -- sh -e build.sh");
    assert_both_are_checked(&project);
}

#[test]
fn an_archive_member_that_nothing_needs_is_not_linked() {
    let unused = BUGGY.replace("int main", "__attribute__((constructor)) static int start");
    let project = Project::with("unused.c", unused);
    project.write("main.c", "int main(void) {}");
    project
        .shell("canary build -- sh -c 'gcc -c unused.c; ar rc libu.a unused.o; gcc main.c libu.a'");
    assert_eq!(project.check("").findings(), NONE);
    project.shell("canary build -- gcc main.c -Wl,--whole-archive libu.a -Wl,--no-whole-archive");
    assert_eq!(project.check("").findings(), ["use-after-free unused.c:4"]);
}

#[test]
fn an_incremental_build_updates_the_record() {
    let project = two_executables();
    project.shell("canary build -- make; canary build -- make");
    assert_both_are_checked(&project);
    project.shell("rm hasty.o");
    project.write("hasty.c", "#include <pthread.h>\nvoid stop(pthread_t t) { STOP; }");
    project.shell("canary build -- make \"CFLAGS='-DSTOP=pthread_join(t,0)'\"");
    assert_eq!(project.check("").findings(), NONE);
    project.shell("rm hasty*; canary build -- make careful");
    assert_eq!(project.check("").json()["summary"]["programs"], 1);
}

#[test]
fn a_record_moves_with_its_checkout() {
    let project = two_executables();
    project.shell("mkdir -p old/build; mv *.c old; cd old/build; canary build -- make -f ../../Makefile VPATH=$(dirname $PWD)");
    let run =
        project.shell("mv old 'nëw one'; cd 'nëw one'; canary check --format=json --exit-zero");
    assert_eq!(run.findings(), FOUND);
}

#[test]
fn what_was_not_seen_is_said() {
    let project = two_executables();
    project.shell("make");
    project.canary("build -- make").fails_with(&["compiled nothing", "clean it"]);
    assert!(
        project.shell("rm hasty.o main.o; canary build -- make").err.contains("libpool.a(pool.o)")
    );
    assert!(project.check("").notes().contains("careful.o, libpool.a(pool.o)"));
    project.canary("build -- no-such-tool").fails_with(&["does not start", "no-such-tool"]);
    project.canary("build -- make other").fails_with(&["the build failed"]);
}

#[test]
fn a_record_that_cannot_be_read_is_not_overwritten() {
    let project = two_executables();
    for (text, cause) in [("{\"version\": 3}", "newer canary"), ("{\"version\": 1, \"roo", "EOF")] {
        project.write(".canary/build.json", text);
        project.canary("build -- make").fails_with(&[".canary/build.json", cause]);
        project.canary("check").fails_with(&[".canary/build.json", cause]);
        assert_eq!(fs::read_to_string(project.path(".canary/build.json")).unwrap(), text);
    }
}

#[test]
fn a_record_of_version_1_opens() {
    let project = two_executables();
    project.write(".canary/build.json", include_str!("stored/build-1.json"));
    assert_both_are_checked(&project);
}
