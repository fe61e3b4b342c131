//! `canary check`.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use canary_checkers::Share;

use super::workload::Workload;
use crate::cli::{Format, Input, Output};
use crate::engine::Engine;
use crate::error::Error;
use crate::input::{Base, Request, description};
use crate::paths;
use crate::report::{self, Report};
use crate::results::Results;
use crate::triage::{Recheck, Triage};

pub fn run(
    request: &Request<'_>,
    input: &Input,
    engine: &Engine,
    output: &Output,
) -> Result<u8, Error> {
    let (triage, workload) = open(request, input, engine, output)?;
    let results = check_all(&workload, &triage);
    workload.close();
    let recheck = |base: &Base<'_>| check_base(request, input, engine, &triage, base);
    publish(&results, &triage, Some(&recheck), None, output, input.keep_going)
}

pub fn check_all(workload: &Workload<'_>, triage: &Triage<'_>) -> Results {
    workload.results(
        triage,
        |_| Some(Share::ALL),
        |linked, share| Ok(workload.engine.run_share(linked, share)),
    )
}

/// The same check of the code as it was, for `--diff`.
pub fn check_base(
    request: &Request<'_>,
    input: &Input,
    engine: &Engine,
    triage: &Triage<'_>,
    base: &Base<'_>,
) -> Result<Results, Error> {
    Ok(check_all(&Workload::load(request, input, engine, Some(base))?, triage))
}

/// Meets every error that can be met before the analysis.
pub fn open<'a>(
    request: &Request<'_>,
    input: &'a Input,
    engine: &'a Engine,
    output: &'a Output,
) -> Result<(Triage<'a>, Workload<'a>), Error> {
    let triage = Triage::prepare(input, output)?;
    let workload = Workload::open(request, input, engine)?;
    let given = if let Request::Paths(paths) = request { *paths } else { &[] };
    let described = Vec::from_iter(given.iter().filter_map(|folder| description(folder).ok()));
    let units = workload.loaded.units.iter().map(|unit| &unit.path);
    vet_output(input, output, given.iter().chain(&described).chain(units))?;
    Ok((triage, workload))
}

/// Writes the report, and gives the exit code.
pub fn publish(
    results: &Results,
    triage: &Triage<'_>,
    recheck: Option<Recheck<'_>>,
    shard: Option<serde_json::Value>,
    output: &Output,
    keep_going: bool,
) -> Result<u8, Error> {
    let format =
        output.format.unwrap_or(if shard.is_some() { Format::Json } else { Format::Human });
    let mut report = Report::new(results, triage.run(results, recheck)?);
    report.shard = shard;
    let has_failed = results.all_errors().next().is_some() && !keep_going;
    let text = match format {
        Format::Human => {
            report::human(&report, output.output.is_none() && io::stdout().is_terminal())
        }
        Format::Sarif => report::sarif(&report, !has_failed),
        Format::Json => report::json(&report),
        Format::Html => report::html(&report),
    };
    match &output.output {
        Some(path) => crate::files::replace(path, text.as_bytes())
            .map_err(|cause| Error::Output { path: paths::for_display(path), cause })?,
        None => super::print(&text)?,
    }
    if let Some(folder) = &output.save_schedules {
        crate::schedules::save(folder, &report.findings, &report.sources)?;
    }
    let is_accepted = output.exit_zero || output.write_baseline.is_some();
    Ok(if has_failed {
        crate::FAILURE
    } else {
        u8::from(!report.findings.is_empty() && !is_accepted)
    })
}

/// Fails before the analysis, and not after it.
pub fn vet_output<'a>(
    input: &'a Input,
    flags: &'a Output,
    read: impl Iterator<Item = &'a PathBuf>,
) -> Result<(), Error> {
    let Some(output) = &flags.output else { return Ok(()) };
    let settings =
        [&input.config, &flags.baseline, &flags.write_baseline, &input.configured_baseline];
    let mut inputs = read.chain(&input.models).chain(settings.into_iter().flatten());
    let (path, own) = (paths::for_display(output), paths::real(output));
    if inputs.any(|input| paths::real(input) == own) {
        return Err(Error::OutputIsInput(path));
    }
    fs::metadata(paths::absolute(output).with_file_name(""))
        .map(drop)
        .map_err(|cause| Error::Output { path, cause })
}
