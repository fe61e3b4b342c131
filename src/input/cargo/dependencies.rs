//! Tells the code of a workspace's members from that of their dependencies.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cargo_metadata::Metadata;

#[derive(Default)]
pub struct Dependencies {
    /// The folders of the members. It is empty outside a workspace.
    members: HashSet<PathBuf>,
    root: PathBuf,
}

impl Dependencies {
    pub fn new(metadata: &Metadata) -> Self {
        let folders = metadata.packages.iter().filter_map(|package| package.manifest_path.parent());
        Self {
            members: folders.map(PathBuf::from).collect(),
            root: metadata.workspace_root.clone().into(),
        }
    }

    /// A file belongs to the nearest package above it, which may be a vendored one within a member.
    pub fn have(&self, file: &str) -> bool {
        let package =
            Path::new(file).ancestors().find(|folder| folder.join("Cargo.toml").is_file());
        !self.members.is_empty()
            && !package.is_some_and(|folder| self.members.contains(folder) || folder == self.root)
    }
}
