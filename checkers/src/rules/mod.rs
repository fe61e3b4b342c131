//! The rules. Each names its sources, its sinks, and what to tell the user.

use canary_explore::FaultKind;
use canary_slice::run::{Fault, Wanted, Watched};
use canary_slice::unrolling::{Address, EventKind, Mark, Region, Unrolling};
use canary_solve::{Arms, Term};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::candidate::Candidate;
use crate::candidate::{Source, Subject};
use crate::locks::Locks;
use crate::story::Describe;

/// Declares a rule whose doc comment is also its documentation for users. The first paragraph is
/// the summary, and the second says why it matters.
macro_rules! rule {
    ($(#[doc = $line:literal])* $name:ident { $($field:ident: $value:expr,)* }) => {
        $(#[doc = $line])*
        pub static $name: super::Rule = super::Rule { lines: &[$($line),*], $($field: $value,)* };
    };
}

mod assertion_failure;
mod data_race;
mod deadlock;
mod double_free;
mod null_dereference;
mod out_of_bounds;
mod sync_misuse;
mod taint_flow;
mod uninitialized_pointer;
mod use_after_free;
mod use_after_scope;

pub static ALL: [&Rule; 11] = [
    &use_after_free::USE_AFTER_FREE,
    &double_free::DOUBLE_FREE,
    &null_dereference::NULL_DEREFERENCE,
    &uninitialized_pointer::UNINITIALIZED_POINTER,
    &use_after_scope::USE_AFTER_SCOPE,
    &taint_flow::TAINT_FLOW,
    &data_race::DATA_RACE,
    &deadlock::DEADLOCK,
    &sync_misuse::SYNC_MISUSE,
    &out_of_bounds::OUT_OF_BOUNDS,
    &assertion_failure::ASSERTION_FAILURE,
];

#[derive(Debug)]
pub struct Rule {
    pub id: &'static str,
    /// Its number in the Common Weakness Enumeration.
    pub cwe: u32,
    /// How much harm it usually does, on the scale of CVSS from 0 to 10. From 7 it is high.
    pub severity: f32,
    /// How rarely its findings are false, in the words of GitHub's code scanning.
    pub precision: &'static str,
    pub is_default: bool,
    lines: &'static [&'static str],
    pub(crate) search: Search,
}

#[derive(Debug)]
pub(crate) enum Search {
    Flow(Flow),
    /// For faults that lie in how events of threads meet.
    EventPattern {
        candidates: fn(&Locks<'_>) -> Vec<Candidate>,
        /// Whether safe Rust, and a program of one thread, can have it.
        is_universal: bool,
    },
    /// For faults that only the executor finds.
    Run(Describe),
}

/// For faults in which a value flows from a source to a sink.
#[derive(Debug)]
pub(crate) struct Flow {
    pub fault: Fault,
    pub sources: fn(&Unrolling) -> Vec<Source>,
    pub sinks: fn(&Unrolling, &EventKind) -> Vec<(Term, Subject)>,
    pub describe: Describe,
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.id.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for &'static Rule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let id = String::deserialize(deserializer)?;
        Rule::find(&id).ok_or_else(|| serde::de::Error::custom(format!("`{id}` is no rule")))
    }
}

impl Rule {
    pub fn find(id: &str) -> Option<&'static Self> {
        ALL.into_iter().find(|rule| rule.id == id)
    }

    pub(crate) fn follows_taint(&self) -> bool {
        self.flow().is_some_and(|flow| flow.fault == Fault::TaintFlow)
    }

    /// Whether it is about a value that goes from a source to a sink.
    pub fn is_of_flow(&self) -> bool {
        self.flow().is_some()
    }

    pub(crate) fn flow(&self) -> Option<&Flow> {
        if let Search::Flow(flow) = &self.search { Some(flow) } else { None }
    }

    /// Whether the executor knows its faults.
    pub fn can_be_run(&self) -> bool {
        !self.follows_taint()
    }

    /// Whether it needs no run of the executor.
    pub fn is_static(&self) -> bool {
        !matches!(self.search, Search::Run(_))
    }

    pub(crate) fn is_universal(&self) -> bool {
        matches!(self.search, Search::EventPattern { is_universal: true, .. })
    }

    /// In Markdown.
    pub fn documentation(&self) -> String {
        self.lines.iter().flat_map(|line| [line.strip_prefix(' ').unwrap_or(line), "\n"]).collect()
    }

    fn paragraph(&self, index: usize) -> String {
        self.documentation().split("\n\n").nth(index).unwrap_or_default().replace('\n', " ")
    }

    pub fn summary(&self) -> String {
        self.paragraph(0)
    }

    pub fn reason(&self) -> String {
        self.paragraph(1)
    }
}

/// The rule of a fault that the executor has met, and the words for it.
pub(crate) fn of_fault(kind: FaultKind) -> (&'static Rule, Describe) {
    let rule = match kind {
        FaultKind::DataRace => return (&data_race::DATA_RACE, data_race::describe),
        FaultKind::Deadlock => return (&deadlock::DEADLOCK, deadlock::stuck),
        FaultKind::Misuse(misuse) => {
            return (&sync_misuse::SYNC_MISUSE, sync_misuse::words_for(misuse));
        }
        FaultKind::UseAfterFree => &use_after_free::USE_AFTER_FREE,
        FaultKind::DoubleFree => &double_free::DOUBLE_FREE,
        FaultKind::NullDereference => &null_dereference::NULL_DEREFERENCE,
        FaultKind::UninitializedPointer => &uninitialized_pointer::UNINITIALIZED_POINTER,
        FaultKind::UseAfterScope => &use_after_scope::USE_AFTER_SCOPE,
        FaultKind::OutOfBounds => &out_of_bounds::OUT_OF_BOUNDS,
        FaultKind::AssertionFailure => &assertion_failure::ASSERTION_FAILURE,
    };
    match rule.search {
        Search::Flow(Flow { describe, .. }) | Search::Run(describe) => (rule, describe),
        Search::EventPattern { .. } => unreachable!("those have their own words, above"),
    }
}

/// The rule of a fault that the run of a slice has met, and the words for it.
pub(crate) fn of_slice(fault: Fault) -> (&'static Rule, Describe) {
    match fault {
        Fault::DataRace => of_fault(FaultKind::DataRace),
        Fault::Deadlock(stall) => (&deadlock::DEADLOCK, deadlock::words_for(stall)),
        Fault::Misuse(misuse) => of_fault(FaultKind::Misuse(misuse)),
        _ => {
            let mut flows = ALL.into_iter().filter_map(|rule| Some((rule, rule.flow()?)));
            let (rule, flow) = flows.find(|each| each.1.fault == fault).expect("each has a rule");
            (rule, flow.describe)
        }
    }
}

/// What the runs of slices are to look for.
pub(crate) fn wanted_by(rules: &[&Rule]) -> Wanted {
    let hazards = Watched {
        races: rules.contains(&&data_race::DATA_RACE),
        deadlocks: rules.contains(&&deadlock::DEADLOCK),
        misuse: rules.contains(&&sync_misuse::SYNC_MISUSE),
    };
    Wanted { flows: rules.iter().any(|rule| rule.flow().is_some()), hazards }
}

fn objects(unrolling: &Unrolling, arms: &Arms) -> Vec<(Term, Subject)> {
    let object = |&(when, leaf): &(Term, Term)| {
        Some((when, Subject::Object(unrolling.regions.address(&unrolling.terms, leaf)?.region)))
    };
    arms.iter().filter_map(object).collect()
}

fn objects_used(unrolling: &Unrolling, event: &EventKind) -> Vec<(Term, Subject)> {
    if let EventKind::Access { arms, .. } = event { objects(unrolling, arms) } else { Vec::new() }
}

fn objects_freed(unrolling: &Unrolling, event: &EventKind) -> Vec<(Term, Subject)> {
    let EventKind::Free { arms, .. } = event else { return Vec::new() };
    let can_be_freed = |address: Address| {
        matches!(unrolling.regions.get(address.region), Region::Heap(..) | Region::Unknown(_))
    };
    let mut arms = arms.clone();
    arms.retain(|arm| unrolling.regions.address(&unrolling.terms, arm.1).is_some_and(can_be_freed));
    objects(unrolling, &arms)
}

fn frees(unrolling: &Unrolling) -> Vec<Source> {
    let sources = unrolling.events.iter().flat_map(|(id, event)| {
        objects_freed(unrolling, &event.kind).into_iter().map(move |(when, subject)| Source {
            subject,
            event: Some(id),
            when,
        })
    });
    sources.collect()
}

fn marked(unrolling: &Unrolling, arms: &Arms) -> Vec<(Term, Subject)> {
    arms.iter()
        .filter_map(|&(when, leaf)| Some((when, Subject::Pointer(unrolling.terms.mark(leaf)?))))
        .collect()
}

/// The pointers with those marks, each at the event that stored it or made its memory.
fn bad_pointers(unrolling: &Unrolling, is_meant: fn(Mark) -> bool) -> Vec<Source> {
    let source = |(label, mark): (u32, Mark)| {
        let event = match (mark, unrolling.regions.get(mark.address()?.region)) {
            (Mark::Stored(..), _) => Some(*unrolling.births.get(&label)?),
            (_, Region::Symbol(_) | Region::ThreadLocal(..)) => None,
            _ => Some(*unrolling.allocations.get(&mark.address()?.region)?),
        };
        Some(Source { subject: Subject::Pointer(label), event, when: Term::TRUE })
    };
    unrolling.regions.marks().filter(|&(_, mark)| is_meant(mark)).filter_map(source).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_rule_says_what_why_and_how_to_fix_it() {
        for rule in super::ALL {
            let text = rule.documentation();
            assert!(rule.summary().ends_with('.') && rule.reason().ends_with('.'), "{}", rule.id);
            assert!(text.contains("## Example") && text.contains("## Remedy"), "{}", rule.id);
        }
    }
}
