//! `canary check`.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::Path;

use super::workload::Workload;
use crate::cli::{Format, Input, Output};
use crate::error::Error;
use crate::input::Request;
use crate::paths;
use crate::report::{self, Report};
use crate::triage::{Checked, Triage};

pub fn run(request: &Request<'_>, input: &Input, check: &Output) -> Result<u8, Error> {
    let triage = Triage::prepare(input, check)?;
    let workload = Workload::open(request, input)?;
    if let Some(output) = &check.output {
        let given = if let Request::Paths(paths) = request { *paths } else { &[] };
        let settings =
            [&input.config, &check.baseline, &check.write_baseline, &input.configured_baseline];
        let inputs = given.iter().chain(&input.models).chain(settings.into_iter().flatten());
        let units = workload.loaded.units.iter().map(|unit| &unit.path);
        vet_output(output, inputs.chain(units).map(AsRef::as_ref))?;
    }
    let checked = workload.each_program(|linked| Checked {
        outcome: workload.check(linked, None),
        functions: triage.functions_of(&linked.program),
    });
    let report =
        Report::new(&workload.loaded, input.rules(), triage.run(&workload.loaded, checked)?);
    let text = match check.format {
        Format::Human => {
            report::human(&report, check.output.is_none() && io::stdout().is_terminal())
        }
        Format::Sarif => report::sarif(&report, !workload.has_failed()),
        Format::Json => report::json(&report),
        Format::Html => report::html(&report),
    };
    match &check.output {
        Some(path) => fs::write(path, text)
            .map_err(|cause| Error::Output { path: paths::for_display(path), cause })?,
        None => super::print(&text)?,
    }
    let is_accepted = check.exit_zero || check.write_baseline.is_some();
    Ok(match workload.has_failed() {
        true => crate::FAILURE,
        false => u8::from(!report.findings.is_empty() && !is_accepted),
    })
}

/// Fails before the analysis, and not after it.
fn vet_output<'a>(output: &Path, mut inputs: impl Iterator<Item = &'a Path>) -> Result<(), Error> {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| paths::absolute(path));
    let (path, own) = (paths::for_display(output), real(output));
    if inputs.any(|input| real(input) == own) {
        return Err(Error::OutputIsInput(path));
    }
    fs::metadata(paths::absolute(output).with_file_name(""))
        .map(drop)
        .map_err(|cause| Error::Output { path, cause })
}
