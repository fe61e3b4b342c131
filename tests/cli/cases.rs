//! The pairs in `tests/cases`. A `_bad` program is reported at a line that has `// expect: RULE`,
//! and at no other. An `_ok` program is not reported at all. The labels are model-labelled.

use std::fs;
use std::path::{Path, PathBuf};

use crate::project::{NONE, Project, ROOT};

const FLOW_RULES: &str =
    "use-after-free,double-free,null-dereference,uninitialized-pointer,use-after-scope,taint-flow";
const SYNC_RULES: &str = "data-race,deadlock,sync-misuse";
const RUN_RULES: &str = "out-of-bounds,assertion-failure";

pub fn files(folder: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(Path::new(ROOT).join("tests/cases").join(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    assert!(!files.is_empty());
    files
}

/// A pair is checked with the rules of the kind that it marks, and a correct program with no twin with all.
fn rules_for(file: &Path) -> String {
    let twin = fs::read_to_string(file.to_str().unwrap().replace("_ok.", "_bad."));
    let is_marked = |text: &str, rule: &str| text.contains(&format!("// expect: {rule}"));
    let mut others = SYNC_RULES.split(',').chain(RUN_RULES.split(','));
    let is_of =
        |folders: &[&str]| folders.iter().any(|folder| file.parent().unwrap().ends_with(folder));
    let usual = match twin {
        _ if is_of(&["races"]) => SYNC_RULES,
        Ok(text) if is_marked(&text, "") => {
            others.find(|rule| is_marked(&text, rule)).unwrap_or(FLOW_RULES)
        }
        _ if is_of(&["correct", "semantics", "executed", "runtimes"]) => "static",
        _ => FLOW_RULES,
    };
    Vec::from_iter([usual.to_owned()].into_iter().chain(said_in(file, "// rules:"))).join(",")
}

/// The words of the comment that starts like this.
pub fn said_in(file: &Path, start: &str) -> Vec<String> {
    let source = fs::read_to_string(file).unwrap();
    let words =
        source.lines().filter_map(|line| line.strip_prefix(start)).flat_map(str::split_whitespace);
    words.map(|word| word.trim_end_matches(',').to_owned()).collect()
}

/// What is wrong with the findings on one file.
fn judge(file: &Path, flags: &[&str]) -> Vec<String> {
    let (source, name) = (fs::read_to_string(file).unwrap(), file.file_name().unwrap().display());
    let (rules, own) = (rules_for(file), said_in(file, "// flags:"));
    let mut own = Vec::from_iter(own.iter().map(String::as_str));
    if !own.is_empty() && !flags.contains(&"--") {
        own.insert(0, "--");
    }
    let run = Project::new().canary_with(
        [&["check", file.to_str().unwrap(), "--rules", &rules, "--format=json"], flags, &own]
            .concat(),
    );
    let (mut problems, mut is_found) = (Vec::new(), false);
    for finding in run.json()["findings"].as_array().unwrap() {
        let (rule, line) =
            (finding["rule"].as_str().unwrap(), finding["sink"]["line"].as_u64().unwrap());
        let marks = source
            .lines()
            .nth(line as usize - 1)
            .unwrap()
            .split_once("// expect:")
            .unwrap_or_default()
            .1;
        // Freeing is also a use.
        let is_akin = rule.ends_with("-free") && marks.contains("-free");
        is_found |= marks.contains(rule);
        problems.extend(
            (!marks.contains(rule) && !is_akin).then(|| format!("false: {name}:{line} {rule}")),
        );
    }
    problems
        .extend((source.contains("// expect:") && !is_found).then(|| format!("missed: {name}")));
    assert_eq!(run.code, i32::from(!run.findings().is_empty()), "{name}: {}", run.err);
    problems
}

fn judge_all(folder: &str, flags: &[&str]) -> Vec<String> {
    files(folder).iter().flat_map(|file| judge(file, flags)).collect()
}

#[test]
fn basic() {
    assert_eq!(judge_all("basic", &[]), NONE);
}

#[test]
fn sync() {
    assert_eq!(judge_all("sync", &[]), NONE);
}

#[test]
fn idiom() {
    assert_eq!(judge_all("idiom", &[]), NONE);
}

#[test]
fn cpp_with_libstdcxx() {
    assert_eq!(judge_all("cpp", &[]), NONE);
}

#[test]
fn cpp_with_libcxx() {
    assert_eq!(judge_all("cpp", &["--", "-stdlib=libc++"]), NONE);
}

#[test]
fn rust() {
    assert_eq!(judge_all("rust", &[]), NONE);
}

#[test]
fn bitcode_gives_the_same_finding_at_any_level_of_optimisation() {
    let project =
        Project::with("a.c", fs::read(Path::new(ROOT).join("examples/logger.c")).unwrap());
    for (flags, output) in [("-O0 -c", "a.bc"), ("-O2 -c", "a.bc"), ("-O1 -S", "a.ll")] {
        project.clang(&format!("-g {flags} -emit-llvm a.c -o {output}"));
        let findings = project.canary(&format!("check {output} --format json")).findings();
        assert!(
            matches!(&findings[..], [only] if only.starts_with("use-after-free a.c:")),
            "{flags}: {findings:?}"
        );
    }
}

#[test]
fn races() {
    assert_eq!(judge_all("races", &[]), NONE);
}

#[test]
fn correct_programs_have_no_race_and_no_deadlock() {
    let is_ok = |file: &PathBuf| file.to_str().unwrap().ends_with("_ok.c");
    let correct = ["basic", "sync", "idiom"].into_iter().flat_map(files).filter(is_ok);
    let run = Project::new().canary_with(
        ["check", "--format=json", "--rules", SYNC_RULES]
            .map(PathBuf::from)
            .into_iter()
            .chain(correct),
    );
    assert_eq!(run.findings(), NONE);
}

#[test]
fn slices_alone_give_the_same_verdicts_on_races_and_locks() {
    assert_eq!(judge_all("races", &["--whole-steps=0"]), NONE);
}

#[test]
fn shapes_of_reported_bugs() {
    assert_eq!(judge_all("reported", &[]), NONE);
}

#[test]
fn taint() {
    assert_eq!(judge_all("taint", &[]), NONE);
}

#[test]
fn runtimes() {
    assert_eq!(judge_all("runtimes", &[]), NONE);
}

#[test]
fn system_libraries() {
    let glib = Project::new().shell("pkg-config --cflags glib-2.0").out;
    let flags = Vec::from_iter(["--"].into_iter().chain(glib.split_whitespace()));
    assert_eq!(judge_all("libraries", &flags), NONE);
}

#[test]
fn libraries_without_a_client() {
    assert_eq!(judge_all("exported", &[]), NONE);
}

#[test]
fn cliffs() {
    assert_eq!(judge_all("cliffs", &[]), NONE);
}

#[test]
fn what_posix_glibc_and_llvm_mean() {
    assert_eq!(judge_all("semantics", &["--confirm"]), NONE);
}

#[test]
fn what_a_run_makes_up_confirms_nothing() {
    assert_eq!(judge_all("executed", &["--confirm"]), NONE);
}

#[test]
fn a_dynamic_cast_succeeds_only_for_a_class_that_the_object_is_of() {
    let source =
        fs::read_to_string(Path::new(ROOT).join("tests/cases/semantics/dynamic_cast_fails_ok.cpp"));
    let project = Project::with("a.cpp", source.unwrap());
    assert_eq!(project.check("a.cpp").findings(), NONE);
    project.edit("a.cpp", "struct Data : Message {};", "struct Quit;");
    project.edit(
        "a.cpp",
        "struct Quit : Message {};",
        "struct Quit : Message {}; struct Data : Quit {};",
    );
    assert_ne!(project.check("a.cpp").findings(), NONE);
}

#[test]
fn a_timed_wait_gives_zero_or_its_timeout() {
    let source = "#include <errno.h>\n#include <pthread.h>\n#include <stdlib.h>
        static pthread_mutex_t lock; static pthread_cond_t changed; static struct timespec until;
        static void *run(void *job) { ++*(int *)job; return 0; }
        int main(void) { pthread_t t; int *job = malloc(4); pthread_create(&t, 0, run, job);
            pthread_mutex_lock(&lock); int code = pthread_cond_timedwait(&changed, &lock, &until); pthread_mutex_unlock(&lock);
            if (code && code != ETIMEDOUT) free(job); pthread_join(t, 0); }";
    let project = Project::with("a.c", source);
    assert_eq!(project.check("a.c").findings(), NONE);
    project.edit("a.c", "code != ETIMEDOUT", "code == ETIMEDOUT");
    assert_eq!(project.check("a.c").findings(), ["use-after-free a.c:5"]);
}

/// Large programs are checked by runs of slices alone, which `--whole-steps 0` forces on small ones.
#[test]
fn slices_alone_give_the_same_verdicts() {
    let folders = ["basic", "sync", "idiom", "cpp", "rust", "cliffs", "taint"];
    let problems = folders.into_iter().flat_map(|folder| judge_all(folder, &["--whole-steps=0"]));
    assert_eq!(Vec::from_iter(problems), NONE);
}

#[test]
fn correct_idioms_draw_no_rule() {
    for flags in [&[][..], &["--whole-steps=0"]] {
        assert_eq!(judge_all("correct", flags), NONE);
    }
}
