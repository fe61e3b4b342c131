//! The git revision that `--diff` compares with, and the files that have changed since.

mod git;
mod hunks;
mod mirror;

use std::fs;
use std::path::{Path, PathBuf};

use git::{git, path};
pub use hunks::{Hunk, hunks};
use tempfile::TempDir;

use crate::error::{self, Error};
use crate::{files, paths};

/// The modes that git gives to a symbolic link and to a submodule.
const LINK: &[u8] = b"120000";
const SUBMODULE: &[u8] = b"160000";

pub struct Revision {
    /// As the user has given it.
    pub name: String,
    /// Of the checkout, spelt as the working folder is.
    pub root: PathBuf,
    commit: String,
    pub changes: Vec<Change>,
    /// Holds each changed file as it was, under its path from the root.
    copies: TempDir,
}

/// A file that differs. Its paths are from the root.
pub struct Change {
    /// `None` for a new file.
    pub before: Option<PathBuf>,
    /// `None` for one that was removed.
    pub after: Option<PathBuf>,
}

impl Revision {
    /// As in a pull request, what the revision has gained since the two parted is no change.
    pub fn resolve(given: &str) -> Result<Self, Error> {
        let failed = |why: String| Error::Diff(format!("{given}: {why}"));
        let root = git(Path::new("."), &["rev-parse", "--show-toplevel"]).map_err(failed)?;
        let (root, spelt) =
            (path(root.strip_suffix(b"\n").unwrap_or(&root)), paths::repository_root());
        let root = if paths::real(&spelt) == root { spelt } else { root };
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
        let copies = tempfile::tempdir().map_err(|error| failed(error.to_string()))?;
        let mut revision = Self {
            name: name.to_owned(),
            root,
            commit: commit.clone(),
            changes: Vec::new(),
            copies,
        };
        revision.add_changes(Path::new(""), &commit).map_err(failed)?;
        Ok(revision)
    }

    /// `folder` leads from the root to the repository, which may be a submodule.
    fn add_changes(&mut self, folder: &Path, commit: &str) -> Result<(), String> {
        let repository = self.root.join(folder);
        let listing = git(
            &repository,
            &["diff", "--raw", "--no-abbrev", "-z", "-M", "--no-ext-diff", commit, "--"],
        )?;
        let mut fields = listing.split(|&byte| byte == 0);
        while let Some((header, name)) = fields.next().zip(fields.next()) {
            // As in `:100644 100644 OLD NEW R90`. A rename has a second name.
            let words =
                Vec::from_iter(header.get(1..).unwrap_or_default().split(|&byte| byte == b' '));
            let [mode, _, object, _, [status, ..]] = words[..] else { continue };
            let (object, name) = (String::from_utf8_lossy(object), folder.join(path(name)));
            let after = match status {
                b'R' => fields.next().map(|name| folder.join(path(name))),
                b'D' => None,
                _ => Some(name.clone()),
            };
            if mode == SUBMODULE {
                let is_there = self.root.join(&name).join(".git").exists();
                if is_there && let Err(why) = self.add_changes(&name, &object) {
                    error::warn(&format!(
                        "what has changed in {} is not known: {why}",
                        name.display()
                    ));
                }
            } else if *status == b'A' || mode == LINK {
                self.changes.extend(after.map(|after| Change { before: None, after: Some(after) }));
            } else {
                let (bytes, copy) =
                    (git(&repository, &["cat-file", "blob", &object])?, self.copy(&name));
                let written = fs::create_dir_all(copy.with_file_name(""))
                    .and_then(|()| fs::write(&copy, bytes));
                written.map_err(|error| format!("{}: {error}", copy.display()))?;
                self.changes.push(Change { before: Some(name), after });
            }
        }
        let untracked = git(&repository, &["ls-files", "--others", "--exclude-standard", "-z"])?;
        for name in untracked.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
            self.changes.push(Change { before: None, after: Some(folder.join(path(name))) });
        }
        Ok(())
    }

    /// The folder that stands for the root among the copies.
    pub fn copies(&self) -> &Path {
        self.copies.path()
    }

    /// Where a changed file is as it was, by its path from the root.
    pub fn copy(&self, name: &Path) -> PathBuf {
        self.copies().join(name)
    }

    /// The path of a file from the root, whatever links lead to it.
    pub fn name_of(&self, file: &Path) -> Option<PathBuf> {
        let real = paths::real(file).strip_prefix(paths::real(&self.root)).ok().map(Path::to_owned);
        real.or_else(|| Some(file.strip_prefix(&self.root).ok()?.to_owned()))
    }

    /// Where the file is as it was: a copy if it has changed, and else the file itself.
    pub fn as_it_was(&self, file: &Path) -> PathBuf {
        let copy = self.name_of(file).map(|name| self.copy(&name));
        copy.filter(|copy| copy.is_file()).unwrap_or_else(|| file.to_owned())
    }

    /// The changed parts of each file that is text and is still there.
    pub fn hunks(&self) -> impl Iterator<Item = (&Change, Vec<Hunk>)> {
        let read = |file: PathBuf| {
            let bytes = file.is_file().then(|| files::read(&file, files::LARGEST_SETTINGS).ok())?;
            bytes.filter(|bytes| !bytes.contains(&0))
        };
        self.changes.iter().filter_map(move |change @ Change { before, after }| {
            let new = read(self.root.join(after.as_ref()?))?;
            let old = before.as_ref().and_then(|name| read(self.copy(name)));
            Some((change, hunks(&old.unwrap_or_default(), &new)))
        })
    }
}
