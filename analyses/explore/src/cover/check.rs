//! Checks the schedules by runs of the whole program. With the order fixed, only the inputs are left to search.
//!
//! The thesis checks each epoch from its symbolic state, and leaves it to a person to tell which faults can
//! happen (3.6.3). Here each run begins at `main`, so that a fault comes with its input.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use canary_solve::{Relation, Term};

use super::Plan;
use super::flips::{Flip, Flips, Values};
use super::follow::{Ending, Followed, Follower};
use super::set::Label;
use super::sites::Sites;
use super::tree::Node;
use crate::fault::{FaultKind, Identity, Site, Witness};
use crate::image::{Image, Point};
use crate::machine::{Decision, Inputs, Machine, Races, Setup, Tables};
use crate::paths::{Paths, is_hard};
use crate::schedule::Schedule;

/// The search ends after so many tries that have found no new schedule and no new way of a branch.
const PATIENCE: usize = 400;
/// One run gets this part of the budget at most.
const RUNS_IN_BUDGET: u64 = 20;
const MOST_DECISIONS: usize = 2000;
/// Small inputs are tried first, since they give short runs.
const SMALL_INPUTS: [i64; 2] = [8, 200];
/// How many inputs that do not fault are kept, to try other schedules on.
const SAMPLES: usize = 16;

pub struct Failure {
    pub values: Values,
    /// The steps of its run.
    pub labels: Vec<Label>,
}

#[derive(Default)]
pub struct Checked {
    pub failures: BTreeMap<usize, Failure>,
    /// Inputs whose runs have ended with no fault.
    pub samples: Vec<Values>,
    /// The last nodes of the schedules that some run has followed.
    pub followed: BTreeSet<usize>,
    pub has_departed: bool,
    pub has_race: bool,
    /// Whether the budget has ended the search.
    pub is_cut: bool,
    /// The first stack at which a run did what the executor cannot follow, the outermost first.
    pub unsupported: Vec<Site>,
}

pub struct Checker<'a, 'p> {
    image: &'a Image<'p>,
    plan: &'a Plan<'a>,
    tables: Tables,
    paths: Paths,
    points: BTreeSet<Point>,
    /// The faults that have been met under any schedules. [`Checked::failures`] has their indices.
    identities: Vec<Identity>,
    pub witnesses: Vec<Witness>,
    pub runs: usize,
    steps: u64,
}

struct Run {
    followed: Followed,
    /// Each with the node that it was made at.
    decisions: Vec<(Decision, usize)>,
    faults: Vec<usize>,
    has_race: bool,
}

impl<'a, 'p> Checker<'a, 'p> {
    pub fn new(image: &'a Image<'p>, plan: &'a Plan<'a>) -> Self {
        let (tables, paths, points) = Default::default();
        Self {
            image,
            plan,
            tables,
            paths,
            points,
            identities: Vec::new(),
            witnesses: Vec::new(),
            runs: 0,
            steps: 0,
        }
    }

    pub fn steps(&self) -> u64 {
        self.steps + self.paths.steps
    }

    /// A run in which accesses race is made again with those as points, so that the race can be replayed.
    fn run(&mut self, nodes: &[Node<'_>], sites: &mut Sites, values: &Values) -> Run {
        let (inputs, mut races) = (Inputs::Symbolic((**values).clone()), false);
        let last_step = self.plan.limits.steps / RUNS_IN_BUDGET;
        let most_steps = last_step + last_step / 4;
        loop {
            let setup = Setup {
                points: self.points.clone(),
                races: Races::All,
                is_enforced: true,
                ..Setup::default()
            };
            let mut machine =
                Machine::new(self.image, &setup, &inputs, &mut self.tables, None, most_steps);
            let most_threads = self.plan.most_threads();
            let followed =
                Follower { machine: &mut machine, sites, most_threads, last_step }.follow(nodes);
            self.runs += 1;
            self.steps += machine.state.steps + machine.effort + 100 * followed.labels.len() as u64;
            if !machine.state.racing.is_empty() && !std::mem::replace(&mut races, true) {
                self.points.append(&mut machine.state.racing);
                continue;
            }
            let mut faults = Vec::new();
            for fault in
                machine.state.faults.iter().filter(|fault| (self.plan.is_wanted)(fault.kind))
            {
                let identity = machine.identity(fault);
                if !self.identities.contains(&identity)
                    && let Some(witness) = Schedule::of(&machine, &setup, fault).witness(
                        self.image,
                        identity,
                        2 * most_steps,
                    )
                {
                    self.identities.push(identity);
                    self.witnesses.push(witness);
                }
                faults.extend(self.identities.iter().position(|known| *known == identity));
            }
            let is_race = |fault: &crate::fault::Fault| {
                fault.kind == FaultKind::DataRace
                    || (races && fault.kind == FaultKind::UseAfterFree)
            };
            let has_race = machine.state.faults.iter().any(is_race);
            // A run is a real one even if its inputs do not keep to such a decision.
            let (terms, mut followed) = (&machine.tables.symbols.terms, followed);
            let decisions =
                machine.state.decisions.iter().copied().zip(std::mem::take(&mut followed.nodes));
            let decisions = decisions
                .filter(|each| !is_hard(terms, each.0.term))
                .take(MOST_DECISIONS)
                .collect();
            return Run { followed, decisions, faults, has_race };
        }
    }

    /// How many of the inputs fault or do not get to their end.
    pub fn failures(&mut self, nodes: &[Node<'_>], sites: &mut Sites, inputs: &[Values]) -> usize {
        let witnesses = self.witnesses.len();
        let fails = |values: &&Values| {
            let run = self.run(nodes, sites, values);
            !run.faults.is_empty() || run.followed.ending != Ending::Over
        };
        let count = inputs.iter().filter(fails).count();
        // The faults of schedules that were only tried are not reported.
        self.witnesses.truncate(witnesses);
        self.identities.truncate(witnesses);
        count
    }

    /// `first` are the inputs to begin with.
    pub fn check(&mut self, nodes: &[Node<'_>], sites: &mut Sites, first: &[Values]) -> Checked {
        let (mut checked, mut flips) = (Checked::default(), Flips::default());
        let (mut given, mut idle) = (first.iter().cloned().chain([Values::default()]), 0);
        let (most_runs, most_steps) =
            (self.runs + self.plan.limits.runs, self.steps() + self.plan.limits.steps);
        while idle < PATIENCE {
            if self.runs >= most_runs || self.steps() >= most_steps {
                checked.is_cut = true;
                break;
            }
            idle += 1;
            let values = match given.next().ok_or_else(|| flips.next()) {
                Ok(values) => Some(values),
                Err(Some(flip)) => self.other_way(flip),
                Err(None) => break,
            };
            let Some(values) = values else { continue };
            let Run { followed, decisions, faults, has_race } = self.run(nodes, sites, &values);
            let known = checked.followed.len();
            checked.followed.extend(followed.leaves);
            checked.has_race |= has_race;
            checked.has_departed |= followed.ending == Ending::Departed;
            if flips.add(values.clone(), decisions, checked.followed.len() > known) {
                idle = 0;
            }
            let passes = faults.is_empty() && followed.ending == Ending::Over;
            if passes
                && (idle == 0 || checked.samples.is_empty())
                && checked.samples.len() < SAMPLES
            {
                checked.samples.push(values.clone());
            }
            for fault in faults {
                checked.failures.entry(fault).or_insert_with(|| Failure {
                    values: values.clone(),
                    labels: followed.labels.clone(),
                });
            }
        }
        Checked { unsupported: self.tables.unsupported_stack(), ..checked }
    }

    /// Inputs under which the last decision goes another way, and the others stand.
    fn other_way(&mut self, Flip { values, decisions, tried }: Flip<'_>) -> Option<Values> {
        let ((last, earlier), terms) = (decisions.split_last()?, &mut self.tables.symbols.terms);
        let any = self.paths.other_way(terms, earlier.to_vec(), last.term, tried).ok()??;
        let is_within = |most: i64, &(variable, value): &(Term, u64)| {
            (-1..=most).contains(&canary_solve::sign_extend(value, terms.bits(variable)))
        };
        let wide = Vec::from_iter(any.iter().filter(|each| terms.bits(each.0) > 8).copied());
        let limits = Vec::from_iter(
            SMALL_INPUTS.into_iter().filter(|&most| !wide.iter().all(|each| is_within(most, each))),
        );
        let small = limits.into_iter().find_map(|most| {
            let mut bounded = earlier.to_vec();
            for &(variable, _) in &wide {
                let (shifted, limit) = (
                    terms.add(variable, 1),
                    terms.constant(terms.bits(variable), most.cast_unsigned() + 2),
                );
                let condition = terms.compare(Relation::UnsignedLess, shifted, limit);
                bounded.push(Decision { term: condition, value: 1, ..*last });
            }
            self.paths.other_way(terms, bounded, last.term, tried).ok().flatten()
        });
        let mut values = (**values).clone();
        values.extend(small.unwrap_or(any));
        Some(Rc::new(values))
    }
}
