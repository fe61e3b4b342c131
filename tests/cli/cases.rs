//! The pairs in `tests/cases`. A `_bad` program is reported at a line that has `// expect: RULE`,
//! and at no other. An `_ok` program is not reported at all. The labels are model-labelled.

use std::fs;
use std::path::{Path, PathBuf};

use crate::project::{Project, ROOT};

fn files(folder: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(Path::new(ROOT).join("tests/cases").join(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    assert!(!files.is_empty());
    files
}

/// What is wrong with the findings on one file.
fn judge(file: &Path, flags: &[&str]) -> Vec<String> {
    let (source, name) = (fs::read_to_string(file).unwrap(), file.file_name().unwrap().display());
    let run = Project::new().canary_with(
        [&["check", file.to_str().unwrap(), "--rules=all", "--format=json"], flags].concat(),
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

const NONE: [&str; 0] = [];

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
fn taint() {
    assert_eq!(judge_all("taint", &[]), NONE);
}
