//! Works out which units the paths on the command line stand for.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Cause, Loaded, database};
use crate::paths;

/// Where build systems leave the database of a project folder.
const DATABASES: [&str; 3] =
    ["compile_commands.json", "build/compile_commands.json", "builddir/compile_commands.json"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    C,
    Cpp,
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "c" | "i" => Some(Self::C),
            "cc" | "cpp" | "cxx" | "c++" | "C" | "ii" => Some(Self::Cpp),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub path: PathBuf,
    /// What the relative paths in `flags` start from.
    pub folder: PathBuf,
    pub language: Language,
    pub flags: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Unit {
    Source(Source),
    /// The root of a Rust crate.
    Rust(PathBuf),
    /// LLVM bitcode or text.
    Ir(PathBuf),
    /// The bitcode that cargo's build has left, and the root of its crate.
    Crate {
        bitcode: PathBuf,
        root: PathBuf,
    },
}

impl Unit {
    pub fn path(&self) -> &Path {
        match self {
            Self::Source(Source { path, .. })
            | Self::Rust(path)
            | Self::Ir(path)
            | Self::Crate { root: path, .. } => path,
        }
    }
}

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

fn units_of(path: &Path, loaded: &mut Loaded) -> Result<Vec<Unit>, Cause> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        let found =
            DATABASES.iter().map(|name| path.join(name)).find(|database| database.is_file());
        return Ok(resolve(
            &[found.ok_or(if path.join("Cargo.toml").is_file() {
                Cause::CargoPackage
            } else {
                Cause::NoDatabase
            })?],
            loaded,
        ));
    }
    if metadata.is_file() && metadata.len() == 0 {
        return Err(Cause::Empty);
    }
    if let Some(language) = Language::of(path) {
        let flags = Vec::from_iter((language == Language::Cpp).then(|| "-std=c++20".to_owned()));
        let folder = paths::absolute(Path::new("."));
        return Ok(vec![Unit::Source(Source { path: path.to_owned(), folder, language, flags })]);
    }
    match path
        .extension()
        .and_then(|extension| extension.to_str())
        .map(str::to_ascii_lowercase)
        .as_deref()
    {
        Some("bc" | "ll") => Ok(vec![Unit::Ir(path.to_owned())]),
        Some("rs") => Ok(vec![Unit::Rust(path.to_owned())]),
        Some("json") => Ok(database::read(path, loaded)?.into_iter().map(Unit::Source).collect()),
        _ => Err(Cause::UnknownKind),
    }
}
