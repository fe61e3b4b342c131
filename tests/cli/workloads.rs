//! `canary run` on recorded builds and under the user's command, and `--replay`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::builds::two_executables;
use crate::project::{NONE, Project};
use crate::runs::{LATE_FREE, run, with_headers};

const FOUND: [&str; 1] = ["use-after-free a.c:2"];

fn built(source: &str) -> Project {
    let project = Project::with("a.c", with_headers(source));
    project.shell("canary build -- gcc -O2 -s a.c -o program -pthread");
    project
}

#[test]
fn a_script_starts_twins_and_the_build_is_untouched() {
    let project = two_executables();
    project.write(
        "test.sh",
        "mkdir -p elsewhere; cd elsewhere; env -i ../$1 | cat; cd ..; rmdir elsewhere",
    );
    let sums = || project.shell("cksum careful hasty *.o *.a .canary/*").out;
    project.shell("canary build -- make -j2");
    let before = (sums(), project.listing());
    assert_eq!(run(&project, "-- sh test.sh hasty").findings(), ["use-after-free pool.c:3"]);
    assert_eq!(run(&project, "-- sh test.sh careful").findings(), NONE);
    assert_eq!(run(&project, "").findings(), ["use-after-free pool.c:3"]);
    assert_eq!((sums(), project.listing()), before);
}

#[test]
fn a_twin_is_of_the_sources_as_they_are_now() {
    let project = built(LATE_FREE);
    assert_eq!(run(&project, "-- ./program").findings(), FOUND);
    project.edit("a.c", "usleep(20000);", "pthread_join(thread, 0); free(block); return 0;");
    assert_eq!(run(&project, "-- ./program").findings(), NONE);
}

#[test]
fn a_shared_library_assembly_and_unused_code_are_linked_as_the_build_does() {
    let project = Project::with("a.c", with_headers(&LATE_FREE.replace("int main", "int work")));
    project.write("main.c", "int work(void), one(void), nowhere(void); int unused(void) { return nowhere(); } int main(void) { return one() == 1 ? work() : 9; }");
    project.write(
        "one.s",
        ".globl one\none: mov $1, %eax\nret\n.section .note.GNU-stack,\"\",@progbits\n",
    );
    project.shell(
        "canary build -- sh -ec 'gcc -shared -fPIC a.c -Wl,-z,defs,-soname,libwork.so -o libwork.so; gcc -ffunction-sections -c main.c one.s
         gcc main.o one.o -L. -lwork -Wl,--gc-sections -Wl,-Map,map.txt -Wl,-rpath,. -o program'; rm map.txt",
    );
    assert_eq!(run(&project, "-- ./program").findings(), FOUND);
    assert!(!project.path("map.txt").exists());
}

#[test]
fn the_child_of_a_fork_is_recorded() {
    let forks = "int main(void) { int wait(int *); if (fork()) return wait(0) < 0;";
    let project = built(&LATE_FREE.replace("int main(void) {", forks));
    assert_eq!(run(&project, "-- ./program").findings(), FOUND);
}

#[test]
fn each_run_reads_the_same_standard_input_and_only_the_first_is_shown() {
    let reads = "int main(void) { char c; if (read(0, &c, 1) != 1 || write(1, \"hello\\n\", 6) < 0) return 0;";
    let project = built(&LATE_FREE.replace("int main(void) {", reads));
    let run = project.shell("canary run --exit-zero --format=json --runs=48 -- ./program < a.c");
    assert_eq!(
        (run.findings(), run.err.matches("hello").count()),
        (FOUND.map(String::from).to_vec(), 1)
    );
}

#[test]
fn a_command_that_fails_is_still_examined() {
    let project = built(LATE_FREE);
    for (ending, words) in [("exit 3", "exit status: 3"), ("kill -SEGV $$", "SIGSEGV")] {
        project.write("test.sh", format!("./program; {ending}"));
        let found = run(&project, "-- sh test.sh");
        assert_eq!((found.code, found.findings()), (1, FOUND.map(String::from).to_vec()));
        assert!(found.notes().contains(words), "{}", found.notes());
        run(&project, "--rules=double-free -- sh test.sh")
            .fails_with(&["the command failed", words]);
    }
}

#[test]
fn an_interrupted_command_is_still_examined() {
    let project = built(&LATE_FREE.replace(
        "sem_post(&started); *(int *)block = 1;",
        "sem_post(&started); usleep(200000); *(int *)block = 1;",
    ));
    let mut command = project.command();
    command.args(["run", "--format=json", "--", "sh", "-c", "./program; echo ready; sleep 600"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut errors = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(errors.any(|line| line.unwrap() == "ready"));
    project.shell(&format!("kill -INT {}", child.id()));
    let report = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(
        report.contains("the command was interrupted") && report.contains("\"confirmed\""),
        "{report}"
    );
}

#[test]
fn what_cannot_be_run_is_named() {
    let project = built(LATE_FREE);
    run(&project, "-- true").fails_with(&["started no program that `canary build` has recorded"]);
    run(&project, "-- ./missing").fails_with(&["the command does not start", "./missing"]);
    run(&project, "a.c -- ./program").fails_with(&["only after `canary build`"]);
    run(&project, "--entry=main").fails_with(&["--entry"]);
    project.write("b.c", "int nowhere(void); int main(void) { return nowhere(); }");
    run(&project, "b.c").fails_with(&["b.c", "twin cannot be built", "nowhere"]);
}

#[test]
fn a_record_of_version_1_has_to_be_made_again() {
    let project = two_executables();
    project.write(".canary/build.json", include_str!("stored/build-1.json"));
    run(&project, "").fails_with(&["build.json", "run `canary build` again"]);
    project.shell("canary build -- make -j2");
    assert_eq!(run(&project, "-- ./hasty").findings(), ["use-after-free pool.c:3"]);
}

#[test]
fn a_full_trace_and_a_program_that_never_ends_are_warnings() {
    let project = built(LATE_FREE);
    assert!(run(&project, "--trace-limit=2").notes().contains("reached its limit of 2 events"));
    assert!(!run(&project, "").notes().contains("limit"));
    project.edit("a.c", "return pthread_join(thread, 0);", "pause();");
    let endless = project.canary("run --timeout=1 --runs=1 --format=json");
    assert!(endless.notes().contains("`program` was ended after 1 s"), "{}", endless.notes());
}

fn saved() -> Project {
    let project = built(LATE_FREE);
    project.shell("canary run --runs=48 --exit-zero --save-schedules out -- ./program && mv out/*.json run.json");
    project
}

#[test]
fn a_saved_fault_happens_again_until_it_is_fixed() {
    let project = saved();
    let again = project.canary("run --replay run.json --format=json");
    assert_eq!((again.code, again.findings()), (1, FOUND.map(String::from).to_vec()));
    assert_eq!(again.json()["findings"][0]["confidence"], "confirmed");
    project.canary("explore --replay run.json").fails_with(&["`canary run --replay`"]);

    project.shell("sed 's/\"fault\":1/\"fault\":99/' run.json > other.json");
    project.canary("run --replay other.json").fails_with(&["other.json", "`fault`"]);

    project.edit("a.c", "usleep(20000);", "pthread_join(thread, 0); free(block); return 0;");
    let fixed = project.canary("run --replay run.json --runs=6 --format=json");
    assert_eq!((fixed.code, fixed.findings()), (0, Vec::new()));
    assert!(fixed.notes().contains("has not happened again in 6 runs"), "{}", fixed.notes());
}

/// The file `slow` stands in for bad luck. It is gone when the fault is replayed.
fn saved_by_chance(source: &str) -> Project {
    let project = built(source);
    project.shell("touch slow && canary run --rules=static --runs=1 --keep-going --exit-zero --save-schedules out -- ./program && mv out/*.json run.json && rm slow");
    project
}

#[test]
fn a_fault_that_came_by_chance_happens_again() {
    let late_use = "static int *block; static _Atomic int has_begun;
static void *worker(void *unused) { int is_slow = !access(\"slow\", F_OK); has_begun = 1; if (is_slow) usleep(500000); *block = 1; return 0; }
int main(void) { pthread_t thread; block = malloc(4); pthread_create(&thread, 0, worker, 0); while (!has_begun) {} usleep(10000); free(block); return pthread_join(thread, 0); }";
    let inversion = "static pthread_mutex_t a = PTHREAD_MUTEX_INITIALIZER, b = PTHREAD_MUTEX_INITIALIZER; static _Atomic int has_begun;
static void *worker(void *unused) { int is_slow = !access(\"slow\", F_OK); pthread_mutex_lock(&a); has_begun = 1; if (is_slow) usleep(500000); pthread_mutex_lock(&b); pthread_mutex_unlock(&b); pthread_mutex_unlock(&a); return 0; }
int main(void) { pthread_t thread; pthread_create(&thread, 0, worker, 0); while (!has_begun) {} usleep(10000); pthread_mutex_lock(&b); pthread_mutex_lock(&a); pthread_mutex_unlock(&a); pthread_mutex_unlock(&b); return pthread_join(thread, 0); }";
    let late_store = "static int *block; static _Atomic int has_begun, has_read;
static void *worker(void *unused) { while (!has_begun) {} usleep(10000); int *seen = block; has_read = 1; *seen = 1; return 0; }
int main(void) { pthread_t thread; int *made = malloc(4), is_slow = !access(\"slow\", F_OK); pthread_create(&thread, 0, worker, 0); has_begun = 1; if (is_slow) { while (!has_read) {} usleep(10000); } block = made; return pthread_join(thread, 0); }";
    for (source, rule) in
        [(late_use, "use-after-free"), (late_store, "null-dereference"), (inversion, "deadlock")]
    {
        let project = saved_by_chance(source);
        let again = project.canary("run --replay run.json --format=json").findings();
        assert!(matches!(&again[..], [one] if one.starts_with(rule)), "{again:?}");
    }
}

#[test]
fn a_replay_takes_any_fault_of_the_saved_finding_and_no_other() {
    let project = saved_by_chance("static int *block; static _Atomic int is_freed;
__attribute__((noinline)) static void always(void) { block[0] = 1; }
__attribute__((noinline)) static void seldom(void) { block[1] = 1; }
static void *worker(void *unused) { while (!is_freed) {} if (!access(\"slow\", F_OK)) seldom(); always(); return 0; }
int main(void) { pthread_t thread; block = malloc(8); pthread_create(&thread, 0, worker, 0); free(block); is_freed = 1; return pthread_join(thread, 0); }");
    let replayed = || project.canary("run --replay run.json --runs=3 --format=json").findings();
    assert_eq!(replayed(), FOUND);
    project.edit("run.json", r#""other_functions":["always"]"#, r#""other_functions":[]"#);
    assert_eq!(replayed(), NONE);
}

#[test]
fn a_schedule_of_version_1_is_replayed() {
    let (project, stored) = (built(LATE_FREE), include_str!("stored/native-schedule-1.json"));
    // An editor may have given it a byte order mark and other line ends.
    for text in [stored.to_owned(), format!("\u{feff}{}", stored.replace('\n', "\r\n"))] {
        project.write("run.json", text);
        assert_eq!(project.canary("run --replay run.json --format=json").findings(), FOUND);
    }
}

#[test]
fn a_replay_stops_at_the_fault_under_gdb() {
    let run = saved().shell("echo kill | canary run --replay run.json --gdb --exit-zero");
    assert!(
        run.err.contains("SIGTRAP")
            && run.err.contains(" in worker (")
            && run.err.contains("a.c:2"),
        "{}",
        run.err
    );
}

#[test]
fn a_run_holds_a_thread_at_an_atomic_of_inline_assembly_which_races_with_nothing() {
    let apart = r#"asm volatile("lock decl %0" : "+m"(users) : : "memory"); asm volatile("movl %1, %0" : "=r"(left) : "m"(users) : "memory");"#;
    let at_once =
        r#"asm volatile("lock xaddl %0, %1" : "+r"(left), "+m"(users) : : "memory"); left--;"#;
    for (drop, found) in [(apart, &["double-free a.c:8"][..]), (at_once, &[])] {
        let source = format!(
            "#include <pthread.h>
#include <stdlib.h>
static int users = 2;
static void *worker(void *buffer) {{
    int left = -1;
    {drop}
    if (left == 0)
        free(buffer);
    return 0;
}}
int main(void) {{
    pthread_t threads[2]; void *buffer = malloc(8);
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, worker, buffer);
    while (*(volatile int *)&users > 0) {{}}
    for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
}}
"
        );
        let run = Project::with("a.c", &source).canary("run a.c --rules static --format json");
        assert_eq!(run.findings(), found);
    }
}
