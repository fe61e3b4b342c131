//! Input-covering schedules: a few orders of a program's synchronisation, of which one fits each input.
//!
//! This is chapter 3 of Bergan, "Avoiding State-Space Explosion in Multithreaded Programs with Input-Covering
//! Schedules and Symbolic Execution" (2014), whose sections the comments name.
//!
//! ```c
//! void *worker(void *) { if (x == 0) { lock(&a); unlock(&a); } else { lock(&b); unlock(&b); } }
//! ```
//!
//! Five such threads have 240 schedules, and two of them do for all inputs: one for `x == 0`, and one for the rest.
//!
//! 1. `relevance` finds the slice of the program that its synchronisation depends on.
//! 2. `epoch` follows every path of that slice under one fair order of the threads, which `turns` chooses.
//!    Paths with the same steps are one schedule, and its constraint is the union of their conditions.
//! 3. `epochs` does so for each epoch, from a symbolic state that stands for all that arrive there.
//! 4. `check` runs the whole program along the schedules. If a run faults, one of its steps is postponed until no
//!    other thread can go on, and all begins again.
//!
//! It departs from the thesis in these ways. The slice is static. Loops with no events are abstracted without
//! help. Epochs are not barriers in a native run, and start where loops are met and not at markers placed
//! beforehand. Each step happens before the next, which is the coarsest of the orders of 3.4.1.5. Atomic accesses are events.

mod check;
mod constraints;
mod epoch;
mod epochs;
mod flips;
mod follow;
mod set;
mod sites;
mod symmetry;
mod tree;
mod turns;

use std::collections::BTreeSet;

use canary_pointers::pointers::Pointers;
use check::{Checked, Checker};
use flips::Values;
use set::Label;
pub use set::{Call, End, Epoch, MOST_THREADS, Schedule, Set, Step};
use sites::Sites;
pub use tree::{Node, nodes};

use crate::Limits;
use crate::fault::{Cut, FaultKind, Site, Witness};
use crate::image::Image;
use crate::machine::sliced::Sliced;
use crate::machine::{Inputs, Machine, Setup, Tables};
use crate::relevance::Relevance;

/// The most steps that are postponed, and how many are tried for each.
const MOST_POSTPONED: usize = 6;
const MOST_TRIES: usize = 32;
/// Finding the schedules gets so many times the steps of checking them, since a set is of little use until it is whole.
const FINDING_BUDGETS: u64 = 16;
/// The steps of one thread between two events, past which it is taken to go on for ever.
const LONGEST_STRETCH: u64 = 2_000_000;

pub struct Plan<'a> {
    /// The most threads at once, besides the main one.
    pub threads: usize,
    /// Checking the schedules has these, and so has replacing one.
    pub limits: Limits,
    pub is_wanted: &'a dyn Fn(FaultKind) -> bool,
}

impl Plan<'_> {
    fn most_threads(&self) -> usize {
        (self.threads + 1).min(MOST_THREADS)
    }
}

#[derive(Default)]
pub struct Covering {
    pub set: Set,
    /// Empty if the set is complete.
    pub cuts: BTreeSet<Cut>,
    /// The first stack at which a thread does what cannot be followed, the outermost first.
    pub unsupported: Vec<Site>,
    /// Whether some inputs start more threads than the bound, and so have no schedule.
    pub passes_bound: bool,
    /// Each with whether the set still has its fault.
    pub witnesses: Vec<(Witness, bool)>,
    /// How many of the schedules a run from the start has followed to the end, and how many that end in a deadlock none has.
    pub followed: usize,
    pub unreached_deadlocks: usize,
    pub is_check_cut: bool,
    /// Where one of those runs first did what the executor cannot follow.
    pub unchecked: Vec<Site>,
    pub runs: usize,
    pub steps: u64,
}

struct Coverer<'a, 'p> {
    image: &'a Image<'p>,
    relevance: Relevance<'p>,
    plan: &'a Plan<'a>,
    sites: Sites,
    checker: Checker<'a, 'p>,
    postponed: Vec<Label>,
    steps: u64,
}

pub fn cover<'p>(image: &Image<'p>, pointers: &'p Pointers<'p>, plan: &Plan<'_>) -> Covering {
    let (relevance, checker) = (Relevance::new(pointers), Checker::new(image, plan));
    let mut coverer = Coverer {
        image,
        relevance,
        plan,
        sites: Sites::default(),
        checker,
        postponed: Vec::new(),
        steps: 0,
    };
    let mut covering = coverer.enumerate();
    let mut checked = coverer.check(&covering.set, &[]);
    while let Some(better) = coverer.replace(&covering, &checked) {
        let failed =
            Vec::from_iter(checked.failures.values().map(|failure| failure.values.clone()));
        checked = coverer.check(&better.set, &failed);
        covering = better;
    }
    covering.cuts.extend(checked.has_race.then_some(Cut::Race));
    covering
        .cuts
        .extend((checked.has_departed && covering.cuts.is_empty()).then_some(Cut::Departure));
    covering.cuts.extend(image.code.has_channels.then_some(Cut::Channels));
    let is_deadlock = |node: &&Node<'_>| node.end == Some(&End::Deadlock {});
    let reached = {
        let nodes = tree_of(&covering.set);
        checked.followed.iter().map(|&at| &nodes[at]).filter(is_deadlock).count()
    };
    let steps = coverer.steps + coverer.checker.steps();
    let witnesses = coverer.checker.witnesses.into_iter().enumerate();
    Covering {
        witnesses: witnesses
            .map(|(index, witness)| (witness, checked.failures.contains_key(&index)))
            .collect(),
        followed: checked.followed.len(),
        unreached_deadlocks: covering.set.deadlocks() - reached,
        is_check_cut: checked.is_cut,
        unchecked: checked.unsupported,
        runs: coverer.checker.runs,
        steps,
        ..covering
    }
}

fn tree_of(set: &Set) -> Vec<Node<'_>> {
    nodes(set).expect("the search has made a tree")
}

impl Coverer<'_, '_> {
    fn enumerate(&mut self) -> Covering {
        let (setup, inputs, mut tables) =
            (Setup::default(), Inputs::Fixed(Default::default()), Tables::default());
        let machine = Machine::new(self.image, &setup, &inputs, &mut tables, None, LONGEST_STRETCH);
        let (sliced, first) = Sliced::new(machine, &self.relevance, self.plan.most_threads());
        let mut search = epoch::Search {
            sliced,
            sites: &mut self.sites,
            postponed: &self.postponed,
            most_threads: self.plan.most_threads(),
            most_steps: self.plan.limits.steps.saturating_mul(FINDING_BUDGETS),
            keys: Default::default(),
            symmetry: Default::default(),
            passes_bound: false,
        };
        let set = epochs::enumerate(&mut search, &first);
        self.steps += search.sliced.steps();
        let passes_bound = search.passes_bound;
        let unsupported = tables.unsupported_stack();
        Covering { set, cuts: tables.cuts, unsupported, passes_bound, ..Covering::default() }
    }

    fn check(&mut self, set: &Set, first: &[Values]) -> Checked {
        self.checker.check(&tree_of(set), &mut self.sites, first)
    }

    /// Schedules with one more step postponed, under which fewer of the known inputs fault. Where no run
    /// gets to its end, there are only the deadlocks of the schedules to go by.
    fn replace(&mut self, old: &Covering, checked: &Checked) -> Option<Covering> {
        let is_blind = checked.failures.is_empty() && checked.samples.is_empty();
        let deadlocks =
            old.set.schedules().filter(|schedule| is_blind && schedule.end == End::Deadlock {});
        let mut labels = Vec::from_iter(
            checked.failures.values().flat_map(|failure| failure.labels.iter().rev().copied()),
        );
        labels.extend(deadlocks.flat_map(|schedule| schedule.steps.iter().rev().map(Step::label)));
        let mut seen = BTreeSet::from_iter(self.postponed.iter().copied());
        labels.retain(|&label| can_be_postponed(label) && seen.insert(label));
        if checked.has_race || self.postponed.len() == MOST_POSTPONED {
            return None;
        }
        let failed = checked.failures.values().map(|failure| &failure.values);
        let inputs = Vec::from_iter(failed.chain(&checked.samples).cloned());
        let last_step = self.steps + self.plan.limits.steps;
        for label in labels.into_iter().take(MOST_TRIES) {
            self.postponed.push(label);
            let new = self.enumerate();
            let is_better = match is_blind {
                true => new.set.deadlocks() == 0,
                false => {
                    self.checker.failures(&tree_of(&new.set), &mut self.sites, &inputs)
                        < checked.failures.len()
                }
            };
            if is_better && new.cuts.is_subset(&old.cuts) {
                return Some(new);
            }
            self.postponed.pop();
            if self.steps >= last_step {
                break;
            }
        }
        None
    }
}

/// To put off the end of a critical section lets no other thread into it.
fn can_be_postponed((operation, _): Label) -> bool {
    use canary_models::Operation::*;
    !matches!(operation, Unlock | Wait | TimedWait | Poll)
}
