//! Brings a record up to date with the steps of a build.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::mem;
use std::path::Path;

use super::record::Artifact;
use super::record::{Compilation, Link, Record};
use super::step::{self, Input, Step};
use crate::paths;

/// Where each object came from. A later compilation stands after an earlier one.
#[derive(Default)]
struct Index {
    by_digest: HashMap<String, usize>,
    by_name: HashMap<Box<OsStr>, Vec<usize>>,
}

impl Index {
    fn add(&mut self, compilation: &Compilation, position: usize) {
        self.by_digest.insert(compilation.digest.clone(), position);
        let name = compilation.output.file_name().unwrap_or_default();
        self.by_name.entry(name.into()).or_default().push(position);
    }

    /// An object that was stripped or rewritten goes by its path, or in an archive by a name that
    /// only one output has.
    fn find(&self, input: &Input, compilations: &[Compilation]) -> Option<usize> {
        self.by_digest.get(&input.digest).copied().or_else(|| {
            let path = input.member.as_ref().map_or(&*input.path, Path::new);
            let named = self.by_name.get(path.file_name()?)?;
            let output = |position: &usize| &compilations[*position].output;
            match input.member {
                Some(_) => named
                    .last()
                    .filter(|last| named.iter().all(|each| output(each) == output(last))),
                None => named.iter().rfind(|each| output(each) == path),
            }
            .copied()
        })
    }
}

impl Record {
    pub fn absorb(&mut self, steps: Vec<Step>) {
        let mut index = Index::default();
        self.compilations.iter().enumerate().for_each(|(position, each)| index.add(each, position));
        for step in steps {
            let first = self.compilations.len();
            for compilation in step.compilations {
                if step.link.is_none() {
                    index.add(&compilation, self.compilations.len());
                }
                self.compilations.push(compilation);
            }
            if let Some(link) = step.link {
                let link = self.resolve(link, (first..self.compilations.len()).collect(), &index);
                self.links.retain(|old| old.output != link.output);
                self.links.push(link);
            }
        }
        self.prune();
    }

    fn resolve(&self, step: step::Link, objects: Vec<usize>, index: &Index) -> Link {
        let step::Link { output, kind, digest, inputs, mut recipe } = step;
        let loose =
            recipe.as_mut().map(|recipe| mem::take(&mut recipe.objects)).unwrap_or_default();
        let mut foreign = Vec::new();
        let (archived, libraries, unseen) = Default::default();
        let mut link = Link { output, kind, digest, objects, archived, libraries, unseen, recipe };
        for input in inputs {
            let units = if input.is_lazy { &mut link.archived } else { &mut link.objects };
            let made = |other: &&Link| other.digest == input.digest || other.output == input.path;
            match (index.find(&input, &self.compilations), self.links.iter().find(made)) {
                (Some(position), _) => units.push(position),
                (_, Some(other)) if other.kind == Artifact::Object => {
                    units.extend(&other.objects);
                    link.archived.extend(&other.archived);
                    link.libraries.extend(other.libraries.clone());
                    foreign.extend(other.recipe.iter().flat_map(|recipe| recipe.objects.clone()));
                }
                (_, Some(other)) => link.libraries.push(other.output.clone()),
                _ => {
                    link.unseen.extend(self.name(&input.path, input.member.as_deref()));
                    foreign.extend(loose.contains(&input.path).then_some(input.path));
                }
            }
        }
        if let Some(recipe) = &mut link.recipe {
            recipe.objects = foreign;
        }
        link
    }

    /// `None` for what is not the project's.
    fn name(&self, path: &Path, member: Option<&str>) -> Option<String> {
        let inside = paths::relative(path, self.root())?.display().to_string();
        Some(member.map_or(inside.clone(), |member| format!("{inside}({member})")))
    }

    /// Drops what has lost its source, as the tests of `configure` have, and what was compiled again
    /// and is in no link. The rest is sorted, since a parallel build ends its steps in any order.
    fn prune(&mut self) {
        let (old, mut links) = (mem::take(&mut self.compilations), mem::take(&mut self.links));
        let is_live: Vec<bool> = old.iter().map(|each| each.file.is_file()).collect();
        links.retain(|link| {
            let live = link.objects.iter().filter(|&&position| is_live[position]).count();
            match link.output.exists() {
                true => live > 0 || link.objects.is_empty(),
                false => live > 0 && live == link.objects.len(),
            }
        });
        let latest: HashMap<_, _> =
            old.iter().enumerate().map(|(position, each)| (&each.output, position)).collect();
        let linked = links.iter().flat_map(|link| link.objects.iter().chain(&link.archived));
        let wanted: HashSet<usize> = linked.copied().chain(latest.into_values()).collect();
        let key = |position: usize| {
            let Compilation { file, output, directory, arguments, .. } = &old[position];
            (file, output, directory, arguments)
        };
        let kept: BTreeMap<_, _> = (0..old.len())
            .filter(|position| is_live[*position] && wanted.contains(position))
            .map(|position| (key(position), position))
            .collect();
        let moved: HashMap<_, usize> = kept.keys().zip(0..).collect();
        for link in &mut links {
            for units in [&mut link.objects, &mut link.archived] {
                let gone = units.iter().filter(|&&position| !is_live[position]);
                link.unseen
                    .extend(gone.filter_map(|&position| self.name(&old[position].file, None)));
                *units = units
                    .iter()
                    .filter_map(|&position| moved.get(&key(position)).copied())
                    .collect();
            }
        }
        links.sort_by(|a, b| a.output.cmp(&b.output));
        self.compilations = kept.values().map(|&position| old[position].clone()).collect();
        self.links = links;
    }
}
