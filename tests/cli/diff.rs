//! `--diff`: what a change has caused, at the line that most likely caused it.

use crate::cargo::{package, run};
use crate::project::{BUGGY, NONE, Project, ROOT, Run};
use crate::review::COMMIT;

const JOIN: &str = "pthread_join(workers[i], 0)";
const DETACH: &str = "pthread_detach(workers[i])";

const MAIN: &str = "\
#include <stdlib.h>
#include \"pool.h\"
static void *old_bug(void *log) { *(int *)log = 1; return 0; }
static void leave_a_note(void) {
    pthread_t thread; int *log = malloc(4);
    pthread_create(&thread, 0, old_bug, log);
    free(log);
}
int main(void) {
    int *table = malloc(8);
    start(table);
    stop();
    free(table);
    leave_a_note();
}
";
const HEADER: &str = "#include <pthread.h>\n#include \"config.h\"\nvoid start(int *);\nvoid stop(void);\n#define WAITS 1\n";
const POOL: &str = "\
#include \"pool.h\"
static pthread_t workers[WORKERS];
static int report(int count) { return count + 1; }
static void *work(void *table) { return (void *)(long)report(*(int *)table); }
void start(int *table) {
    for (int i = 0; i < WORKERS; i++) pthread_create(&workers[i], 0, work, table);
}
void stop(void) {
    for (int i = 0; i < WORKERS; i++)
        if (WAITS) pthread_join(workers[i], 0);
}
";

/// It has one bug already, and a header that git does not hold.
fn repository() -> Project {
    let project = Project::with("main.c", MAIN);
    project.write("pool.h", HEADER);
    project.write("pool.c", POOL);
    project.write("config.h", "#define WORKERS 1\n");
    project.write(".gitignore", "config.h\napp\n");
    project.shell(&format!("git init -qb main; canary build -- cc -pthread *.c -o app; {COMMIT}"));
    project
}

/// The line that each finding is shown at.
#[track_caller]
fn blamed(run: &Run) -> Vec<String> {
    let place = |finding: &serde_json::Value| {
        format!("{}:{}", finding["location"]["file"].as_str().unwrap(), finding["location"]["line"])
    };
    assert!(!run.notes().contains("not checked in full"), "{}", run.notes());
    run.json()["findings"].as_array().unwrap().iter().map(place).collect()
}

#[test]
fn a_detach_in_place_of_a_join_is_reported_there_among_harmless_changes() {
    let project = repository();
    project.edit("main.c", "log", "note");
    project.edit("main.c", "malloc(8)", "malloc(16)");
    project.edit("main.c", "free(table);", "free(table); // All done.");
    project.edit("pool.c", "count + 1", "count + 2");
    project.write("README", "We join, lock and free.");
    for flags in ["", "--whole-steps=0", "--no-cache"] {
        assert_eq!(blamed(&project.check(&format!("--diff HEAD {flags}"))), NONE, "{flags}");
    }
    project.edit("pool.c", JOIN, DETACH);
    for flags in ["", "--whole-steps=0", "--no-cache"] {
        let run = project.check(&format!("--diff HEAD {flags}"));
        assert_eq!(
            (blamed(&run), run.findings()),
            (vec!["pool.c:10".into()], vec!["use-after-free pool.c:4".into()]),
            "{flags}"
        );
        assert_eq!(run.json()["summary"]["findings_outside_diff"], 1);
        assert_eq!(run.json()["findings"][0]["location"]["function"], "stop");
    }
    assert!(project.canary("check --diff HEAD").out.contains("changed here"));
    for command in ["scan", "explore", "run --min-confidence=likely"] {
        assert_eq!(
            blamed(
                &project
                    .canary(&format!("{command} --diff HEAD --format json --rules use-after-free"))
            ),
            ["pool.c:10"],
            "{command}"
        );
    }
    project.shell("git diff --cached --exit-code; grep -q detach pool.c");
}

#[test]
fn a_change_of_a_macro_is_blamed_and_the_base_comes_from_the_cache() {
    let project = repository();
    project.check("");
    project.edit("pool.h", "WAITS 1", "WAITS 0");
    project.edit("main.c", "    stop();", "    stop();\n    getenv(\"HOME\");");
    let run = project.check("--diff HEAD --verbose");
    assert_eq!(blamed(&run), ["pool.h:5"]);
    assert!(
        run.err.contains("lifted 2 units, 2 from the cache")
            && run.err.contains("the verdicts are from the cache"),
        "{}",
        run.err
    );
}

#[test]
fn code_that_moves_to_a_new_file_brings_no_finding_but_a_new_bug_there_does() {
    let project = repository();
    project.edit("pool.c", JOIN, DETACH);
    project.shell(COMMIT);
    let (first, second) = POOL.split_once("void stop").unwrap();
    project.write("start.c", first.replace("static pthread_t", "pthread_t"));
    project.write(
        "stop.c",
        format!(
            "#include \"pool.h\"\nextern pthread_t workers[];\nvoid stop{}",
            second.replace(JOIN, DETACH)
        ),
    );
    project.shell("rm -r pool.c .canary; canary build -- cc -pthread *.c -o app");
    assert_eq!(project.check("").findings().len(), 2);
    assert_eq!(blamed(&project.check("--diff HEAD")), NONE);
    project.edit(
        "start.c",
        "static void *work(void *table) {",
        "void free(void *);\nstatic void *work(void *table) { free(table);",
    );
    assert!(
        project.check("--diff HEAD").findings().iter().any(|each| each.starts_with("double-free"))
    );
}

#[test]
fn a_header_that_is_read_through_a_link_is_compared_too() {
    let project = repository();
    project
        .shell(&format!("mkdir headers; git mv pool.h headers; ln -s headers include; {COMMIT}"));
    project.edit("headers/pool.h", "WAITS 1", "WAITS 0");
    for flags in ["", "--no-cache"] {
        let run = project.check(&format!("main.c pool.c --diff HEAD {flags} -- -Iinclude -I."));
        assert_eq!(blamed(&run), ["headers/pool.h:5"], "{flags}");
    }
}

const HELPERS: &str = "\
#include <pthread.h>
#include <stdlib.h>
struct buffer { pthread_t thread; int *bytes; };
static void fill(int *bytes) { *bytes = 1; }
static void *writer(void *bytes) { fill(bytes); return 0; }
static void open_buffer(struct buffer *it) { it->bytes = malloc(4); pthread_create(&it->thread, 0, writer, it->bytes); }
static void close_buffer(struct buffer *it) { if (it->bytes) free(it->bytes); }
int main(void) {
    struct buffer logs, net;
    open_buffer(&logs);
    open_buffer(&net);
    pthread_join(net.thread, 0);
    close_buffer(&net);
    close_buffer(&logs);
}
";

#[test]
fn an_old_bug_hides_no_new_one_between_the_same_two_lines() {
    let project = Project::with("a.c", HELPERS);
    project.shell(&format!("git init -q; {COMMIT}"));
    project.edit("a.c", "pthread_join(net.thread, 0)", "pthread_detach(net.thread)");
    for flags in ["", "--whole-steps=0"] {
        assert_eq!(
            blamed(&project.check(&format!("a.c --diff HEAD {flags}"))),
            ["a.c:12"],
            "{flags}"
        );
    }
}

#[test]
fn formatting_and_renaming_all_at_once_bring_no_finding() {
    let project = Project::with("a.c", HELPERS);
    project.shell(&format!("git init -q; canary check a.c --write-baseline known.json; {COMMIT}"));
    project.write("a.c", HELPERS.replace("; ", ";\n").replace("{ ", "{\n"));
    for flags in ["--diff HEAD", "--baseline known.json"] {
        assert_eq!(project.check(&format!("a.c {flags}")).findings(), NONE, "{flags}");
    }
    project.shell("rm a.c");
    project.write("b.c", HELPERS.replace("bytes", "data").replace("buffer", "queue"));
    assert_eq!(project.check("b.c --diff HEAD").findings(), NONE);
    assert_eq!(project.check("b.c").findings().len(), 1);
}

#[test]
fn a_race_that_is_mended_is_no_excuse_for_a_new_one_beside_it() {
    let source = "#include <pthread.h>
        static int hits, misses; static pthread_mutex_t m;
        static void *work(void *none) {
            hits++;
            pthread_mutex_lock(&m); misses++; pthread_mutex_unlock(&m); return 0; }
        int main(void) { pthread_t t; pthread_create(&t, 0, work, 0);
            hits++;
            pthread_mutex_lock(&m); /* main */
            misses++;
            pthread_mutex_unlock(&m); /* main */
        }";
    let project = Project::with("a.c", source);
    project.shell(&format!(
        "git init -q; canary check a.c --rules data-race --write-baseline known.json; {COMMIT}"
    ));
    let kept =
        source.lines().filter(|line| !line.contains("hits++") && !line.contains("/* main */"));
    project.write("a.c", Vec::from_iter(kept).join("\n"));
    for flags in ["--diff HEAD", "--baseline known.json"] {
        assert_eq!(
            project.check(&format!("a.c --rules data-race {flags}")).findings().len(),
            1,
            "{flags}"
        );
    }
}

#[test]
fn a_change_in_a_submodule_is_compared_too() {
    let project = Project::with("main.c", MAIN);
    project.write("pool/pool.h", HEADER.replace("#include \"config.h\"", "#define WORKERS 1"));
    project.write("pool/pool.c", POOL);
    project.shell(&format!("(cd pool; git init -q; {COMMIT}); git init -q; {COMMIT}"));
    project.edit("pool/pool.c", JOIN, DETACH);
    project.shell(&format!("cd pool; {COMMIT}"));
    assert_eq!(
        blamed(&project.check("main.c pool/pool.c --diff HEAD -- -Ipool")),
        ["pool/pool.c:10"]
    );
}

#[test]
fn what_the_search_of_the_base_has_only_missed_is_not_new() {
    // With steps for one batch of runs, the search keeps to the side that one argument leads to.
    let source = "#include <pthread.h>
        #include <stdlib.h>
        static void *quiet(void *none) { return none; }
        static void *work(void *block) { *(int *)block = 1; return 0; }
        static void idle(void) { pthread_t t; pthread_create(&t, 0, quiet, 0); pthread_join(t, 0); }
        static void hasty(void) { pthread_t t; int *block = malloc(4); pthread_create(&t, 0, work, block);
            /* wait */
            free(block); }
        int main(int count, char **words) { if (count == 2) idle(); else hasty(); }";
    for (base, found) in
        [(source.to_owned(), 0), (source.replace("/* wait */", "pthread_join(t, 0);"), 1)]
    {
        let project = Project::with("a.c", base);
        project.write("canary.toml", "budgets = { whole-steps = 0, slice-steps = 1 }");
        project.shell(&format!("git init -q; {COMMIT}"));
        assert_eq!(project.check("a.c").findings(), NONE);
        project.write("a.c", source.replace("count == 2", "count == 3"));
        assert_eq!(project.check("a.c").findings().len(), 1);
        assert_eq!(project.check("a.c --diff HEAD").findings().len(), found);
    }
}

#[test]
fn bitcode_has_no_base_and_so_only_changed_steps_count() {
    let project = Project::with("a.c", BUGGY);
    project.shell(&format!("git init -q; {COMMIT}"));
    for (edit, found) in [("block) {", 0), ("= 1;", 1)] {
        project.edit("a.c", edit, &format!("{edit} /* edited */"));
        project.clang("-g -c -emit-llvm a.c");
        let run = project.check("a.bc --diff HEAD");
        assert!(
            run.findings().len() == found && run.notes().contains("a.bc: it is compiled already"),
            "{}",
            run.out
        );
    }
}

const RUST: &str = "\
struct Shared(*mut u8);
unsafe impl Send for Shared {}
fn lend(waits: bool) {
    let block = Box::into_raw(Box::new(0));
    let shared = Shared(block);
    let thread = std::thread::spawn(move || unsafe { *{ shared }.0 = 1 });
    if waits {
        thread.join().unwrap();
    }
    drop(unsafe { Box::from_raw(block) });
}
fn main() {
    lend(true);
}
";

fn rust_package() -> Project {
    let project = Project::with("src/main.rs", RUST);
    package(&project, ".", "app", "");
    project
}

#[test]
fn rust_is_compared_with_a_build_of_the_base() {
    let project = rust_package();
    project.write(".gitignore", "target\nCargo.lock\n");
    project.shell(&format!("git init -q; {COMMIT}"));
    project.edit("src/main.rs", "lend(true)", "lend(false)");
    let both = || {
        [run(&project, "--diff HEAD"), project.check("src/main.rs --diff HEAD")]
            .map(|run| blamed(&run))
    };
    assert_eq!(both(), [["src/main.rs:13"]; 2]);
    project.shell(COMMIT);
    project.edit("src/main.rs", "= 1", "= 2");
    assert_eq!(both(), [NONE; 2]);
    assert_eq!(run(&project, "").findings().len(), 1);
}

/// The commands of an example that follow its installation.
fn commands(example: &str) -> String {
    let text = std::fs::read_to_string(format!("{ROOT}/examples/ci/{example}")).unwrap();
    let lines = text.lines().map(|line| line.trim().trim_start_matches("- "));
    let is_command =
        |line: &&str| ["canary ", "cargo ", "BASE="].iter().any(|start| line.starts_with(start));
    Vec::from_iter(lines.filter(is_command)).join("\n")
}

#[test]
fn each_workflow_reports_the_bug_of_a_pull_request_from_a_shallow_clone_of_its_merge() {
    let c = repository();
    c.write("Makefile", "app:\n\tcc -pthread *.c -o app\n");
    let rust = rust_package();
    rust.write(".gitignore", "target\n");
    let subjects =
        [(c, "", ["pool.c", JOIN, DETACH]), (rust, "-cargo", ["src/main.rs", "(true)", "(false)"])];
    for (project, kind, [file, old, new]) in subjects {
        project.shell(&format!(
            "git init -qb main; git add -f *.h 2>/dev/null || true; {COMMIT}; git switch -qc topic"
        ));
        project.edit(file, old, new);
        project.shell(&format!(
            "{COMMIT}; git switch -q main; git -c user.name=test -c user.email=test@example.invalid merge -q --no-ff topic -m merge"
        ));
        for host in ["github", "gitlab"] {
            let script = commands(&format!("{host}{kind}.yml"));
            let run = project.shell(&format!(
                "git clone -q --depth 2 file://$PWD {host}; cd {host}; BASE=HEAD^1 CI_MERGE_REQUEST_DIFF_BASE_SHA=HEAD^1
                 ({script}) >&2; cat canary.sarif"
            ));
            let results = run.json()["runs"][0]["results"].as_array().unwrap().clone();
            assert_eq!(results.len(), 1, "{host}{kind}");
            assert_eq!(
                results[0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
                file
            );
        }
    }
}
