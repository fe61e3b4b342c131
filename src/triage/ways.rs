//! Tells whether a pair of today's code is one of the base, by the calls that lead to its two ends.
//!
//! Two bugs may share the lines of both ends:
//!
//! ```c
//! close_buffer(logs);    // frees it under the logger, as it has for years
//! close_buffer(net);     // and now also under the sender, whose join the change has removed
//! ```
//!
//! So pairs are the same only if their stacks go through the same unchanged lines. Changed lines are free to differ, which lets
//! code be renamed, formatted, moved, or put into a function of its own.

use std::collections::BTreeSet;

use canary_checkers::{Confidence, Finding, Frame, Step};

use super::Sources;
use super::changes::Place;

/// Two lines whose texts are this much alike are taken for one that was edited and moved.
const ALIKE: f64 = 0.6;

#[derive(Clone, PartialEq)]
struct End {
    place: Place,
    function: String,
    text: String,
    /// The unchanged lines among the calls that lead to it.
    calls: BTreeSet<Place>,
}

/// A pair of either version, in terms that hold for both.
#[derive(Clone, PartialEq)]
pub struct Way {
    rule: &'static str,
    pub confidence: Confidence,
    /// The source and the sink. A race or a deadlock also has them the other way round.
    orders: Vec<[End; 2]>,
}

impl End {
    fn is_at(&self, other: &Self) -> bool {
        match (&self.place, &other.place) {
            (Place::Kept(..), _) | (_, Place::Kept(..)) => self.place == other.place,
            _ => {
                self.place == other.place
                    || self.function == other.function
                    || strsim::normalized_levenshtein(&self.text, &other.text) >= ALIKE
            }
        }
    }
}

impl Way {
    pub fn new(pair: &Finding, sources: &Sources, place: impl Fn(&Frame) -> Place) -> Self {
        let end = |step: &Step| End {
            place: place(step.frame()),
            function: step.frame().function.clone(),
            text: sources.code(step.frame()),
            calls: step.stack[1..]
                .iter()
                .map(&place)
                .filter(|place| matches!(place, Place::Kept(..)))
                .collect(),
        };
        let (source, sink) = (end(pair.source()), end(pair.sink()));
        let reversed = (!pair.rule.is_of_flow()).then(|| [sink.clone(), source.clone()]);
        Self {
            rule: pair.rule.id,
            confidence: pair.confidence,
            orders: [[source, sink]].into_iter().chain(reversed).collect(),
        }
    }

    fn has(&self, other: &Self, test: impl Fn(&[End; 2], &[End; 2]) -> bool) -> bool {
        self.rule == other.rule
            && self.orders.iter().any(|own| other.orders.iter().any(|theirs| test(own, theirs)))
    }

    /// Whether the two are one bug. Its fault may be at another line of the same function, as in [`Finding::repeats`].
    pub fn is_same(&self, other: &Self) -> bool {
        self.has(other, |[source, sink], [old_source, old_sink]| {
            let is_repeat =
                matches!(source.place, Place::Kept(..)) && sink.function == old_sink.function;
            source.is_at(old_source)
                && (sink.is_at(old_sink) || is_repeat)
                && source.calls == old_source.calls
                && sink.calls == old_sink.calls
        })
    }

    /// Whether they have one end in common, under the same calls.
    pub fn shares_end(&self, other: &Self) -> bool {
        self.has(other, |[own, _], [theirs, _]| own.is_at(theirs) && own.calls == theirs.calls)
    }

    /// Whether they have the same source, and faults in one function, under whatever calls.
    pub fn is_akin(&self, other: &Self) -> bool {
        self.has(other, |[source, sink], [old_source, old_sink]| {
            source.is_at(old_source) && (sink.is_at(old_sink) || sink.function == old_sink.function)
        })
    }
}
