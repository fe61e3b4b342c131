//! Tells the analysis at which lines a comment suppresses findings.

use std::path::Path;

use canary_ir::Program;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::comments;
use crate::revision::Revision;

/// The lines of each file that has been read.
#[derive(Default)]
pub struct Suppressed(FxHashMap<String, FxHashSet<u32>>);

impl Suppressed {
    pub fn mark(&mut self, unit: &mut Program, base: Option<&Revision>) {
        let Program { locations, strings, .. } = unit;
        let own =
            locations.values_mut().iter_mut().filter(|at| !at.is_library && !at.is_dependency);
        let read = |file: &Path| {
            let file = base.map_or_else(|| file.to_owned(), |base| base.as_it_was(file));
            comments::read(&file).iter().map(|each| each.target).collect()
        };
        let mut of_unit = FxHashMap::default();
        for at in own {
            let lines = of_unit.entry(at.file).or_insert_with(|| {
                let file = &strings[at.file];
                self.0.entry(file.clone()).or_insert_with(|| read(Path::new(file))).clone()
            });
            at.is_suppressed = lines.contains(&at.line);
        }
    }
}
