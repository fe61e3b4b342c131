//! Puts the fault of a native run into words, and tells its root cause.

use std::hash::BuildHasher;

use canary_explore::FaultKind;
use canary_runtime::format::*;
use canary_slice::run::Misuse;
use rustc_hash::FxBuildHasher;

use super::names::Names;
use super::{Deed, Fault};
use crate::group::{Cause, Found};
use crate::narrate::quoted;
use crate::rules::{self, Rule};
use crate::story::{Describe, Story};
use crate::tasks::name_of_task;
use crate::{Confidence, Finding, Frame, Step};

const MAIN_THREAD: usize = 1;
const NOT_PROVOKED: &str =
    "the trace of a run can be reordered into it, but no run was made to have it";

pub fn words_for(fault: u32) -> Option<(&'static Rule, Describe)> {
    Some(rules::of_fault(match fault {
        FAULT_USE_AFTER_FREE => FaultKind::UseAfterFree,
        FAULT_DOUBLE_FREE => FaultKind::DoubleFree,
        FAULT_NULL => FaultKind::NullDereference,
        FAULT_UNINITIALIZED => FaultKind::UninitializedPointer,
        FAULT_USE_AFTER_SCOPE => FaultKind::UseAfterScope,
        FAULT_RACE => FaultKind::DataRace,
        FAULT_DEADLOCK => FaultKind::Deadlock,
        FAULT_USE_AFTER_DESTROY => FaultKind::Misuse(Misuse::UsedAfterDestroy),
        _ => return None,
    }))
}

struct Narrator<'a> {
    fault: &'a Fault,
    names: &'a Names<'a>,
    source: &'a Deed,
    sink: &'a Deed,
    /// The threads that have a step, in the order in which they were started, and what each runs.
    threads: Vec<(usize, String)>,
}

pub fn finding<'a>(fault: &'a Fault, names: &'a Names<'a>) -> Option<Found> {
    let ((rule, describe), sink) = (words_for(fault.kind)?, fault.deeds.last()?);
    let with_part = |part| fault.deeds.iter().position(|deed| deed.part == part);
    let source =
        with_part(PART_SOURCE).or(with_part(PART_LATE_SOURCE)).unwrap_or(fault.deeds.len() - 1);
    let mut narrator =
        Narrator { fault, names, source: &fault.deeds[source], sink, threads: Vec::new() };
    let parents = fault.spawns.values().map(|spawn| spawn.parent);
    let mut threads = Vec::from_iter(fault.deeds.iter().map(|deed| deed.thread).chain(parents));
    threads.sort_unstable();
    threads.dedup();
    narrator.threads = threads.iter().map(|&thread| (thread, narrator.task(thread))).collect();
    let (message, hint) = narrator.describe(describe);
    let finding = Finding {
        rule,
        confidence: if fault.schedule.is_some() {
            Confidence::Confirmed
        } else {
            Confidence::Possible
        },
        message,
        hint,
        doubts: Vec::from_iter(fault.schedule.is_none().then(|| NOT_PROVOKED.to_owned())),
        inputs: Vec::new(),
        threads: threads.iter().map(|&thread| narrator.name(thread)).collect(),
        steps: narrator.steps(),
        source: fault.spawns.len() + source,
        others: Vec::new(),
        saved: None,
        recipe: None,
        provoked: fault.schedule.clone().map(Box::new),
    };
    let (cause, wider) = narrator.causes(&finding);
    Some(Found {
        is_consequence: false,
        cause: Cause::of_run(rule, cause),
        wider: wider.map(|wider| Cause::of_run(rule, wider)),
        finding,
    })
}

fn writes(deed: &Deed) -> bool {
    matches!(deed.kind & OP_MASK, OP_WRITE | OP_UPDATE)
}

impl Narrator<'_> {
    fn task(&self, thread: usize) -> String {
        let deeds =
            self.fault.deeds.iter().filter(|deed| deed.thread == thread).map(|deed| &deed.stack);
        let spawns = self
            .fault
            .spawns
            .values()
            .filter(|spawn| spawn.parent == thread)
            .map(|spawn| &spawn.stack);
        let deepest = deeds.chain(spawns).max_by_key(|stack| stack.len());
        let entry = self.fault.spawns.get(&thread).and_then(|spawn| spawn.entry.as_ref());
        if thread == MAIN_THREAD {
            return "main".to_owned();
        }
        let mut frames = entry.into_iter().chain(deepest.into_iter().flatten().rev());
        let mut called =
            Vec::from_iter(frames.clone().filter_map(|frame| self.names.called(frame)));
        called.dedup_by_key(|each| each.name);
        let plain = || frames.find_map(|frame| self.names.own_function(frame));
        name_of_task([called].into_iter()).or_else(plain).unwrap_or_else(|| "thread".to_owned())
    }

    fn position(&self, thread: usize) -> usize {
        self.threads.partition_point(|each| each.0 < thread)
    }

    fn name(&self, thread: usize) -> String {
        let position = self.position(thread);
        let task = &self.threads[position].1;
        let alike =
            |threads: &[(usize, String)]| threads.iter().filter(|each| each.1 == *task).count();
        match alike(&self.threads) {
            1 => task.clone(),
            _ => format!("{task} #{}", alike(&self.threads[..=position])),
        }
    }

    fn action(&self, deed: &Deed) -> String {
        let named = |verb: &str, otherwise| {
            format!("{verb} {}", quoted(self.names.subject(deed).place, otherwise))
        };
        let is_stuck =
            self.fault.kind == FAULT_DEADLOCK && matches!(deed.part, PART_SINK | PART_LATE_SOURCE);
        match (deed.kind & OP_MASK, deed.part) {
            (OP_JOIN, _) => "waits for a thread to end".to_owned(),
            (OP_WAIT, _) => named("waits on", "a condition"),
            (OP_PASS, _) => named("waits at", "a semaphore or a barrier"),
            (OP_LOCK, _) if is_stuck => named("waits for", "a lock"),
            (OP_LOCK, PART_LATE_SOURCE) => named("has yet to lock", "a lock"),
            (OP_LOCK, _) => named("locks", "a lock"),
            (OP_UNLOCK, _) => named("unlocks", "a lock"),
            (OP_INIT, _) => named("initialises", "a lock"),
            (OP_DESTROY, _) => named("destroys", "a lock"),
            (OP_ALLOCATE, _) => "allocates the object".to_owned(),
            (OP_FREE, _) => named("frees", "the object"),
            (OP_SCOPE_END, _) => named("leaves the scope of", "the variable"),
            (OP_USE, _) => "passes the pointer to a library".to_owned(),
            (OP_READ, PART_LATE_SOURCE) => named("has yet to read", "shared memory"),
            (OP_READ, _) => named("reads", "shared memory"),
            (_, PART_LATE_SOURCE) => named("has yet to set", "the pointer"),
            (_, PART_SOURCE) if self.fault.kind == FAULT_NULL => {
                named("sets", "a pointer") + " to null"
            }
            _ => named("writes", "shared memory"),
        }
    }

    fn steps(&self) -> Vec<Step> {
        let step = |thread, action, stack: &[Frame]| {
            let mut wrappers = self.names.stack(stack);
            Step {
                thread: self.position(thread),
                action,
                stack: wrappers.split_off(self.names.hidden(&wrappers)),
                wrappers,
                is_essential: true,
                sites: Vec::new(),
                is_in_main_thread: thread == MAIN_THREAD,
            }
        };
        let spawns = self.fault.spawns.iter().map(|(&thread, spawn)| {
            step(spawn.parent, format!("starts thread `{}`", self.name(thread)), &spawn.stack)
        });
        let deeds =
            self.fault.deeds.iter().map(|deed| step(deed.thread, self.action(deed), &deed.stack));
        spawns.chain(deeds).collect()
    }

    fn describe(&self, describe: Describe) -> (String, String) {
        let [source, sink] = [self.source, self.sink].map(|deed| self.names.subject(deed));
        let [source_thread, sink_thread] =
            [self.source, self.sink].map(|deed| format!("thread `{}`", self.name(deed.thread)));
        let otherwise = match self.sink.kind & OP_MASK {
            OP_LOCK | OP_UNLOCK => "a lock",
            OP_JOIN => "a thread",
            OP_WAIT | OP_PASS => "a condition",
            _ => "memory",
        };
        let object = quoted(source.place, "the object");
        let holds = self.fault.kind == FAULT_DEADLOCK && self.source.part == PART_SOURCE;
        describe(&Story {
            pointer: &quoted(sink.pointer, "a pointer"),
            object: &object,
            place: &quoted(sink.place, otherwise),
            source_thread: &source_thread,
            sink_thread: &sink_thread,
            is_stored: self.source.part == PART_SOURCE,
            held: holds.then_some((&object[..], &source_thread[..])),
            writes: [self.source, self.sink].map(writes),
        })
    }

    /// The function that tears down what the sink's thread uses. If the source's thread has started
    /// that one, it is the first function on the way to the source that was not on the way to the spawn.
    fn teardown<'f>(&self, finding: &'f Finding) -> &'f str {
        let stack = &finding.source().stack;
        let spawn = self
            .fault
            .spawns
            .get(&self.sink.thread)
            .filter(|spawn| spawn.parent == self.source.thread);
        let Some(spawn) = spawn.map(|spawn| self.names.stack(&spawn.stack)) else {
            return &stack[0].function;
        };
        let both = stack.iter().rev().zip(spawn.iter().rev());
        let shared = both.take_while(|(own, other)| own.function == other.function).count();
        &stack[stack.len().saturating_sub(shared + 1)].function
    }

    /// What findings of one root cause share, and what they may share with those of other causes:
    /// the function that has lost a lock, or the fault that a run has gone on from.
    fn causes(&self, finding: &Finding) -> (u64, Option<u64>) {
        let (hasher, task) =
            (FxBuildHasher, |deed: &Deed| &self.threads[self.position(deed.thread)].1);
        let (source, sink) = (finding.source().frame(), finding.sink().frame());
        match self.fault.kind {
            FAULT_RACE => {
                let place = self.names.subject(self.sink).place;
                let field = place.as_ref().and_then(|place| place.rsplit(['.', '>']).next());
                let is_sink_blamed = (self.sink.locks, !writes(self.sink))
                    < (self.source.locks, !writes(self.source));
                let blamed = if is_sink_blamed { sink } else { source };
                let own =
                    hasher.hash_one((field, &sink.file, field.is_none().then_some(sink.line)));
                (own, Some(hasher.hash_one(&blamed.function)))
            }
            FAULT_DEADLOCK => {
                let mut ends = [&source.function, &sink.function];
                ends.sort();
                (hasher.hash_one(ends), None)
            }
            _ => {
                let family = self.fault.family.map(|family| hasher.hash_one(family));
                (hasher.hash_one((self.teardown(finding), task(self.sink))), family)
            }
        }
    }
}
