//! The lines around each step of a finding and around each call that leads to its two ends, file by file.

use std::collections::{BTreeMap, BTreeSet};

use canary_checkers::{Finding, Frame, Step};
use maud::{Markup, html};

use super::lanes::number;
use super::{file, place};
use crate::report::Report;

/// The lines that are shown on each side of a step.
const CONTEXT: u32 = 4;

pub fn source(report: &Report, finding: &Finding) -> Markup {
    let calls = [finding.source(), finding.sink()].into_iter().flat_map(Step::frames);
    let mut files: BTreeMap<&String, Vec<&Frame>> = BTreeMap::new();
    for frame in
        finding.steps.iter().map(Step::frame).chain(calls).chain([report.location(finding)])
    {
        frame.file.iter().for_each(|file| files.entry(file).or_default().push(frame));
    }
    html! { @for frames in files.values() { section { (of_file(report, finding, frames)) } } }
}

fn of_file(report: &Report, finding: &Finding, frames: &[&Frame]) -> Markup {
    let near =
        |frame: &&Frame| frame.line.saturating_sub(CONTEXT)..=frame.line.saturating_add(CONTEXT);
    let shown: BTreeSet<u32> = frames.iter().flat_map(near).collect();
    html! {
        h3 { (file(report, frames[0])) }
        @if report.sources.line(frames[0]).is_none() { p { "The file cannot be read." } }
        table {
            @for &line in &shown {
                @let here = Frame { line, ..frames[0].clone() };
                @if let Some(text) = report.sources.line(&here) {
                    @let is_marked = frames.iter().any(|frame| frame.line == line);
                    tr.gap[!shown.contains(&(line - 1))].marked[is_marked] data-place=[is_marked.then(|| place(report, &here))] {
                        td.marks { @for (index, step) in finding.steps.iter().enumerate() {
                            @if (&step.frame().file, step.frame().line) == (&here.file, line) { (number(finding, index)) }
                        } }
                        td.line { (line) }
                        td.text { (text) }
                    }
                }
            }
        }
    }
}
