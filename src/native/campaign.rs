//! The runs of one workload: record it, predict, and provoke.
//!
//! The first three runs are recorded. One is as it comes, in one each new thread runs first, and in one
//! the thread that has started it does. The others each try some targets, until the budget is spent.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use canary_checkers::Finding;
use canary_checkers::native::{Fault, Hold, Schedule, Task, rule_of};
use canary_predict::plan::{Planner, Round};
use canary_predict::{Target, predict};
use canary_runtime::format::*;

use super::faults::{self, Faults};
use super::launch::{Ending, Job, Launch, Launcher, Run};
use super::statics::Statics;
use super::symbols::Symbols;
use super::traces::Process;
use crate::cli::RunFlags;
use crate::error::Error;
use crate::progress::Progress;
use crate::results::Ran;
use crate::wording::count;

/// Without `--runs`, all runs take at most this many times the first, or else the least time.
const TIME_FACTOR: u32 = 18;
const LEAST_TIME: Duration = Duration::from_secs(2);
const MOST_RUNS: usize = 64;
/// For a program by itself, which may be a server that never ends.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// How many predictions that were not provoked become possible findings.
const MOST_PREDICTIONS: usize = 200;
/// How many return addresses the key of a site has.
pub const KEY_FRAMES: usize = 4;

pub struct Campaign<'a> {
    launcher: &'a Launcher<'a>,
    flags: &'a RunFlags,
    progress: &'a Progress,
    statics: Statics<'a>,
    symbols: Symbols,
    pub ran: Ran,
    pub faults: Vec<Fault>,
    pub warnings: Vec<String>,
    /// What has gone wrong with the workload itself.
    pub failures: Vec<String>,
}

/// How long a workload takes, and so how long its threads may be held.
#[derive(Clone, Copy)]
pub struct Pace(pub Duration);

impl Pace {
    pub fn of(run: &Run) -> Self {
        // What has not ended is tried on its first seconds.
        Self(if run.ending == Ending::TimedOut {
            run.duration.min(Duration::from_secs(1))
        } else {
            run.duration
        })
    }

    pub fn launch(self, first: u32, points: &[Point]) -> Launch<'_> {
        let patience = points.iter().map(|point| point.patience_micros).max().unwrap_or(0);
        let holding =
            self.0 * 3 + Duration::from_millis(200) + Duration::from_micros(patience.into()) * 4;
        let clamp = |number: u128| number.try_into().unwrap_or(u32::MAX);
        let plan = Plan {
            hold_micros: clamp(self.0.max(Duration::from_millis(40)).as_micros()),
            last_hold_millis: clamp(holding.as_millis()),
            first,
            ..Plan::default()
        };
        Launch {
            plan,
            points,
            timeout: Some(holding + self.0 * 4 + Duration::from_secs(2)),
            is_shown: false,
        }
    }
}

/// A run that nothing holds.
pub fn plain(job: &Job, flags: &RunFlags) -> Launch<'static> {
    let given = flags.timeout.map(|seconds| Duration::from_secs(seconds.get()));
    let timeout = given.or(job.program.is_some().then_some(DEFAULT_TIMEOUT));
    Launch { plan: Plan::default(), points: &[], timeout, is_shown: true }
}

/// What is known of one workload.
#[derive(Default)]
struct Known {
    runs: usize,
    faults: Faults,
    /// The processes of the recorded runs, the targets, and the process that each is from.
    processes: Vec<Process>,
    targets: Vec<Target>,
    origins: Vec<usize>,
}

impl<'a> Campaign<'a> {
    pub fn new(
        launcher: &'a Launcher<'a>,
        flags: &'a RunFlags,
        progress: &'a Progress,
        statics: &'a [&'a Finding],
        tasks: impl Iterator<Item = &'a Task>,
    ) -> Self {
        let (symbols, ran, faults, warnings, failures) = Default::default();
        Self {
            launcher,
            flags,
            progress,
            statics: Statics::new(statics, tasks),
            symbols,
            ran,
            faults,
            warnings,
            failures,
        }
    }

    /// `template` says how the workload is started.
    pub fn run(&mut self, job: &Job, template: &Schedule) -> Result<(), Error> {
        let (start, mut known) = (Instant::now(), Known::default());
        let run = self.record(job, plain(job, self.flags), template, &mut known)?;
        self.judge(job, &run, &known);
        let mut pace = Pace::of(&run);
        let deadline = start + (pace.0 * TIME_FACTOR).max(LEAST_TIME);
        let most_runs = self.flags.runs.map_or(MOST_RUNS, usize::from);
        let has_threads = known.processes.iter().any(|each| each.trace.spawns.len() > 2);
        let (flags, launcher) = (self.flags, self.launcher);
        // How many more runs there is room for, if each takes that long.
        let runs_left = |done: usize, each: Duration| {
            let time = deadline.saturating_duration_since(Instant::now());
            let fitting = if flags.runs.is_some() {
                usize::MAX
            } else {
                time.div_duration_f64(each) as usize
            };
            if launcher.is_interrupted() || !has_threads {
                0
            } else {
                fitting.min(most_runs - done)
            }
        };
        let bar = self.progress.bar("Provoking", 1 + runs_left(1, pace.0));
        let recording = start.elapsed();
        for first in [FIRST_CHILD, FIRST_PARENT] {
            // Recording must leave most of the budget to provoking.
            if runs_left(known.runs, recording) > 3 {
                let run = self.record(job, pace.launch(first, &[]), template, &mut known)?;
                // A fault may have cut the first run short.
                pace.0 = pace.0.max(Pace::of(&run).0 / 2);
                bar.inc(1);
            }
        }

        let mut planner = Planner::new(&known.targets);
        let mut untried: HashSet<usize> = planner.open().iter().copied().collect();
        self.ran.targets += untried.len();
        let mut each = pace.0 * 3 / 2;
        while let left @ 1.. = runs_left(known.runs, each)
            && let Some(round) = planner.next(&known.targets, left)
        {
            bar.set_length((known.runs + left) as u64);
            bar.set_position(known.runs as u64);
            let began = Instant::now();
            self.provoke(job, pace, &round, template, &mut known)?
                .into_iter()
                .for_each(|target| planner.retire(target));
            round.targets.iter().for_each(|target| _ = untried.remove(target));
            each = (each * 3 + began.elapsed()) / 4;
        }
        self.ran.untried_targets += untried.len();
        self.finish(known);
        self.progress.detail(format!(
            "ran for {:.3} s, {:.3} s of it in the first run",
            start.elapsed().as_secs_f64(),
            run.duration.as_secs_f64()
        ));
        Ok(())
    }

    /// Gives the run without its processes, which `known` takes.
    fn record(
        &mut self,
        job: &Job,
        mut launch: Launch<'_>,
        template: &Schedule,
        known: &mut Known,
    ) -> Result<Run, Error> {
        launch.plan.most_events = self.flags.trace_limit;
        let mut run = self.launcher.run(job, &launch)?;
        let (start, mut events) = (Instant::now(), 0);
        for mut process in std::mem::take(&mut run.processes) {
            for fault in faults::own_faults(&process) {
                let schedule =
                    |_: &mut Symbols| Schedule { first: launch.plan.first, ..template.clone() };
                known.faults.add(&mut self.symbols, known.runs, &process, fault, schedule);
            }
            events += process.trace.event_count();
            known.targets.extend(predict(&process.trace, !self.flags.no_flow_reordering));
            process.trace.drop_events();
            known.targets.extend(self.statics.targets(&mut self.symbols, &process));
            self.statics.note_threads(&mut self.symbols, &process);
            known.origins.resize(known.targets.len(), known.processes.len());
            known.processes.push(process);
        }
        known.runs += 1;
        self.ran.events += events;
        self.progress.detail(format!(
            "recorded {} in {:.3} s, and predicted in {:.3} s: {} so far",
            count(events, "event"),
            run.duration.as_secs_f64(),
            start.elapsed().as_secs_f64(),
            count(known.targets.len(), "target"),
        ));
        Ok(run)
    }

    /// Gives the targets that have led to a fault which hides what comes after it.
    fn provoke(
        &mut self,
        job: &Job,
        pace: Pace,
        round: &Round,
        template: &Schedule,
        known: &mut Known,
    ) -> Result<Vec<usize>, Error> {
        let run = self.launcher.run(job, &pace.launch(FIRST_EITHER, &round.points))?;
        let (mut spent, mut holds, mut fault_count) = (Vec::new(), 0, 0);
        for process in &run.processes {
            holds += process.holds;
            for fault in faults::own_faults(process) {
                let involved =
                    Vec::from_iter(faults::deeds_of(fault).iter().map(|deed| deed.target));
                let hold = |symbols: &mut Symbols, point: &Point, site: u32| {
                    let origin =
                        &known.processes[known.origins[round.targets[point.target as usize - 1]]];
                    let stack = symbols.stack(origin, site, KEY_FRAMES);
                    Hold {
                        kind: origin.trace.sites[site as usize].kind,
                        frames: stack
                            .into_iter()
                            .map(|at| (at.function, at.line, at.column))
                            .collect(),
                        target: point.target,
                        leads: point.leads == 1,
                        from: point.from,
                        most_holds: point.most_holds,
                        patience_micros: point.patience_micros,
                        is_involved: involved.contains(&point.target),
                    }
                };
                let schedule = |symbols: &mut Symbols| Schedule {
                    holds: round
                        .points
                        .iter()
                        .zip(&round.sites)
                        .map(|(point, &site)| hold(symbols, point, site))
                        .collect(),
                    ..template.clone()
                };
                known.faults.add(&mut self.symbols, known.runs, process, fault, schedule);
                let targets = involved
                    .iter()
                    .filter_map(|&number| round.targets.get((number as usize).checked_sub(1)?));
                spent.extend(targets.filter(|_| faults::is_fatal(fault.kind)));
                fault_count += 1;
            }
        }
        known.runs += 1;
        self.progress.detail(format!(
            "tried {} with {} in {:.3} s: {}",
            count(round.targets.len(), "target"),
            count(holds as usize, "hold"),
            run.duration.as_secs_f64(),
            count(fault_count, "fault"),
        ));
        Ok(spent)
    }

    /// Says what is wrong with the first run. How a later one ends is never a finding, since a hold may
    /// have made the program give up.
    fn judge(&mut self, job: &Job, run: &Run, known: &Known) {
        let name =
            job.program.as_ref().map_or("the command".to_owned(), |name| format!("`{name}`"));
        let examined = "what it did until then is examined";
        match run.ending {
            Ending::Interrupted => {
                self.failures.push(format!("{name} was interrupted; {examined}"))
            }
            Ending::TimedOut => self.warnings.push(format!(
                "{name} was ended after {} s, which --timeout changes; {examined}",
                run.duration.as_secs()
            )),
            Ending::Exited(status) if status.success() => {}
            Ending::Exited(status) => {
                // A program by itself may want arguments, or return any number.
                let list =
                    if job.program.is_some() { &mut self.warnings } else { &mut self.failures };
                list.push(format!("{name} failed, with {status}; {examined}"));
            }
        }
        if known.processes.is_empty() {
            self.failures.push(format!(
                "{name} started no program that `canary build` has recorded. A program is known by the path that it was linked to, and must not be linked statically"
            ));
        }
        if known.processes.iter().any(|each| each.has_lost_events) {
            let limit = count(self.flags.trace_limit as usize, "event");
            self.warnings.push(format!("a trace of {name} reached its limit of {limit}, and nothing is predicted from the rest; --trace-limit raises it"));
        }
        if known.processes.iter().any(|each| each.has_lost_threads) {
            self.warnings.push(format!("a process of {name} had more than {MOST_THREADS} threads or {MOST_SITES} call stacks, and the rest are not recorded"));
        }
    }

    fn finish(&mut self, known: Known) {
        let (happened, sequential) = known.faults.finish(known.runs);
        for fault in sequential {
            let rule = rule_of(fault.kind).map_or("fault", |rule| rule.id);
            let function = faults::function_of(&fault);
            self.warnings.push(format!("every run has a {rule} in `{function}`, within one thread; it does not depend on the schedule, and so is no finding"));
        }
        self.faults.extend(happened);
        let predictions = known
            .targets
            .iter()
            .zip(&known.origins)
            .filter_map(|(target, &origin)| Some((target, target.prediction?, origin)));
        let mut seen = HashSet::new();
        for (_, prediction, origin) in
            predictions.filter(|each| seen.insert(each.0.identity())).take(MOST_PREDICTIONS)
        {
            self.faults.push(faults::describe_prediction(
                &mut self.symbols,
                &known.processes[origin],
                &prediction,
            ));
        }
        self.ran.runs += known.runs;
        self.ran.unreached_threads = self.statics.unreached_threads();
        self.ran.unreached_candidates = self.statics.unreached_findings();
    }
}
