//! Leaves out the pairs of source and sink that a comment covers.

use std::path::Path;

use canary_checkers::{Finding, Frame, Step};

use super::Policy;
use crate::comments::{self, Suppression};
use crate::paths;
use crate::results::Results;

struct Comment<'a> {
    file: &'a str,
    suppression: Suppression,
}

impl Comment<'_> {
    fn is_at(&self, frame: &Frame) -> bool {
        frame.line == self.suppression.target && frame.file.as_deref() == Some(self.file)
    }

    /// Whether it is at any frame of the stack of either end.
    fn covers(&self, pair: &Finding) -> bool {
        let mut frames = [pair.source(), pair.sink()].into_iter().flat_map(Step::frames);
        self.suppression.rule == Ok(pair.rule) && frames.any(|frame| self.is_at(frame))
    }

    /// A comment at a fault need not be repeated at each later line of its function that has the same one.
    fn covers_as_repeat(&self, pair: &Finding, covered: &Finding) -> bool {
        let is_moved = |end: &Step| {
            let is_commented =
                end.wrappers.iter().chain([end.frame()]).any(|frame| self.is_at(frame));
            is_commented
                && [pair.source(), pair.sink()].iter().all(|own| own.frame() != end.frame())
        };
        self.covers(covered)
            && pair.repeats(covered)
            && [covered.source(), covered.sink()].into_iter().any(is_moved)
    }
}

/// Gives what is wrong with any comment.
pub fn apply(findings: &mut Vec<Finding>, results: &Results, policy: &Policy<'_>) -> Vec<String> {
    let in_file = |file| {
        comments::read(Path::new(file))
            .into_iter()
            .map(move |suppression| Comment { file, suppression })
    };
    let all = Vec::from_iter(
        results.own_files.union(&results.other_files).map(String::as_str).flat_map(in_file),
    );
    let pairs = findings.iter().flat_map(Finding::members);
    let covered =
        Vec::from_iter(pairs.filter(|pair| all.iter().any(|each| each.covers(pair))).cloned());
    let complaint = |each: &Comment<'_>| {
        let place =
            format!("{}:{}", paths::for_display(Path::new(each.file)), each.suppression.line);
        match &each.suppression.rule {
            _ if results.is_dependency(each.file) || policy.excluded.has(Path::new(each.file)) => {
                None
            }
            Err(why) => Some(format!("{place}: the suppression has no effect: {why}")),
            Ok(rule)
                if !policy.rules.contains(rule)
                    || policy.is_partial
                    || results.all_errors().next().is_some() =>
            {
                None
            }
            Ok(_) if covered.iter().any(|pair| each.covers(pair)) => None,
            Ok(rule) => Some(format!("{place}: the suppression of {} is unused", rule.id)),
        }
    };
    let warnings = all.iter().filter_map(complaint).collect();
    let is_covered = |pair: &Finding| {
        all.iter().any(|each| {
            each.covers(pair) || covered.iter().any(|other| each.covers_as_repeat(pair, other))
        })
    };
    super::sift(findings, |finding| finding.keep(|pair| !is_covered(pair)));
    warnings
}
