//! The lines of the working tree that have changed since a git revision.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use canary_checkers::{Finding, Frame, Step};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::sources::lines;
use crate::error::{self, Error};
use crate::text;

pub struct Revision {
    root: PathBuf,
    commit: String,
}

/// The changed lines of each file that a finding has a step in.
pub struct Changes(HashMap<String, HashSet<u32>>);

fn git(folder: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, String> {
    let output =
        Command::new("git").current_dir(folder).args(arguments).stdin(Stdio::null()).output();
    match output.map_err(|error| format!("git does not start: {error}"))? {
        output if output.status.success() => Ok(output.stdout),
        output => Err(String::from_utf8_lossy(&output.stderr)
            .trim()
            .trim_start_matches("fatal: ")
            .to_owned()),
    }
}

fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

impl Revision {
    /// As in a pull request, what the revision has gained since the two parted is no change.
    pub fn resolve(given: &str) -> Result<Self, Error> {
        let failed = |why: String| Error::Diff(format!("{given}: {why}"));
        let root = git(Path::new("."), &["rev-parse", "--show-toplevel"]).map_err(failed)?;
        let root = path(root.strip_suffix(b"\n").unwrap_or(&root));
        let name = ["...HEAD", "..HEAD", "...", ".."]
            .iter()
            .find_map(|end| given.strip_suffix(end))
            .unwrap_or(given);
        let commit = git(
            &root,
            &["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")],
        )
        .map_err(|_| {
            failed("git knows no such commit; in a shallow clone, fetch it first".to_owned())
        })?;
        let commit = String::from_utf8_lossy(&commit).trim().to_owned();
        let commit = match git(&root, &["merge-base", &commit, "HEAD"]) {
            Ok(base) => String::from_utf8_lossy(&base).trim().to_owned(),
            Err(_) => {
                error::warn(&format!(
                    "git does not know where HEAD parted from {name}, so the latest commit of that is compared; in a shallow clone, fetch more history"
                ));
                commit
            }
        };
        Ok(Self { commit, root })
    }

    /// Each changed file, with the name that it had if it is not new.
    fn files(&self) -> Result<HashMap<PathBuf, Option<PathBuf>>, String> {
        let listing = git(
            &self.root,
            &["diff", "--name-status", "-z", "-M", "--no-ext-diff", &self.commit, "--"],
        )?;
        let (mut fields, mut files) = (listing.split(|&byte| byte == 0), HashMap::new());
        while let Some((status, name)) = fields.next().zip(fields.next().map(path)) {
            match status.first() {
                Some(b'R') => files.insert(fields.next().map(path).unwrap_or_default(), Some(name)),
                Some(b'A') => files.insert(name, None),
                _ => files.insert(name.clone(), Some(name)),
            };
        }
        let untracked = git(&self.root, &["ls-files", "--others", "--exclude-standard", "-z"])?;
        for name in untracked.split(|&byte| byte == 0) {
            files.entry(path(name)).or_insert(None);
        }
        Ok(files)
    }

    pub fn changes(&self, findings: &[Finding]) -> Result<Changes, Error> {
        let failed = |why| Error::Diff(format!("{}: {why}", self.commit));
        let (files, mut changes) = (self.files().map_err(failed)?, HashMap::new());
        let steps = findings.iter().flat_map(Finding::members).flat_map(|finding| &finding.steps);
        let named: HashSet<_> =
            steps.flat_map(|step| &step.stack).filter_map(|frame| frame.file.as_ref()).collect();
        for file in named {
            let real = Path::new(file).canonicalize().unwrap_or_default();
            let Some(before) =
                real.strip_prefix(&self.root).ok().and_then(|inside| files.get(inside))
            else {
                continue;
            };
            let show = |name: &PathBuf| {
                let object = [self.commit.as_bytes(), b":", name.as_os_str().as_bytes()].concat();
                git(&self.root, &["cat-file".as_ref(), "blob".as_ref(), OsStr::from_bytes(&object)])
            };
            let old = before.as_ref().map(show).transpose().map_err(failed)?.unwrap_or_default();
            changes.insert(file.clone(), changed_lines(&old, &fs::read(&real).unwrap_or_default()));
        }
        Ok(Changes(changes))
    }
}

/// Indentation and line ends do not count. Where code was only removed, the lines on both sides do.
fn changed_lines(old: &[u8], new: &[u8]) -> HashSet<u32> {
    let [old, new] = [old, new].map(|bytes| {
        Vec::from_iter(lines(bytes).iter().map(|line| text::decode(line).trim().to_owned()))
    });
    let is_code = |line: &String| {
        line.contains(char::is_alphanumeric)
            && !["//", "/*", "* "].iter().any(|start| line.starts_with(start))
    };
    let edits = capture_diff_slices(Algorithm::Myers, &old, &new);
    let ranges = edits.iter().filter_map(|edit| match edit.as_tag_tuple() {
        (DiffTag::Equal, ..) => None,
        (DiffTag::Delete, gone, at) => {
            old[gone].iter().any(is_code).then_some(at.start..at.start + 2)
        }
        (_, _, added) => Some(added.start + 1..added.end + 1),
    });
    ranges.flatten().map(|line| line as u32).collect()
}

impl Changes {
    /// A changed line of the finding: the fault, the source, the latest other step, or else a call
    /// that leads to one of the two ends.
    pub fn touch<'f>(&self, finding: &'f Finding) -> Option<(&'f Step, &'f Frame)> {
        let ends = [finding.sink(), finding.source()];
        let steps =
            ends.into_iter().chain(finding.steps.iter().rev()).map(|step| (step, step.frame()));
        let calls =
            ends.into_iter().flat_map(|step| step.stack.iter().map(move |frame| (step, frame)));
        steps.chain(calls).find(|(_, frame)| {
            frame
                .file
                .as_ref()
                .and_then(|file| self.0.get(file))
                .is_some_and(|lines| lines.contains(&frame.line))
        })
    }
}
