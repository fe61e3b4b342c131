//! Puts a schedule into the words and the places of the user's source.

use canary_flow::Analysis;
use canary_flow::points_to::Site;
use canary_flow::scene::{EventId, EventKind, Region, ThreadId};
use canary_ir::{Describer, Location, LocationId, Op, Operand, Terminator};

use crate::finding::{Confidence, Finding, Frame, Step};
use crate::rules::{Rule, Story, Subject};
use crate::schedule::Part;
use crate::search::{Candidate, Setting};

/// Code that is inlined from these is shown at the user's call of it.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/include/", "/usr/lib/", "/usr/local/include/"];

fn quoted(name: Option<String>, otherwise: &str) -> String {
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
        schedule.iter().map(|step| setting.scene.events[step.0].thread).collect();
    threads.push(fault.source.thread(setting.scene));
    threads.sort_unstable();
    threads.dedup();
    let narrator = Narrator { setting, rule, fault, threads };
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
        doubts,
        threads: narrator.threads.iter().map(|&thread| narrator.thread_name(thread)).collect(),
        source: fault.source.event.and_then(number).map_or(0, |number| number - 1),
        steps,
        others: Vec::new(),
    }
}

fn frame_at(analysis: &Analysis<'_>, location: &Location) -> Frame {
    let strings = &analysis.program().strings;
    Frame {
        file: Some(strings[location.file].clone()),
        line: location.line,
        column: location.column,
        function: strings[location.function].clone(),
    }
}

/// What the compiler made up is shown at the nearest code that it did not.
fn location(analysis: &Analysis<'_>, site: Site, is_end: bool) -> Option<LocationId> {
    let (body, locations) = (analysis.pointers.body(site.instance), &analysis.program().locations);
    let returns = body
        .blocks
        .values()
        .iter()
        .filter(|block| is_end && matches!(block.terminator, Terminator::Return(_)));
    let own = body.insts[site.value]
        .location
        .into_iter()
        .chain(returns.filter_map(|block| block.location));
    let (earlier, later) = body.insts.values().split_at(site.value.0 as usize);
    let starts = later.iter().filter(
        |inst| matches!(inst.op, Op::ScopeStart(slot) if slot == Operand::Value(site.value)),
    );
    let nearby = starts.chain(earlier.iter().rev()).filter_map(|inst| inst.location);
    own.chain(nearby).chain(body.location).find(|&location| locations[location].line > 0)
}

/// The frames of the stack, the innermost first, without those of system and standard libraries.
pub fn frames(analysis: &Analysis<'_>, stack: &[Site], is_end: bool) -> Vec<Frame> {
    let (program, mut frames) = (analysis.program(), Vec::new());
    let is_system = |at: &Location| {
        at.is_library
            || SYSTEM_FOLDERS.iter().any(|folder| program.strings[at.file].starts_with(folder))
    };
    for &site in stack.iter().rev() {
        match location(analysis, site, is_end) {
            Some(found) => frames.extend(
                program.inlining_chain(found).map(|at| (is_system(at), frame_at(analysis, at))),
            ),
            None => {
                let function = analysis.pointers.name(site.instance).to_owned();
                frames.push((
                    analysis.pointers.body(site.instance).is_library,
                    Frame { file: None, line: 0, column: 0, function },
                ));
            }
        }
    }
    if frames.iter().any(|frame| !frame.0) {
        frames.retain(|frame| !frame.0);
    }
    // Stand-ins, and the `main` that is made up for a library, have no source.
    if frames[0].1.file.is_some()
        || frames[0].0 && frames.iter().any(|frame| frame.1.file.is_some())
    {
        frames.retain(|frame| frame.1.file.is_some());
    }
    frames.into_iter().map(|frame| frame.1).collect()
}

impl Setting<'_> {
    fn describer(&self, site: Site) -> Describer<'_> {
        Describer {
            program: self.analysis.program(),
            function: self.analysis.pointers.body(site.instance),
        }
    }
}

impl Narrator<'_> {
    fn thread_name(&self, thread: ThreadId) -> String {
        let Setting { analysis, scene, .. } = self.setting;
        let entry = |thread: ThreadId| {
            analysis.pointers.name(analysis.pointers.task(scene.threads[thread].class))
        };
        let twins: Vec<ThreadId> =
            self.threads.iter().copied().filter(|&other| entry(other) == entry(thread)).collect();
        match twins.iter().position(|&twin| twin == thread) {
            Some(index) if twins.len() > 1 => format!("{} #{}", entry(thread), index + 1),
            _ => entry(thread).to_owned(),
        }
    }

    fn thread_index(&self, thread: ThreadId) -> usize {
        self.threads.binary_search(&thread).unwrap_or(0)
    }

    /// The pointer that the event goes through or frees, as the user's frame names it.
    fn pointer(&self, event: EventId) -> Option<String> {
        let (site, event) = (self.setting.site(event), &self.setting.scene.events[event]);
        let (pointers, describer) = (&self.setting.analysis.pointers, self.setting.describer(site));
        match event.kind {
            _ if site != event.site => {
                let mut first = None;
                pointers.touches(site, |pointer, _| first = first.or(Some(pointer)));
                describer.pointer(first?)
            }
            EventKind::Consume { pointer, .. } => describer
                .value(pointer)
                .map(|name| name.trim_start_matches('&').trim_end_matches("[0]").to_owned()),
            EventKind::Access { pointer, .. } | EventKind::Free { pointer, .. } => {
                describer.pointer(pointer)
            }
            EventKind::Lock { pointer, .. } | EventKind::Unlock { pointer, .. } => {
                Some(describer.value(pointer)?.trim_start_matches('&').to_owned())
            }
            _ => None,
        }
    }

    /// The memory that the event reads, writes, makes or ends.
    fn place(&self, event: EventId) -> Option<String> {
        let (scene, at) = (self.setting.scene, &self.setting.scene.events[event]);
        let (describer, inst) = (
            self.setting.describer(at.site),
            &self.setting.analysis.pointers.body(at.site.instance).insts[at.site.value],
        );
        match (&at.kind, &inst.op) {
            (EventKind::Access { pointer, .. }, Op::Store { ty, .. }) => {
                describer.place(*pointer, ty.bytes())
            }
            (
                EventKind::Access { pointer, .. },
                Op::Call { .. } | Op::Copy { .. } | Op::Fill { .. },
            ) => describer.place(*pointer, u64::MAX),
            (EventKind::Access { pointer, .. }, _) => describer.place(*pointer, inst.ty.bytes()),
            (EventKind::Produce(_), _) => self.callee(event),
            (EventKind::ScopeEnd(region), _) => self.place(*scene.allocations.get(region)?),
            (EventKind::Allocate(_), _) => {
                let site = self.setting.site(event);
                let name =
                    self.setting.analysis.pointers.body(site.instance).name_of(site.value)?;
                Some(self.setting.analysis.program().strings[name].clone())
            }
            _ => self.pointer(event),
        }
    }

    fn callee(&self, event: EventId) -> Option<String> {
        match *self.setting.analysis.pointers.op(self.setting.site(event)) {
            Op::Call { callee: Operand::Symbol(callee, _), .. } => {
                Some(self.setting.analysis.program().name(callee).to_owned())
            }
            _ => None,
        }
    }

    fn step(&self, event: EventId, part: Part, number: &impl Fn(EventId) -> Option<usize>) -> Step {
        let at = &self.setting.scene.events[event];
        let mut action = self.action(event, part);
        if let Part::Loads(store) = part {
            action +=
                &number(store).map(|step| format!(", and sees step {step}")).unwrap_or_default();
        }
        let stack = frames(
            self.setting.analysis,
            &self.setting.stack(event),
            matches!(at.kind, EventKind::ScopeEnd(_)),
        );
        Step { thread: self.thread_index(at.thread), action, stack }
    }

    fn action(&self, event: EventId, part: Part) -> String {
        let (pointer, place) = (self.pointer(event), || self.place(event));
        let is_bad_pointer =
            part == Part::Source && matches!(self.fault.source.subject, Subject::Pointer(_));
        match &self.setting.scene.events[event].kind {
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
                let verb = if matches!(self.setting.scene.regions.get(*region), Region::Stack(..)) {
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
        let at = &self.setting.scene.events[event];
        let EventKind::Access { pointer, .. } = at.kind else { return None };
        self.setting
            .describer(at.site)
            .value(pointer)
            .filter(|_| self.setting.site(event) == at.site)
    }

    fn is_free(&self, event: EventId) -> bool {
        matches!(self.setting.scene.events[event].kind, EventKind::Free { .. })
    }

    /// A global that is null from the start has no event, and is shown at its declaration.
    fn initial_step(&self) -> Option<Step> {
        let (Setting { analysis, scene, .. }, Subject::Pointer(label), None) =
            (self.setting, self.fault.source.subject, self.fault.source.event)
        else {
            return None;
        };
        let address = scene.regions.labelled(label).address()?;
        let (Region::Symbol(symbol) | Region::ThreadLocal(_, symbol)) =
            scene.regions.get(address.region)
        else {
            return None;
        };
        let (program, sink) = (analysis.program(), self.setting.site(self.fault.sink));
        let name = self.setting.describer(sink).place(Operand::Symbol(symbol, address.offset), 8);
        let declared =
            program.global(symbol)?.location.map(|at| frame_at(analysis, &program.locations[at]));
        let frame = Frame {
            function: program.name(symbol).to_owned(),
            ..declared.unwrap_or(Frame { file: None, line: 0, column: 0, function: String::new() })
        };
        Some(Step {
            thread: self.thread_index(ThreadId(0)),
            action: format!("starts with {} null", quoted(name, "a global")),
            stack: vec![frame],
        })
    }

    fn describe(&self) -> (String, String) {
        let (scene, Candidate { source, sink, .. }) = (self.setting.scene, self.fault);
        let name = |thread| format!("thread `{}`", self.thread_name(thread));
        (self.rule.describe)(&Story {
            pointer: &quoted(self.pointer(*sink), "a pointer"),
            object: &quoted(source.event.and_then(|event| self.place(event)), "the object"),
            source_thread: &name(source.thread(scene)),
            sink_thread: &name(scene.events[*sink].thread),
            is_stored: source.event.is_some_and(|event| {
                !matches!(scene.events[event].kind, EventKind::Allocate(_) | EventKind::Spawn(_))
            }),
        })
    }
}
