//! One root cause is one finding.
//!
//! A missing wait exposes every `free` of a destructor, so findings are grouped by the thread that
//! is left running and the function that tears down. Races are grouped by their field, and by the critical
//! section where one thread races with that on many fields. Those that a missing
//! join would mend are one more group. The other pairs are listed under the first.

use std::hash::BuildHasher;

use canary_flow::Instruction;
use canary_ir::SymbolId;
use canary_pointers::points_to::{AbstractThreadId, CloneId, Site};
use canary_slice::run::Fault;
use canary_threads::Analysis;
use rustc_hash::{FxBuildHasher, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::candidate::Candidate;
use crate::finding::Finding;
use crate::pattern::Field;
use crate::rules::{self, Rule};
use crate::setting::Setting;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Cause {
    /// The hash of its name.
    rule: u64,
    root: Root,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Root {
    /// What the thread that is left running runs, and the function that tears down. A global that is
    /// null from the start has none.
    Teardown(SymbolId, Option<SymbolId>),
    Topic([Field; 2]),
    /// The hash of where a critical section begins, and what the thread runs that races with it.
    Section(u64, SymbolId),
    /// The hash of what a fault of the executor's is about.
    Run(u64),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Found {
    pub cause: Cause,
    /// One that it shares with findings of other causes.
    pub wider: Option<Cause>,
    /// Whether another finding of its cause has led to it, and so is the one to stand for both.
    pub is_consequence: bool,
    pub finding: Finding,
}

impl Cause {
    fn of_root(rule: &Rule, root: Root) -> Self {
        Self { rule: FxBuildHasher.hash_one(rule.id), root }
    }

    /// Each end is an abstract thread and a stack. It may be the sink that tears down. `spawn` is the stack under
    /// which the source's thread has started the sink's, and is empty if another has done that.
    pub fn new(
        analysis: &Analysis<'_>,
        rule: &'static Rule,
        source: (AbstractThreadId, &[Site]),
        sink: (AbstractThreadId, &[Site]),
        spawn: &[Site],
    ) -> Self {
        let pointers = &analysis.pointers;
        let function = |clone| pointers.to.clones[clone].function;
        // Where no one function tears down, blame the one that has started the thread and not waited for it.
        let blamed = || {
            let shared = source.1.iter().zip(spawn).take_while(|(own, other)| own == other).count();
            let frames = if spawn.is_empty() { source.1.len() } else { shared + 1 };
            let mut clones = source.1.iter().map(|site| site.clone).take(frames);
            clones.rfind(|&at| pointers.is_own_code(at))
        };
        let (thread, teardown) =
            match (teardown(analysis, source.1, sink.0), teardown(analysis, sink.1, source.0)) {
                (None, Some(found)) => (source.0, Some(found)),
                (found, _) => (sink.0, found.or_else(blamed)),
            };
        Self::of_root(rule, Root::Teardown(function(pointers.task(thread)), teardown.map(function)))
    }

    /// The fields or the globals that a race, a deadlock or a misuse is about.
    pub fn of_topic(rule: &'static Rule, topic: [Field; 2]) -> Self {
        Self::of_root(rule, Root::Topic(topic))
    }

    pub fn of_section(rule: &'static Rule, lock: &[Instruction], other: SymbolId) -> Self {
        Self::of_root(rule, Root::Section(FxBuildHasher.hash_one(lock), other))
    }

    /// The entries of a thread that tears down, and of one that it has not waited for.
    pub fn of_missing_join(rule: &'static Rule, [owner, worker]: [SymbolId; 2]) -> Self {
        Self::of_root(rule, Root::Teardown(worker, Some(owner)))
    }

    pub fn of_run(rule: &'static Rule, topic: u64) -> Self {
        Self::of_root(rule, Root::Run(topic))
    }

    pub fn for_rule(self, rule: &'static Rule) -> Self {
        Self::of_root(rule, self.root)
    }

    pub fn of_candidate(setting: Setting<'_>, rule: &'static Rule, candidate: &Candidate) -> Self {
        let Candidate { source, sink, ref pattern, .. } = *candidate;
        if let Some(pattern) = pattern {
            return Self::of_topic(rule, pattern.topic);
        }
        let stack = source.event.map(|event| setting.stack(event)).unwrap_or_default();
        let (threads, events) = (&setting.unrolling.threads, &setting.unrolling.events);
        let own = source.thread(setting.unrolling);
        let spawn = threads[events[sink].thread].spawn.filter(|&spawn| events[spawn].thread == own);
        Self::new(
            setting.analysis,
            rule,
            (threads[own].abstract_thread, &stack),
            (setting.abstract_thread(sink), &setting.stack(sink)),
            &spawn.map(|spawn| setting.stack(spawn)).unwrap_or_default(),
        )
    }
}

/// The function of the stack that tears down what threads of that abstract thread use: the outermost that
/// joins them or frees what they were handed, and does not start them.
fn teardown(
    analysis: &Analysis<'_>,
    stack: &[Site],
    abstract_thread: AbstractThreadId,
) -> Option<CloneId> {
    let tears_down = |&clone: &CloneId| {
        let summary = analysis.summaries.of(clone);
        let frees = !summary.frees.is_disjoint(&analysis.summaries.handed[abstract_thread]);
        !summary.spawns.contains(abstract_thread)
            && (frees || summary.joins.contains(abstract_thread))
    };
    let clones = stack.iter().map(|site| site.clone);
    clones.filter(|&clone| analysis.pointers.is_own_code(clone)).find(tears_down)
}

/// Two threads that race to one fault give it twice, once in each order. A null that reaches one
/// line from several stores is one missing check. A source that also faults its own thread is one bug.
fn is_same_fault(one: &Finding, other: &Finding) -> bool {
    let (a, b) = (one.pair(), other.pair());
    let is_alike = (a.sink == b.sink && (one.rule.flow().is_some() || a.source == b.source))
        || lack_one_lock(one, other)
        || (one.rule.flow().is_some()
            && a.source == b.source
            && [one, other].into_iter().any(is_in_one_thread));
    one.rule == other.rule && (is_alike || (a.source == b.sink && a.sink == b.source))
}

fn is_in_one_thread(finding: &Finding) -> bool {
    finding.source().thread == finding.sink().thread
}

/// A race lies at the access that lacks the lock, so those at one line and under one call lack the same.
fn lack_one_lock(one: &Finding, other: &Finding) -> bool {
    let [ours, theirs] = [one, other].map(|each| {
        each.sink()
            .stack
            .first_chunk::<2>()
            .map(|frames| frames.each_ref().map(|at| (&at.file, at.line)))
    });
    one.rule == rules::of_slice(Fault::DataRace).0 && ours.is_some() && ours == theirs
}

/// Of each group, the first of the highest confidence stands for the rest. A pair may be in it once for each
/// way to it, since a comment may suppress only one of those.
pub fn group(mut found: Vec<Found>) -> Vec<Finding> {
    found.sort_by_key(|found| (std::cmp::Reverse(found.finding.confidence), found.is_consequence));
    let mut groups: Vec<(Vec<Cause>, Finding)> = Vec::new();
    for Found { cause, wider, finding, .. } in found {
        let is_same = |(causes, first): &(Vec<Cause>, Finding)| {
            causes.contains(&cause) || is_same_fault(first, &finding)
        };
        let is_akin = |(causes, _): &(Vec<Cause>, Finding)| {
            wider.is_some_and(|wider| causes.contains(&wider))
        };
        let own = [cause].into_iter().chain(wider);
        match groups.iter().position(is_same).or_else(|| groups.iter().position(is_akin)) {
            Some(index) => {
                let (causes, first) = &mut groups[index];
                causes.extend(own);
                first.others.extend((finding.confidence == first.confidence).then_some(finding));
            }
            None => groups.push((own.collect(), finding)),
        }
    }
    let tidy = |(_, mut finding): (Vec<Cause>, Finding)| {
        let mut seen = FxHashSet::default();
        let ways = |each: &Finding| {
            [each.source(), each.sink()].map(|end| Vec::from_iter(end.frames().cloned()))
        };
        finding = finding.keep(|each| seen.insert(ways(each))).expect("the first is new");
        finding.others.sort_by_key(Finding::pair);
        crate::advice::add_to(&mut finding);
        finding
    };
    groups.into_iter().map(tidy).collect()
}
