//! Lays out the whole tree of a revision, for rustc, which can only read real files.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use super::Revision;
use super::git::{git, path, run};

impl Revision {
    /// Makes `folder/tree` hold the revision, and gives that path. The user's index and files are left alone.
    /// A file that is there from an earlier call keeps its time, so that cargo does not build it again.
    pub fn mirror(&self, folder: &Path) -> Result<PathBuf, String> {
        let tree = folder.join("tree");
        let failed = |error: io::Error| format!("{}: {error}", tree.display());
        crate::files::make_private_folder(folder)
            .and_then(|()| fs::create_dir_all(&tree))
            .map_err(failed)?;
        let mut command = Command::new("git");
        command
            .current_dir(&self.root)
            .env("GIT_INDEX_FILE", folder.join("index"))
            .arg("--work-tree")
            .arg(&tree);
        command.args([
            "read-tree",
            "--reset",
            "-u",
            "--no-sparse-checkout",
            "--no-recurse-submodules",
            &self.commit,
        ]);
        run(&mut command)?;

        // The build may need what git does not hold: generated files, submodules, and the versions of dependencies.
        let ignored = git(
            &self.root,
            &["ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"],
        )?;
        let staged = git(&self.root, &["ls-files", "--stage", "-z"])?;
        let submodules =
            staged.split(|&byte| byte == 0).filter(|entry| entry.starts_with(super::SUBMODULE));
        let submodules =
            submodules.filter_map(|entry| entry.splitn(2, |&byte| byte == b'\t').nth(1));
        let names = ignored
            .split(|&byte| byte == 0)
            .filter(|name| !name.is_empty())
            .chain(submodules)
            .map(path);
        let new = self
            .changes
            .iter()
            .filter(|change| change.before.is_none())
            .flat_map(|change| change.after.clone());
        for name in names.chain(new.filter(|name| name.ends_with("Cargo.lock"))) {
            let name = PathBuf::from_iter(name.components());
            if !folder.starts_with(self.root.join(&name)) {
                lend(&self.root.join(&name), &tree.join(&name)).map_err(failed)?;
            }
        }
        Ok(tree)
    }
}

/// A small file is copied, since cargo may write to it.
fn lend(from: &Path, to: &Path) -> io::Result<()> {
    if !to.with_file_name("").is_dir() {
        return Ok(());
    }
    if from.metadata().is_ok_and(|own| own.is_dir() || own.len() > crate::files::LARGEST_SETTINGS) {
        // git leaves an empty folder for a submodule.
        let _ = fs::remove_dir(to);
        return if to.symlink_metadata().is_ok() { Ok(()) } else { symlink(from, to) };
    }
    let time = |file: &Path| file.metadata().and_then(|metadata| metadata.modified()).ok();
    if from.is_file() && time(from) > time(to) { fs::copy(from, to).map(drop) } else { Ok(()) }
}
