//! `canary why`.

use std::path::{Path, PathBuf};

use canary_checkers::{Focus, Frame, Remark};

use super::workload::Workload;
use crate::error::Error;
use crate::input::Linked;
use crate::paths;

pub fn run(workload: &Workload<'_>, (file, line): &(PathBuf, u32)) -> Result<u8, Error> {
    let (absolute, place) = (paths::absolute(file), format!("{}:{line}", file.display()));
    let is_file = |known: &str| Path::new(known) == absolute || Path::new(known).ends_with(file);
    let explain = |linked: &Linked| {
        let focus = Focus::new(&linked.program, is_file, *line);
        focus
            .map(|focus| workload.engine.run(linked, None, Some(&focus)).remarks)
            .unwrap_or_default()
    };
    let mut remarks = workload.each_program(explain).concat();
    if remarks.is_empty() {
        return Err(Error::NoSuchLine(place));
    }
    remarks.sort();
    remarks.dedup();
    super::print(&crate::wording::printable(&describe(&place, &remarks)))?;
    Ok(if workload.has_failed() { crate::FAILURE } else { 0 })
}

fn describe(place: &str, remarks: &[Remark]) -> String {
    let at = |frame: &Frame| format!("{} in {}", crate::report::place(frame), frame.function);
    let mut out = String::new();
    for same in remarks.chunk_by(|a, b| a.about == b.about) {
        out += &match &same[0].about {
            Some((rule, pair)) => {
                format!("{rule}, from {} to {}\n", at(&pair.source), at(&pair.sink))
            }
            None => format!("{place} has no candidate\n"),
        };
        out.extend(same.iter().map(|remark| format!("  {}: {}\n", remark.stage, remark.text)));
    }
    out
}
