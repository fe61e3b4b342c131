//! One run, written down so that it can be run again. `docs/explore.md` describes the file.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::fault::{Fault, FaultKind, Identity, Needed, Note, Step, ThreadId, Verb, Witness};
use crate::image::{Image, Point};
use crate::machine::{Input, Inputs, Machine, Races, Setup, Tables};
use crate::memory::MOST_THREADS;

/// Threads are numbered from 0 in the order of `threads`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    /// Each thread after the first, as its parent and how many that had started before it.
    pub threads: Vec<(usize, u32)>,
    /// The function, line and column of the plain accesses before which a turn ends.
    pub points: Vec<(String, u32, u32)>,
    pub spurious_wakeups: bool,
    /// Whether it is a run of `canary cover`, in which more operations end a turn.
    #[serde(default)]
    pub enforced: bool,
    /// The inputs that are not as usual: a thread, the input's number in that thread, and its value.
    pub inputs: Vec<(usize, u32, u64)>,
    /// A thread, and how many turns it takes in a row.
    pub turns: Vec<(usize, u32)>,
}

pub struct Replay {
    /// What each thread runs, and every action that was taken.
    pub threads: Vec<Option<canary_ir::SymbolId>>,
    pub steps: Vec<Step>,
    pub witnesses: Vec<Witness>,
    /// The first turn, from 1, that its thread could not take.
    pub misfit: Option<usize>,
    pub is_out_of_steps: bool,
}

impl Schedule {
    /// The run so far, up to its fault.
    pub(crate) fn of(machine: &Machine<'_, '_>, setup: &Setup, fault: &Fault) -> Self {
        let (program, mut left) = (machine.image.program, fault.turns);
        let take = |&(thread, count): &(ThreadId, u32)| {
            let taken = left.min(count as usize);
            left -= taken;
            (taken > 0).then_some((thread, taken as u32))
        };
        let named =
            |point: &Point| (program.name(point.function).to_owned(), point.line, point.column);
        Self {
            threads: machine
                .tables
                .lineage
                .iter()
                .copied()
                .take(machine.thread_ids().len() - 1)
                .collect(),
            points: setup.points.iter().map(named).collect(),
            spurious_wakeups: setup.wakes_spuriously,
            enforced: setup.is_enforced,
            inputs: machine.state.unusual.clone(),
            turns: machine.state.turns.iter().map_while(take).collect(),
        }
    }

    /// Runs it again, and gives the fault that it was written for.
    pub(crate) fn witness(
        &self,
        image: &Image<'_>,
        identity: Identity,
        most_steps: u64,
    ) -> Option<Witness> {
        run(image, self, identity.0 == FaultKind::DataRace, most_steps, |own| own == identity)
            .witnesses
            .pop()
    }
}

pub fn replay(
    image: &Image<'_>,
    schedule: &Schedule,
    finds_races: bool,
    most_steps: u64,
) -> Replay {
    let mut seen = rustc_hash::FxHashSet::default();
    run(image, schedule, finds_races, most_steps, |identity| seen.insert(identity))
}

fn run(
    image: &Image<'_>,
    schedule: &Schedule,
    finds_races: bool,
    most_steps: u64,
    mut is_wanted: impl FnMut(Identity) -> bool,
) -> Replay {
    let point = |(name, line, column): &(String, u32, u32)| {
        Some(Point { function: image.function_named(name)?, line: *line, column: *column })
    };
    let setup = Setup {
        points: schedule.points.iter().filter_map(point).collect::<BTreeSet<_>>(),
        races: if finds_races { Races::AtPoints } else { Races::None },
        wakes_spuriously: schedule.spurious_wakeups,
        hashes_states: false,
        narrates: true,
        is_enforced: schedule.enforced,
    };
    let inputs = Inputs::Fixed(
        schedule.inputs.iter().map(|&(thread, number, value)| ((thread, number), value)).collect(),
    );
    let mut tables = Tables {
        lineage: schedule.threads.iter().copied().take(MOST_THREADS).collect(),
        ..Tables::default()
    };
    let mut machine = Machine::new(image, &setup, &inputs, &mut tables, None, most_steps);
    let mut turns = schedule
        .turns
        .iter()
        .flat_map(|&(thread, count)| std::iter::repeat_n(thread, count as usize));
    let misfit = turns.position(|thread| {
        let fits = machine.is_enabled(thread) && !machine.is_out_of_steps();
        fits.then(|| machine.advance(thread)).is_none()
    });
    machine.find_deadlock();
    let threads = Vec::from_iter(machine.thread_ids().map(|thread| machine.entry_of(thread)));
    let faults = machine.state.faults.iter().filter(|fault| is_wanted(machine.identity(fault)));
    let witness = |fault: &Fault| {
        let (steps, source) = steps_to(&machine, fault);
        let (kind, unknown_call) = (fault.kind, fault.unknown_call);
        let inputs = machine.state.needs.iter().filter(|input| input.note.time <= fault.sink.time);
        let needed = |input: &Input| Needed {
            stack: step(&machine, &input.note, false).stack,
            value: input.value,
        };
        Witness {
            kind,
            threads: threads.clone(),
            steps,
            source,
            inputs: inputs.map(needed).collect(),
            unknown_call,
            schedule: Schedule::of(&machine, &setup, fault),
        }
    };
    Replay {
        witnesses: faults.map(witness).collect(),
        steps: machine.state.trace.iter().map(|note| step(&machine, note, false)).collect(),
        threads,
        misfit: misfit.map(|index| index + 1),
        is_out_of_steps: machine.is_out_of_steps(),
    }
}

fn step(machine: &Machine<'_, '_>, note: &Note, is_stuck: bool) -> Step {
    let mut stack = Vec::from_iter(machine.tables.stacks.sites(note.stack));
    stack.reverse();
    Step { thread: note.thread, verb: note.verb, stack, pointer: note.pointer, is_stuck }
}

/// The actions before the fault, with its source among them, and which of them that is.
fn steps_to(machine: &Machine<'_, '_>, fault: &Fault) -> (Vec<Step>, usize) {
    let is_same = |one: &Note, other: &Note| (one.thread, one.time) == (other.thread, other.time);
    let is_shown = |note: &&Note| {
        note.time < fault.sink.time
            && note.verb != Verb::GoesOn
            && !fault.source.is_some_and(|source| is_same(&source, note))
    };
    let mut notes = Vec::from_iter(machine.state.trace.iter().filter(is_shown).copied());
    let source = fault.source.map(|source| {
        let index = notes.partition_point(|note| note.time <= source.time);
        notes.insert(index, source);
        index
    });
    let mut steps = Vec::from_iter(notes.iter().map(|note| step(machine, note, false)));
    steps.extend(fault.waits.iter().map(|note| step(machine, note, true)));
    steps.push(step(machine, &fault.sink, fault.kind == FaultKind::Deadlock));
    let last = steps.len() - 1;
    (steps, source.unwrap_or(last))
}
