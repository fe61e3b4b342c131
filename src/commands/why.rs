//! `canary why`.

use std::path::Path;

use canary_checkers::{Focus, Frame, Remark};

use super::workload::Workload;
use crate::cli::Why;
use crate::error::Error;
use crate::{paths, text};

pub fn run(why: &Why) -> Result<u8, Error> {
    let (workload, (file, line)) = (Workload::open(&why.input)?, &why.place);
    let (absolute, place) = (paths::absolute(file), format!("{}:{line}", file.display()));
    let is_file = |known: &str| Path::new(known) == absolute || Path::new(known).ends_with(file);
    let mut remarks = Vec::new();
    for program in workload.programs() {
        if let Some(focus) = Focus::new(&program, is_file, *line) {
            remarks.extend(workload.explain(&program, &focus).remarks);
        }
    }
    if remarks.is_empty() {
        return Err(Error::NoSuchLine(place));
    }
    remarks.sort();
    remarks.dedup();
    super::print(&text::printable(&describe(&place, &remarks)))?;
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
