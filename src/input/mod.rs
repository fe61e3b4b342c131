//! From the paths on the command line to linked programs.

mod clang;
mod database;
mod flags;
pub mod harness;
mod units;
pub mod worker;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use canary_ir::Program;
use canary_lift::Origin;
use canary_models::Models;
use rayon::prelude::*;

use crate::progress::Progress;
use clang::Clang;
use units::Unit;
use worker::Workers;

/// What is wrong with one file.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("there is no such file or folder")]
    Missing,
    #[error("it cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("the file is empty")]
    Empty,
    #[error(
        "canary reads .c, .cpp, .bc and .ll files, a compile_commands.json, or a folder with one"
    )]
    UnknownKind,
    #[error("the folder has no compile_commands.json; CMake, Meson and Bear can write one")]
    NoDatabase,
    #[error("it is not a compilation database: {0}")]
    Database(String),
    #[error("it is not a table of models: {0}")]
    Models(canary_models::Error),
    #[error("it does not compile:\n{0}")]
    DoesNotCompile(String),
    #[error("it needs clang, and {0}; install clang-22, or name a clang in CANARY_CLANG")]
    NoClang(String),
    #[error("{0}")]
    Lift(String),
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", crate::paths::for_display(path))]
pub struct Failure {
    pub path: PathBuf,
    pub cause: Cause,
}

impl Cause {
    fn at(self, path: &Path) -> Failure {
        Failure { path: path.to_owned(), cause: self }
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound {
            Self::Missing
        } else {
            Self::Unreadable(error)
        }
    }
}

pub struct Lifted {
    pub path: PathBuf,
    pub program: Program,
}

#[derive(Default)]
pub struct Loaded {
    pub units: Vec<Lifted>,
    pub failures: Vec<Failure>,
    /// Entries of a database in a language that canary does not read.
    pub skipped: Vec<PathBuf>,
}

/// Compiles and lifts all that `paths` name. A unit that fails does not stop the others.
pub fn load(
    paths: &[PathBuf],
    compiler_arguments: &[OsString],
    progress: &Progress,
) -> Result<Loaded, Failure> {
    let mut loaded = Loaded::default();
    let units = units::resolve(paths, &mut loaded);
    let first_source = units.iter().find(|unit| matches!(unit, Unit::Source(_)));
    let clang = first_source
        .map(|unit| Clang::find().map_err(|cause| cause.at(unit.path())))
        .transpose()?;
    let (workers, bar) = (Workers::default(), progress.bar("Compiling", units.len()));
    let lift = |unit: &Unit| {
        let result = match (unit, &clang) {
            (Unit::Source(source), Some(clang)) => clang
                .compile(source, compiler_arguments)
                .and_then(|bytes| workers.lift(&bytes, Origin::Compiler)),
            _ => fs::read(unit.path())
                .map_err(Cause::from)
                .and_then(|bytes| workers.lift(&bytes, Origin::File)),
        };
        bar.inc(1);
        result
    };
    let results: Vec<_> = units.par_iter().with_max_len(1).map(lift).collect();
    for (unit, result) in units.iter().zip(results) {
        match result {
            Ok(program) => loaded.units.push(Lifted { path: unit.path().to_owned(), program }),
            Err(cause) => loaded.failures.push(cause.at(unit.path())),
        }
    }
    Ok(loaded)
}

/// The built-in models, and over them those of the user's files.
pub fn load_models(files: &[PathBuf]) -> Result<Models, Failure> {
    let mut models = Models::built_in();
    for file in files {
        let text = crate::text::read(file).map_err(Cause::from);
        text.and_then(|text| models.add(&text).map_err(Cause::Models))
            .map_err(|cause| cause.at(file))?;
    }
    Ok(models)
}

impl Loaded {
    /// The units that have a `main`. Each is a program of its own.
    pub fn mains(&self) -> Vec<&Lifted> {
        self.units.iter().filter(|unit| canary_ir::defines(&unit.program, "main")).collect()
    }

    /// Links `main` with every unit that has no `main` of its own.
    pub fn link(&self, main: &Lifted) -> Program {
        let libraries = self.units.iter().filter(|unit| !canary_ir::defines(&unit.program, "main"));
        let units: Vec<&Program> =
            std::iter::once(main).chain(libraries).map(|unit| &unit.program).collect();
        canary_ir::link(&units, |symbol| symbol.name == "main")
    }

    /// Links a made-up `main` with every unit. It comes first, and so wins over any other.
    pub fn link_harness(&self, harness: &Program) -> Program {
        let units: Vec<&Program> =
            std::iter::once(harness).chain(self.units.iter().map(|unit| &unit.program)).collect();
        canary_ir::link(&units, |symbol| symbol.name == "main")
    }

    /// Units with code but no source locations.
    pub fn without_debug_information(&self) -> impl Iterator<Item = &Path> {
        let is_bare = |unit: &&Lifted| {
            unit.program.locations.is_empty() && unit.program.functions().next().is_some()
        };
        self.units.iter().filter(is_bare).map(|unit| unit.path.as_path())
    }
}
