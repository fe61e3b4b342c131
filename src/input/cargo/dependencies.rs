//! Tells the code of a workspace's members from that of their dependencies.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use canary_ir::Program;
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

    pub fn relocate(&mut self, old: &Path, new: &Path) {
        let moved = |folder: &PathBuf| {
            folder.strip_prefix(old).map_or(folder.clone(), |inside| new.join(inside))
        };
        (self.members, self.root) = (self.members.iter().map(moved).collect(), moved(&self.root));
    }

    pub fn mark(&self, unit: &mut Program) {
        let (Program { locations, strings, .. }, mut files) = (unit, HashMap::new());
        for at in locations
            .values_mut()
            .iter_mut()
            .filter(|at| !at.is_library && !self.members.is_empty())
        {
            at.is_dependency =
                *files.entry(at.file).or_insert_with(|| self.have(&strings[at.file]));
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
