//! The fixed point that finds the loads with which other threads interfere (the paper's Algorithm 2).
//!
//! A round unrolls every thread, and then looks, for each slot that a thread loaded, at what other
//! threads stored there. A pointer that newly flows that way makes more objects escape in the next
//! round. Numbers are not followed: the solver finds them.

use canary_solve::{Arms, Term};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::Slot;
use super::Unroller;
use super::memory::{MemoryId, Outcome};
use super::unknown::Key;
use crate::unrolling::{
    Address, EventId, Meaning, Place, PlaceId, Read, ReadId, SharedCell, SharedCellId, Store,
    ThreadId, Unrolling,
};
use canary_pointers::points_to::Site;

/// The pointers that one shared load tells apart, and how many of them may be into one region.
const MOST_POINTERS: usize = 16;
const MOST_PER_REGION: usize = 8;

/// What other threads may have put in a slot.
#[derive(Default)]
struct Foreign {
    writers: Vec<PlaceId>,
    pointers: Vec<Term>,
    has_other: bool,
}

/// A slot that a thread loaded in this round.
struct Loaded {
    /// The last event at which it did.
    last: EventId,
    like: Option<Site>,
}

/// What other threads do to each slot, which grows from round to round, and what one round gathers for that.
#[derive(Default)]
pub struct Interference {
    foreign: FxHashMap<(PlaceId, Slot), Foreign>,
    contended: FxHashSet<(PlaceId, Address)>,
    loaded: IndexMap<(ThreadId, Slot), Loaded, FxBuildHasher>,
    cells: IndexMap<Slot, Option<Site>, FxBuildHasher>,
    /// The state of memory at each read.
    states: Vec<MemoryId>,
    values: FxHashMap<(EventId, Slot), Term>,
}

impl Interference {
    pub fn for_next_round(self) -> Self {
        Self { foreign: self.foreign, contended: self.contended, ..Self::default() }
    }

    pub fn is_contended(&self, thread: PlaceId, address: Address) -> bool {
        self.contended.contains(&(thread, address))
    }
}

impl Unroller<'_> {
    /// What the event loads from the slot, in that state of memory, on the condition that it does.
    pub(super) fn read(
        &mut self,
        event: EventId,
        memory: MemoryId,
        when: Term,
        slot: Slot,
        like: Option<Site>,
    ) -> Term {
        let thread = self.unrolling.events[event].thread;
        let known = self.interference.loaded.len();
        let loaded =
            self.interference.loaded.entry((thread, slot)).or_insert(Loaded { last: event, like });
        loaded.last = loaded.last.max(event);
        // What earlier threads of this round stored is known already, which saves a round for each
        // pointer in a chain.
        if self.interference.loaded.len() > known && thread.0 > 0 && thread == self.at.thread {
            self.gather_foreign(thread, slot, event, like);
        }
        let local = self.read_local(memory, slot, like);
        let foreign = self.interference.foreign.get(&(self.unrolling.threads[thread].place, slot));
        let Some(foreign) = foreign
            .filter(|f| f.writers.iter().any(|&writer| self.may_have_started(writer, event)))
        else {
            return local;
        };
        if let Some(&known) = self.interference.values.get(&(event, slot)) {
            return known;
        }
        let (mut pointers, mut has_other) = (foreign.pointers.clone(), foreign.has_other);
        for (_, leaf) in self.unrolling.terms.arms(local) {
            has_other |= !self.add_pointer(&mut pointers, leaf);
        }
        let value = self.shared_read(event, when, slot, like, &pointers, has_other);
        self.interference.states.push(memory);
        self.interference.values.insert((event, slot), value);
        value
    }

    /// False only if the writer descends from the event's thread by a spawn that is yet to come.
    fn may_have_started(&self, writer: PlaceId, event: EventId) -> bool {
        let reader = self.unrolling.threads[self.unrolling.events[event].thread].place;
        let (mut child, mut at) = (None, writer);
        while at != reader {
            at = match self.unrolling.places.get(at) {
                Place::Root => return true,
                Place::Spawned(parent, ..) => {
                    child = Some(at);
                    parent
                }
                Place::Called(parent, ..) | Place::Iteration(parent, ..) => parent,
            };
        }
        self.unrolling
            .threads
            .values()
            .iter()
            .any(|thread| Some(thread.place) == child && thread.spawn < Some(event))
    }

    /// Whether the leaf is among the pointers afterwards.
    fn add_pointer(&self, pointers: &mut Vec<Term>, leaf: Term) -> bool {
        let Unrolling { terms, regions, .. } = &self.unrolling;
        let region = |leaf| regions.address(terms, leaf).map(|address| address.region);
        let has_room = pointers.len() < MOST_POINTERS
            && match region(leaf) {
                Some(own) => {
                    pointers.iter().filter(|&&other| region(other) == Some(own)).count()
                        < MOST_PER_REGION
                }
                None => terms.mark(leaf).is_some(),
            };
        if has_room && !pointers.contains(&leaf) {
            pointers.push(leaf);
        }
        pointers.contains(&leaf)
    }

    fn shared_read(
        &mut self,
        event: EventId,
        when: Term,
        slot: Slot,
        like: Option<Site>,
        pointers: &[Term],
        has_other: bool,
    ) -> Term {
        let (id, at) = (self.unrolling.reads.next_id(), &self.unrolling.events[event]);
        let variable = self.variable(Key::Slot(at.place, at.site, slot, true), slot.ty.bits());
        self.unrolling.meanings.insert(variable, Meaning::Read(id));
        let (mut arms, mut none_yet) = (Arms::new(), Term::TRUE);
        for (index, &leaf) in pointers.iter().enumerate() {
            let is_last = index + 1 == pointers.len() && !has_other;
            let chosen = if is_last {
                Term::TRUE
            } else {
                self.variable(Key::Part(variable, leaf.number()), 1)
            };
            if !is_last {
                self.unrolling.meanings.insert(chosen, Meaning::Read(id));
            }
            let terms = &mut self.unrolling.terms;
            let passed = terms.not(chosen);
            arms.push((terms.and(none_yet, chosen), leaf));
            none_yet = terms.and(none_yet, passed);
        }
        let other = has_other.then_some((none_yet, variable));
        let value =
            self.unrolling.terms.choice(&arms.iter().copied().chain(other).collect::<Arms>());
        let entry = self.interference.cells.entry(slot);
        let cell = SharedCellId(entry.index() as u32);
        entry.or_insert(like);
        self.unrolling.reads.push(Read { event, cell, when, pointers: arms, other, floor: None });
        value
    }

    fn store_of(&mut self, node: MemoryId, slot: Slot, like: Option<Site>) -> Option<Store> {
        let (when, value) = match self.outcome(node, slot, like) {
            Outcome::Untouched => return None,
            Outcome::Stores(when, value) => (when, value),
            Outcome::Overlaps(when) => (when, self.left_by(node, slot, like)),
        };
        Some(Store { event: self.memory.event(node)?, when, value })
    }

    /// Whether anything new flows between threads.
    pub(super) fn find_interference(&mut self) -> bool {
        let (mut has_grown, mut next) = (false, 0);
        // Looking at a copy's value loads from its source, which adds to the list.
        while let Some((&(thread, slot), &Loaded { last, like })) =
            self.interference.loaded.get_index(next)
        {
            next += 1;
            has_grown |= self.gather_foreign(thread, slot, last, like);
        }
        has_grown
    }

    /// Notes the stores of other threads that a load at `last`, or before it, may see.
    fn gather_foreign(
        &mut self,
        thread: ThreadId,
        slot: Slot,
        last: EventId,
        like: Option<Site>,
    ) -> bool {
        let mut has_grown = false;
        for node in self.relevant(slot).to_vec() {
            let Some(event) = self.memory.event(node) else { continue };
            let writer = self.unrolling.events[event].thread;
            if writer != thread
                && !self.unrolling.leads_to(event, last)
                && !self.unrolling.leads_to(last, event)
            {
                let store = self.store_of(node, slot, like);
                has_grown |= store.is_some_and(|store| self.add_foreign(thread, slot, store));
            }
        }
        has_grown
    }

    fn add_foreign(&mut self, reader: ThreadId, slot: Slot, store: Store) -> bool {
        let (reader, writer) = (
            self.unrolling.threads[reader].place,
            self.unrolling.threads[self.unrolling.events[store.event].thread].place,
        );
        let mut foreign = self.interference.foreign.remove(&(reader, slot)).unwrap_or_default();
        let before = (foreign.writers.len(), foreign.pointers.len(), foreign.has_other);
        if !foreign.writers.contains(&writer) {
            foreign.writers.push(writer);
        }
        for (_, leaf) in self.unrolling.terms.arms(store.value) {
            foreign.has_other |=
                !(slot.ty.can_hold_address() && self.add_pointer(&mut foreign.pointers, leaf));
        }
        let has_grown =
            before != (foreign.writers.len(), foreign.pointers.len(), foreign.has_other);
        self.interference.foreign.insert((reader, slot), foreign);
        self.interference.contended.insert((reader, slot.address));
        has_grown
    }

    /// Gives each shared cell its stores, and each read the store that hides all earlier ones.
    pub(super) fn connect(&mut self) {
        let mut nodes: Vec<Vec<MemoryId>> = Vec::new();
        while let Some((&slot, &like)) = self.interference.cells.get_index(nodes.len()) {
            let candidates = self.relevant(slot).to_vec();
            let (at, stores) = candidates
                .into_iter()
                .filter_map(|node| Some((node, self.store_of(node, slot, like)?)))
                .unzip();
            let initial = self.initial(slot, like);
            self.unrolling.cells.push(SharedCell { address: slot.address, initial, stores });
            nodes.push(at);
        }
        for (id, &state) in (0..).map(ReadId).zip(&self.interference.states) {
            let cell = self.unrolling.reads[id].cell;
            let mut stores =
                self.unrolling.cells[cell].stores.iter().zip(&nodes[cell.0 as usize]).rev();
            let floor = stores.find(|&(store, &node)| {
                store.when == Term::TRUE && self.memory.dominates(node, state)
            });
            self.unrolling.reads[id].floor = floor.map(|(store, _)| store.event);
        }
    }
}
