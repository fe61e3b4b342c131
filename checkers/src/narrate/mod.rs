//! Puts a schedule into the words and the places of the user's source.

mod patterns;
pub mod wrappers;

use canary_ir::{Describer, Language, Op, Operand, Type};
use canary_models::Library;
use canary_pointers::points_to::{AbstractThreadId, Site};
use canary_slice::unrolling::{EventId, EventKind, Region, ThreadId};
use canary_solve::Term;
use rustc_hash::FxHashSet;

use crate::candidate::Candidate;
use crate::candidate::Subject;
use crate::finding::{Confidence, Finding, Frame, Step};
use crate::frames::{frame_at, frames, sites, within};
use crate::rules::Rule;
use crate::schedule::Part;
use crate::setting::Setting;
use crate::story::Story;
use crate::tasks::{name_of_task, own_calls};

pub fn quoted(name: Option<String>, otherwise: &str) -> String {
    name.map_or_else(|| otherwise.to_owned(), |name| format!("`{name}`"))
}

struct Narrator<'a> {
    setting: Setting<'a>,
    rule: &'static Rule,
    fault: &'a Candidate,
    threads: Vec<ThreadId>,
}

pub fn finding(
    setting: Setting<'_>,
    rule: &'static Rule,
    fault: &Candidate,
    schedule: &[(EventId, Part)],
    doubts: Vec<&'static str>,
) -> Finding {
    let mut threads: Vec<ThreadId> =
        schedule.iter().map(|step| setting.unrolling.events[step.0].thread).collect();
    threads.push(fault.source.thread(setting.unrolling));
    threads.sort_unstable();
    threads.dedup();
    let narrator = Narrator { setting, rule, fault, threads };
    let schedule = narrator.without_repeats(schedule);
    let mut steps = Vec::from_iter(narrator.initial_step());
    let first = steps.len();
    let number =
        |event| schedule.iter().position(|step| step.0 == event).map(|index| first + index + 1);
    steps.extend(schedule.iter().map(|&(event, part)| narrator.step(event, part, &number)));
    let (message, hint) = narrator.describe();
    Finding {
        rule,
        confidence: if doubts.is_empty() { Confidence::Likely } else { Confidence::Possible },
        message,
        hint,
        doubts: doubts.into_iter().map(str::to_owned).collect(),
        inputs: Vec::new(),
        threads: narrator.threads.iter().map(|&thread| narrator.thread_name(thread)).collect(),
        source: fault.source.event.and_then(number).map_or(0, |number| number - 1),
        steps,
        others: Vec::new(),
        saved: None,
        provoked: None,
        recipe: None,
    }
}

impl Setting<'_> {
    fn describer(&self, site: Site) -> Describer<'_> {
        Describer {
            program: self.analysis.program(),
            function: self.analysis.pointers.body(site.clone),
        }
    }
}

impl Narrator<'_> {
    fn thread_name(&self, thread: ThreadId) -> String {
        let Setting { analysis, unrolling, .. } = self.setting;
        let (program, pointers) = (analysis.program(), &analysis.pointers);
        let entry = |thread: ThreadId| {
            let task = pointers.task(unrolling.threads[thread].abstract_thread);
            let function = |clone| pointers.to.clones[clone].function;
            let ends = self.fault.source.event.into_iter().chain([self.fault.sink]);
            let own = ends.filter(|&event| {
                unrolling.events[event].thread == thread
                    && unrolling.threads[thread].spawn.is_some()
            });
            let stacks = own
                .map(|event| self.setting.stack(event))
                .filter(|stack| stack.iter().any(|site| site.clone == task));
            let stacks = stacks
                .map(|stack| own_calls(program, stack.iter().map(|site| function(site.clone))));
            name_of_task(stacks.chain([own_calls(program, [function(task)].into_iter())]))
                .unwrap_or_else(|| pointers.name(task).to_owned())
        };
        let twins: Vec<ThreadId> =
            self.threads.iter().copied().filter(|&other| entry(other) == entry(thread)).collect();
        match twins.iter().position(|&twin| twin == thread) {
            Some(index) if twins.len() > 1 => format!("{} #{}", entry(thread), index + 1),
            _ => entry(thread),
        }
    }

    /// Whether the event is on memory that the standard library keeps for itself.
    fn is_internal(&self, event: EventId) -> bool {
        let unrolling = self.setting.unrolling;
        let is_trusted = |leaf: Term| {
            unrolling
                .regions
                .address(&unrolling.terms, leaf)
                .is_some_and(|at| unrolling.trusted.get(&at.region) == Some(&true))
        };
        match &unrolling.events[event].kind {
            EventKind::Access { arms, .. } => {
                arms.iter().all(|arm| is_trusted(arm.1)) && self.library_call(event).is_some()
            }
            EventKind::Lock { address, .. } => {
                is_trusted(*address) && self.own_site(event) != unrolling.events[event].site
            }
            EventKind::Unlock { locks, .. } => {
                locks.first().is_some_and(|lock| self.is_internal(lock.1))
            }
            _ => false,
        }
    }

    /// One call of the standard library is one step, however much it loads and stores. A lock that a
    /// loop takes again and again is shown once.
    fn without_repeats(&self, schedule: &[(EventId, Part)]) -> Vec<(EventId, Part)> {
        let (Setting { analysis, unrolling, .. }, mut seen) = (self.setting, FxHashSet::default());
        let is_shown = |&(event, part): &(EventId, Part)| {
            let (thread, frame) = (
                unrolling.events[event].thread,
                frames(analysis, &self.setting.stack(event), false).swap_remove(0),
            );
            match unrolling.events[event].kind {
                _ if part <= Part::Setup => true,
                EventKind::Access { .. } if self.library_call(event).is_some() => {
                    seen.insert((thread, frame, false))
                }
                _ if self.is_internal(event) => false,
                EventKind::Lock { .. } => seen.insert((thread, frame, true)),
                EventKind::Unlock { .. } => {
                    seen.retain(|step| step.0 != thread || !step.2);
                    true
                }
                _ => true,
            }
        };
        schedule.iter().copied().filter(is_shown).collect()
    }

    fn thread_index(&self, thread: ThreadId) -> usize {
        self.threads.binary_search(&thread).unwrap_or(0)
    }

    /// The last instruction of the event's stack that is not in a function of the standard library.
    fn own_site(&self, event: EventId) -> Site {
        let is_own = |site: &Site| !self.setting.analysis.pointers.body(site.clone).is_library;
        self.setting
            .stack(event)
            .into_iter()
            .rfind(is_own)
            .unwrap_or_else(|| self.setting.site(event))
    }

    /// The function of the standard library that the user's code has called for the event.
    fn library_call(&self, event: EventId) -> Option<String> {
        let (analysis, site) = (self.setting.analysis, self.own_site(event));
        let (program, body) = (analysis.program(), analysis.pointers.body(site.clone));
        let chain =
            body.insts[site.value].location.into_iter().flat_map(|at| program.inlining_chain(at));
        let inlined = chain
            .take_while(|at| at.is_library)
            .last()
            .map(|at| program.strings[at.function].as_str());
        let called = || match *analysis.pointers.op(site) {
            Op::Call { callee: Operand::Symbol(callee, _), .. }
                if body.language != Language::C
                    && Library::get().has_name(program.name(callee)) =>
            {
                Some(program.name(callee))
            }
            _ => None,
        };
        inlined.or_else(called).map(|name| name.to_owned())
    }

    /// The pointer of an access in a wrapper of a lock, as the caller has it.
    fn outside_wrappers(&self, event: EventId) -> Option<(Describer<'_>, Operand)> {
        let EventKind::Access { pointer, .. } = self.setting.unrolling.events[event].kind else {
            return None;
        };
        let (stack, pointer) =
            wrappers::shown(self.setting.analysis, self.setting.stack(event), pointer);
        let site = *stack.last()?;
        let is_moved = site != self.setting.site(event)
            && !self.setting.analysis.pointers.body(site.clone).is_library;
        is_moved.then(|| (self.setting.describer(site), pointer))
    }

    /// The pointer that the event goes through or frees, as the user's frame names it.
    fn pointer(&self, event: EventId) -> Option<String> {
        if let Some((describer, pointer)) = self.outside_wrappers(event) {
            return describer.pointer(pointer);
        }
        let (site, event) = (self.own_site(event), &self.setting.unrolling.events[event]);
        let (pointers, describer) = (&self.setting.analysis.pointers, self.setting.describer(site));
        match event.kind {
            _ if site != event.site => {
                let mut first = None;
                pointers.touches(site, |pointer, _| first = first.or(Some(pointer)));
                let receiver =
                    pointers.arguments(site).iter().find(|given| given.1 == Type::Pointer);
                match first {
                    Some(pointer) => describer.pointer(pointer),
                    None => describer.object(receiver?.0),
                }
            }
            EventKind::Consume { pointer, .. } => describer
                .value(pointer)
                .map(|name| name.trim_start_matches('&').trim_end_matches("[0]").to_owned()),
            EventKind::Access { pointer, .. } | EventKind::Free { pointer, .. } => {
                describer.pointer(pointer)
            }
            EventKind::Lock { pointer, .. } | EventKind::Unlock { pointer, .. } => {
                describer.object(pointer)
            }
            _ => None,
        }
    }

    /// The memory that the event reads, writes, makes or ends.
    fn place(&self, event: EventId) -> Option<String> {
        let (unrolling, at) = (self.setting.unrolling, &self.setting.unrolling.events[event]);
        let (describer, inst) = (
            self.setting.describer(at.site),
            &self.setting.analysis.pointers.body(at.site.clone).insts[at.site.value],
        );
        match (&at.kind, &inst.op) {
            (EventKind::Access { .. }, _) if self.own_site(event) != self.setting.site(event) => {
                self.pointer(event)
            }
            (EventKind::Access { pointer, .. }, Op::Store { ty, .. }) => {
                describer.place(*pointer, ty.bytes())
            }
            (
                EventKind::Access { pointer, .. },
                Op::Call { .. } | Op::Copy { .. } | Op::Fill { .. },
            ) => describer.place(*pointer, u64::MAX),
            (EventKind::Access { pointer, .. }, _) => describer.place(*pointer, inst.ty.bytes()),
            (EventKind::Produce(_), _) => self.callee(event),
            (EventKind::ScopeEnd(region), _) => self.place(*unrolling.allocations.get(region)?),
            (EventKind::Allocate(_), _) => {
                let site = self.setting.site(event);
                let name = self.setting.analysis.pointers.body(site.clone).name_of(site.value)?;
                Some(self.setting.analysis.program().strings[name].clone())
            }
            _ => self.pointer(event),
        }
    }

    fn callee(&self, event: EventId) -> Option<String> {
        if let Some(name) = self.library_call(event) {
            return Some(name);
        }
        match *self.setting.analysis.pointers.op(self.setting.site(event)) {
            Op::Call { callee: Operand::Symbol(callee, _), .. } => {
                Some(self.setting.analysis.program().name(callee).to_owned())
            }
            _ => None,
        }
    }

    fn step(&self, event: EventId, part: Part, number: &impl Fn(EventId) -> Option<usize>) -> Step {
        let at = &self.setting.unrolling.events[event];
        let mut action = self.action(event, part);
        if let Part::Loads(store) = part {
            action +=
                &number(store).map(|step| format!(", and sees step {step}")).unwrap_or_default();
        }
        let (analysis, is_end) = (self.setting.analysis, matches!(at.kind, EventKind::ScopeEnd(_)));
        let (shown, _) = wrappers::shown(analysis, self.setting.stack(event), Operand::Undefined);
        let stack = frames(analysis, &shown, is_end);
        let wrappers = within(frames(analysis, &self.setting.whole_stack(event), is_end), &stack);
        let is_stuck =
            self.fault.pattern.as_ref().is_some_and(|pattern| pattern.stuck.contains(&event));
        let (unrolling, fault) = (self.setting.unrolling, self.fault);
        let is_at_end = |thread| {
            [fault.source.thread(unrolling), unrolling.events[fault.sink].thread].contains(&thread)
        };
        let sets_up = match at.kind {
            EventKind::Spawn(thread) => is_at_end(thread),
            EventKind::Join(_) => false,
            _ => part == Part::Setup,
        };
        let is_essential = part < Part::Setup || sets_up || is_stuck;
        let sites = sites(self.setting.analysis, &self.setting.stack(event));
        let is_in_main_thread =
            self.setting.unrolling.threads[at.thread].abstract_thread == AbstractThreadId(0);
        Step {
            thread: self.thread_index(at.thread),
            action,
            stack,
            wrappers,
            is_essential,
            sites,
            is_in_main_thread,
        }
    }

    fn action(&self, event: EventId, part: Part) -> String {
        if let Some(action) = self.action_in_pattern(event, part) {
            return action;
        }
        let (pointer, place) = (self.pointer(event), || self.place(event));
        let is_bad_pointer =
            part == Part::Source && matches!(self.fault.source.subject, Subject::Pointer(_));
        match &self.setting.unrolling.events[event].kind {
            EventKind::Access { .. } | EventKind::Skipped if is_bad_pointer => {
                format!("sets {} to null", quoted(place(), "a pointer"))
            }
            EventKind::Access { writes, .. } if part == Part::Sink => match self.callee(event) {
                Some(callee) => format!(
                    "passes {} to `{callee}`",
                    quoted(self.argument(event).or(pointer), "the pointer")
                ),
                None => format!(
                    "{} through {}",
                    if *writes { "writes" } else { "reads" },
                    quoted(pointer, "the pointer")
                ),
            },
            EventKind::Access { .. } if self.is_internal(event) => {
                format!("calls {}", quoted(self.callee(event), "the standard library"))
            }
            EventKind::Access { .. } if part == Part::Stores => {
                format!("writes {}", quoted(place(), "shared memory"))
            }
            EventKind::Access { .. } => format!("reads {}", quoted(place(), "shared memory")),
            EventKind::Free { .. }
                if part == Part::Sink
                    && self.fault.source.event.is_some_and(|source| self.is_free(source)) =>
            {
                format!("frees {} again", quoted(pointer, "the object"))
            }
            EventKind::Free { .. } => format!("frees {}", quoted(pointer, "the object")),
            EventKind::Allocate(region) => {
                let verb =
                    if matches!(self.setting.unrolling.regions.get(*region), Region::Stack(..)) {
                        "declares"
                    } else {
                        "allocates"
                    };
                format!(
                    "{verb} {}{}",
                    quoted(place(), "the object"),
                    if is_bad_pointer { ", with the pointer in it not yet set" } else { "" }
                )
            }
            EventKind::ScopeEnd(_) => {
                format!("leaves the scope of {}", quoted(place(), "the variable"))
            }
            EventKind::Spawn(thread) if is_bad_pointer => {
                format!("starts thread `{}` with a null argument", self.thread_name(*thread))
            }
            EventKind::Spawn(thread) => format!("starts thread `{}`", self.thread_name(*thread)),
            EventKind::Join(threads) => {
                match threads.iter().filter(|arm| self.threads.contains(&arm.1)).collect::<Vec<_>>()
                    [..]
                {
                    [only] => format!("joins thread `{}`", self.thread_name(only.1)),
                    _ => "joins a thread".to_owned(),
                }
            }
            EventKind::Lock { shared, .. } => format!(
                "locks {}{}",
                quoted(pointer, "a lock"),
                if *shared { " for reading" } else { "" }
            ),
            EventKind::Unlock { .. } => format!("unlocks {}", quoted(pointer, "a lock")),
            EventKind::Signal => {
                format!("calls {}", quoted(self.callee(event), "a function that synchronises"))
            }
            EventKind::Skipped => self
                .callee(event)
                .map_or("goes on with its loop".to_owned(), |callee| format!("calls `{callee}`")),
            EventKind::Produce(taint) => {
                format!("gets {} data from {}", taint.name(), quoted(self.callee(event), "a call"))
            }
            EventKind::Consume { .. } => format!(
                "passes {} to {}",
                quoted(pointer, "it"),
                quoted(self.callee(event), "a call")
            ),
            EventKind::End => "ends".to_owned(),
        }
    }

    fn argument(&self, event: EventId) -> Option<String> {
        if let Some((describer, pointer)) = self.outside_wrappers(event) {
            return describer.value(pointer);
        }
        let at = &self.setting.unrolling.events[event];
        let EventKind::Access { pointer, .. } = at.kind else { return None };
        if self.own_site(event) != at.site {
            return None;
        }
        self.setting.describer(at.site).value(pointer)
    }

    fn is_free(&self, event: EventId) -> bool {
        matches!(self.setting.unrolling.events[event].kind, EventKind::Free { .. })
    }

    /// A global that is null from the start has no event, and is shown at its declaration.
    fn initial_step(&self) -> Option<Step> {
        let (Setting { analysis, unrolling, .. }, Subject::Pointer(label), None) =
            (self.setting, self.fault.source.subject, self.fault.source.event)
        else {
            return None;
        };
        let address = unrolling.regions.labelled(label).address()?;
        let (Region::Symbol(symbol) | Region::ThreadLocal(_, symbol)) =
            unrolling.regions.get(address.region)
        else {
            return None;
        };
        let (program, sink) = (analysis.program(), self.setting.site(self.fault.sink));
        let name = self.setting.describer(sink).place(Operand::Symbol(symbol, address.offset), 8);
        let declared =
            program.global(symbol)?.location.map(|at| frame_at(program, &program.locations[at]));
        let frame = Frame {
            function: program.name(symbol).to_owned(),
            ..declared.unwrap_or(Frame { file: None, line: 0, column: 0, function: String::new() })
        };
        Some(Step {
            thread: self.thread_index(ThreadId(0)),
            action: format!("starts with {} null", quoted(name, "a global")),
            stack: vec![frame],
            wrappers: Vec::new(),
            is_essential: true,
            sites: Vec::new(),
            is_in_main_thread: true,
        })
    }

    fn describe(&self) -> (String, String) {
        let (unrolling, Candidate { source, sink, .. }) = (self.setting.unrolling, self.fault);
        let name = |thread| format!("thread `{}`", self.thread_name(thread));
        let pattern = self.fault.pattern.as_deref();
        let describe =
            pattern.map(|pattern| pattern.describe).or(self.rule.flow().map(|flow| flow.describe));
        let held = pattern.and_then(|pattern| pattern.held).map(|lock| {
            (quoted(self.subject(lock), "a lock"), name(unrolling.events[lock].thread))
        });
        let writes = |event: EventId| {
            matches!(unrolling.events[event].kind, EventKind::Access { writes: true, .. })
        };
        let [object, place] = [source.event, Some(*sink)].map(|event| {
            event.and_then(
                |event| if pattern.is_some() { self.subject(event) } else { self.place(event) },
            )
        });
        describe.expect("a candidate is of a flow or an event pattern")(&Story {
            pointer: &quoted(self.pointer(*sink), "a pointer"),
            place: &quoted(
                if self.operation(*sink).is_some() { place } else { place.or(object.clone()) },
                if self.operation(*sink).is_some() { "a lock" } else { "shared memory" },
            ),
            object: &quoted(
                object,
                if source.event.and_then(|event| self.operation(event)).is_some() {
                    "another"
                } else {
                    "the object"
                },
            ),
            source_thread: &name(source.thread(unrolling)),
            sink_thread: &name(unrolling.events[*sink].thread),
            held: held.as_ref().map(|(lock, holder)| (lock.as_str(), holder.as_str())),
            writes: [source.event.is_some_and(writes), writes(*sink)],
            is_stored: source.event.is_some_and(|event| {
                !matches!(
                    unrolling.events[event].kind,
                    EventKind::Allocate(_) | EventKind::Spawn(_)
                )
            }),
        })
    }
}
