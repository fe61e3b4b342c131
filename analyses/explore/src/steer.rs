//! Runs a program along the schedule of a static finding, with the usual inputs.

use canary_ir::SymbolId;

use crate::fault::{Fault, FaultKind, Note, Site, ThreadId, Witness};
use crate::image::{Image, Point};
use crate::machine::{Inputs, Machine, Races, Setup, State, Tables};
use crate::schedule::Schedule;

/// A thread that has had so many turns in a row may be spinning, and lets the others have one.
const LONGEST_STREAK: u32 = 50_000;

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
    pub fits: &'a Judge<'a>,
}

/// Is given the kind of a fault, and the stacks of its source and its sinks. Says if it is the finding's.
type Judge<'a> = dyn Fn(FaultKind, Option<&[Site]>, &[Vec<Site>]) -> bool + Sync + 'a;

impl Goal<'_> {
    pub(crate) fn is_met_by(&self, tables: &Tables, fault: &Fault) -> bool {
        let stack = |note: &Note| {
            let mut sites = Vec::from_iter(tables.stacks.sites(note.stack));
            sites.reverse();
            sites
        };
        let sinks = Vec::from_iter(fault.waits.iter().chain([&fault.sink]).map(stack));
        let source = fault.source.as_ref().map(stack);
        fault.unknown_call.is_none() && (self.fits)(fault.kind, source.as_deref(), &sinks)
    }

    /// A replay knows where a bad pointer has come from, which the run before it does not.
    pub(crate) fn is_shown_by(&self, witness: &Witness) -> bool {
        let last = witness.steps.len() - 1;
        let sinks = witness
            .steps
            .iter()
            .enumerate()
            .filter(|&(index, step)| step.is_stuck || index == last);
        let sinks = Vec::from_iter(sinks.map(|(_, step)| step.stack.clone()));
        let source = (witness.source != last).then(|| &witness.steps[witness.source].stack[..]);
        witness.unknown_call.is_none() && (self.fits)(witness.kind, source, &sinks)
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
pub fn steer(image: &Image<'_>, goal: &Goal<'_>, most_steps: u64) -> (Option<Witness>, u64) {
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
            start = (!machine.is_out_of_steps()).then(|| machine.state.clone());
        }
        if let Some(fault) = course.follow(&mut machine, goal) {
            let witness = Schedule::of(&machine, &setup, &fault).witness(
                image,
                machine.identity(&fault),
                limit,
            );
            if let Some(witness) = witness.filter(|witness| goal.is_shown_by(witness)) {
                return (Some(witness), machine.state.steps);
            }
        }
        left = left.saturating_sub(machine.state.steps - before);
        longest = longest.max(machine.state.steps);
        if start.is_none() {
            break;
        }
    }
    (None, longest)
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
    fn follow(&mut self, machine: &mut Machine<'_, '_>, goal: &Goal<'_>) -> Option<Fault> {
        let (mut checked, mut resting) = (0, Vec::new());
        while !self.stops.is_empty() && !machine.is_out_of_steps() {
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
            let mut faults = machine.state.faults[checked..].iter();
            if let Some(fault) = faults.find(|fault| goal.is_met_by(machine.tables, fault)) {
                return Some(fault.clone());
            }
            checked = machine.state.faults.len();
            if best.is_none() {
                break;
            }
        }
        None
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
