//! From the paths on the command line to linked programs.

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
mod lowering;
mod programs;
mod receivers;
pub mod recorded;
mod rust_callers;
pub mod rustc;
mod safety;
mod units;
pub mod worker;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use canary_ir::{Linkage, Program};
use canary_models::Models;
use rayon::prelude::*;

use crate::cache::Cache;
use crate::cli::{Input, Selection};
use crate::progress::Progress;
use crate::text;
use crate::wording::count;
pub use failure::{Cause, Failure};
use lifter::Lifter;
pub use programs::{Linked, Start};
use units::{Executable, Part};
pub use units::{Language, Unit, description};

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
pub enum Request<'a> {
    Paths(&'a [PathBuf]),
    Cargo(&'a Selection),
}

/// Compiles and lifts all that is asked for. A unit that fails does not stop the others.
pub fn load(
    request: &Request<'_>,
    input: &Input,
    models: &Models,
    cache: &Cache,
    progress: &Progress,
) -> Result<Loaded, Failure> {
    let mut loaded = Loaded::default();

    let mut units = match request {
        Request::Paths(paths) => units::resolve(paths, &mut loaded),
        Request::Cargo(selection) => cargo::build(selection, input, &mut loaded)?,
    };
    let scratch = match &units[..] {
        [Unit::Rust(root)] if !input.is_native => {
            Some((root.clone(), tempfile::tempdir().map_err(|error| Cause::from(error).at(root))?))
        }
        _ => None,
    };
    if let Some((root, folder)) = &scratch {
        units.extend(rust_callers::of_file(
            root,
            &input.compiler_arguments,
            folder.path(),
            &mut loaded,
        ));
    }
    let lifter = Lifter::new(&units, &input.compiler_arguments, models, cache)?;
    let bar = progress.bar("Compiling", units.len());
    // The largest go first, so that no core is left to finish one alone.
    let mut order = Vec::from_iter(units.iter().enumerate());
    order.sort_by_cached_key(|(_, unit)| std::cmp::Reverse(unit.size()));
    let lift = |(index, unit)| (index, lifter.lift(unit));
    let mut results: Vec<_> =
        order.into_iter().par_bridge().map(lift).inspect(|_| bar.inc(1)).collect();
    results.sort_by_key(|result| result.0);
    let cached = units.len().saturating_sub(lifter.misses.into_inner());
    progress.detail(format!("lifted {}, {cached} from the cache", count(units.len(), "unit")));
    loaded.stand_ins = lifter.stand_ins;
    let mut dropped = lifter.refused.into_inner().expect("no thread panics with the lock");
    dropped.extend(units.iter().filter_map(Unit::source).flat_map(|source| source.dropped.clone()));
    loaded.warnings.extend((!dropped.is_empty()).then(|| {
let flags = crate::wording::some_of(dropped.into_iter());
format!("flags of the build that were left out, and may change what the sources mean: {flags}; what follows `--` is given to clang as it is")
}));
    let mut positions = HashMap::new();
    for (unit, (_, result)) in units.iter().zip(results) {
        match result {
            Ok(mut program) => {
                lowering::lower_calls(&mut program, models);
                loaded.dependencies.mark(&mut program);
                receivers::mark(&mut program);
                positions.insert(unit, loaded.units.len());
                loaded.units.push(Lifted {
                    unit: unit.clone(),
                    path: unit.path().to_owned(),
                    has_main: canary_ir::defines(&program, "main"),
                    may_start: !matches!((request, unit), (Request::Cargo(_), Unit::Source(_))),
                    program,
                });
            }
            Err(_) if input.excluded.has(unit.path()) => {
                let path = crate::paths::for_display(unit.path());
                loaded.warnings.push(format!("{path}, which is excluded, cannot be read"));
            }
            Err(cause) => loaded.failures.push(cause.at(unit.path())),
        }
    }
    let place =
        |units: &[Unit]| units.iter().filter_map(|unit| positions.get(unit).copied()).collect();
    loaded.executables = Vec::from_iter(std::mem::take(&mut loaded.described).iter().map(|each| {
        Executable {
            objects: place(&each.objects),
            archived: place(&each.archived),
            parts: each
                .parts
                .iter()
                .map(|part| Part { units: place(&part.units), options: part.options.clone() })
                .collect(),
        }
    }));
    Ok(loaded)
}

/// The sources that a record or a database names.
pub fn files_of(description: &Path) -> Vec<PathBuf> {
    let units = units::resolve(&[description.to_owned()], &mut Loaded::default());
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

    /// Units with code but no source locations.
    pub fn without_debug_information(&self) -> impl Iterator<Item = &Path> {
        let is_bare = |unit: &&Lifted| {
            unit.program.locations.is_empty() && unit.program.functions().next().is_some()
        };
        self.units.iter().filter(is_bare).map(|unit| unit.path.as_path())
    }
}
