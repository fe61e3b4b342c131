//! Findings whose steps are in the dependencies of a Cargo workspace.

use canary_checkers::{Finding, Frame, Step};

use crate::results::Results;

fn is_own(frame: &Frame, results: &Results) -> bool {
    frame.file.as_ref().is_none_or(|file| !results.is_dependency(file))
}

/// Whether both ends are in dependencies, and the user's code has not called both.
pub fn is_theirs(finding: &Finding, results: &Results) -> bool {
    let ends = [finding.source(), finding.sink()];
    let is_called = |step: &&Step| step.stack.iter().any(|frame| is_own(frame, results));
    ends.iter().all(|step| !is_own(step.frame(), results)) && !ends.iter().all(is_called)
}

/// Moves each step of the user's finding to the user's call that leads to it.
pub fn show_at_callers(finding: &mut Finding, results: &Results) {
    finding.others.iter_mut().for_each(|other| show_at_callers(other, results));
    if is_theirs(finding, results) {
        return;
    }
    for step in &mut finding.steps {
        if let Some(own @ 1..) = step.stack.iter().position(|frame| is_own(frame, results)) {
            step.action += &format!(", in `{}`", step.frame().function);
            step.stack.drain(..own);
        }
    }
}
