//! Collects the faults that runs have had, each once, with its stacks and the holds that led to it.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use canary_checkers::native::{self, Deed, Fault, Schedule, Spawn};
use canary_predict::Prediction;
use canary_runtime::format::{self, *};

use super::symbols::Symbols;
use super::traces::Process;

/// The executable, the kind, and the innermost frame of each deed.
type Identity = (Option<PathBuf>, u32, Vec<u64>);

struct Seen {
    fault: Fault,
    /// The runs that have had it.
    runs: Vec<usize>,
}

#[derive(Default)]
pub struct Faults {
    seen: Vec<Seen>,
    index: HashMap<Identity, usize>,
}

pub fn deeds_of(fault: &format::Fault) -> &[format::Deed] {
    &fault.deeds[..fault.count.min(MOST_DEEDS) as usize]
}

/// Whether the program's state is undefined afterwards.
pub fn is_fatal(fault: u32) -> bool {
    fault != FAULT_RACE
}

/// The faults of a process that are not the mere result of an earlier one. A twin runs on after a use
/// of memory that has ended, and may then do anything. Only more such uses count, and each is true.
pub fn own_faults(process: &Process) -> impl Iterator<Item = &format::Fault> {
    let ends_memory =
        |kind| matches!(kind, FAULT_USE_AFTER_FREE | FAULT_DOUBLE_FREE | FAULT_USE_AFTER_SCOPE);
    let first = process.faults.iter().position(|fault| is_fatal(fault.kind)).unwrap_or(usize::MAX);
    let is_own = move |(index, fault): &(usize, &format::Fault)| {
        native::rule_of(fault.kind).is_some() && (*index <= first || ends_memory(fault.kind))
    };
    process.faults.iter().enumerate().filter(is_own).map(|entry| entry.1)
}

/// The instruction of a site, as every run of the program has it.
pub fn innermost(process: &Process, site: u32) -> u64 {
    process.trace.sites.get(site as usize).map_or(0, |site| site.frames[0])
}

pub fn describe(
    symbols: &mut Symbols,
    process: &Process,
    kind: u32,
    deeds: &[format::Deed],
) -> Fault {
    let (trace, mut spawns) = (&process.trace, BTreeMap::new());
    let deeds =
        deeds.iter().filter(|deed| (1..trace.spawns.len()).contains(&(deed.thread as usize)));
    let deeds = Vec::from_iter(deeds.map(|deed| Deed {
        part: deed.part,
        thread: deed.thread as usize,
        kind: trace.sites.get(deed.site as usize).map_or(0, |site| site.kind),
        locks: deed.locks,
        stack: symbols.stack(process, deed.site, usize::MAX),
    }));
    let mut pending = Vec::from_iter(deeds.iter().map(|deed| deed.thread));
    while let Some(thread) = pending.pop() {
        let (spawn, parent) = (trace.spawns[thread], trace.spawns[thread].parent as usize);
        if (1..thread).contains(&parent) && !spawns.contains_key(&thread) {
            let entry = symbols.frames(process, spawn.entry).last().cloned();
            spawns.insert(
                thread,
                Spawn { parent, stack: symbols.stack(process, spawn.site, usize::MAX), entry },
            );
            pending.push(parent);
        }
    }
    Fault { kind, deeds, spawns, family: None, is_foreseen: true, race: None, schedule: None }
}

pub fn describe_prediction(
    symbols: &mut Symbols,
    process: &Process,
    prediction: &Prediction,
) -> Fault {
    let deed = |part, (thread, site): (usize, u32)| format::Deed {
        part,
        thread: thread as u32,
        site,
        ..Default::default()
    };
    let is_late = prediction.is_source_late || prediction.fault == FAULT_DEADLOCK;
    let source = deed(if is_late { PART_LATE_SOURCE } else { PART_SOURCE }, prediction.source);
    describe(symbols, process, prediction.fault, &[source, deed(PART_SINK, prediction.sink)])
}

/// The function in which the fault has happened.
pub fn function_of(fault: &Fault) -> String {
    let frame = fault.deeds.last().and_then(|deed| deed.stack.first());
    frame.map(|frame| frame.function.clone()).unwrap_or_default()
}

impl Faults {
    pub fn count(&self) -> usize {
        self.seen.len()
    }

    /// `after` is the first fault of that kind that the process has had. Gives the number of this one.
    pub fn add(
        &mut self,
        symbols: &mut Symbols,
        run: usize,
        process: &Process,
        fault: &format::Fault,
        after: Option<usize>,
        schedule: impl FnOnce(&mut Symbols) -> Schedule,
    ) -> usize {
        let innermost = |deed: &format::Deed| innermost(process, deed.site);
        // The source of a bad pointer may be only the thread that was held, which differs from run to run.
        let telling =
            if matches!(fault.kind, FAULT_NULL | FAULT_UNINITIALIZED) { 1 } else { usize::MAX };
        let frames = deeds_of(fault).iter().rev().take(telling).map(innermost).collect();
        let identity = (process.modules.first().cloned(), fault.kind, frames);
        let index = *self.index.entry(identity).or_insert(self.seen.len());
        if index == self.seen.len() {
            let mut described = describe(symbols, process, fault.kind, deeds_of(fault));
            let function = function_of(&described);
            described.schedule =
                Some(Schedule { fault: fault.kind, function, ..schedule(symbols) });
            described.family = after;
            self.seen.push(Seen { fault: described, runs: Vec::new() });
        }
        let runs = &mut self.seen[index].runs;
        runs.extend((runs.last() != Some(&run)).then_some(run));
        if after.is_none() {
            self.seen[index].fault.family = Some(index);
        }
        index
    }

    /// `race` is the number of one that has come before the fault, in one of its threads.
    pub fn note_wake(&mut self, number: usize, is_foreseen: bool, race: Option<usize>) {
        let fault = &mut self.seen[number].fault;
        (fault.is_foreseen, fault.race) = (is_foreseen, fault.race.or(race));
    }

    /// Those that depend on the schedule, and the others: one thread has both their ends, and each of
    /// `whole_runs` has had them.
    pub fn finish(self, whole_runs: &[usize]) -> (Vec<Fault>, Vec<Fault>) {
        let is_sequential = |seen: &Seen| {
            let mut ends = seen
                .fault
                .deeds
                .iter()
                .filter(|deed| deed.part != PART_OTHER)
                .map(|deed| deed.thread);
            let first = ends.next();
            seen.fault.kind != FAULT_DEADLOCK
                && whole_runs.iter().all(|run| seen.runs.contains(run))
                && ends.all(|end| Some(end) == first)
        };
        let (sequential, others): (Vec<_>, Vec<_>) = self.seen.into_iter().partition(is_sequential);
        let faults = |seen: Vec<Seen>| seen.into_iter().map(|each| each.fault).collect();
        (faults(others), faults(sequential))
    }
}
