//! Puts a run into the words and the places of the user's source.

use std::hash::BuildHasher;

use canary_explore::{FaultKind, Needed, Site, Step as Deed, Verb};
use canary_ir::{Describer, Op, Operand, SymbolId};
use canary_pointers::code::Code;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::frames::{frame_at, frames_of, receiver, within};
use crate::group::Cause;
use crate::narrate::quoted;
use crate::rules::Rule;
use crate::story::{Describe, Story};
use crate::tasks::{name_of_task, own_calls};
use crate::{Confidence, Finding, Frame, Step};

/// Of the steps between a finding's spawns and its fault, only the last are shown.
const MOST_STEPS: usize = 24;
const MOST_INPUTS: usize = 12;

/// What a run has done on its way into a fault.
#[derive(Clone, Copy)]
pub struct Account<'a> {
    pub rule: &'static Rule,
    pub describe: Describe,
    /// What each thread runs.
    pub threads: &'a [Option<SymbolId>],
    /// The last one is the fault.
    pub steps: &'a [Deed],
    pub source: usize,
    /// The step that takes the lock which the fault is about besides.
    pub held: Option<usize>,
}

pub struct Narrator<'a> {
    pub code: &'a Code<'a>,
    /// Better names for the locks of the deeds with these stacks.
    pub names: FxHashMap<Vec<Site>, String>,
    /// The whole stack of each deed that is shown outside a wrapper, by its index.
    pub wrapped: FxHashMap<usize, Vec<Site>>,
}

impl<'a> Narrator<'a> {
    pub fn new(code: &'a Code<'a>) -> Self {
        Self { code, names: FxHashMap::default(), wrapped: FxHashMap::default() }
    }

    fn own_site(&self, stack: &[Site]) -> Option<Site> {
        stack.iter().copied().rfind(|site| !self.code.function(site.0).is_library)
    }

    /// `None` for what is done inside a function of the standard library.
    fn describer(&self, deed: &Deed) -> Option<Describer<'_>> {
        let function = self.code.function(deed.stack.last()?.0);
        (!function.is_library).then_some(Describer { program: self.code.program, function })
    }

    fn pointer(&self, deed: &Deed) -> Option<String> {
        self.describer(deed)?.pointer(deed.pointer)
    }

    /// The memory or the lock that the deed is on.
    fn place(&self, deed: &Deed) -> Option<String> {
        if let Some(name) = self.names.get(&deed.stack) {
            return Some(name.clone());
        }
        let is_on_lock =
            matches!(deed.verb, Verb::Locks | Verb::Unlocks | Verb::Waits | Verb::Signals);
        if let Some(name) = is_on_lock.then(|| receiver(self.code.program, &deed.stack)).flatten() {
            return Some(name);
        }
        let (describer, &(_, value)) = (self.describer(deed)?, deed.stack.last()?);
        let inst = &describer.function.insts[value];
        match (deed.verb, &inst.op) {
            (Verb::StartsNull, _) => describer.place(deed.pointer, 8),
            (
                Verb::Reads | Verb::Writes | Verb::SetsNull | Verb::HasYetToSet,
                Op::Store { ty, .. },
            ) => describer.place(deed.pointer, ty.bytes()),
            (Verb::Reads | Verb::Writes, Op::Call { .. } | Op::Copy { .. } | Op::Fill { .. }) => {
                describer.place(deed.pointer, u64::MAX)
            }
            (Verb::Reads | Verb::Writes | Verb::SetsNull, _) => {
                describer.place(deed.pointer, inst.ty.bytes())
            }
            (Verb::Frees, _) => describer.pointer(deed.pointer),
            _ => describer.object(deed.pointer),
        }
    }

    fn callee(&self, stack: &[Site]) -> Option<String> {
        let (function, value) = self.own_site(stack)?;
        match *self.code.function(function).op(value) {
            Op::Call { callee: Operand::Symbol(callee, _), .. } => {
                Some(self.code.program.name(callee).to_owned())
            }
            _ => None,
        }
    }

    fn action(&self, deed: &Deed, names: &[String]) -> String {
        let named =
            |verb: &str, otherwise| format!("{verb} {}", quoted(self.place(deed), otherwise));
        let thread = |thread: usize| {
            names.get(thread).map_or("a thread".to_owned(), |name| format!("thread `{name}`"))
        };
        match (deed.verb, self.callee(&deed.stack)) {
            (Verb::Joins(other), _) if deed.is_stuck => {
                format!("waits for {} to end", thread(other))
            }
            (Verb::Locks, _) if deed.is_stuck => named("waits for", "a lock"),
            (Verb::Reads | Verb::Writes, Some(callee)) if self.describer(deed).is_none() => {
                format!("calls `{callee}`")
            }
            (Verb::Reads | Verb::Writes, Some(callee)) => {
                format!("passes {} to `{callee}`", quoted(self.pointer(deed), "a pointer"))
            }
            (Verb::Reads, _) => named("reads", "shared memory"),
            (Verb::Writes, _) => named("writes", "shared memory"),
            (Verb::Calls | Verb::GoesOn, callee) => {
                format!("calls {}", quoted(callee, "a function"))
            }
            (Verb::Allocates, None) => named("declares", "the object"),
            (Verb::Allocates, _) => named("allocates", "the object"),
            (Verb::Frees, _) => named("frees", "the object"),
            (Verb::LeavesScope, _) => named("leaves the scope of", "the variable"),
            (Verb::SetsNull, _) => named("sets", "a pointer") + " to null",
            (Verb::HasYetToSet, _) => named("has yet to set", "the pointer"),
            (Verb::StartsNull, _) => named("starts with", "a global") + " null",
            (Verb::Starts(other), _) => format!("starts {}", thread(other)),
            (Verb::Joins(other), _) => format!("joins {}", thread(other)),
            (Verb::Locks, _) => named("locks", "a lock"),
            (Verb::Unlocks, _) => named("unlocks", "a lock"),
            (Verb::Waits, _) => named("waits on", "a condition"),
            (Verb::Signals, _) => named("signals", "a condition"),
            (Verb::Initialises, _) => named("initialises", "a lock"),
            (Verb::Destroys, _) => named("destroys", "a lock"),
            (Verb::Fails, _) => "fails the assertion".to_owned(),
        }
    }

    fn thread_names(&self, entries: &[Option<SymbolId>], deeds: &[Deed]) -> Vec<String> {
        let name = |(thread, entry): (usize, &Option<SymbolId>)| {
            let (program, seen) =
                (self.code.program, deeds.iter().filter(|deed| deed.thread == thread));
            let stacks = seen.map(|deed| own_calls(program, deed.stack.iter().map(|site| site.0)));
            // The main thread also runs constructors and exit handlers.
            let start = own_calls(program, entry.iter().copied());
            let first = start.first().map(|called| called.name);
            let stacks = stacks.filter(|stack| thread > 0 || first.is_none() && !stack.is_empty());
            let under_entry = stacks.filter(|stack| {
                first.is_none() || stack.first().map(|called| called.name) == first
            });
            let unnamed = if entry.is_some() { "thread" } else { "" };
            name_of_task(under_entry.chain([start.clone()])).unwrap_or_else(|| unnamed.to_owned())
        };
        let plain = Vec::from_iter(entries.iter().enumerate().map(name));
        let numbered = |(index, name): (usize, &String)| match plain
            .iter()
            .filter(|other| *other == name)
            .count()
        {
            1 => name.clone(),
            _ => {
                format!("{name} #{}", plain[..=index].iter().filter(|other| *other == name).count())
            }
        };
        plain.iter().enumerate().map(numbered).collect()
    }

    fn stack(&self, deed: &Deed) -> Vec<Frame> {
        let program = self.code.program;
        if let (Verb::StartsNull, Operand::Symbol(symbol, _)) = (deed.verb, deed.pointer)
            && let Some(declared) = program.global(symbol).and_then(|global| global.location)
        {
            return vec![Frame {
                function: program.name(symbol).to_owned(),
                ..frame_at(program, &program.locations[declared])
            }];
        }
        frames_of(program, &deed.stack, deed.verb == Verb::LeavesScope)
    }

    /// The names of the threads, and the steps with the indices of their deeds. One call of the standard
    /// library is one step, unless `is_kept` asks for a deed.
    pub(super) fn tell(
        &self,
        entries: &[Option<SymbolId>],
        deeds: &[Deed],
        is_kept: impl Fn(usize) -> bool,
    ) -> (Vec<String>, Vec<(usize, Step)>) {
        let (names, mut steps) = (self.thread_names(entries, deeds), Vec::<(usize, Step)>::new());
        for (index, deed) in deeds.iter().enumerate() {
            let (action, stack) = (self.action(deed, &names), self.stack(deed));
            let is_repeat = steps.last().is_some_and(|(_, last)| {
                (last.thread, &last.action, last.frame()) == (deed.thread, &action, &stack[0])
            });
            if is_kept(index)
                || (!is_repeat
                    && self.own_site(&deed.stack).is_some()
                    && entries[deed.thread].is_some())
            {
                let whole = self
                    .wrapped
                    .get(&index)
                    .map(|whole| frames_of(self.code.program, whole, false));
                steps.push((
                    index,
                    Step {
                        thread: deed.thread,
                        action,
                        wrappers: within(whole.unwrap_or_default(), &stack),
                        is_essential: is_kept(index),
                        stack,
                        sites: deed.stack.clone(),
                        is_in_main_thread: deed.thread == 0,
                    },
                ));
            }
        }
        (names, steps)
    }

    /// The finding is likely, or with any doubt possible.
    pub fn finding(&self, witness: Account<'_>, doubts: Vec<String>) -> Finding {
        let Account { rule, threads: entries, steps: deeds, source, .. } = witness;
        let is_kept =
            |index: usize| index == source || index + 1 == deeds.len() || deeds[index].is_stuck;
        let (names, mut steps) = self.tell(entries, deeds, is_kept);
        let first = steps.len().checked_sub(MOST_STEPS).map_or(0, |at| steps[at].0);
        steps.retain(|&(index, _)| {
            index >= first || is_kept(index) || matches!(deeds[index].verb, Verb::Starts(_))
        });
        let has_part =
            |thread| (0..deeds.len()).any(|index| deeds[index].thread == thread && is_kept(index));
        for (index, step) in &mut steps {
            step.is_essential |= Some(*index) == witness.held
                || deeds[*index].verb == Verb::Allocates
                || matches!(deeds[*index].verb, Verb::Starts(thread) if has_part(thread));
        }
        let mut shown = Vec::from_iter(steps.iter().map(|step| step.1.thread));
        shown.sort_unstable();
        shown.dedup();
        let (message, hint) = self.describe(witness, &names);
        Finding {
            rule,
            confidence: if doubts.is_empty() { Confidence::Likely } else { Confidence::Possible },
            message,
            hint,
            doubts,
            inputs: Vec::new(),
            threads: shown
                .iter()
                .map(|&thread| {
                    Some(&names[thread][..])
                        .filter(|name| !name.is_empty())
                        .unwrap_or("main")
                        .to_owned()
                })
                .collect(),
            source: steps.iter().position(|step| step.0 == source).unwrap_or(0),
            steps: steps
                .into_iter()
                .map(|(_, step)| Step {
                    thread: shown.partition_point(|&each| each < step.thread),
                    ..step
                })
                .collect(),
            others: Vec::new(),
            saved: None,
            provoked: None,
            recipe: None,
        }
    }

    /// Such as "`rand` gives 7 at line 12 in `main`". What is taken in at one place is told together.
    pub fn inputs(&self, needed: &[Needed]) -> Vec<String> {
        let tell = |same: &[Needed]| {
            let Frame { function, line, .. } =
                frames_of(self.code.program, &same[0].stack, false).swap_remove(0);
            let values =
                Vec::from_iter(same.iter().filter_map(|input| Some(input.value?.to_string())));
            let what = match (self.callee(&same[0].stack), values.join(", ")) {
                (callee, values) if values.is_empty() => {
                    format!("{} does not go as usual", quoted(callee, "an operation"))
                }
                (Some(callee), values) => format!("`{callee}` takes in {values}"),
                (None, values) => format!("the input is {values}"),
            };
            format!("{what} at line {line} in `{function}`")
        };
        let placed = needed
            .chunk_by(|one, next| one.stack == next.stack)
            .filter(|same| !same[0].stack.is_empty());
        let mut told = Vec::from_iter(placed.map(tell));
        if told.len() > MOST_INPUTS {
            let more = told.split_off(MOST_INPUTS).len();
            told.push(format!("{more} more, which the saved schedule has"));
        }
        told
    }

    pub fn doubt_about(&self, callee: SymbolId) -> String {
        format!("the run passes `{}`, of which too little is known", self.code.program.name(callee))
    }

    /// As on the static side: what one function frees under one thread, or the races on one place.
    pub fn cause(&self, kind: FaultKind, witness: Account<'_>, finding: &Finding) -> Cause {
        let (sink, hasher) = (&witness.steps[witness.steps.len() - 1], FxBuildHasher);
        let topic = match (kind, self.place(sink)) {
            (FaultKind::UseAfterFree | FaultKind::UseAfterScope, _) => hasher.hash_one((
                &finding.source().frame().function,
                finding.threads[finding.sink().thread].split(" #").next(),
            )),
            (FaultKind::DataRace, Some(place)) => {
                hasher.hash_one((place.rsplit(['.', '>']).next(), &finding.sink().frame().file))
            }
            (FaultKind::OutOfBounds | FaultKind::AssertionFailure, _) => {
                hasher.hash_one(finding.sink().frame())
            }
            _ => hasher.hash_one(finding.source().frame()),
        };
        Cause::of_run(finding.rule, topic)
    }

    fn describe(&self, witness: Account<'_>, names: &[String]) -> (String, String) {
        let (source, sink) =
            (&witness.steps[witness.source], &witness.steps[witness.steps.len() - 1]);
        let [source_thread, sink_thread] =
            [source, sink].map(|deed| format!("thread `{}`", names[deed.thread]));
        let otherwise = match sink.verb {
            Verb::Reads | Verb::Writes => "memory",
            Verb::Joins(_) => "a thread",
            Verb::Waits | Verb::Signals => "a condition",
            _ => "a lock",
        };
        let held = witness.held.map(|index| &witness.steps[index]).map(|deed| {
            (quoted(self.place(deed), "a lock"), format!("thread `{}`", names[deed.thread]))
        });
        (witness.describe)(&Story {
            pointer: &quoted(self.pointer(sink), "a pointer"),
            object: &quoted(
                self.place(source),
                if source.verb == Verb::Locks { "a lock" } else { "the object" },
            ),
            place: &quoted(self.place(sink), otherwise),
            source_thread: &source_thread,
            sink_thread: &sink_thread,
            is_stored: source.verb == Verb::SetsNull,
            held: held.as_ref().map(|(lock, holder)| (&lock[..], &holder[..])),
            writes: [source, sink].map(|deed| deed.verb == Verb::Writes),
        })
    }
}
