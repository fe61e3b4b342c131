//! Makes the units of today's build stand for those of the revision that `--diff` compares with.
//!
//! The user's build is not run again. C and C++ are compiled where they are, with today's flags and generated
//! files, and clang is shown each changed file as it was. So a unit that reads none of those comes from the cache.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use canary_checkers::Recipe;
use canary_ir::{Linkage, Program};
use serde_json::json;
use tempfile::NamedTempFile;

use super::units::{Executable, Language, Source, Unit};
use super::{Cause, Lifted};
use crate::paths;
use crate::revision::Revision;

pub struct Base<'a> {
    pub revision: &'a Revision,
    /// What clang's `-ivfsoverlay` reads.
    pub overlay: NamedTempFile,
    overlaid: BTreeSet<PathBuf>,
    /// If there are any, its programs are only run by these, and not searched.
    pub recipes: Vec<Recipe>,
    /// The files that the revision lacks, by their paths from the root.
    new: HashSet<&'a Path>,
}

/// What has clang read each of those files as it was.
fn overlay(revision: &Revision, files: &BTreeSet<PathBuf>) -> io::Result<NamedTempFile> {
    let entry = |file: &PathBuf| json!({ "type": "file", "name": file.to_string_lossy(), "external-contents": revision.as_it_was(file).to_string_lossy() });
    let mut overlay = NamedTempFile::new()?;
    write!(
        overlay,
        "{}",
        json!({ "version": 0, "use-external-names": false, "roots": Vec::from_iter(files.iter().map(entry)) })
    )?;
    Ok(overlay)
}

impl<'a> Base<'a> {
    /// `read` has files by the paths under which today's build reads them, which may go through links.
    pub fn new<'r>(
        revision: &'a Revision,
        read: impl Iterator<Item = &'r str>,
    ) -> io::Result<Self> {
        let names = revision.changes.iter().flat_map(|change| &change.before);
        let roots = [revision.root.clone(), paths::real(&revision.root)];
        let files = names
            .flat_map(|name| roots.iter().map(move |root| root.join(name)))
            .chain(read.map(PathBuf::from));
        let overlaid = files.filter(|file| revision.as_it_was(file) != *file).collect();
        let overlay = overlay(revision, &overlaid)?;
        let is_new = |name: &&Path| !revision.copy(name).is_file();
        let new = revision
            .changes
            .iter()
            .filter_map(|change| change.after.as_deref())
            .filter(is_new)
            .collect();
        Ok(Self { revision, overlay, overlaid, recipes: Vec::new(), new })
    }

    /// One more overlay, if a compilation has got to changed files by other paths, as through a link to a folder of headers.
    pub fn overlay_for(&self, read: &[PathBuf]) -> io::Result<Option<NamedTempFile>> {
        let is_missed = |file: &&PathBuf| {
            !self.overlaid.contains(*file) && self.revision.as_it_was(file) != **file
        };
        let missed = BTreeSet::from_iter(read.iter().filter(is_missed).cloned());
        (!missed.is_empty()).then(|| overlay(self.revision, &missed)).transpose()
    }

    fn is_new(&self, file: &Path) -> bool {
        self.revision.name_of(file).is_some_and(|name| self.new.contains(&*name))
    }

    /// Whether the unit may be of no program of the revision, so that it is no error if it does not compile.
    pub fn is_guess(&self, unit: &Unit) -> bool {
        self.is_new(unit.path()) || unit.path().starts_with(self.revision.copies())
    }

    /// Adds each source that has been removed or renamed since. No build has its flags, so it gets those of its
    /// successor or else of its nearest neighbour, and is linked wherever that is.
    pub fn add_removed(&self, units: &mut Vec<Unit>, executables: &mut [Executable<Unit>]) {
        let (revision, today) =
            (self.revision, Vec::from_iter(units.iter().filter_map(Unit::source).cloned()));
        for change in revision.changes.iter().filter(|change| change.before != change.after) {
            let Some(name) = change.before.as_ref().filter(|name| Language::of(name).is_some())
            else {
                continue;
            };
            let successor = change.after.as_ref().map(|after| revision.root.join(after));
            let (old, language) = (revision.root.join(name), Language::of(name));
            let nearness = |source: &&Source| {
                let shared =
                    source.path.iter().zip(&old).take_while(|(own, other)| own == other).count();
                (Some(&source.path) == successor.as_ref(), shared, self.is_new(&source.path))
            };
            let alike = today.iter().filter(|source| Language::of(&source.path) == language);
            let Some(model) = alike.max_by_key(nearness) else { continue };
            let beside =
                ["-iquote".to_owned(), old.with_file_name("").to_string_lossy().into_owned()];
            let flags = [&beside[..], &model.flags].concat();
            let unit = Unit::Source(Source { path: revision.copy(name), flags, ..model.clone() });
            let (is_successor, model) = (nearness(&model).0, Unit::Source(model.clone()));
            for executable in executables.iter_mut() {
                if is_successor && executable.objects.contains(&model) {
                    executable.objects.push(unit.clone());
                } else if executable.objects.contains(&model)
                    || executable.archived.contains(&model)
                {
                    executable.archived.push(unit.clone());
                }
            }
            units.push(unit);
        }
    }

    /// The same crate in a tree of the whole revision, or `None` if it is new.
    pub fn in_mirror(&self, file: &Path, tree: &Path) -> Option<PathBuf> {
        match self.revision.name_of(file) {
            Some(name) => Some(tree.join(name)).filter(|file| file.is_file()),
            None => Some(file.to_owned()),
        }
    }

    pub fn mirror(&self, folder: &Path) -> Result<PathBuf, Cause> {
        self.revision.mirror(folder).map_err(Cause::Base)
    }

    /// Names each file as today's findings do. `tree` is the mirror, if there is one.
    pub fn relocate(&self, unit: &mut Program, tree: Option<&Path>) {
        for old in tree.into_iter().chain([self.revision.copies()]) {
            unit.strings
                .values_mut()
                .iter_mut()
                .for_each(|text| paths::relocate(text, old, &self.revision.root));
        }
    }

    /// Leaves out the new units, but for those that define what the others lack, as a generated parser does.
    pub fn drop_new(&self, units: Vec<Lifted>) -> Vec<Lifted> {
        let names = |unit: &Lifted, is_defined: bool| {
            let symbols = unit.program.symbols.values().iter();
            let shared = symbols.filter(|each| {
                each.linkage != Linkage::Internal && each.is_defined() == is_defined
            });
            Vec::from_iter(shared.map(|each| each.name.clone()))
        };
        let mut is_kept = Vec::from_iter(units.iter().map(|unit| !self.is_new(&unit.path)));
        while is_kept.contains(&false) {
            let of_kept = |is_defined| {
                let kept = units.iter().zip(&is_kept).filter(|each| *each.1);
                HashSet::<String>::from_iter(kept.flat_map(|each| names(each.0, is_defined)))
            };
            let lacking = &of_kept(false) - &of_kept(true);
            let is_needed = |&index: &usize| {
                !is_kept[index]
                    && !units[index].has_main
                    && names(&units[index], true).iter().any(|name| lacking.contains(name))
            };
            let Some(needed) = (0..units.len()).find(is_needed) else { break };
            is_kept[needed] = true;
        }
        units.into_iter().zip(is_kept).filter(|each| each.1).map(|each| each.0).collect()
    }
}
