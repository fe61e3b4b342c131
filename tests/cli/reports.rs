//! The three forms of a report, and the flags that choose what is in it.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::project::{BUGGY, Project, ROOT};

fn example() -> Project {
    Project::with("logger.c", fs::read(Path::new(ROOT).join("examples/logger.c")).unwrap())
}

#[test]
fn human() {
    insta::assert_snapshot!(Project::with("a.c", BUGGY).canary("check a.c").out);
}

#[test]
fn json() {
    insta::assert_snapshot!(Project::with("a.c", BUGGY).canary("check a.c --format json").out);
}

#[test]
fn sarif_has_one_interleaved_flow_and_one_for_each_thread() {
    let sarif = Project::with("a.c", BUGGY).canary("check a.c --format sarif").json();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], 4);
    assert_eq!(result["relatedLocations"][0]["physicalLocation"]["region"]["startLine"], 10);
    assert_eq!(result["properties"]["confidence"], "likely");
    let orders = |flow: usize| {
        let threads = result["codeFlows"][flow]["threadFlows"].as_array().unwrap().iter();
        json!(
            threads
                .map(|thread| thread["locations"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|step| &step["executionOrder"])
                    .collect())
                .collect::<Vec<Vec<_>>>()
        )
    };
    assert_eq!([orders(0), orders(1)], [json!([[1, 2, 3, 4]]), json!([[1, 2, 3], [4]])]);
}

#[test]
fn sarif_has_a_flow_for_each_other_pair_with_the_same_cause() {
    let source = "#include <pthread.h>
        static int count;
        static void *run(void *unused) { return count ? 0 : unused; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0);
            count = 1;
            count = 2;
            pthread_join(t, 0); }";
    let sarif =
        Project::with("a.c", source).canary("check a.c --rules data-race --format sarif").json();
    let flows = sarif["runs"][0]["results"][0]["codeFlows"].as_array().unwrap();
    let last_line_of_main = |flow: &serde_json::Value| {
        let steps = flow["threadFlows"][0]["locations"].as_array().unwrap();
        steps[steps.len() - 1]["location"]["physicalLocation"]["region"]["startLine"].as_u64()
    };
    let mut lines = Vec::from_iter(flows[1..].iter().filter_map(last_line_of_main));
    lines.sort_unstable();
    assert_eq!(lines, [5, 6]);
}

#[test]
fn sarif_paths_are_from_the_repository_and_columns_are_in_utf_16() {
    let project = Project::with("my src/é#.c", BUGGY.replace("    *(int", "/*😀é*/ *(int"));
    project.write(".git/HEAD", "");
    let run =
        crate::project::Run::of(project.command().current_dir(project.path("my src")).args([
            "check",
            "é#.c",
            "--format=sarif",
        ]));
    let location = &run.json()["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(location["artifactLocation"]["uri"], "my%20src/%C3%A9%23.c");
    // The `=` of the store.
    assert_eq!(location["region"]["startColumn"], "/*xxé*/ *(int *)block =".chars().count());
}

#[test]
fn a_source_as_windows_saves_it_gives_the_same_report() {
    let report = |bytes: Vec<u8>| Project::with("a.c", bytes).canary("check a.c --format json").out;
    let saved =
        [b"\xEF\xBB\xBF", BUGGY.replace('\n', "\r\n").as_bytes(), b"// caf\xE9\r\n"].concat();
    assert_eq!(report(saved), report(BUGGY.into()));
}

#[test]
fn source_text_cannot_drive_the_terminal() {
    let run = Project::with("a.c", BUGGY.replace("free(block);", "free(block); /* \x1b[2J */"))
        .canary("check a.c");
    assert!(run.out.contains("[2J") && !run.out.contains('\x1b'), "{}", run.out);
}

#[test]
fn a_fingerprint_survives_moved_lines() {
    let print = |source: String| {
        Project::with("a.c", source).canary("check a.c --format json").json()["findings"][0]["fingerprint"].clone()
    };
    assert_eq!(print(BUGGY.into()), print(format!("\n\n{BUGGY}")));
    assert_ne!(print(BUGGY.into()), print(BUGGY.replace("= 1", "= 2")));
}

#[test]
fn exit_codes_and_the_choice_of_rules() {
    let project = Project::with("a.c", BUGGY);
    let flags = [
        "--rules=all",
        "--exit-zero",
        "--rules=double-free,null-dereference",
        "--min-confidence=confirmed",
        "--rules=typo",
    ];
    assert_eq!(
        flags.map(|flag| project.canary(&format!("check a.c {flag}")).code),
        [1, 0, 0, 0, 2]
    );
}

#[test]
fn a_schedule_through_an_unknown_function_is_only_counted() {
    let project = Project::with(
        "a.c",
        BUGGY.replace("free(block);", "void await(int *); await(block); free(block);"),
    );
    let run = project.canary("check a.c");
    assert!(
        run.code == 0
            && run.out.contains("1 of lower confidence")
            && run.out.contains("no model: `await`"),
        "{}",
        run.out
    );
    assert_eq!(
        project.canary("check a.c --min-confidence possible --format json").json()["findings"][0]["confidence"],
        "possible"
    );
}

#[test]
fn one_missing_join_is_one_finding() {
    let source = "#include <pthread.h>\n#include <stdlib.h>\nstruct job { int *in, *out; };\n\
        static void *run(void *p) { struct job *job = p;\n int v = *job->in;\n *job->out = v; return 0; }\n\
        static void drop(struct job *job) {\n free(job->in);\n free(job->out);\n free(job); }\n\
        int main(void) { pthread_t t; struct job *job = malloc(sizeof *job); job->in = calloc(1, 4); job->out = malloc(4);\n\
        pthread_create(&t, 0, run, job); drop(job); }\n";
    let findings =
        &Project::with("a.c", source).canary("check a.c --format json").json()["findings"];
    assert_eq!(
        (findings.as_array().unwrap().len(), findings[0]["others"].as_array().unwrap().len()),
        (1, 3)
    );
}

#[test]
fn frees_that_one_missing_wait_exposes_are_one_finding_in_any_helper() {
    let count = |in_close: &str, in_main: &str| {
        let source = format!(
            "#include <pthread.h>\n#include <stdlib.h>
            static int *cache, *table;
            static void *run(void *p) {{
                *cache = 1;
                *table = 2; return p; }}
            static void free_cache(void) {{ free(cache); }}
            static void close_db(void) {{ free(table); {in_close} }}
            int main(void) {{ pthread_t t; cache = malloc(4); table = malloc(4);
                pthread_create(&t, 0, run, 0); close_db(); {in_main} pthread_join(t, 0); }}"
        );
        let project = Project::with("a.c", source);
        ["a.c --whole-steps=0", "a.c"].map(|arguments| project.check(arguments).findings().len())
    };
    assert_eq!(count("free_cache();", ""), [1, 1]);
    assert_eq!(count("", "free_cache();"), [1, 1]);
}

#[test]
fn reports_are_the_same_at_any_number_of_jobs() {
    let project = example();
    for flags in ["--format=sarif", "--format=human --whole-steps=0"] {
        let [one, four] =
            [1, 4].map(|jobs| project.canary(&format!("check logger.c {flags} --jobs={jobs}")));
        assert_eq!((one.code, one.out), (1, four.out));
    }
}

#[test]
fn a_finding_fits_a_screen_however_far_apart_its_ends_and_however_long_its_schedule() {
    let locks = "pthread_mutex_lock(&m); turns++; pthread_mutex_unlock(&m);\n".repeat(40);
    let source = BUGGY
        .replace("static void *worker(void *block) {", &format!("static pthread_mutex_t m; static int turns;\nstatic void *worker(void *block) {{\n{locks}"))
        .replace("int main", &format!("{}int main", "\n".repeat(3000)))
        .replace("    free(block);", "pthread_mutex_lock(&m); if (turns == 40) free(block); pthread_mutex_unlock(&m);");
    let project = Project::with("a.c", source);
    let text = project.canary("check a.c").out;
    let finding = text.split("Checked ").next().unwrap();
    assert!(finding.lines().count() <= 60, "{text}");
    for part in ["starts thread `worker`", "frees `block`", "*(int *)block = 1;", " steps\n"] {
        assert!(finding.contains(part), "{part}: {text}");
    }
}

#[test]
fn the_surest_finding_comes_first_in_the_terminal() {
    let project = Project::with("b.c", BUGGY);
    project.write(
        "a.c",
        BUGGY.replace("    free(", "    void unknown(void *); unknown(block); free("),
    );
    let text = project.canary("check a.c b.c --min-confidence possible").out;
    let headings = Vec::from_iter(text.lines().filter(|line| line.starts_with("use-after-free")));
    assert_eq!(headings, ["use-after-free (likely)", "use-after-free (possible)"]);
}

#[test]
fn each_sarif_result_has_a_file_and_each_rule_its_precision_and_severity() {
    let project = Project::with("a.c", BUGGY);
    project.clang("-c -emit-llvm a.c");
    let sarif = project.canary("check a.bc --rules static --format sarif").json();
    let location = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(location["artifactLocation"]["uri"], "a.bc");
    for rule in sarif["runs"][0]["tool"]["driver"]["rules"].as_array().unwrap() {
        let [precision, severity] =
            ["precision", "security-severity"].map(|key| rule["properties"][key].as_str().unwrap());
        assert!(
            ["medium", "high"].contains(&precision)
                && (0.1..=10.0).contains(&severity.parse::<f32>().unwrap())
        );
    }
}
