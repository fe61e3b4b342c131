//! What orders the accesses of two threads, and the races between those that nothing does.

use canary_ir::{Operand, Order};

use super::{Conflict, Machine, Races, Span};
use crate::fault::{Cut, FaultKind, Note, Site, Verb};
use crate::memory::{Storage, symbol_at};
use crate::races::Access;

/// The words whose accesses one run remembers.
const MOST_WORDS: usize = 8 << 20;

impl Machine<'_, '_> {
    pub(super) fn acquire_atomic(&mut self, address: u64, order: Order) {
        if order != Order::Plain
            && let Some(released) = self.state.released.get(&address)
        {
            self.me.clocks.load_atomic(released, order);
        }
    }

    pub(super) fn release_atomic(&mut self, address: u64, order: Order) {
        if self.state.has_threads {
            self.me.clocks.store_atomic(self.state.released.entry(address).or_default(), order);
        }
    }

    pub(super) fn meet_death(
        &mut self,
        kind: FaultKind,
        (source, epoch): (Note, u32),
        verb: Verb,
        pointer: Operand,
    ) {
        let sink = self.note(verb, pointer);
        if !self.me.clocks.is_after(source.thread, epoch) {
            self.found_race([source, sink].map(|note| self.tables.stacks.top(note.stack)));
        }
        self.fault(kind, Some(source), sink);
    }

    /// A free is not recorded, since any later access meets the object's death.
    pub(super) fn find_races(
        &mut self,
        site: Site,
        span: Span,
        verb: Verb,
        pointer: Operand,
        order: Order,
    ) {
        let (races, Span { start, end, writes }) = (self.setup.races, span);
        if races == Races::None || (races == Races::AtPoints && !self.is_point(site)) {
            return;
        }
        let section =
            self.me.held.first().map(|lock| self.image.point(self.tables.stacks.top(lock.1.stack)));
        let (note, epoch) = (self.note_at(site, verb, pointer), self.me.clocks.epoch());
        let is_atomic = order != Order::Plain;
        let new = Access { note, epoch, point: self.image.point(site), section, writes, is_atomic };
        let mut others = Vec::<Access>::new();
        self.state.shadow.conflicts(start, end - start, &new, |old| {
            let is_ordered = match races {
                Races::AllAndConflicts => {
                    self.me.clocks.is_after_by_family(old.note.thread, old.epoch)
                }
                _ => self.me.clocks.is_after(old.note.thread, old.epoch),
            };
            let is_known = |known: &Access| {
                known.note.stack == old.note.stack
                    && known.epoch >= old.epoch
                    && known.note.thread == old.note.thread
            };
            if !is_ordered && !others.iter().any(is_known) {
                others.push(*old);
            }
        });
        let ends_object = matches!(verb, Verb::Frees | Verb::LeavesScope);
        others.iter().for_each(|old| self.judge_conflict(start, old, &new, ends_object));
        if self.state.shadow.words() > MOST_WORDS {
            self.tables.cuts.insert(Cut::Memory);
        } else if !ends_object {
            self.effort += 8 + end - start;
            let news = self.state.shadow.record(start, end - start, new);
            // A cutoff must not hide an access whose race has not been found yet.
            if !is_atomic
                && !self.is_point(site)
                && !matches!(self.me.pending.note, Some(action) if action.stack == note.stack)
            {
                self.add_to_hash(news);
            }
        }
    }

    fn judge_conflict(&mut self, address: u64, old: &Access, new: &Access, ends_object: bool) {
        let sites = [old, new].map(|access| self.tables.stacks.top(access.note.stack));
        let object = self.state.memory.get(address);
        if self.setup.races == Races::AllAndConflicts {
            let made = object.birth.map(|birth| (birth.site.0, Some(birth.site.1)));
            let object = made
                .or(symbol_at(address).map(|symbol| (symbol, None)))
                .unwrap_or((sites[0].0, None));
            self.tables.conflicts.insert(Conflict {
                object,
                ends: [(sites[0], old.section), (sites[1], new.section)],
            });
        }
        if self.me.clocks.is_after(old.note.thread, old.epoch) || (old.is_atomic && new.is_atomic) {
            return;
        }
        let is_judged = object.storage != Storage::Foreign
            && (!ends_object || self.setup.is_enforced)
            && object.death.is_none();
        self.found_race(sites);
        if is_judged && !sites.iter().any(|site| self.image.code.function(site.0).is_stand_in()) {
            self.fault(FaultKind::DataRace, Some(old.note), new.note);
        }
    }

    fn found_race(&mut self, sites: [Site; 2]) {
        for site in sites {
            let point = self.image.point(site);
            if !self.setup.points.contains(&point) {
                self.state.racing.insert(point);
            }
        }
    }
}
