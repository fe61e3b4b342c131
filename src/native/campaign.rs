//! The runs of one workload: record it, predict, and provoke.
//!
//! The first run is as it comes. In the second each new thread runs first, and in the third the thread
//! that has started it does. The others each try some targets, until the budget is spent. Their traces
//! give more targets, for as long as predicting costs little beside running.

use std::time::{Duration, Instant};

use canary_checkers::Finding;
use canary_checkers::native::{Fault, Schedule, Task, rule_of};
use canary_predict::plan::Round;
use canary_predict::{Predicted, predict};
use canary_runtime::format::*;

use super::evidence::Evidence;
use super::faults;
use super::launch::{Ending, Job, Launch, Launcher, Run};
use super::stall;
use super::statics::Statics;
use super::symbols::Symbols;
use crate::cli::RunFlags;
use crate::error::Error;
use crate::progress::Progress;
use crate::results::Ran;
use crate::wording::count;

/// Without `--runs`, all runs take at most this many times the first. A program by itself is mostly
/// over in milliseconds, and gets the least time in any case. So does a command whose first run a fault may have cut short.
const TIME_FACTOR: u32 = 16;
const LEAST_TIME: Duration = Duration::from_secs(2);
/// A program by itself gets this long, while some target has not been tried once. Holds can make its later runs far longer than the first.
const TIME_FOR_UNTRIED: Duration = Duration::from_secs(10);
/// This much of the budget, and at most two runs of it, is kept for the report and for removing the twins.
const WINDING_UP: Duration = Duration::from_millis(60);
/// A run that has been begun in time is ended once it is over that by this many times the first.
const OVERTIME_FACTOR: u32 = 1;
/// A later run that has had a fault is ended once it has taken this much more than twice the first.
const AFTER_FAULT: Duration = Duration::from_millis(500);
const MOST_RUNS: usize = 64;
/// For a program by itself, which may be a server that never ends.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// Predicting costs little if it takes this part of a run, or less than the time.
const CHEAP_PART: u32 = 6;
const CHEAP_TIME: Duration = Duration::from_millis(10);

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
        Self(if run.ending.is_endless() {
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
            hold_micros: clamp(self.0.max(Duration::from_millis(25)).as_micros()),
            last_hold_millis: clamp(holding.as_millis()),
            first,
            ..Plan::default()
        };
        Launch {
            plan,
            points,
            timeout: Some(holding + self.0 * 4 + Duration::from_secs(2)),
            cut_off: None,
            timeout_after_fault: None,
            is_shown: false,
        }
    }
}

/// A run that nothing holds.
pub fn plain(job: &Job, flags: &RunFlags) -> Launch<'static> {
    let given = flags.timeout.map(|seconds| Duration::from_secs(seconds.get()));
    let timeout = given.or(job.program.is_some().then_some(DEFAULT_TIMEOUT));
    Launch {
        plan: Plan::default(),
        points: &[],
        timeout,
        cut_off: None,
        timeout_after_fault: None,
        is_shown: true,
    }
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
        let (start, mut evidence, flags, launcher) =
            (Instant::now(), Evidence::default(), self.flags, self.launcher);
        let mut launch = plain(job, flags);
        launch.plan.most_events = flags.trace_limit;
        let run = launcher.run(job, &launch)?;
        self.judge(job, &run);
        let (first, mut pace, ends) = (run.duration, Pace::of(&run), !run.ending.is_endless());
        let has_threads = run.processes.iter().any(|each| each.trace.spawns.len() > 2);
        let is_cut_short = run
            .processes
            .iter()
            .flat_map(faults::own_faults)
            .any(|fault| faults::is_fatal(fault.kind));
        let mut predicting = self.examine(run, None, template, &mut evidence);

        let least = if job.program.is_some() || is_cut_short { LEAST_TIME } else { Duration::ZERO };
        let winding_up = WINDING_UP.min(pace.0 * 2);
        let deadline = start + (pace.0 * TIME_FACTOR - winding_up).max(least);
        let latest =
            if job.program.is_some() { deadline.max(start + TIME_FOR_UNTRIED) } else { deadline };
        let cut_off = flags.runs.is_none().then_some(latest + pace.0 * OVERTIME_FACTOR);
        let recorded = |mut launch: Launch<'_>, records: bool| {
            launch.plan.most_events = if records { flags.trace_limit } else { 0 };
            let timeout_after_fault =
                Some(Duration::from_micros(launch.plan.hold_micros.into()) * 2 + AFTER_FAULT);
            launcher.run(job, &Launch { cut_off, timeout_after_fault, ..launch })
        };
        // How many more runs there is room for, if each takes that long.
        let runs_left = |evidence: &Evidence, each: Duration| {
            let done = evidence.runs;
            let end = if evidence.planner.untried() > 0 { latest } else { deadline };
            let time = end.saturating_duration_since(Instant::now());
            match flags.runs {
                _ if launcher.is_interrupted() || !has_threads => 0,
                Some(most) => most.get() - done,
                None => (time.div_duration_f64(each) as usize).min(MOST_RUNS - done),
            }
        };
        let bar = self.progress.bar("Provoking", 1 + runs_left(&evidence, pace.0));
        for first in [FIRST_CHILD, FIRST_PARENT] {
            // Most of the budget is for the targets.
            if runs_left(&evidence, pace.0 + predicting) > 3 {
                let run = recorded(pace.launch(first, &[]), true)?;
                // A fault may have cut the first run short.
                pace.0 = pace.0.max(Pace::of(&run).0 / 2);
                predicting =
                    self.examine(run, None, &Schedule { first, ..template.clone() }, &mut evidence);
            }
        }

        let mut each = pace.0 * 3 / 2;
        while let left @ 1.. = runs_left(&evidence, each)
            && let Some(round) = evidence.planner.next(&evidence.targets, left)
        {
            bar.set_length((evidence.runs + left) as u64);
            bar.set_position(evidence.runs as u64);
            let (began, records) =
                (Instant::now(), predicting < (pace.0 / CHEAP_PART).max(CHEAP_TIME));
            if self.progress.verbose {
                evidence
                    .describe(&mut self.symbols, &round)
                    .iter()
                    .for_each(|line| self.progress.detail(line));
            }
            let run = recorded(pace.launch(round.first, &round.points), records)?;
            self.examine(
                run,
                Some(&round),
                &Schedule { first: round.first, ..template.clone() },
                &mut evidence,
            );
            each = (each * 3 + began.elapsed()) / 4;
        }
        if ends && evidence.endless_runs > 0 {
            let runs = count(evidence.endless_runs, "later run");
            self.warnings.push(format!("{runs} of {} did not end, and had to be ended. That may be a hang of a kind that canary cannot tell", job.name()));
        }
        self.finish(evidence);
        self.progress.detail(format!(
            "ran for {:.3} s, {:.3} s of it in the first run",
            start.elapsed().as_secs_f64(),
            first.as_secs_f64()
        ));
        Ok(())
    }

    /// Takes the faults and the targets of a run, and gives how long predicting has taken.
    fn examine(
        &mut self,
        run: Run,
        round: Option<&Round>,
        template: &Schedule,
        evidence: &mut Evidence,
    ) -> Duration {
        let (mut predicting, mut events, mut holds, mut faults) = (Duration::ZERO, 0, 0, 0);
        for mut process in run.processes {
            faults += evidence.add_faults(&mut self.symbols, &process, round, template);
            holds += process.holds as usize;
            events += process.trace.event_count();
            let start = Instant::now();
            let Predicted { mut targets, unread_events } =
                predict(&process.trace, !self.flags.no_flow_reordering);
            if unread_events > 0 && evidence.runs == 0 {
                let events = count(unread_events, "event");
                self.warnings.push(format!("a trace has too many threads for its length, and nothing is predicted from its last {events}; a shorter workload avoids that"));
            }
            predicting += start.elapsed();
            process.trace.drop_events();
            targets.extend(self.statics.targets(&mut self.symbols, &process));
            targets.iter_mut().for_each(|target| target.first = template.first);
            self.statics.note_threads(&mut self.symbols, &process);
            evidence.add_targets(process, targets, round);
        }
        evidence
            .whole_runs
            .extend(matches!(run.ending, Ending::Exited(_)).then_some(evidence.runs));
        evidence.runs += 1;
        evidence.endless_runs += usize::from(run.ending == Ending::TimedOut);
        self.ran.events += events;
        self.progress.detail(format!(
            "run {} took {:.3} s with {}, and had {}; predicting from its {} took {:.4} s",
            evidence.runs,
            run.duration.as_secs_f64(),
            count(holds, "hold"),
            count(faults, "fault"),
            count(events, "event"),
            predicting.as_secs_f64(),
        ));
        predicting
    }

    /// Says what is wrong with the first run. How a later one ends is never a finding, since a hold may
    /// have made the program give up.
    fn judge(&mut self, job: &Job, run: &Run) {
        let name = job.name();
        let examined = "what it did until then is examined";
        match run.ending {
            Ending::Interrupted => {
                self.failures.push(format!("{name} was interrupted; {examined}"))
            }
            Ending::TimedOut => self.warnings.push(format!(
                "{name} was ended after {} s, which --timeout changes; {examined}",
                run.duration.as_secs()
            )),
            Ending::Stalled => self.warnings.push(format!(
                "{name} was ended, since its threads had only waited or polled for {} s; with --timeout it runs for as long as that says; {examined}",
                stall::WINDOW.as_secs()
            )),
            Ending::CutOff => {}
            Ending::Exited(status) if status.success() => {}
            Ending::Exited(status) => {
                // A program by itself may want arguments, or return any number.
                let list =
                    if job.program.is_some() { &mut self.warnings } else { &mut self.failures };
                list.push(format!("{name} failed, with {status}; {examined}"));
            }
        }
        if run.processes.is_empty() {
            self.failures.push(format!(
                "{name} started no program that `canary build` has recorded. A program is known by the path that it was linked to, and must not be linked statically"
            ));
        }
        if run.processes.iter().any(|each| each.has_lost_events) {
            let limit = count(self.flags.trace_limit as usize, "event");
            self.warnings.push(format!("a trace of {name} reached its limit of {limit}, and nothing is predicted from the rest; --trace-limit raises it"));
        }
        if run.processes.iter().any(|each| each.has_lost_threads) {
            self.warnings.push(format!("a process of {name} had more than {MOST_THREADS} threads or {MOST_SITES} call stacks, and the rest are not recorded"));
        }
    }

    fn finish(&mut self, evidence: Evidence) {
        self.ran.runs += evidence.runs;
        self.ran.targets += evidence.targets.len();
        self.ran.untried_targets += evidence.planner.untried();
        self.ran.unreached_threads = self.statics.unreached_threads();
        self.ran.unreached_candidates = self.statics.unreached_findings();
        let predictions = evidence.predictions(&mut self.symbols);
        let (happened, sequential) = evidence.faults.finish(&evidence.whole_runs);
        // Each workload numbers its families from zero.
        let first =
            self.faults.iter().filter_map(|fault| fault.family).max().map_or(0, |last| last + 1);
        let renumber = |fault: Fault| {
            let [family, race] = [fault.family, fault.race].map(|each| Some(first + each?));
            Fault { family, race, ..fault }
        };
        self.faults.extend(happened.into_iter().chain(predictions).map(renumber));
        for fault in sequential {
            let rule = rule_of(fault.kind).map_or("fault", |rule| rule.id);
            let function = faults::function_of(&fault);
            self.warnings.push(format!("every run has a fault ({rule}) in `{function}`, within one thread; it does not depend on the schedule, and so is no finding"));
        }
    }
}
