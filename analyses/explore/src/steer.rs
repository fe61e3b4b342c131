//! Runs a program along the schedule of a static finding, with the usual inputs.

use canary_ir::SymbolId;

use crate::fault::{Fault, Kind, Note, Site, ThreadId, Witness};
use crate::image::{Image, Point};
use crate::machine::{Inputs, Machine, Races, Setup, State, Tables};
use crate::schedule::Schedule;

/// A thread that has had so many turns in a row may be spinning, and lets the others have one.
const LONGEST_STREAK: u32 = 50_000;

/// The steps that are spent on the finding's own line, once its fault has been met at another.
const PATIENCE: u64 = 2_000_000;

/// A step of the finding.
#[derive(Clone)]
pub struct Waypoint {
    /// The outermost first. It need not start at the thread's entry.
    pub stack: Vec<Site>,
    pub is_in_main_thread: bool,
}

pub struct Goal<'a> {
    /// The last is the fault.
    pub waypoints: Vec<Waypoint>,
    pub source: usize,
    pub is_race: bool,
    pub fit: &'a Judge<'a>,
}

/// Is given the kind of a fault, and the stacks of its source and its sinks.
type Judge<'a> = dyn Fn(Kind, Option<&[Site]>, &[Vec<Site>]) -> Option<Fit> + Sync + 'a;

/// How a fault stands to a finding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// It has the same cause, and is met at another line.
    Near,
    Exact,
}

impl Goal<'_> {
    pub(crate) fn fit_of(&self, tables: &Tables, fault: &Fault) -> Option<Fit> {
        let stack = |note: &Note| {
            let mut sites = Vec::from_iter(tables.stacks.sites(note.stack));
            sites.reverse();
            sites
        };
        let sinks = Vec::from_iter(fault.waits.iter().chain([&fault.sink]).map(stack));
        let source = fault.source.as_ref().map(stack);
        (self.fit)(fault.kind, source.as_deref(), &sinks).filter(|_| fault.unknown_call.is_none())
    }

    /// A replay knows where a bad pointer has come from, which the run before it does not.
    fn fit_of_replayed(&self, witness: &Witness) -> Option<Fit> {
        let sink = witness.steps.last()?.stack.clone();
        (self.fit)(witness.kind, Some(&witness.steps[witness.source].stack), &[sink])
    }
}

/// Which threads run while none is held back.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lead {
    /// Those that the next waypoint may be of.
    Next,
    /// Those that the fault may be of, so that they get to it first and wait there.
    Sink,
}

struct Stop {
    point: Point,
    functions: Vec<SymbolId>,
    is_in_main_thread: bool,
}

struct Course {
    stops: Vec<Stop>,
    source: usize,
    next: usize,
    lead: Lead,
}

/// Tries the whole schedule, and then its two ends alone. Also gives the steps of the longest run.
pub fn steer(image: &Image<'_>, goal: &Goal<'_>, most_steps: u64) -> (Option<(Witness, Fit)>, u64) {
    let mut near = None;
    let (last, inputs) = (goal.waypoints.len() - 1, Inputs::Fixed(Default::default()));
    let (all, ends) = (Vec::from_iter(0..=last), vec![goal.source, last]);
    let (mut tables, mut start, mut left, mut longest) =
        (Tables::default(), None::<State<'_>>, most_steps, 0);
    let courses = [(&all, Lead::Next), (&ends, Lead::Sink), (&ends, Lead::Next)];
    for (index, (chosen, lead)) in courses.into_iter().enumerate() {
        let mut course = Course::new(image, goal, chosen, lead);
        let races = if goal.is_race { Races::AtPoints } else { Races::None };
        let setup = Setup {
            points: course.stops.iter().map(|stop| stop.point).collect(),
            races,
            ..Setup::default()
        };
        let before = start.as_ref().map_or(0, |state| state.steps);
        let limit = before + if index + 1 < courses.len() { left / 2 } else { left };
        let mut machine = Machine::new(image, &setup, &inputs, &mut tables, start.clone(), limit);
        // The first turn ends before the first spawn, and is the same on every course.
        if start.is_none() && machine.is_enabled(0) {
            machine.advance(0);
            start = Some(machine.state.clone()).filter(|_| !machine.is_out_of_steps());
        }
        if let Some((fault, fit)) = course.follow(&mut machine, goal) {
            let witness = Schedule::of(&machine, &setup, &fault).witness(
                image,
                machine.identity(&fault),
                limit,
            );
            match witness
                .filter(|witness| fit == Fit::Exact || goal.fit_of_replayed(witness).is_some())
            {
                Some(witness) if fit == Fit::Exact || machine.state.steps > PATIENCE => {
                    return (Some((witness, fit)), machine.state.steps);
                }
                witness => near = near.or(witness.map(|witness| (witness, fit))),
            }
        }
        left = left.saturating_sub(machine.state.steps - before);
        longest = longest.max(machine.state.steps);
        if start.is_none() {
            break;
        }
    }
    (near, longest)
}

impl Course {
    fn new(image: &Image<'_>, goal: &Goal<'_>, chosen: &[usize], lead: Lead) -> Self {
        let (mut stops, mut source) = (Vec::new(), 0);
        for &index in chosen {
            let Waypoint { stack, is_in_main_thread } = &goal.waypoints[index];
            source = if index == goal.source { stops.len() } else { source };
            // The static side makes up the calls of a library's own threads, so only the user's are compared.
            let functions = stack
                .iter()
                .map(|site| site.0)
                .filter(|&each| !image.code.function(each).is_library)
                .collect();
            stops.extend(stack.last().map(|&site| Stop {
                point: image.point(site),
                functions,
                is_in_main_thread: *is_in_main_thread,
            }));
        }
        Self { stops, source, next: 0, lead }
    }

    /// The first waypoint from the next on that the thread has come to.
    fn stop_of(&self, machine: &Machine<'_, '_>, thread: ThreadId) -> Option<usize> {
        let point = machine.pending(thread)?.point?;
        (self.next..self.stops.len()).find(|&index| {
            let (stop, mut own) = (&self.stops[index], machine.functions_of(thread));
            stop.point == point
                && stop.is_in_main_thread == (thread == 0)
                && stop.functions.iter().all(|&function| own.any(|each| each == function))
        })
    }

    /// A thread that has come to a later waypoint than the next is held there, while any other can run.
    fn follow(&mut self, machine: &mut Machine<'_, '_>, goal: &Goal<'_>) -> Option<(Fault, Fit)> {
        let (mut checked, mut resting, mut near) = (0, Vec::new(), None::<Fault>);
        while !self.stops.is_empty()
            && !machine.is_out_of_steps()
            && near.as_ref().is_none_or(|fault| machine.state.steps < fault.sink.time + PATIENCE)
        {
            let (last, streak) = machine.state.turns.last().copied().unwrap_or_default();
            if streak % LONGEST_STREAK == 0
                || machine.pending(last).is_some_and(|action| action.gives_way)
            {
                resting.push(last);
            }
            let leader =
                &self.stops[if self.lead == Lead::Sink { self.stops.len() - 1 } else { self.next }];
            let rank = |thread: ThreadId| {
                let stop = self.stop_of(machine, thread);
                let (is_due, held) =
                    (stop == Some(self.next), stop.filter(|&stop| stop > self.next));
                let is_led = leader.is_in_main_thread == (thread == 0);
                // The source waits for the threads that are on their way to the fault.
                let is_due = is_due && (self.lead == Lead::Next || is_led);
                ((!is_due, resting.contains(&thread), held, !is_led, thread != last, thread), stop)
            };
            let best =
                machine.thread_ids().filter(|&thread| machine.is_enabled(thread)).map(rank).min();
            match best {
                Some(((_, is_resting, .., thread), stop)) => {
                    if is_resting {
                        resting.clear();
                    }
                    self.pass(stop);
                    machine.advance(thread);
                }
                None => machine.find_deadlock(),
            }
            for fault in &machine.state.faults[checked..] {
                match goal.fit_of(machine.tables, fault) {
                    Some(Fit::Exact) => return Some((fault.clone(), Fit::Exact)),
                    Some(Fit::Near) if near.is_none() => near = Some(fault.clone()),
                    _ => {}
                }
            }
            checked = machine.state.faults.len();
            if best.is_none() {
                break;
            }
        }
        near.map(|fault| (fault, Fit::Near))
    }

    /// The source is never skipped, and is waited for again if the fault has not come of it.
    fn pass(&mut self, stop: Option<usize>) {
        let Some(stop) = stop else { return };
        self.next = match stop {
            _ if stop + 1 == self.stops.len()
                || (self.next <= self.source && stop > self.source) =>
            {
                self.source
            }
            _ => stop + 1,
        };
    }
}
