//! Baselines and `--diff`, in a real git repository.

use std::fs;

use serde_json::json;

use crate::project::{BUGGY, NONE, Project, ROOT};

pub const COMMIT: &str =
    "git add -A; git -c user.name=test -c user.email=test@example.invalid commit -qm change";

const OLD: &str = "\
#include <pthread.h>
#include <stdlib.h>
static void *logger(void *log) { *(int *)log = 1; return 0; }
static void *mailer(void *mail) { *(int *)mail = 2; return 0; }
static void stop(int *mail) { free(mail); }
static void send_mail(void) {
    pthread_t thread; int *mail = malloc(4);
    pthread_create(&thread, 0, mailer, mail);
    pthread_join(thread, 0);
    stop(mail);
}
int main(void) {
    send_mail();
    pthread_t thread; int *log = malloc(4);
    pthread_create(&thread, 0, logger, log);
    free(log);
    return pthread_join(thread, 0);
}
";

fn repository() -> Project {
    let project = Project::with("a.c", OLD);
    project.shell(&format!(
        "git init -qb main; canary check a.c --write-baseline known.json; {COMMIT}"
    ));
    project
}

#[test]
fn after_lines_have_moved_only_the_new_bug_is_reported() {
    let project = repository();
    project.edit("a.c", "#include <stdlib.h>\n", "#include <stdlib.h>\n\n// Two threads.\n");
    for flags in ["--baseline known.json", "--diff HEAD"] {
        let run = project.check(&format!("a.c {flags}"));
        assert_eq!((run.code, run.findings()), (0, Vec::new()));
    }
    project.edit("a.c", "mailer, mail);\n", "mailer, mail);\n    stop(mail);\n");
    project.edit("a.c", "0);\n    stop(mail);\n", "0);\n");
    assert_eq!(project.check("a.c").findings().len(), 2);
    project.shell(&format!("git switch -qc topic; {COMMIT}"));
    for flags in
        ["--baseline known.json", "--diff main", "--diff main...HEAD --baseline known.json"]
    {
        let run = project.check(&format!("a.c {flags}"));
        assert_eq!(
            (run.code, run.findings()),
            (1, vec!["use-after-free a.c:6".to_owned()]),
            "{flags}"
        );
    }
    let sarif = project.canary("check a.c --diff main --format sarif").json();
    let line = |location: &serde_json::Value| {
        location["physicalLocation"]["region"]["startLine"].as_u64().unwrap()
    };
    let result = &sarif["runs"][0]["results"][0];
    assert!((10..=12).contains(&line(&result["locations"][0])));
    assert_eq!(line(&result["relatedLocations"][1]), 6);
}

#[test]
fn a_removed_join_is_a_change_and_line_ends_or_a_new_name_are_none() {
    let project = repository();
    project.write("a.c", OLD.replace('\n', "\r\n").replace("    ", "\t"));
    assert_eq!(project.check("a.c --diff HEAD").findings(), NONE);
    project.write("a.c", OLD.replace("    pthread_join(thread, 0);\n", ""));
    project.shell("git mv a.c 'ü.c'");
    for flags in ["--diff HEAD", "--baseline known.json"] {
        assert_eq!(project.check(&format!("ü.c {flags}")).findings(), ["use-after-free ü.c:4"]);
    }
    project.write("untracked.c", BUGGY);
    assert_eq!(project.check("untracked.c --diff HEAD").code, 1);
    project.check("ü.c --diff=--output=x").fails_with(&["no such commit"]);
    Project::with("a.c", OLD).check("a.c --diff HEAD").fails_with(&["not a git repository"]);
}

#[test]
fn a_baseline_of_version_1_opens_in_another_checkout() {
    let project = Project::with("src/a.c", OLD);
    project.write("known.json", include_str!("stored/baseline-1.json"));
    project.write("canary.toml", "baseline = 'known.json'");
    assert_eq!(
        project.check("src/a.c").json()["summary"]["baseline"],
        json!({ "known": 1, "fixed": [], "unchecked": 0 })
    );
}

/// The null is stored before its object is shared. Runs and the solver must agree that this store is the source.
#[test]
fn a_baseline_of_the_first_release_still_covers_a_null_from_a_constructor() {
    for (case, baseline) in [
        ("cpp/condvar_handoff_bad.cpp", include_str!("stored/baseline-null-in-cpp-1.json")),
        ("rust/once_lazy_table_bad.rs", include_str!("stored/baseline-null-in-rust-1.json")),
    ] {
        let project = Project::with(case, fs::read(format!("{ROOT}/tests/cases/{case}")).unwrap());
        project.write("known.json", baseline);
        assert_eq!(project.check(case).findings().len(), 1);
        assert_eq!(project.check(&format!("{case} --baseline known.json")).findings(), NONE);
    }
}

#[test]
fn every_key_and_a_suppression_of_the_first_release_still_work() {
    let library = "\
#include <stdlib.h>
void recycle(int *);
static int *entry;
void cache_new(void) { entry = calloc(1, 4); }
int cache_get(void) { return *entry; }
// canary-ignore use-after-free, double-free: callers take turns
void cache_put(void) { recycle(entry); }
";
    let project = Project::with("cache.c", library);
    project.write("canary.toml", include_str!("stored/config-63649ec.toml"));
    project.write("canary-baseline.json", include_str!("stored/baseline-1.json"));
    project.write("tools/models.toml", "[functions]\nrecycle = { does.free = { pointer = 0 } }");
    assert_eq!(project.check("cache.c").findings(), NONE);
    project.edit("cache.c", "canary-ignore", "once");
    assert!(project.check("cache.c").findings().contains(&"use-after-free cache.c:5".to_owned()));
}

#[test]
fn a_new_bug_does_not_hide_under_an_old_one() {
    let project = repository();
    project.write("copy.c", OLD);
    assert_eq!(
        project.check("copy.c a.c --baseline known.json").findings(),
        ["use-after-free copy.c:3"]
    );
    assert_eq!(
        project.check("copy.c --baseline known.json").findings(),
        ["use-after-free copy.c:3"]
    );
    project.edit(
        "a.c",
        "static void *logger(void *log) {",
        "static int *more;\nstatic void *logger(void *log) { *more = 3;\n",
    );
    project.edit("a.c", "    send_mail();", "    more = malloc(4);");
    project.edit("a.c", "    free(log);", "    free(log);\n    free(more);");
    assert_eq!(project.check("a.c").findings().len(), 1);
    assert_eq!(project.check("a.c --baseline known.json").findings(), ["use-after-free a.c:4"]);
}

#[test]
fn only_what_was_analysed_is_called_fixed() {
    let project = repository();
    project.write("idle.c", "int main(void) {}");
    project.write("broken.c", "int");
    project.write("tight.toml", "budgets = { whole-steps = 0, episodes = 0 }");
    let absent = |flags: &str| {
        let baseline =
            &project.check(&format!("--baseline known.json {flags}")).json()["summary"]["baseline"];
        (baseline["fixed"].as_array().unwrap().len(), baseline["unchecked"].as_u64().unwrap())
    };
    for flags in ["idle.c", "a.c --rules double-free", "a.c --config tight.toml"] {
        assert_eq!(absent(flags), (0, 1), "{flags}");
    }
    assert_eq!(absent("a.c --min-confidence confirmed"), (0, 0));
    for flags in ["idle.c", "a.c --config tight.toml"] {
        project.shell(&format!(
            "canary check {flags} --write-baseline known.json; git diff --exit-code known.json"
        ));
    }
    let cut =
        project.canary("explore a.c --run-steps 1 --baseline known.json --format json").json();
    assert_eq!(cut["summary"]["baseline"]["unchecked"], 1);
    project.edit("a.c", "    free(log);\n", "");
    assert_eq!(absent("a.c broken.c --keep-going"), (0, 1));
    assert_eq!(absent("a.c"), (1, 0));
    project.shell("canary check a.c --write-baseline known.json");
    assert_eq!(absent("a.c"), (0, 0));
}

#[test]
fn a_file_that_is_no_baseline_is_refused_and_kept() {
    let project = repository();
    project.write("later.json", r#"{"version": 2, "other": 1}"#);
    project.check("a.c --baseline later.json").fails_with(&["later.json", "newer canary"]);
    project.check("a.c --baseline gone.json").fails_with(&["gone.json", "no such file"]);
    project.check("a.c --write-baseline a.c").fails_with(&["not a usable baseline"]);
    project.check("a.c --baseline known.json --output known.json").fails_with(&["overwrite"]);
    assert_eq!(fs::read_to_string(project.path("a.c")).unwrap(), OLD);
}

#[test]
fn an_entry_survives_renamed_functions() {
    let project = Project::with("a.c", BUGGY);
    project.check("a.c --write-baseline known.json");
    let renamed = BUGGY.replace("worker", "helper").replace("int main", "static int run");
    project.write("a.c", renamed + "int main(void) { return run(); }");
    assert_eq!(project.check("a.c --baseline known.json").findings(), NONE);
}

#[test]
fn a_revision_with_no_common_history_is_compared_with_a_warning() {
    let project = repository();
    project.shell(&format!("git checkout -q --orphan other; touch more; {COMMIT}"));
    let run = project.check("a.c --diff main");
    assert!(run.code == 0 && run.err.contains("fetch more history"), "{}", run.err);
}

#[test]
fn a_race_that_only_runs_have_looked_for_is_fixed_once_its_line_is_gone() {
    let source = "#include <pthread.h>
        static int count; static void *work(void *none) { count++; return 0; }
        int main(void) { pthread_t t; pthread_create(&t, 0, work, 0); /* wait */
            count--;
            return pthread_join(t, 0); }";
    let project = Project::with("a.c", source);
    project.shell("canary check a.c --rules data-race --write-baseline known.json");
    let fixed = |flags: &str| {
        let run = project.check(&format!("a.c --rules data-race --baseline known.json {flags}"));
        run.json()["summary"]["baseline"]["fixed"].as_array().unwrap().len()
    };
    project.edit("a.c", "/* wait */", "pthread_join(t, 0);");
    assert_eq!([fixed(""), fixed("--whole-steps 0")], [1, 0]);
    project.edit("a.c", "count--;", "");
    assert_eq!(fixed("--whole-steps 0"), 1);
}
