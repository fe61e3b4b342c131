//! What the runs of one workload have shown so far: faults that have happened, and targets to try.

use std::collections::{HashMap, HashSet};

use canary_checkers::native::{Fault, Hold, Schedule};
use canary_models::Library;
use canary_predict::plan::{Planner, Round};
use canary_predict::{Rank, Spot, Target};
use canary_runtime::format::{self, KEY_FRAMES, Point};

use super::faults::{self, Faults};
use super::holds;
use super::symbols::Symbols;
use super::traces::Process;
use super::wake::Foreseen;

/// How many predictions that were not provoked become possible findings.
const MOST_PREDICTIONS: usize = 200;
/// A target that shows up only under some holds keeps them, if they are no more than this.
const LARGEST_CONTEXT: usize = 4;

#[derive(Default)]
pub struct Evidence {
    pub runs: usize,
    /// Those that had to be ended.
    pub endless_runs: usize,
    /// The numbers of those that have ended by themselves.
    pub whole_runs: Vec<usize>,
    pub faults: Faults,
    pub planner: Planner,
    pub targets: Vec<Target>,
    /// The process that each target is from. Those have no events any more.
    origins: Vec<usize>,
    processes: Vec<Process>,
    foreseen: Foreseen,
}

impl Evidence {
    /// `round` is what the run of the process has tried. Of targets that hold alike, the first of each better rank is kept.
    pub fn add_targets(
        &mut self,
        process: Process,
        mut targets: Vec<Target>,
        round: Option<&Round>,
    ) {
        self.foreseen.add(&process, &targets);
        targets.retain(|target| self.planner.is_new(target));
        let held = round
            .iter()
            .flat_map(|round| &round.targets)
            .flat_map(|&index| &self.targets[index].holds);
        let held: HashMap<u64, Spot> = held.map(|spot| (spot.key, *spot)).collect();
        let sites = if held.len() <= LARGEST_CONTEXT { &process.trace.sites[..] } else { &[] };
        let mut context = Vec::from_iter(
            sites
                .iter()
                .zip(0..)
                .filter_map(|(each, site)| Some(Spot { site, ..*held.get(&each.key)? })),
        );
        context.sort_by_key(|spot| spot.key);
        context.dedup_by_key(|spot| spot.key);
        for target in targets.iter_mut().filter(|target| {
            !matches!(target.rank, Rank::Delay | Rank::Repeat | Rank::Likely | Rank::Possible)
        }) {
            let is_own = |spot: &Spot| {
                target.holds.iter().chain(&target.leader).any(|own| own.key == spot.key)
            };
            let more = Vec::from_iter(context.iter().copied().filter(|spot| !is_own(spot)));
            target.holds.extend(more);
        }
        if !targets.is_empty() {
            let first = self.targets.len();
            self.targets.extend(targets);
            self.origins.resize(self.targets.len(), self.processes.len());
            self.processes.push(process);
            self.planner.add(&self.targets, first);
        }
    }

    /// Gives how many faults the process has had. `template` lacks only the holds.
    pub fn add_faults(
        &mut self,
        symbols: &mut Symbols,
        process: &Process,
        round: Option<&Round>,
        template: &Schedule,
    ) -> usize {
        let tried = round.map_or(&[][..], |round| &round.targets);
        let own = Vec::from_iter(faults::own_faults(process));
        let (mut numbers, mut fruitful) = (Vec::new(), Vec::new());
        for &fault in &own {
            let involved = Vec::from_iter(faults::deeds_of(fault).iter().map(|deed| deed.target));
            let hold = |symbols: &mut Symbols, point: &Point, site: u32| {
                let origin = &self.processes[self.origins[tried[point.target as usize - 1]]];
                let is_involved = involved.contains(&point.target);
                Hold { is_involved, ..holds::of_point(symbols, origin, site, point) }
            };
            let schedule = |symbols: &mut Symbols| {
                let points = round.iter().flat_map(|round| round.points.iter().zip(&round.sites));
                Schedule {
                    holds: points.map(|(point, &site)| hold(symbols, point, site)).collect(),
                    fault_holds: holds::at_fault(symbols, process, fault),
                    ..template.clone()
                }
            };
            let known = self.faults.count();
            let earlier = &own[..numbers.len()];
            let is_alike =
                |other: &&format::Fault| faults::is_fatal(fault.kind) && other.kind == fault.kind;
            let after = earlier.iter().position(is_alike).map(|at| numbers[at]);
            let race = self.foreseen.race_before(process, fault, earlier).map(|at| numbers[at]);
            let number = self.faults.add(symbols, self.runs, process, fault, after, schedule);
            self.faults.note_wake(number, self.foreseen.has(process, fault), race);

            numbers.push(number);
            let spent =
                involved.iter().filter_map(|&number| tried.get((number as usize).checked_sub(1)?));
            // Such a fault hides what comes after it.
            if faults::is_fatal(fault.kind) {
                spent.clone().for_each(|&target| self.planner.retire(target));
            }
            if number == known {
                fruitful.extend(spent);
            }
        }
        if !fruitful.is_empty() {
            let others = tried.iter().filter(|each| !fruitful.contains(each));
            self.planner.retry(&self.targets, others.copied());
        }
        own.len()
    }

    /// A line for each target of the round that has a fault in sight.
    pub fn describe(&self, symbols: &mut Symbols, round: &Round) -> Vec<String> {
        let describe = |&index: &usize| {
            let (target, process) = (&self.targets[index], &self.processes[self.origins[index]]);
            let places = target.holds.iter().map(|spot| {
                let stack = symbols.stack(process, spot.site, KEY_FRAMES as usize);
                let own = stack.iter().filter(|at| {
                    at.file.as_ref().is_some_and(|file| !Library::get().has_file(file))
                });
                let frames = own.take(2).map(|at| format!("{}:{}", at.function, at.line));
                format!(
                    "{} (thread {}, visit {} of {})",
                    Vec::from_iter(frames).join(" < "),
                    spot.thread,
                    spot.before + 1,
                    spot.visits
                )
            });
            format!(
                "  {:?}, for {} us: {}",
                target.rank,
                target.patience,
                Vec::from_iter(places).join("; ")
            )
        };
        round
            .targets
            .iter()
            .filter(|&&index| self.targets[index].rank < Rank::Swap)
            .map(describe)
            .collect()
    }

    pub fn predictions(&self, symbols: &mut Symbols) -> Vec<Fault> {
        let (mut seen, all) = (HashSet::new(), self.targets.iter().zip(&self.origins));
        let all = all.filter_map(|(target, &origin)| Some((target.prediction?, origin)));
        let new = all.filter(|(each, origin)| {
            seen.insert((*origin, each.fault, each.source.1, each.sink.1))
        });
        let describe = |(each, origin): (_, usize)| {
            faults::describe_prediction(symbols, &self.processes[origin], &each)
        };
        new.take(MOST_PREDICTIONS).map(describe).collect()
    }
}
