//! What a thread is about to do, as far as another thread can tell.

use canary_ir::Operand;
use smallvec::SmallVec;

use super::{Event, Flow, Machine, Stop};
use crate::fault::{Note, Site, ThreadId, Verb};
use crate::image::Point;

/// The most notes that a run keeps. It then forgets all but the spawns of the older half.
const LONGEST_TRACE: usize = 20_000;

/// The gate of the atomic sections, in the range of the null pointer. A section is one turn, whose
/// accesses are not known beforehand. So it writes this, and every other action reads it.
const SECTIONS: u64 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub start: u64,
    pub end: u64,
    pub writes: bool,
}

/// What an action waits for. A *gate* is a lock, a semaphore or one of their kin, by its address.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Need {
    #[default]
    Nothing,
    /// The gate has to be open in one of these ways.
    Gate(u64, u8),
    End(ThreadId),
}

#[derive(Clone, Default)]
pub struct Action {
    /// `None` at the start of a thread, and for the pause in a long loop.
    pub point: Option<Point>,
    pub note: Option<Note>,
    pub spans: SmallVec<[Span; 2]>,
    pub need: Need,
    /// Whether the thread is polling, so that another should have the turn.
    pub gives_way: bool,
    /// What it is to an input-covering schedule, in a run that follows one.
    pub event: Option<Box<Event>>,
}

impl Span {
    pub fn new(start: u64, size: u64, writes: bool) -> Self {
        Self { start, end: start.saturating_add(size), writes }
    }

    pub fn conflicts(&self, other: &Self) -> bool {
        (self.writes || other.writes) && self.start < other.end && other.start < self.end
    }
}

impl Need {
    pub const EXCLUSIVE: u8 = 1;
    pub const SHARED: u8 = 2;
    pub const COUNT: u8 = 4;

    pub fn is_met(self, opening: impl FnOnce(u64) -> u8) -> bool {
        if let Self::Gate(gate, way) = self { opening(gate) & way != 0 } else { true }
    }
}

impl Action {
    pub fn on(spans: impl IntoIterator<Item = Span>) -> Self {
        Self { spans: spans.into_iter().collect(), ..Self::default() }
    }

    /// Whether the order of the two matters.
    pub fn depends_on(&self, other: &Self) -> bool {
        self.spans.iter().any(|own| other.spans.iter().any(|span| own.conflicts(span)))
    }
}

impl Machine<'_, '_> {
    /// Ends the turn, unless it was given for this very action.
    pub(super) fn announce(
        &mut self,
        site: Site,
        verb: Verb,
        pointer: Operand,
        mut action: Action,
    ) -> Flow {
        let note = self.note_at(site, verb, pointer);
        let goes_on = self.me.sections > 0
            && !matches!(action.need, Need::End(_))
            && action.need.is_met(|gate| self.opening(gate));
        if !std::mem::take(&mut self.is_granted) && !goes_on {
            action.spans.extend(self.image.has_sections.then(|| Span::new(SECTIONS, 1, false)));
            if self.setup.is_enforced && site == self.site() {
                action.event = self.event_here().map(Box::new);
            }
            self.me.pending =
                Action { point: Some(self.image.point(site)), note: Some(note), ..action };
            return Err(Stop::Yields);
        }
        self.trace(note);
        Ok(())
    }

    pub(super) fn begin_section(&mut self) -> Flow {
        if self.state.has_threads {
            let action = Action::on([Span::new(SECTIONS, 1, true)]);
            self.announce(self.site(), Verb::Calls, Operand::Undefined, action)?;
        }
        self.acquire(SECTIONS);
        self.me.sections += 1;
        Ok(())
    }

    pub(super) fn end_section(&mut self) {
        self.me.sections = self.me.sections.saturating_sub(1);
        self.release(SECTIONS);
    }

    pub(super) fn trace(&mut self, note: Note) {
        if self.setup.narrates {
            let trace = &mut self.state.trace;
            if trace.len() >= LONGEST_TRACE {
                let time = trace[LONGEST_TRACE / 2].time;
                trace.retain(|old| old.time > time || matches!(old.verb, Verb::Starts(_)));
            }
            trace.push(note);
        }
    }

    pub(super) fn is_point(&self, site: Site) -> bool {
        self.is_watching
            && self.watched[site.0.0 as usize]
            && self.setup.points.contains(&self.image.point(site))
    }

    pub(super) fn is_shared(&self, address: u64) -> bool {
        self.state.has_threads
            && self.state.memory.find(address).is_some_and(|object| !object.is_private)
    }

    /// Announces plain accesses, if they are at a point and another thread may know their objects.
    pub(super) fn announce_accesses(
        &mut self,
        site: Site,
        verb: Verb,
        pointer: Operand,
        spans: &[Span],
    ) -> Flow {
        match self.is_point(site) && spans.iter().any(|span| self.is_shared(span.start)) {
            true => self.announce(site, verb, pointer, Action::on(spans.iter().copied())),
            false => Ok(()),
        }
    }
}
