//! `canary check`.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use super::workload::Workload;
use crate::cli::{Format, Output};
use crate::error::Error;
use crate::paths;
use crate::report::{self, Report};

pub fn run(workload: &Workload<'_>, paths: &[PathBuf], check: &Output) -> Result<u8, Error> {
    let input = workload.input;
    if let Some(output) = &check.output {
        let inputs = paths
            .iter()
            .chain(&input.models)
            .chain(workload.loaded.units.iter().map(|unit| &unit.path));
        vet_output(output, inputs.map(AsRef::as_ref))?;
    }
    let outcomes = workload.each_program(|linked| workload.check(linked, None));
    let report = Report::new(
        &workload.loaded,
        outcomes,
        input.rules(),
        input.min_confidence,
        check.dependencies,
    );
    let text = match check.format {
        Format::Human => {
            report::human(&report, check.output.is_none() && io::stdout().is_terminal())
        }
        Format::Sarif => report::sarif(&report, !workload.has_failed()),
        Format::Json => report::json(&report),
    };
    match &check.output {
        Some(path) => fs::write(path, text)
            .map_err(|cause| Error::Output { path: paths::for_display(path), cause })?,
        None => super::print(&text)?,
    }
    Ok(if workload.has_failed() {
        crate::FAILURE
    } else {
        u8::from(!report.findings.is_empty() && !check.exit_zero)
    })
}

/// Fails before the analysis, and not after it.
fn vet_output<'a>(output: &Path, mut inputs: impl Iterator<Item = &'a Path>) -> Result<(), Error> {
    let (path, existing) = (paths::for_display(output), output.canonicalize().ok());
    if existing.is_some() && inputs.any(|input| input.canonicalize().ok() == existing) {
        return Err(Error::OutputIsInput(path));
    }
    fs::metadata(paths::absolute(output).with_file_name(""))
        .map(drop)
        .map_err(|cause| Error::Output { path, cause })
}
