//! Finds what there is to check in a repository.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};

use crate::capture::record;
use crate::cli::Selection;
use crate::excluded::Excluded;
use crate::input::{self, Language};
use crate::{paths, text};

/// A folder with one of these holds what a tool has put there.
const MARKS_OF_TOOLS: [&str; 2] = ["CACHEDIR.TAG", ".cargo-checksum.json"];

pub struct Project {
    /// The record, the database, the manifest or the folder.
    pub path: PathBuf,
    pub kind: ProjectKind,
}

pub enum ProjectKind {
    Build,
    Cargo(Box<Selection>),
    /// The sources of a folder that no build covers.
    Loose(Vec<PathBuf>),
}

/// In order. Build folders are most often ignored by git, and sources that are ignored are not the project's.
fn walk(root: &Path, obeys_git: bool) -> impl Iterator<Item = PathBuf> {
    let is_entered = |entry: &DirEntry| {
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        !is_folder
            || entry.file_name() != "node_modules"
                && !MARKS_OF_TOOLS.iter().any(|mark| entry.path().join(mark).exists())
    };
    let mut walker = WalkBuilder::new(root);
    walker
        .standard_filters(false)
        .hidden(true)
        .git_ignore(obeys_git)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(is_entered);
    walker.build().flatten().map(DirEntry::into_path)
}

fn has_main(file: &Path) -> bool {
    let text = text::read(file).unwrap_or_default();
    text.match_indices("main").any(|(at, name)| {
        let before = text[..at].trim_end();
        ["int", "fn", "auto", "void"].iter().any(|word| before.ends_with(word))
            && text[at + name.len()..].trim_start().starts_with('(')
    })
}

pub fn find(root: &Path, excluded: &Excluded) -> Vec<Project> {
    let root = paths::absolute(root);
    let mut folders: Vec<_> = walk(&root, false).filter(|path| path.is_dir()).collect();
    folders.sort_by_key(|folder| folder.components().count());
    let (mut projects, covered) = builds(&root, &folders, excluded);
    projects.extend(workspaces(&folders, excluded));
    projects.extend(loose(&root, &covered, excluded));
    projects
}

/// With them, the folders whose sources they speak for.
fn builds(root: &Path, folders: &[PathBuf], excluded: &Excluded) -> (Vec<Project>, Vec<PathBuf>) {
    let (mut projects, mut covered, mut compiled) = (Vec::new(), Vec::new(), HashSet::new());
    // A record knows more than a database of the same files.
    for name in [record::PATH, "compile_commands.json"] {
        for path in folders.iter().map(|folder| folder.join(name)).filter(|path| path.is_file()) {
            let files: Vec<_> =
                input::files_of(&path).into_iter().filter(|file| !excluded.has(file)).collect();
            if excluded.has(&path) && files.is_empty()
                || !files.is_empty() && files.iter().all(|file| compiled.contains(file))
            {
                continue;
            }
            let holds_all = |folder: &&Path| {
                files
                    .iter()
                    .filter(|file| file.starts_with(root))
                    .all(|file| file.starts_with(folder))
            };
            covered.extend(
                path.ancestors()
                    .skip(Path::new(name).iter().count())
                    .find(holds_all)
                    .map(Path::to_owned),
            );
            compiled.extend(files);
            projects.push(Project { path, kind: ProjectKind::Build });
        }
    }
    (projects, covered)
}

fn workspaces(folders: &[PathBuf], excluded: &Excluded) -> Vec<Project> {
    let (mut projects, mut members) = (Vec::new(), HashSet::new());
    for folder in folders {
        let path = folder.join("Cargo.toml");
        if path.is_file() && !members.contains(&path) && !excluded.has(&path) {
            let selection = Box::new(Selection::whole_workspace(path.clone()));
            members.extend(input::cargo::manifests(&selection));
            projects.push(Project { path, kind: ProjectKind::Cargo(selection) });
        }
    }
    projects
}

fn loose(root: &Path, covered: &[PathBuf], excluded: &Excluded) -> Vec<Project> {
    let mut loose: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    for file in walk(root, true).filter(|file| file.is_file() && !excluded.has(file)) {
        let is_in_package = || {
            file.ancestors()
                .take_while(|folder| folder.starts_with(root))
                .any(|folder| folder.join("Cargo.toml").is_file())
        };
        let is_source = match file.extension().is_some_and(|extension| extension == "rs") {
            true => !is_in_package() && has_main(&file),
            false => {
                Language::of(&file).is_some()
                    && !covered.iter().any(|folder| file.starts_with(folder))
                    && !is_in_package()
            }
        };
        if is_source {
            loose.entry(file.with_file_name("")).or_default().push(file);
        }
    }
    let loose = loose.into_iter().filter(|(_, files)| files.iter().any(|file| has_main(file)));
    loose.map(|(path, files)| Project { path, kind: ProjectKind::Loose(files) }).collect()
}
