//! Explores the runs of one setup, depth first. Each run starts again from the first spawn.

use std::collections::BTreeSet;

use canary_solve::Term;
use rustc_hash::FxHashMap;

use super::Search;
use super::unfolding::{Configuration, Extension, Unfolding};
use crate::fault::{Cut, ThreadId};
use crate::hash_of;
use crate::image::Point;
use crate::machine::{Decision, Inputs, Machine, Setup, State};

const MOST_TURNS: usize = 20_000;
/// What a run and a turn count for against the budget of steps, besides their instructions.
const RUN_STEPS: u64 = 500;
const TURN_STEPS: u64 = 100;

/// Which orders of turns are tried.
#[derive(Clone, Copy)]
pub enum Orders<'a> {
    /// All, even those that differ only in the order of independent actions.
    Every,
    /// One for each partial order.
    Distinct,
    /// Only an action at one of these points changes places with another.
    At(&'a BTreeSet<Point>),
    /// One, which this number chooses.
    Sample(u64),
}

pub enum End {
    Exhausted,
    /// The setup lacks these points, at which accesses race.
    Racing(BTreeSet<Point>),
    /// The budget is spent, or the search has what it was for.
    Stopped,
}

struct Turn {
    thread: ThreadId,
    /// The threads whose turn here would repeat a run: the paper's set of disabled events.
    asleep: Vec<ThreadId>,
    /// For each alternative that is still to be run, the threads that lead into it.
    guides: Vec<Vec<ThreadId>>,
}

struct Branch {
    decision: Decision,
    tried: Vec<u64>,
    /// How many turns had begun.
    turns: usize,
}

#[derive(Default)]
struct Tree<'p> {
    turns: Vec<Turn>,
    branches: Vec<Branch>,
    /// The turns before this are as in the last run, and so are their conflicts.
    first_new: usize,
    guide: Vec<ThreadId>,
    values: FxHashMap<Term, u64>,
    unfolding: Unfolding,
    /// The state after the first turn, if that has read no input.
    standby: Option<State<'p>>,
}

impl<'p> Search<'_, 'p> {
    pub(super) fn explore_tree(&mut self, setup: &Setup, orders: Orders<'_>) -> End {
        let mut tree = Tree::default();
        let end = loop {
            if !self.has_budget() {
                break End::Stopped;
            }
            let racing = self.run(&mut tree, setup, orders);
            if !racing.is_empty() {
                break End::Racing(racing);
            }
            if matches!(orders, Orders::Sample(_)) || !self.backtrack(&mut tree) {
                break End::Exhausted;
            }
        };
        self.found.cutoffs += tree.unfolding.cutoffs();
        end
    }

    fn run(&mut self, tree: &mut Tree<'p>, setup: &Setup, orders: Orders<'_>) -> BTreeSet<Point> {
        let inputs = Inputs::Symbolic(std::mem::take(&mut tree.values));
        let (mut tables, skipped) = (
            std::mem::take(&mut self.tables),
            tree.standby.as_ref().map_or(0, |state| state.steps),
        );
        let most_steps = skipped + self.limits.steps.saturating_sub(self.steps());
        let mut machine =
            Machine::new(self.image, setup, &inputs, &mut tables, tree.standby.clone(), most_steps);
        self.found.steps += tree.run(&mut machine, orders);
        self.found.runs += 1;
        self.found.steps += machine.state.steps - skipped
            + machine.effort
            + RUN_STEPS
            + TURN_STEPS * machine.state.turn_count as u64;
        let racing = std::mem::take(&mut machine.state.racing);
        self.collect(&machine, setup, &racing);
        self.tables = tables;
        if let Inputs::Symbolic(values) = inputs {
            tree.values = values;
        }
        racing
    }

    /// Goes back to the last place with a way that has not been tried.
    fn backtrack(&mut self, tree: &mut Tree<'_>) -> bool {
        loop {
            if let Some(branch) = tree.branches.pop_if(|branch| branch.turns >= tree.turns.len()) {
                if let Some(values) = self.other_way(&tree.branches, &branch) {
                    tree.values.extend(values);
                    tree.branches.push(branch);
                    (tree.first_new, tree.guide) = (tree.turns.len().saturating_sub(1), Vec::new());
                    return true;
                }
                continue;
            }
            let Some(turn) = tree.turns.last_mut() else { return false };
            let Some(mut guide) = turn.guides.pop() else {
                tree.turns.pop();
                continue;
            };
            guide.reverse();
            turn.asleep.push(turn.thread);
            turn.thread = guide.pop().unwrap_or(turn.thread);
            (tree.first_new, tree.guide) = (tree.turns.len() - 1, guide);
            return true;
        }
    }

    fn other_way(&mut self, earlier: &[Branch], branch: &Branch) -> Option<Vec<(Term, u64)>> {
        let (Decision { term, tries, .. }, terms) =
            (branch.decision, &mut self.tables.symbols.terms);
        let is_spent = branch.tried.len() >= tries.into();
        if is_spent
            && (tries == 1 || terms.bits(term) == 1 || self.tables.cuts.contains(&Cut::Values))
        {
            return None;
        }
        if self.found.steps + self.paths.steps >= self.limits.steps {
            self.tables.cuts.insert(Cut::Steps);
            return None;
        }
        let earlier = earlier.iter().map(|branch| branch.decision).collect();
        let answer = self.paths.other_way(terms, earlier, term, &branch.tried);
        let answer = answer.and_then(|values| {
            if is_spent && values.is_some() { Err(Cut::Values) } else { Ok(values) }
        });
        answer.unwrap_or_else(|cut| {
            self.tables.cuts.insert(cut);
            None
        })
    }
}

impl<'p> Tree<'p> {
    /// Gives the effort of its bookkeeping, in steps.
    fn run(&mut self, machine: &mut Machine<'_, 'p>, orders: Orders<'_>) -> u64 {
        let (mut configuration, mut asleep, mut decided) =
            (Configuration::default(), Vec::new(), 0);
        self.note_decisions(machine, &mut decided);
        if self.standby.is_some() {
            configuration.push(Extension::first(), Some(0), &mut self.unfolding);
        }
        while let Some(thread) = self.choose(machine, &configuration, &mut asleep, orders) {
            let index = configuration.events.len();
            let Some(extension) = configuration.extension(machine, thread) else { break };
            if index >= self.first_new {
                self.plan(&configuration, &extension, orders);
            }
            let is_independent = |other: &ThreadId| {
                machine.pending(*other).is_some_and(|own| !own.depends_on(extension.action()))
            };
            asleep = self.turns[index].asleep.iter().copied().filter(is_independent).collect();
            asleep.retain(|_| !matches!(orders, Orders::Every));
            machine.advance(thread);
            // Nothing is hashed before there are threads.
            let is_first =
                index == 0 && machine.state.symbolic_inputs == 0 && machine.thread_ids().len() == 1;
            let fingerprint = if is_first { 0 } else { machine.fingerprint(thread) };
            configuration.push(
                extension,
                (is_first || machine.thread_ids().len() > 1).then_some(fingerprint),
                &mut self.unfolding,
            );
            self.note_decisions(machine, &mut decided);
            if is_first && machine.state.faults.is_empty() {
                self.standby = Some(machine.state.clone());
            }
        }
        self.turns.truncate(configuration.events.len());
        self.branches.truncate(decided);
        for thread in machine.thread_ids() {
            let is_stuck = !machine.is_enabled(thread) || configuration.is_cut_off(machine, thread);
            if let Some(extension) = configuration.extension(machine, thread)
                && is_stuck
            {
                self.plan(&configuration, &extension, orders);
            }
        }
        machine.find_deadlock();
        configuration.effort.get()
    }

    /// The thread of the last run, or of the guide, or else the one that has just run.
    fn choose(
        &mut self,
        machine: &mut Machine<'_, '_>,
        configuration: &Configuration,
        asleep: &mut Vec<ThreadId>,
        orders: Orders<'_>,
    ) -> Option<ThreadId> {
        let index = configuration.events.len();
        if index >= MOST_TURNS || machine.is_out_of_steps() {
            machine.tables.cuts.insert(if index >= MOST_TURNS { Cut::Turns } else { Cut::Steps });
            return None;
        }
        let can_run = |thread: &ThreadId| {
            machine.is_enabled(*thread) && !configuration.is_cut_off(machine, *thread)
        };
        if let Some(turn) = self.turns.get(index) {
            return Some(turn.thread).filter(|&thread| machine.is_enabled(thread));
        }
        let (count, last) = (
            machine.thread_ids().len(),
            configuration.events.last().map_or(0, |event| event.thread),
        );
        let goes_on =
            machine.pending(last).is_some_and(|action| action.point.is_some() && !action.gives_way);
        let in_turn = (0..count).map(|step| (last + step + usize::from(!goes_on)) % count);
        let ready =
            Vec::from_iter(in_turn.filter(|thread| can_run(thread) && !asleep.contains(thread)));
        let guided = self.guide.pop().filter(|thread| ready.contains(thread));
        if guided.is_none() {
            self.guide.clear();
        }
        let sampled = match orders {
            Orders::Sample(seed) => sample(seed, index, &ready),
            _ => None,
        };
        let thread = guided.or(sampled).or(ready.first().copied())?;
        let others =
            ready.iter().filter(|&&other| other != thread && matches!(orders, Orders::Every));
        self.turns.push(Turn {
            thread,
            asleep: std::mem::take(asleep),
            guides: others.map(|&other| vec![other]).collect(),
        });
        Some(thread)
    }

    /// An alternative is needless if a run that is made anyway can have its extension.
    fn plan(&mut self, configuration: &Configuration, extension: &Extension, orders: Orders<'_>) {
        if matches!(orders, Orders::Every | Orders::Sample(_)) {
            return;
        }
        for alternative in configuration.alternatives(extension) {
            let actions = [extension.action(), &configuration.events[alternative.before].action];
            if let Orders::At(points) = orders
                && !actions
                    .iter()
                    .any(|action| action.point.is_some_and(|point| points.contains(&point)))
            {
                continue;
            }
            let turn = &mut self.turns[alternative.before];
            let mut covered = turn.asleep.iter().chain(turn.guides.iter().map(|guide| &guide[0]));
            if !covered.any(|thread| alternative.initials.contains(thread))
                && alternative.guide[0] != turn.thread
            {
                turn.guides.push(alternative.guide);
            }
        }
    }

    fn note_decisions(&mut self, machine: &mut Machine<'_, '_>, decided: &mut usize) {
        let turns = machine.state.turn_count;
        for decision in std::mem::take(&mut machine.state.decisions) {
            match self.branches.get_mut(*decided) {
                Some(branch) if branch.decision.term == decision.term => {
                    branch.tried.push(decision.value);
                    branch.tried.dedup();
                    branch.decision.value = decision.value;
                    // The solver has given a value that was tried, so its terms and the run disagree.
                    if branch.tried[..branch.tried.len() - 1].contains(&decision.value) {
                        branch.decision.tries = 1;
                    }
                }
                _ => {
                    self.branches.truncate(*decided);
                    self.branches.push(Branch { decision, tried: vec![decision.value], turns });
                }
            }
            *decided += 1;
        }
    }
}

/// Some samples switch at every turn, and others at one in 4, 16 or 64.
fn sample(seed: u64, turn: usize, ready: &[ThreadId]) -> Option<ThreadId> {
    let number = hash_of([seed, turn as u64]);
    let switches = number.is_multiple_of(1 << (2 * (seed % 4)));
    (switches && !ready.is_empty()).then(|| ready[(number >> 32) as usize % ready.len()])
}
