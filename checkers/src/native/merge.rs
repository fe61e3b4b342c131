//! One bug is one finding, though both the static analysis and a run have found it.

use crate::{Confidence, Finding, Step};

/// Whether the static step is at a line of the run's stack. It may be at the call of a wrapper.
fn is_at(run: &Step, step: &Step) -> bool {
    let own = step.frame();
    let on_line = |step: &Step, frame: &crate::Frame| {
        step.frames().any(|each| (&each.file, each.line) == (&frame.file, frame.line))
    };
    on_line(run, own) || on_line(step, run.frame())
}

/// How many of the two ends are the same. Two threads that race may do so in either order.
fn shared_ends(native: &Finding, other: &Finding) -> usize {
    let count = |source, sink| {
        usize::from(is_at(native.source(), source)) + usize::from(is_at(native.sink(), sink))
    };
    match native.rule == other.rule {
        true => count(other.source(), other.sink()).max(count(other.sink(), other.source())),
        false => 0,
    }
}

/// Gives the native findings, and takes from `statics` those that they stand for.
///
/// Where a run has had the very pair of a static finding, that one is confirmed, and keeps its
/// fingerprint and its fuller schedule. One that shares only an end has the same cause, and is listed
/// under the run's. A prediction that was not provoked gives way to a static finding.
pub fn merge(native: Vec<Finding>, statics: &mut [&mut Vec<Finding>]) -> Vec<Finding> {
    let mut merged = Vec::new();
    for mut finding in native {
        let is_akin = |other: &Finding| {
            finding.members().any(|own| other.members().any(|each| shared_ends(own, each) > 0))
        };
        if finding.confidence < Confidence::Confirmed {
            let is_known = statics.iter().flat_map(|each| each.iter()).chain(&merged).any(is_akin);
            merged.extend((!is_known).then_some(finding));
            continue;
        }
        let akin = Vec::from_iter(
            statics.iter_mut().flat_map(|each| each.extract_if(.., |other| is_akin(other))),
        );
        let mut members = std::mem::take(&mut finding.others);
        members.insert(0, finding);
        let happened = members.len();
        for mut whole in akin {
            let others = std::mem::take(&mut whole.others);
            for other in [whole].into_iter().chain(others) {
                match members[..happened].iter_mut().find(|own| shared_ends(own, &other) == 2) {
                    Some(own) => {
                        let provoked = own.provoked.take();
                        *own = Finding {
                            confidence: Confidence::Confirmed,
                            doubts: Vec::new(),
                            inputs: Vec::new(),
                            provoked,
                            ..other
                        };
                    }
                    None if other.confidence >= Confidence::Likely => members.push(other),
                    None => {}
                }
            }
        }
        let first = members.remove(0);
        merged.push(Finding { others: members, ..first });
    }
    merged
}
