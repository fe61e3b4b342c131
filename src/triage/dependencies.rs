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

/// Moves the two ends of the user's finding to the user's calls that lead to them. Other steps stay where they are.
pub fn show_at_callers(finding: &mut Finding, results: &Results) {
    finding.others.iter_mut().for_each(|other| show_at_callers(other, results));
    if is_theirs(finding, results) {
        return;
    }
    for index in [finding.source, finding.steps.len() - 1] {
        let step = &mut finding.steps[index];
        if let Some(own @ 1..) = step.stack.iter().position(|frame| is_own(frame, results)) {
            let Frame { function, file, line, .. } = step.frame().clone();
            let name = file.as_deref().and_then(|file| file.rsplit('/').next()).unwrap_or_default();
            step.action += &format!(", in `{function}` at {name}:{line}");
            step.move_out(own);
        }
    }
}
