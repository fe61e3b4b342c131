//! Builds twins: the programs of the input, with hooks and the runtime.
//!
//! Each unit is compiled from the sources as they are now, with the flags that `check` uses, and the
//! cache keeps its object. The twins are linked anew each time, outside the user's build.

mod recorded;
pub mod rust;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use canary_lift::twin::Own;
use rayon::prelude::*;

use super::Job;
use crate::capture::Preload;
use crate::capture::record::Record;
use crate::engine::Engine;
use crate::input::compiler::Compiler;
use crate::input::{Cause, Failure, Language, Loaded, Unit};
use crate::{files, paths};

/// What a program that has no recorded link may need.
const USUAL_LIBRARIES: [&str; 5] =
    ["-pthread", "-lm", "-ldl", "-Wl,--as-needed", "-l:libatomic.so.1"];

#[derive(Default)]
pub struct Twins {
    /// Each runs one twin by itself.
    pub jobs: Vec<Job>,
    /// The programs that have no twin, and the units that are linked as they were built.
    pub failures: Vec<Failure>,
}

pub struct Builder<'a> {
    engine: &'a Engine,
    own: &'a Own,
    preload: &'a Preload,
    /// `None` without clang, which bitcode and Rust do not need.
    compiler: Option<Compiler<'a>>,
}

/// Runs a linker or an archiver, and gives what it has said if it fails.
fn run_tool(command: &mut Command) -> Result<(), Cause> {
    let name = command.get_program().display().to_string();
    let output = crate::children::output(command, Stdio::piped());
    let output = output.map_err(|error| Cause::Twin(format!("{name} does not start: {error}")))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    let errors = Vec::from_iter(errors.lines().take(12)).join("\n");
    if output.status.success() {
        Ok(())
    } else {
        Err(Cause::Twin(format!("{name} has failed:\n{errors}")))
    }
}

fn archive(path: &Path, members: &[PathBuf]) -> Result<(), Cause> {
    run_tool(Command::new("ar").arg("qcs").arg(path).args(members))
}

fn write(path: PathBuf, bytes: &[u8]) -> Result<PathBuf, Cause> {
    let written =
        fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, bytes));
    written
        .map_err(|error| Cause::Twin(format!("{} cannot be written: {error}", path.display())))?;
    Ok(path)
}

fn job(program: &Path, twin: PathBuf) -> Job {
    Job { words: vec![twin.into()], program: Some(paths::for_display(program)), ..Job::default() }
}

impl<'a> Builder<'a> {
    pub fn new(engine: &'a Engine, own: &'a Own, preload: &'a Preload) -> Self {
        Self { engine, own, preload, compiler: Compiler::new(&engine.cache, None).ok() }
    }

    /// A twin has the name of its program, in a folder of its own.
    fn path(&self, group: &str, number: usize, like: &Path) -> PathBuf {
        self.preload
            .folder()
            .join(group)
            .join(number.to_string())
            .join(like.file_name().unwrap_or_default())
    }

    fn runtime(&self) -> Result<PathBuf, Cause> {
        write(self.preload.folder().join("runtime.o"), canary_runtime::OBJECT)
    }

    fn object(&self, unit: &Unit, extra: &[OsString], number: usize) -> Result<PathBuf, Cause> {
        let make = |bitcode: &[u8]| {
            canary_lift::twin::compile(bitcode, &self.engine.models, self.own)
                .map_err(|error| Cause::Twin(error.to_string()))
        };
        let bytes = match (unit, &self.compiler) {
            (Unit::Source(source), Some(compiler)) => {
                // An object has the paths of its sources, so checkouts do not share it.
                let purpose = ("twin", &compiler.root, &self.engine.settings.models, self.own);
                // The build's linker has GCC's runtime of OpenMP, or one that is not watched.
                let mut extra = [extra, &["-fno-openmp".into()]].concat();
                // At `-O1`, clang marks each loop as one that is not to be unrolled.
                extra.extend(self.own.ordered.is_some().then(|| "-funroll-loops".into()));
                compiler.compile(source, &extra, &purpose, make)?.value
            }
            (Unit::Embedded { bitcode, .. }, _) => make(bitcode)?,
            (Unit::Ir(path), _) => make(&files::read(path, files::LARGEST_BINARY)?)?,
            _ => return Err(Cause::Twin("a crate can only be the one with `main`".to_owned())),
        };
        write(self.preload.folder().join("objects").join(format!("{number}.o")), &bytes)
    }

    /// In the order of `units`. The largest are compiled first, so that no core is left to finish one alone.
    fn objects(&self, units: &[(Unit, Vec<OsString>)]) -> Vec<Result<PathBuf, Cause>> {
        let bar = self.engine.progress.bar("Building", units.len());
        let mut order = Vec::from_iter(units.iter().enumerate());
        order.sort_by_cached_key(|(_, (unit, _))| std::cmp::Reverse(unit.size()));
        let compiled = order
            .into_iter()
            .par_bridge()
            .map(|(number, (unit, extra))| (number, self.object(unit, extra, number)));
        let mut objects: Vec<_> = compiled.inspect(|_| bar.inc(1)).collect();
        objects.sort_by_key(|entry| entry.0);
        objects.into_iter().map(|entry| entry.1).collect()
    }

    pub fn of_record(
        &self,
        record: &Record,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> Result<Twins, Cause> {
        recorded::build(self, record, is_wanted)
    }

    /// For sources, bitcode and compilation databases, which do not say how they are linked.
    pub fn of_units(
        &self,
        loaded: &Loaded,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> Result<Twins, Cause> {
        let is_crate = |unit: &Unit| matches!(unit, Unit::Rust(_));
        let mut programs = loaded.programs();
        programs.retain(|units| is_wanted(&loaded.units[units[0]].path));
        let mut needed = Vec::from_iter(
            programs.iter().flatten().copied().filter(|&each| !is_crate(&loaded.units[each].unit)),
        );
        needed.sort_unstable();
        needed.dedup();
        let objects = self.objects(&Vec::from_iter(
            needed.iter().map(|&each| (loaded.units[each].unit.clone(), Vec::new())),
        ));
        let (mut twins, runtime) = (Twins::default(), self.runtime()?);
        for (number, units) in programs.iter().enumerate() {
            let main = &loaded.units[units[0]];
            let twin = self.path("programs", number, &main.path.with_extension(""));
            let link = || {
                let own = units.iter().filter_map(|unit| needed.binary_search(unit).ok());
                let own = own
                    .map(|at| objects[at].as_ref().map_err(|cause| Cause::Twin(cause.to_string())));
                let own = own.collect::<Result<Vec<_>, _>>()?;
                fs::create_dir_all(twin.with_file_name(""))?;
                if is_crate(&main.unit) {
                    return rust::link_file(&main.path, &own, &twin);
                }
                let is_c = |&unit: &usize| matches!(&loaded.units[unit].unit, Unit::Source(source) if source.language == Language::C);
                let mut command = Command::new(
                    self.compiler.as_ref().map_or(Path::new("cc"), |each| each.clang.path()),
                );
                command
                    .arg(&runtime)
                    .args(own)
                    .args((!units.iter().all(is_c)).then_some("-lstdc++"));
                run_tool(command.args(USUAL_LIBRARIES).arg("-o").arg(&twin)).map_err(|cause| {
                    match cause {
                        Cause::Twin(why) => Cause::Twin(format!(
                            "{why}\n`canary build` records how a program is linked"
                        )),
                        other => other,
                    }
                })
            };
            match link() {
                Ok(()) => twins.jobs.push(job(&main.path, twin)),
                Err(cause) => twins.failures.push(cause.at(&main.path)),
            }
        }
        Ok(twins)
    }
}
