//! Findings whose steps are in the dependencies of a Cargo workspace.

use canary_checkers::{Finding, Frame, Step};

use crate::input::cargo::Dependencies;

fn is_own(frame: &Frame, dependencies: &Dependencies) -> bool {
    frame.file.as_ref().is_none_or(|file| !dependencies.have(file))
}

/// Whether both ends are in dependencies, and the user's code has not called both.
pub fn is_theirs(finding: &Finding, dependencies: &Dependencies) -> bool {
    let ends = [finding.source(), finding.sink()];
    let is_called = |step: &&Step| step.stack.iter().any(|frame| is_own(frame, dependencies));
    ends.iter().all(|step| !is_own(step.frame(), dependencies)) && !ends.iter().all(is_called)
}

/// Moves each step of the user's finding to the user's call that leads to it.
pub fn show_at_callers(finding: &mut Finding, dependencies: &Dependencies) {
    finding.others.iter_mut().for_each(|other| show_at_callers(other, dependencies));
    if is_theirs(finding, dependencies) {
        return;
    }
    for step in &mut finding.steps {
        if let Some(own @ 1..) = step.stack.iter().position(|frame| is_own(frame, dependencies)) {
            step.action += &format!(", in `{}`", step.frame().function);
            step.stack.drain(..own);
        }
    }
}
