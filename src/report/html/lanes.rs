//! The schedule of a finding, with a column for each thread and a row for each step.

use std::collections::BTreeSet;

use canary_checkers::{Finding, Frame};
use maud::{Markup, html};

use super::{place, prose};
use crate::report::{Report, short_name, with_short_names};

/// The style sheet has this many colours for threads.
const COLOURS: usize = 6;
/// A longer schedule starts out with only its essential steps.
const MOST_UNFOLDED: usize = 8;

pub fn number(finding: &Finding, index: usize) -> Markup {
    html! { b class={ "number t" (finding.steps[index].thread % COLOURS) } { (index + 1) } }
}

/// Without its folders, since a lane is narrow.
fn short_place(report: &Report, frame: &Frame) -> String {
    place(report, frame).rsplit('/').next().unwrap_or_default().to_owned()
}

fn step(report: &Report, finding: &Finding, index: usize) -> Markup {
    let (step, is_fault) = (&finding.steps[index], index + 1 == finding.steps.len());
    html! {
        button.step.fault[is_fault].origin[index == finding.source] data-place=(place(report, step.frame()))
            title=(place(report, step.frame())) {
            (number(finding, index)) " " (prose(&with_short_names(&step.action)))
            small { (short_place(report, step.frame())) }
        }
        @if step.frames().count() > 1 && (is_fault || index == finding.source) {
            div.stack {
                @for frame in step.frames() {
                    button.call data-place=(place(report, frame)) title=(frame.function) {
                        "in " (short_name(&frame.function)) @if frame.file.is_some() { " " span { (short_place(report, frame)) } }
                    }
                }
            }
        }
    }
}

pub fn lanes(report: &Report, finding: &Finding) -> Markup {
    let threads: BTreeSet<usize> = finding.steps.iter().map(|step| step.thread).collect();
    let is_minor =
        |index: usize| finding.steps.len() > MOST_UNFOLDED && !finding.steps[index].is_essential;
    html! {
        @if (0..finding.steps.len()).any(is_minor) {
            label.unroll { input type="checkbox"; " Show all " (finding.steps.len()) " steps" }
        }
        table.lanes {
            thead { tr { @for &thread in &threads {
                th scope="col" class={ "t" (thread % COLOURS) } title=(finding.threads[thread]) { (short_name(&finding.threads[thread])) }
            } } }
            tbody {
                @for (index, own) in finding.steps.iter().enumerate() {
                    tr.minor[is_minor(index)] { @for &thread in &threads { td class={ "t" (thread % COLOURS) } {
                        @if thread == own.thread { (step(report, finding, index)) }
                    } } }
                }
            }
        }
    }
}
