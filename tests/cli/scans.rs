//! `canary scan`, its shards, and `canary merge`. `tests/slurm` has the rest.

use crate::builds::two_executables;
use crate::languages::BUGGY_RUST;
use crate::project::{BUGGY, Project};

/// A recorded build of two programs, a database, a Cargo workspace, and a folder with no build.
fn repository() -> Project {
    let project = two_executables();
    project.shell("git init -q; mkdir pool; mv *.c Makefile pool; cd pool; canary build -- make");
    project.write("server/src/a.c", BUGGY);
    project.write(
        "server/out/compile_commands.json",
        r#"[{"directory": "../src", "file": "a.c", "command": "cc -c a.c"}]"#,
    );
    project.write("server/src/unbuilt.c", "int main(void) { broken }");
    project.write("tools/one.c", "#include \"../server/src/a.c\"\nint main(void);");
    project.write(
        "tools/two.c",
        BUGGY.replace("*(int *)block = 1;", "free(block); // canary-ignore double-free: a test"),
    );
    project.write("rust/Cargo.toml", "[workspace]\nmembers = [\"app\"]\nresolver = \"3\"\n");
    project.write("rust/app/Cargo.toml", "[package]\nname = \"app\"\nedition = \"2024\"\n");
    project.write("rust/app/src/main.rs", format!("{BUGGY_RUST}fn main() {{ race() }}"));
    project
}

#[test]
fn every_program_is_checked_and_merged_shards_give_the_same_bytes() {
    let project = repository();
    let whole = project.canary("scan --format json --no-cache");
    let places = ["pool/pool.c:3", "rust/app/src/main.rs:6", "server/src/a.c:4"];
    assert_eq!(whole.findings(), places.map(|place| format!("use-after-free {place}")));
    assert_eq!((whole.code, &whole.json()["summary"]["programs"]), (1, &6.into()), "{}", whole.err);
    for (count, format) in [(3, "json"), (7, "sarif")] {
        project.shell(&format!(
            "rm -f *.part; for i in $(seq {count}); do canary scan --shard $i/{count} --format {format} --exit-zero -o $i.part; done"
        ));
        assert_eq!(
            project.shell("canary merge $(ls -r *.part) --format json --exit-zero").out,
            whole.out
        );
    }
    let html = project.canary("scan --format html").out;
    let moved = "mkdir new; mv .git pool rust server tools new; cd new; canary merge ../*.part --format html --exit-zero";
    assert_eq!(project.shell(moved).out, html);
}

#[test]
fn a_merge_that_would_lose_findings_is_refused() {
    let project = Project::with("a.c", BUGGY);
    for (flags, name) in [("1/2", "a"), ("2/2", "b"), ("2/2 --rules all", "other")] {
        project.canary(&format!("scan --shard {flags} -o {name}"));
    }
    project.canary("scan --format json -o whole");
    assert_eq!(project.canary("merge a b").code, 1);
    project.canary("merge a").fails_with(&["missing: 2/2"]);
    project.canary("merge a b a").fails_with(&["1/2 is given twice"]);
    project.canary("merge a other").fails_with(&["different scans"]);
    project.canary("scan --shard 2/2 -o other -- -DOTHER");
    project.canary("merge a other").fails_with(&["different scans"]);
    project.canary("merge whole").fails_with(&["whole: it is not the report of a shard"]);
    project.canary("scan --shard 0/2").fails_with(&["from 1 to N"]);
    project.edit("a", "\"thread\": 0", "\"thread\": 9");
    project.canary("merge a b").fails_with(&["a: it is not the report of a shard: it is damaged"]);
    Project::new().canary("scan").fails_with(&["has no recorded build"]);
}

#[test]
fn a_program_past_a_limit_does_not_stop_the_rest_and_the_scan_resumes() {
    let project = Project::with("a.c", BUGGY);
    project.canary("scan");
    project.write("b.c", BUGGY.replace("worker", "labour"));
    for (flags, cause) in
        [("--time-limit 0", "time limit of 0 s"), ("--memory-limit 1kB", "memory limit")]
    {
        let run = project.canary(&format!("scan --format json {flags}"));
        run.fails_with(&["the check of `main` in b.c was stopped", cause]);
        assert!(run.findings() == ["use-after-free a.c:4"] && run.notes().contains(cause));
    }
    assert_eq!(project.canary("scan --time-limit 0 --keep-going").code, 1);
    let resumed = project.canary("scan -v --format json");
    assert_eq!(
        (resumed.findings().len(), resumed.err.matches("verdicts are from the cache").count()),
        (2, 1)
    );
}

/// Its check lasts long enough to be killed.
const SLOW: &str = include_str!("../cases/idiom/thread_pool_ok.c");

#[test]
fn a_crash_or_a_broken_project_does_not_stop_the_rest() {
    let project = Project::with("good/a.c", BUGGY);
    project.write("bad/compile_commands.json", "[{");
    project.write("crashes/b.c", SLOW);
    project.canary("scan good");
    let run = project.shell(
        "canary scan --format json --keep-going --exit-zero --jobs 1 & scan=$!
         while kill -0 $scan 2>/dev/null && ! pkill -KILL -P $scan -f check-worker; do :; done; wait $scan",
    );
    assert!(run.findings().contains(&"use-after-free good/a.c:4".to_owned()));
    assert!(run.notes().contains("bad/compile_commands.json: it is not a compilation database"));
    assert!(run.notes().contains("crashes/b.c crashed (signal: 9"), "{}", run.notes());
}
