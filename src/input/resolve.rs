//! Works out which units the paths on the command line stand for.

use super::units::{Language, Source, Unit};
use super::{Cause, Loaded, binaries, database, recorded};
use crate::capture::record;
use crate::paths;
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Where a project's build is described: by `canary build`, and otherwise by its build system.
const DESCRIPTIONS: [&str; 2] = [record::PATH, "compile_commands.json"];

const BUILD_FOLDERS: [&str; 3] = ["", "build", "builddir"];

/// Each unit once, in the order given. What cannot be used is noted in `loaded`.
pub fn resolve(paths: &[PathBuf], loaded: &mut Loaded) -> Vec<Unit> {
    let mut units = Vec::new();
    for path in paths.iter().map(|path| paths::absolute(path)) {
        match units_of(&path, loaded) {
            Ok(found) => units.extend(found),
            Err(cause) => loaded.failures.push(cause.at(&path)),
        }
    }
    let mut seen = HashSet::new();
    units.retain(|unit| seen.insert(unit.clone()));
    units
}

/// The record or the database of a project. Another folder's counts only if it is the only one.
pub fn description(project: &Path) -> Result<PathBuf, Cause> {
    let within = |folders: &[PathBuf]| -> Vec<PathBuf> {
        let paths =
            DESCRIPTIONS.iter().flat_map(|name| folders.iter().map(move |each| each.join(name)));
        paths.filter(|path| path.is_file()).collect()
    };
    if let Some(usual) = within(&BUILD_FOLDERS.map(|name| project.join(name))).into_iter().next() {
        return Ok(usual);
    }
    let mut others: Vec<_> = fs::read_dir(project)?.flatten().map(|entry| entry.path()).collect();
    others.sort();
    let mut found: Vec<_> =
        others.chunks(1).filter_map(|one| within(one).into_iter().next()).collect();
    match found.len() {
        _ if project.join("Cargo.toml").is_file() => Err(Cause::CargoPackage),
        0 => Err(Cause::NoDatabase),
        1 => Ok(found.remove(0)),
        _ => Err(Cause::SeveralBuilds(crate::wording::some_of(
            found.iter().map(|path| paths::for_display(path)),
        ))),
    }
}

fn units_of(path: &Path, loaded: &mut Loaded) -> Result<Vec<Unit>, Cause> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        return Ok(resolve(&[description(path)?], loaded));
    }
    if metadata.is_file() && metadata.len() == 0 {
        return Err(Cause::Empty);
    }
    if let Some(language) = Language::of(path) {
        let flags = Vec::from_iter((language == Language::Cpp).then(|| "-std=c++20".to_owned()));
        let folder = paths::absolute(Path::new("."));
        return Ok(vec![Unit::Source(Source {
            path: path.to_owned(),
            folder,
            language,
            flags,
            dropped: Vec::new(),
        })]);
    }
    match path
        .extension()
        .and_then(|extension| extension.to_str())
        .map(str::to_ascii_lowercase)
        .as_deref()
    {
        Some("bc" | "ll") => Ok(vec![Unit::Ir(path.to_owned())]),
        Some("rs") => Ok(vec![Unit::Rust(path.to_owned())]),
        Some("json") if path.ends_with(record::PATH) => {
            Ok(recorded::units(&recorded::open(path).map_err(|failure| failure.cause)?, loaded))
        }
        Some("json") => Ok(database::read(path, loaded)?.into_iter().map(Unit::Source).collect()),
        _ => binaries::units(path, loaded),
    }
}
