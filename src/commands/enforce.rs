//! `canary run --enforce`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use canary_lift::twin::Own;

use super::run::{record_of, refuse_entries};
use super::workload::Workload;
use crate::capture::Preload;
use crate::capture::record::Record;
use crate::cli::{Input, RunFlags};
use crate::covers::{File, Source};
use crate::engine::Engine;
use crate::error::{self, Error};
use crate::input::{Request, Unit};
use crate::native::twins::{Builder, Twins};
use crate::native::{Enforced, Job, enforce};
use crate::paths;
use crate::wording::some_of;

pub fn run(
    mut given: Vec<PathBuf>,
    path: &Path,
    flags: &RunFlags,
    mut input: Input,
) -> Result<u8, Error> {
    refuse_entries(&input, "run")?;
    let file = File::open(path)?;
    if given == [Path::new(".")] && !file.paths.is_empty() {
        given = file.paths.iter().map(PathBuf::from).collect();
    }
    let command = std::mem::replace(
        &mut input.compiler_arguments,
        file.compiler_arguments.iter().map(OsString::from).collect(),
    );
    let request = Request::Paths(&given);
    super::configure(&request, &mut input)?;
    (input.entries, input.concurrent, input.is_native) = (Vec::new(), Vec::new(), true);
    let shown = paths::for_display(path);
    super::in_pool(request, &input, |request, input, engine| {
        let (record, workload) = (record_of(request)?, Workload::open(request, input, engine)?);
        if record.is_none() && !command.is_empty() {
            return Err(Error::CommandWithoutRecord);
        }
        if workload.has_failed() {
            return Ok(crate::FAILURE);
        }
        vet(&file, &workload).map_err(|why| Error::StaleCover { path: shown.clone(), why })?;
        let preload = Preload::new().map_err(Error::Run)?;
        let mut job = twin(&file, &workload, record.as_ref(), engine, &preload)?;
        workload.close();
        job.words.extend(input.arguments.iter().map(OsString::from));
        let name = job.program.clone().unwrap_or_default();
        if !command.is_empty() {
            job = Job { words: command.clone(), ..Job::default() };
        }
        if !file.complete {
            error::warn(&format!("{shown}: the set is not complete: {}", file.gaps.join("; ")));
        }
        file.faults
            .iter()
            .for_each(|fault| error::warn(&format!("{shown}: a schedule has a fault: {fault}")));
        match enforce(&preload, &job, &file, flags.timeout)? {
            // As a shell reports it.
            Enforced::Ended(status) => {
                Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or_default()
                    as u8)
            }
            Enforced::NotStarted => Err(Error::NotStarted(name)),
            Enforced::Departed(why) => Err(Error::Departed { path: shown.clone(), why }),
        }
    })
}

/// Whether the source is the one that the program starts in. Without debug information, any may be.
fn is_main(file: &File, source: &Path) -> bool {
    file.program.file.as_ref().is_none_or(|name| source.ends_with(name))
}

fn vet(file: &File, workload: &Workload<'_>) -> Result<(), String> {
    if !workload
        .starts()
        .iter()
        .any(|start| start.file().is_none_or(|source| is_main(file, source)))
    {
        return Err(format!(
            "no program starts in {}",
            file.program.file.as_deref().unwrap_or("it")
        ));
    }
    let is_named =
        |path: &&str| file.sources.iter().any(|source| Path::new(path).ends_with(&source.name));
    let paths = BTreeSet::from_iter(workload.loaded.source_files().filter(is_named));
    let present = BTreeSet::from_iter(paths.into_iter().filter_map(Source::of));
    match some_of(file.sources.difference(&present).map(|source| source.name.clone())) {
        changed if changed.is_empty() => Ok(()),
        changed => Err(format!("there are changes in {changed}")),
    }
}

/// Only the program of the file gets a twin. Any other of its build runs as it is.
fn twin(
    file: &File,
    workload: &Workload<'_>,
    record: Option<&(PathBuf, Record)>,
    engine: &Engine,
    preload: &Preload,
) -> Result<Job, Error> {
    let calls = file.set.sites.iter().flatten().map(|call| (call.line, call.column));
    let own = Own {
        modelled: workload.loaded.defined_despite_models(&engine.models),
        ordered: Some(calls.collect()),
        ..Own::default()
    };
    let builder = Builder::new(engine, &own, preload);
    let Twins { jobs, mut failures } = match record {
        Some((path, record)) => {
            let has_main = |output: &Path| {
                let links = record.links.iter().filter(|link| link.output == output);
                links
                    .flat_map(|link| link.objects.iter().chain(&link.archived))
                    .any(|&index| is_main(file, &record.compilations[index].file))
            };
            builder.of_record(record, has_main).map_err(|cause| cause.at(path))
        }
        None => {
            let is_compiled = |path: &Path| {
                workload
                    .loaded
                    .units
                    .iter()
                    .any(|unit| unit.path == path && !matches!(unit.unit, Unit::Source(_)))
            };
            builder
                .of_units(&workload.loaded, |path| is_main(file, path) || is_compiled(path))
                .map_err(|cause| cause.at(Path::new(".")))
        }
    }?;
    // A unit that is linked as it was built would take its locks out of turn.
    match failures.pop() {
        Some(failure) => Err(failure.into()),
        None => jobs.into_iter().next().ok_or(Error::NothingToRun),
    }
}
