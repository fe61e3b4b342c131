//! The units and the executables of a recorded build.

use std::collections::HashSet;
use std::path::Path;

use super::flags::LinkOptions;
use super::units::{Executable, Part, Unit};
use super::{Cause, Failure, Loaded, database};
use crate::capture::record::Record;
use crate::text;

pub fn open(path: &Path) -> Result<Record, Failure> {
    let root = path.ancestors().nth(2).unwrap_or(path);
    let text = text::read(path).map_err(Cause::from);
    text.and_then(|text| Record::parse(&text, root).map_err(Cause::Record))
        .map_err(|cause| cause.at(path))
}

/// One for each compilation, unless it is of another language.
pub fn sources(record: &Record, loaded: &mut Loaded) -> Vec<Option<Unit>> {
    let sources = record.compilations.iter().map(|each| {
        let source = database::source(&each.arguments, each.file.clone(), each.directory.clone());
        loaded.skipped.extend(source.is_none().then(|| each.file.clone()));
        source.map(Unit::Source)
    });
    sources.collect()
}

pub fn units(record: &Record, loaded: &mut Loaded) -> Vec<Unit> {
    let (sources, mut units) = (sources(record, loaded), Vec::new());
    let pick = |indices: Vec<&usize>| -> Vec<Unit> {
        indices.into_iter().filter_map(|&index| sources[index].clone()).collect()
    };
    for link in record.executables() {
        let links = record.with_libraries(link);
        let objects = pick(links.iter().flat_map(|link| &link.objects).collect());
        let archived = pick(links.iter().flat_map(|link| &link.archived).collect());
        units.extend(objects.iter().chain(&archived).cloned());
        let parts = links.iter().map(|link| Part {
            units: pick(link.objects.iter().chain(&link.archived).collect()),
            options: LinkOptions::of(link.recipe.as_ref().map_or(&[], |recipe| &recipe.arguments)),
        });
        loaded.described.push(Executable { objects, archived, parts: parts.collect() });
    }
    // libtool compiles each file twice, and a program has one of the two.
    let mut files: HashSet<_> = units.iter().map(|unit| unit.path().to_owned()).collect();
    units.extend(sources.into_iter().flatten().filter(|unit| files.insert(unit.path().to_owned())));
    loaded.warnings.extend(record.warning());
    units
}
