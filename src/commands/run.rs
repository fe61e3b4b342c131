//! `canary run` and `cargo canary --run`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use canary_checkers::native::{self, Fault, Schedule};
use canary_checkers::{Confidence, Finding, Outcome};
use canary_lift::twin::Own;

use super::check::{check_all, check_base, open, publish, vet_output};
use super::workload::Workload;
use crate::capture::Preload;
use crate::capture::record::{self, Record};
use crate::cli::{Input, Output, RunFlags, Selection};
use crate::engine::Engine;
use crate::error::{self, Error};
use crate::input::{Base, Cause, Request, description, recorded};
use crate::native::twins::{Builder, Twins, rust};
use crate::native::{Campaign, Job, Launcher, Replayed, replay};
use crate::paths;
use crate::results::{Ran, Results};
use crate::schedules::{self, File, Native};
use crate::wording::count;

/// What the user has asked to run.
struct Order<'a> {
    flags: &'a RunFlags,
    /// Empty if each program runs by itself.
    command: Vec<OsString>,
    saved: Option<(&'a Path, File<Native>)>,
}

pub fn texts<T: AsRef<std::ffi::OsStr>>(words: &[T]) -> Vec<String> {
    words.iter().map(|word| word.as_ref().to_string_lossy().into_owned()).collect()
}

pub fn refuse_entries(input: &Input, command: &'static str) -> Result<(), Error> {
    if input.entries.is_empty() && input.concurrent.is_empty() {
        Ok(())
    } else {
        Err(Error::NotWhole(command))
    }
}

fn open_saved(path: Option<&Path>) -> Result<Option<(&Path, File<Native>)>, Error> {
    Ok(path.map(|path| schedules::open_native(path).map(|file| (path, file))).transpose()?)
}

pub fn paths(
    mut paths: Vec<PathBuf>,
    replayed: Option<&Path>,
    flags: &RunFlags,
    mut input: Input,
    output: &Output,
) -> Result<u8, Error> {
    let (mut command, saved) =
        (std::mem::take(&mut input.compiler_arguments), open_saved(replayed)?);
    if let Some((_, file)) = &saved {
        let schedule = &file.saved.native;
        if paths == [Path::new(".")] && !schedule.paths.is_empty() {
            paths = schedule.paths.iter().map(PathBuf::from).collect();
        }
        if command.is_empty() {
            command = schedule.command.iter().map(OsString::from).collect();
        }
    }
    input.is_native = true;
    start(Request::Paths(&paths), Order { flags, command, saved }, input, output)
}

/// What follows `--` is for the programs, as with `cargo run`.
pub fn cargo(
    selection: &Selection,
    replayed: Option<&Path>,
    flags: &RunFlags,
    mut input: Input,
    output: &Output,
) -> Result<u8, Error> {
    input.arguments.extend(texts(&std::mem::take(&mut input.compiler_arguments)));
    let order = Order { flags, command: Vec::new(), saved: open_saved(replayed)? };
    input.is_native = true;
    start(Request::Cargo(selection), order, input, output)
}

fn start(
    request: Request<'_>,
    order: Order<'_>,
    mut input: Input,
    output: &Output,
) -> Result<u8, Error> {
    refuse_entries(&input, "run")?;
    if let Some((path, file)) = &order.saved {
        vet_output(&input, output, [path.to_path_buf()].iter())?;
        input.rules = vec![file.rule.id.to_owned()];
        if input.arguments.is_empty() {
            input.arguments = file.saved.native.arguments.clone();
        }
    }
    super::configure(&request, &mut input)?;
    input.min_confidence = input.min_confidence.or(Some(Confidence::Confirmed));
    // Those of the configuration are for `check`.
    (input.entries, input.concurrent) = (Vec::new(), Vec::new());
    super::in_pool(request, &input, |request, input, engine| {
        run(request, &order, input, engine, output)
    })
}

/// The record that one of the paths stands for, with its own path.
pub fn record_of(request: &Request<'_>) -> Result<Option<(PathBuf, Record)>, Error> {
    let Request::Paths(paths) = request else { return Ok(None) };
    let described = paths.iter().map(|path| description(path).unwrap_or_else(|_| path.clone()));
    let Some(path) =
        described.map(|path| paths::absolute(&path)).find(|path| path.ends_with(record::PATH))
    else {
        return Ok(None);
    };
    match recorded::open(&path)? {
        record if record.has_recipes() => Ok(Some((path, record))),
        _ => Err(Cause::OldRecord.at(&path).into()),
    }
}

fn run(
    request: &Request<'_>,
    order: &Order<'_>,
    input: &Input,
    engine: &Engine,
    output: &Output,
) -> Result<u8, Error> {
    let record = record_of(request)?;
    let (triage, workload) = open(request, input, engine, output)?;
    if record.is_none() && !order.command.is_empty() {
        return Err(Error::CommandWithoutRecord);
    }
    let mut results = check_all(&workload, &triage);

    let known = outcomes(&results).flat_map(|outcome| &outcome.outline.deallocators);
    let own = Own {
        deallocators: known
            .map(|(name, line, pointer)| ((name.clone(), *line), *pointer))
            .collect(),
        modelled: workload.loaded.defined_despite_models(&engine.models),
        ordered: None,
    };
    let preload = Preload::new().map_err(Error::Run)?;
    let builder = Builder::new(engine, &own, &preload);
    let is_wanted = |path: &Path| !input.excluded.has(path);
    let Twins { jobs, failures } = match (request, &record) {
        (Request::Cargo(selection), _) => rust::build_workspace(selection).map_err(|cause| {
            cause.at(selection.manifest_path.as_deref().unwrap_or(Path::new("Cargo.toml")))
        }),
        (_, Some((path, record))) => {
            builder.of_record(record, is_wanted).map_err(|cause| cause.at(path))
        }
        _ => {
            builder.of_units(&workload.loaded, is_wanted).map_err(|cause| cause.at(Path::new(".")))
        }
    }?;
    engine.progress.detail(format!("built {}", count(jobs.len(), "twin")));
    if jobs.is_empty() {
        failures.iter().for_each(error::show);
        return Err(Error::NothingToRun);
    }
    results.warnings.extend(failures.iter().map(ToString::to_string));

    let jobs = match order.command.is_empty() {
        true => Vec::from_iter(jobs.into_iter().map(|mut job| {
            job.words.extend(input.arguments.iter().map(OsString::from));
            job
        })),
        false => vec![Job { words: order.command.clone(), ..Job::default() }],
    };
    let launcher = Launcher::new(&preload)?;
    match &order.saved {
        Some((path, file)) => again(
            &launcher,
            &jobs,
            order.flags,
            (path, &file.saved.native),
            &workload,
            &mut results,
        )?,
        None => {
            let paths = if let Request::Paths(paths) = request { texts(paths) } else { Vec::new() };
            let template = Schedule {
                paths,
                command: texts(&order.command),
                arguments: input.arguments.clone(),
                ..Schedule::default()
            };
            search(&launcher, &jobs, order.flags, &template, &workload, &mut results)?;
        }
    }
    let recheck = |base: &Base<'_>| check_base(request, input, engine, &triage, base);
    publish(&results, &triage, Some(&recheck), None, output, input.keep_going)
}

fn outcomes(results: &Results) -> impl Iterator<Item = &Outcome> {
    results.programs.iter().flat_map(|each| &each.outcome)
}

fn search(
    launcher: &Launcher<'_>,
    jobs: &[Job],
    flags: &RunFlags,
    template: &Schedule,
    workload: &Workload<'_>,
    results: &mut Results,
) -> Result<(), Error> {
    let statics = Vec::from_iter(outcomes(results).flat_map(|outcome| &outcome.findings));
    let tasks = outcomes(results).flat_map(|outcome| &outcome.outline.tasks);
    let mut campaign = Campaign::new(launcher, flags, &workload.engine.progress, &statics, tasks);
    for job in jobs.iter().take_while(|_| !launcher.is_interrupted()) {
        campaign.run(job, &Schedule { program: job.program.clone(), ..template.clone() })?;
    }
    let Campaign { mut ran, faults, mut warnings, failures, .. } = campaign;
    ran.static_findings = statics.into_iter().cloned().collect();
    if launcher.is_interrupted() && failures.is_empty() {
        warnings.push("the runs were interrupted, and so not all were made".to_owned());
    }
    let has_confirmed = add_findings(&faults, workload, results);
    results.warnings.extend(warnings);
    // A fault that has happened may well be why the command has failed.
    if has_confirmed {
        results.warnings.extend(failures);
    } else {
        failures.iter().for_each(error::show);
        results.errors.extend(failures);
    }
    results.ran = Some(ran);
    Ok(())
}

/// Only the saved fault is reported.
fn again(
    launcher: &Launcher<'_>,
    jobs: &[Job],
    flags: &RunFlags,
    (path, schedule): (&Path, &Schedule),
    workload: &Workload<'_>,
    results: &mut Results,
) -> Result<(), Error> {
    let misfit = |why: String| Error::Misfit { path: paths::for_display(path), why };
    let job = jobs.iter().find(|job| jobs.len() == 1 || job.program == schedule.program);
    let job = job.ok_or_else(|| {
        misfit(format!("there is no program `{}`", schedule.program.as_deref().unwrap_or_default()))
    })?;
    let shown = job.program.clone().unwrap_or_else(|| shell_words::join(texts(&job.words)));
    crate::error::say(format_args!("replaying {}", crate::wording::printable(&shown)));
    results
        .programs
        .iter_mut()
        .flat_map(|each| &mut each.outcome)
        .for_each(|outcome| outcome.findings.clear());
    let runs = match replay(launcher, job, flags, schedule, &workload.engine.progress)? {
        Replayed::Happened { fault, runs } => {
            add_findings(&[*fault], workload, results);
            runs
        }
        Replayed::Absent { runs } => {
            results
                .warnings
                .push(format!("the fault has not happened again in {}", count(runs, "run")));
            runs
        }
        Replayed::Misfit(hold) => {
            let (function, line, _) = hold.frames.first().cloned().unwrap_or_default();
            return Err(misfit(format!(
                "no run comes to line {line} in `{function}`; the code or its input may have changed"
            )));
        }
    };
    results.ran = Some(Ran { runs, ..Ran::default() });
    Ok(())
}

/// Gives whether any of them is confirmed.
fn add_findings(faults: &[Fault], workload: &Workload<'_>, results: &mut Results) -> bool {
    let units = Vec::from_iter(workload.loaded.units.iter().map(|unit| &unit.program));
    let outlines = Vec::from_iter(outcomes(results).map(|outcome| &outcome.outline));
    let found = native::findings(faults, &units, &outlines, workload.engine.settings.rules());
    let outcomes = results.programs.iter_mut().flat_map(|each| &mut each.outcome);
    let mut statics: Vec<&mut Vec<Finding>> =
        outcomes.map(|outcome| &mut outcome.findings).collect();
    let merged = native::merge(found, &mut statics);
    let has_confirmed = merged.iter().any(|finding| finding.confidence == Confidence::Confirmed);
    results.add(merged, &workload.loaded);
    has_confirmed
}
