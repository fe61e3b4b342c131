//! From the paths on the command line to linked programs.

mod base;
pub mod binaries;
mod capabilities;
pub mod cargo;
pub mod clang;
pub mod compiler;
pub mod database;
mod failure;
pub mod flags;
pub mod harness;
mod initialisers;
mod lifter;
mod load;
mod lowering;
mod programs;
mod receivers;
pub mod recorded;
mod resolve;
mod rust_callers;
pub mod rustc;
mod safety;
mod suppressed;
mod units;
pub mod worker;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use canary_ir::{Linkage, Program};
use canary_models::Models;

use crate::cli::Selection;

use crate::text;

pub use base::Base;
pub use failure::{Cause, Failure};

pub use load::load;
pub use programs::{Linked, Start};
pub use resolve::description;
use units::Executable;
pub use units::{Language, Unit};

pub struct Lifted {
    pub unit: Unit,
    pub path: PathBuf,
    pub program: Program,
    has_main: bool,
    /// Whether its `main` starts a program. One that a build script compiled is only a probe.
    may_start: bool,
}

#[derive(Default)]
pub struct Loaded {
    pub units: Vec<Lifted>,
    pub failures: Vec<Failure>,
    /// Entries of a database in a language that canary does not read.
    pub skipped: Vec<PathBuf>,
    pub warnings: Vec<String>,
    /// What each of the made-up callers of a library of Rust takes for granted, after the path of its module.
    pub assumptions: Vec<(String, String)>,
    /// The executables that the input describes, first by their units and then by indices of `units`.
    described: Vec<Executable<Unit>>,
    executables: Vec<Executable<usize>>,
    /// Which code is not the user's. Outside a Cargo workspace there is none.
    pub dependencies: cargo::Dependencies,
    stand_ins: Program,
}

/// Where the units come from.
#[derive(Clone, Copy)]
pub enum Request<'a> {
    Paths(&'a [PathBuf]),
    Cargo(&'a Selection),
}

/// The sources that a record or a database names.
pub fn files_of(description: &Path) -> Vec<PathBuf> {
    let units = resolve::resolve(&[description.to_owned()], &mut Loaded::default());
    units.iter().map(|unit| unit.path().to_owned()).collect()
}

/// The built-in models, and over them those of the user's files, which are given as text too.
pub fn load_models(files: &[PathBuf]) -> Result<(Models, Vec<String>), Failure> {
    let (mut models, mut texts) = (Models::built_in(), Vec::new());
    for file in files {
        let text = text::read_settings(file).map_err(|error| Cause::from(error).at(file))?;
        models.add(&text).map_err(|error| Cause::Models(error).at(file))?;
        texts.push(text);
    }
    Ok((models, texts))
}

impl Loaded {
    /// The files that have code in some unit, other than those of a standard library.
    pub fn source_files(&self) -> impl Iterator<Item = &str> {
        self.units.iter().flat_map(|unit| {
            let own = unit.program.locations.values().iter().filter(|at| !at.is_library);
            let files: BTreeSet<_> = own.map(|at| at.file).collect();
            files.into_iter().map(|file| unit.program.strings[file].as_str())
        })
    }

    /// The functions of C that have a built-in model, and a body that other units can call.
    pub fn defined_despite_models(&self, models: &Models) -> BTreeSet<String> {
        let symbols = self.units.iter().flat_map(|unit| unit.program.symbols.values());
        let defined =
            symbols.filter(|symbol| symbol.is_defined() && symbol.linkage == Linkage::Strong);
        let names = defined.map(|symbol| &symbol.name);
        names
            .filter(|name| models.get(name).is_some() && !models.overrides(name))
            .cloned()
            .collect()
    }

    /// The path of the unit that defines a function of that name, or else of the first.
    pub fn home_of(&self, function: &str) -> String {
        let defines = |unit: &&Lifted| {
            unit.program.functions().any(|each| unit.program.name(each.0) == function)
        };
        let unit = self.units.iter().find(defines).or(self.units.first());
        unit.map(|unit| unit.path.to_string_lossy().into_owned()).unwrap_or_default()
    }

    /// Units with code but no source locations.
    pub fn without_debug_information(&self) -> impl Iterator<Item = &Path> {
        let is_bare = |unit: &&Lifted| {
            unit.program.locations.is_empty() && unit.program.functions().next().is_some()
        };
        self.units.iter().filter(is_bare).map(|unit| unit.path.as_path())
    }
}
