//! A scratch folder to run `canary` in.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Line 4 uses what line 10 frees.
pub const BUGGY: &str = "\
#include <pthread.h>
#include <stdlib.h>
static void *worker(void *block) {
    *(int *)block = 1;
    return 0;
}
int main(void) {
    pthread_t thread; int *block = malloc(4);
    pthread_create(&thread, 0, worker, block);
    free(block);
    return pthread_join(thread, 0);
}
";

pub const NONE: [&str; 0] = [];

/// The folder, and its own cache.
pub struct Project(TempDir, TempDir);

pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Project {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap())
    }

    pub fn with(name: &str, contents: impl AsRef<[u8]>) -> Self {
        let project = Self::new();
        project.write(name, contents);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn cache(&self) -> &Path {
        self.1.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// Every file and folder in it.
    pub fn listing(&self) -> Vec<PathBuf> {
        fn walk(folder: &Path) -> Vec<PathBuf> {
            let entries =
                fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
            entries.flat_map(|path| [walk(&path), vec![path]].concat()).collect()
        }
        let mut paths = walk(self.0.path());
        paths.sort();
        paths
    }

    pub fn clang(&self, arguments: &str) {
        self.shell(&format!("clang-22 {arguments}"));
    }

    /// The script has to succeed. It may run `canary`.
    #[track_caller]
    pub fn shell(&self, script: &str) -> Run {
        let folder = Path::new(env!("CARGO_BIN_EXE_canary")).parent().unwrap();
        let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("sh");
        command.env("CANARY_CACHE_DIR", self.cache());
        let run =
            Run::of(command.current_dir(self.0.path()).env("PATH", path).args(["-ec", script]));
        assert_eq!(run.code, 0, "{}{}", run.out, run.err);
        run
    }

    /// Replaces text that has to be there.
    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(old), "{old}");
        self.write(name, text.replace(old, new));
    }

    /// `canary check` with a JSON report.
    pub fn check(&self, arguments: &str) -> Run {
        self.canary_with(["check", "--format=json"].into_iter().chain(arguments.split_whitespace()))
    }

    /// With and without the solver, the file is quiet, and draws that finding once `right` has been changed to `wrong`.
    #[track_caller]
    pub fn is_quiet_until(&self, file: &str, more: &str, [right, wrong]: [&str; 2], finding: &str) {
        let check = |flags| self.check(&format!("{file} --rules=static {flags} {more}")).findings();
        for flags in ["--confirm", "--whole-steps=0"] {
            assert_eq!(check(flags), NONE, "{flags}");
        }
        self.edit(file, right, wrong);
        for flags in ["--confirm", "--whole-steps=0"] {
            let found = check(flags);
            assert!(found.iter().any(|each| each == finding), "{flags}: {found:?}");
        }
    }

    pub fn command(&self) -> Command {
        // A shell starts its background jobs with SIGINT ignored, and their children inherit that.
        let mut command = Command::new("/usr/bin/env");
        command
            .args(["--default-signal=INT", env!("CARGO_BIN_EXE_canary")])
            .current_dir(self.0.path())
            .env_remove("CANARY_CLANG")
            .env("CANARY_CACHE_DIR", self.cache());
        command
    }

    /// The arguments have spaces between them.
    pub fn canary(&self, arguments: &str) -> Run {
        self.canary_with(arguments.split(' '))
    }

    pub fn canary_with(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
        Run::of(self.command().args(arguments))
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().expect("it was not killed"), out, err }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("no report: {}", self.err))
    }

    /// Each finding of a JSON report, as `rule file:line`.
    #[track_caller]
    pub fn findings(&self) -> Vec<String> {
        let describe = |finding: &Value| {
            let (rule, sink) = (finding["rule"].as_str().unwrap(), &finding["sink"]);
            format!("{rule} {}:{}", sink["file"].as_str().unwrap_or("?"), sink["line"])
        };
        self.json()["findings"].as_array().unwrap().iter().map(describe).collect()
    }

    /// The notes of a JSON report, one to a line.
    #[track_caller]
    pub fn notes(&self) -> String {
        let report = self.json();
        let notes = report["summary"]["notes"].as_array().unwrap().iter();
        notes.flat_map(|note| [note["message"].as_str().unwrap(), "\n"]).collect()
    }

    #[track_caller]
    pub fn fails_with(&self, words: &[&str]) {
        assert_eq!(self.code, 2, "{}{}", self.out, self.err);
        assert!(
            words.iter().all(|word| self.err.contains(word)),
            "{words:?} are not all in: {}",
            self.err
        );
        assert!(!self.err.contains("panicked"), "{}", self.err);
    }
}
