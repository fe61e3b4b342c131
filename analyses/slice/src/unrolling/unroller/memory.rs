//! What a thread finds in memory when no other thread interferes.
//!
//! A state of memory is a node in a graph of writes and merges. A load walks back from its state,
//! skipping all that cannot touch its slot, and gives a guarded choice among the stores it meets.

use canary_ir::Type;
use canary_solve::{Arith, Node as TermNode, Relation, Term};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::Slot;
use super::Unroller;
use super::unknown::{Hint, Key};
use crate::unrolling::tree::Tree;
use crate::unrolling::{Address, Doubt, EventId, EventKind, Mark, RegionId};
use canary_pointers::points_to::{CloneId, Site};
use canary_pointers::shape::LoopId;
use canary_threads::writes::Writes;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemoryId(u32);

#[derive(Clone, Copy)]
pub enum Data {
    Scalar(Term),
    /// `None` is unknown data.
    Bytes {
        byte: Option<u8>,
        length: Term,
    },
    Copy {
        from: Address,
        length: Term,
    },
    /// The same word, over that many bytes.
    Words {
        value: Term,
        length: Term,
    },
    /// What skipped iterations stored in the elements of an array from the address on, or back.
    Elements {
        stride: i64,
        size: u64,
        value: Option<Term>,
    },
}

#[derive(Clone, Copy)]
pub struct Write {
    pub event: EventId,
    pub address: Address,
    pub when: Term,
    pub data: Data,
    /// The state after it.
    pub memory: MemoryId,
}

#[derive(Clone)]
pub enum Node {
    Start,
    Write(usize),
    /// A call that was not unrolled may have written all that its summary says.
    Call(EventId),
    /// On this condition, iterations that were not unrolled set the pointers that they can.
    Loop(EventId, Term),
    Merge(SmallVec<[(Term, MemoryId); 2]>),
}

#[derive(Clone, Copy)]
enum Writer {
    Callee(CloneId),
    Loop(CloneId, LoopId),
}

/// The nodes that may touch one slot, as far as the writes and the calls have been looked through.
#[derive(Default)]
struct Relevant {
    nodes: Vec<MemoryId>,
    writes_seen: usize,
    calls_seen: usize,
    nodes_seen: usize,
}

pub struct Memory {
    tree: Tree,
    nodes: Vec<Node>,
    writes: Vec<Write>,
    /// Kept from round to round.
    loop_writes: FxHashMap<(CloneId, LoopId), Writes>,
    by_region: FxHashMap<RegionId, Vec<usize>>,
    /// The calls and loops, with the cells that each may write.
    calls: Vec<(MemoryId, Writer)>,
    relevant: IndexMap<Slot, Relevant, FxBuildHasher>,
    /// By the node, and the slot's place in `relevant`.
    known: FxHashMap<(MemoryId, u32), Term>,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            tree: Tree::default(),
            nodes: vec![Node::Start],
            writes: Vec::new(),
            loop_writes: FxHashMap::default(),
            by_region: FxHashMap::default(),
            calls: Vec::new(),
            relevant: IndexMap::default(),
            known: FxHashMap::default(),
        }
    }
}

impl Memory {
    fn add(&mut self, parent: MemoryId, node: Node) -> MemoryId {
        self.nodes.push(node);
        MemoryId(self.tree.add(parent.0))
    }

    pub fn parent(&self, memory: MemoryId) -> MemoryId {
        MemoryId(self.tree.parent(memory.0))
    }

    /// Whether every way to `later` passes `earlier`.
    pub fn dominates(&self, earlier: MemoryId, later: MemoryId) -> bool {
        self.tree.is_ancestor(earlier.0, later.0)
    }

    pub fn merge(&mut self, arms: SmallVec<[(Term, MemoryId); 2]>) -> MemoryId {
        let top = MemoryId(
            arms.iter()
                .map(|arm| arm.1.0)
                .reduce(|a, b| self.tree.common_ancestor(a, b))
                .unwrap_or(0),
        );
        if arms.iter().all(|arm| arm.1 == top) { top } else { self.add(top, Node::Merge(arms)) }
    }

    /// How many nodes loads have been worked out at.
    pub fn work(&self) -> usize {
        self.known.len()
    }

    pub fn next_write(&self) -> usize {
        self.writes.len()
    }

    pub fn writes_since(&self, first: usize) -> &[Write] {
        &self.writes[first..]
    }

    pub fn for_next_round(self) -> Self {
        Self { loop_writes: self.loop_writes, ..Self::default() }
    }

    /// The event of a write or a call.
    pub fn event(&self, memory: MemoryId) -> Option<EventId> {
        match self.nodes[memory.0 as usize] {
            Node::Write(write) => Some(self.writes[write].event),
            Node::Call(event) | Node::Loop(event, _) => Some(event),
            Node::Start | Node::Merge(_) => None,
        }
    }
}

/// What a write or a call does to a slot.
pub enum Outcome {
    Untouched,
    /// On this condition the slot gets this value.
    Stores(Term, Term),
    /// It writes a part of the slot.
    Overlaps(Term),
}

impl Unroller<'_> {
    pub(super) fn write(&mut self, event: EventId, address: Address, when: Term, data: Data) {
        let Some(state) = &mut self.at.state else { return };
        let index = self.memory.writes.len();
        state.memory = self.memory.add(state.memory, Node::Write(index));
        self.memory.writes.push(Write { event, address, when, data, memory: state.memory });
        self.memory.by_region.entry(address.region).or_default().push(index);
        if self.extras.follows_taint {
            self.write_shadow(event, address, when, data);
        }
    }

    pub(super) fn store_at(&mut self, event: EventId, address: Address, when: Term, value: Term) {
        self.write(event, address, when, Data::Scalar(value));
    }

    pub(super) fn forget_call(&mut self, event: EventId, callee: CloneId) {
        if let Some(state) = self.at.state.as_mut()
            && !self.analysis.summaries.of(callee).writes.is_empty()
        {
            state.memory = self.memory.add(state.memory, Node::Call(event));
            self.memory.calls.push((state.memory, Writer::Callee(callee)));
        }
    }

    /// Without an arbitrary iteration, a pointer that a later one would set must not count as unset.
    pub(super) fn forget_unset(&mut self, clone: CloneId, id: LoopId, skips: Term) {
        let analysis = self.analysis;
        self.memory
            .loop_writes
            .entry((clone, id))
            .or_insert_with(|| analysis.summaries.loop_writes(&analysis.pointers, clone, id));
        if let Some((event, state)) = self.event(EventKind::Skipped).zip(self.at.state.as_mut()) {
            state.memory = self.memory.add(state.memory, Node::Loop(event, skips));
            self.memory.calls.push((state.memory, Writer::Loop(clone, id)));
        }
    }

    /// The writes and calls of all threads that may touch the slot, in order.
    pub(super) fn relevant(&mut self, slot: Slot) -> &[MemoryId] {
        let index = self.relevant_index(slot);
        &self.memory.relevant[index].nodes
    }

    /// Brings the slot's entry up to date, and gives its place.
    fn relevant_index(&mut self, slot: Slot) -> usize {
        let entry = self.memory.relevant.entry(slot);
        let (index, entry) = (entry.index(), entry.or_default());
        if entry.nodes_seen == self.memory.nodes.len() {
            return index;
        }
        let mut relevant = std::mem::take(entry);
        relevant.nodes_seen = self.memory.nodes.len();
        let (known, writes) = (
            relevant.nodes.len(),
            self.memory.by_region.get(&slot.address.region).map_or(&[][..], Vec::as_slice),
        );
        let touching =
            writes[relevant.writes_seen..].iter().map(|&index| &self.memory.writes[index]);
        relevant
            .nodes
            .extend(touching.filter(|write| self.may_touch(write, slot)).map(|write| write.memory));
        if relevant.calls_seen < self.memory.calls.len() {
            let cells = self.cells_at(slot.address);
            let born = self.birth(slot.address.region);
            let writes = |&&(at, writer): &&(MemoryId, Writer)| {
                let written = match writer {
                    Writer::Callee(callee) => &self.analysis.summaries.of(callee).writes,
                    Writer::Loop(..) if slot.ty != Type::Pointer => return false,
                    Writer::Loop(clone, id) => &self.memory.loop_writes[&(clone, id)],
                };
                cells.iter().any(|&cell| self.analysis.summaries.wide.has(written, cell))
                    && !born
                        .zip(self.memory.event(at))
                        .is_some_and(|(born, call)| self.unrolling.leads_to(call, born))
            };
            relevant.nodes.extend(
                self.memory.calls[relevant.calls_seen..].iter().filter(writes).map(|call| call.0),
            );
            relevant.nodes[known..].sort_unstable();
        }
        (relevant.writes_seen, relevant.calls_seen) = (writes.len(), self.memory.calls.len());
        self.memory.relevant[index] = relevant;
        index
    }

    pub(super) fn birth(&self, region: RegionId) -> Option<EventId> {
        self.unrolling.allocations.get(&region).copied()
    }

    fn may_touch(&self, write: &Write, slot: Slot) -> bool {
        let terms = &self.unrolling.terms;
        let size = match write.data {
            Data::Scalar(value) => i128::from(terms.bits(value).div_ceil(8)),
            Data::Bytes { length, .. } | Data::Copy { length, .. } | Data::Words { length, .. } => {
                terms.as_constant(length).map_or(i128::from(u32::MAX), i128::from)
            }
            Data::Elements { .. } => return true,
        };
        // The slot starts between `low` and `high` bytes after the write.
        let span = |index: Option<Term>| {
            index.map_or((0, 0), |index| {
                (terms.bounds(index).low.into(), terms.bounds(index).high.into())
            })
        };
        let (ours, theirs): ((i128, i128), (i128, i128)) =
            match slot.address.index == write.address.index {
                true => ((0, 0), (0, 0)),
                false => (span(slot.address.index), span(write.address.index)),
            };
        let gap = i128::from(slot.address.offset) - i128::from(write.address.offset);
        gap + ours.0 - theirs.1 < size && gap + ours.1 - theirs.0 > -i128::from(slot.ty.bytes())
    }

    pub(super) fn read_local(&mut self, mut at: MemoryId, slot: Slot, like: Option<Site>) -> Term {
        let index = self.relevant_index(slot);
        let last = loop {
            let relevant = &self.memory.relevant[index].nodes;
            let Some(&last) = relevant[..relevant.partition_point(|&node| node <= at)].last()
            else {
                return self.initial(slot, like);
            };
            at = MemoryId(self.memory.tree.climb(at.0, last.0));
            if at == last || matches!(self.memory.nodes[at.0 as usize], Node::Merge(_)) {
                break at;
            }
            at = self.memory.parent(at);
        };
        if let Some(&known) = self.memory.known.get(&(last, index as u32)) {
            return known;
        }
        let value = self.read_node(last, slot, like);
        self.memory.known.insert((last, index as u32), value);
        value
    }

    fn read_node(&mut self, node: MemoryId, slot: Slot, like: Option<Site>) -> Term {
        if let Node::Merge(arms) = self.memory.nodes[node.0 as usize].clone() {
            let arms: SmallVec<[_; 2]> = arms
                .into_iter()
                .map(|(when, from)| (when, self.read_local(from, slot, like)))
                .collect();
            return self.unrolling.terms.choice(&arms);
        }
        match self.outcome(node, slot, like) {
            Outcome::Stores(Term::TRUE, value) => value,
            Outcome::Untouched => self.read_local(self.memory.parent(node), slot, like),
            Outcome::Stores(when, value) => {
                let older = self.read_local(self.memory.parent(node), slot, like);
                self.unrolling.terms.select(when, value, older)
            }
            Outcome::Overlaps(_)
                if slot.ty != Type::Pointer && slot.ty.bytes().is_multiple_of(2) =>
            {
                self.read_halves(node, slot)
            }
            Outcome::Overlaps(_) => self.left_by(node, slot, like),
        }
    }

    fn read_halves(&mut self, node: MemoryId, slot: Slot) -> Term {
        let (bits, half) = (slot.ty.bits(), slot.ty.bytes() / 2);
        let [low, high] = [0, half].map(|offset| {
            let part = Slot {
                address: slot.address.plus(offset.cast_signed()),
                ty: Type::Int(half as u8 * 8),
            };
            let value = self.read_local(node, part, None);
            self.unrolling.terms.resize(value, bits, false)
        });
        let terms = &mut self.unrolling.terms;
        let shift = terms.constant(bits, half * 8);
        let high = terms.arith(Arith::Shl, high, shift);
        terms.arith(Arith::Or, high, low)
    }

    /// The unknown value that a write or a call left in the slot.
    pub(super) fn left_by(&mut self, node: MemoryId, slot: Slot, like: Option<Site>) -> Term {
        let event = &self.unrolling.events[self.memory.event(node).expect("the node writes")];
        let (key, is_guess) =
            (Key::Slot(event.place, event.site, slot, false), self.is_guessed_at(event.site));
        let value = self.guessing(is_guess, |this| this.unknown(key, Hint { ty: slot.ty, like }));
        self.unrolling.forgotten.insert(value);
        value
    }

    pub(super) fn outcome(&mut self, node: MemoryId, slot: Slot, like: Option<Site>) -> Outcome {
        let write = match self.memory.nodes[node.0 as usize] {
            Node::Write(write) => self.memory.writes[write],
            Node::Call(event) if slot.ty == Type::Pointer => {
                let (value, older) = (
                    self.left_by(node, slot, like),
                    self.read_local(self.memory.parent(node), slot, like),
                );
                if !self.is_worth_keeping(older) {
                    return Outcome::Stores(Term::TRUE, value);
                }
                let event = &self.unrolling.events[event];
                let name = self.variable(Key::Slot(event.place, event.site, slot, false), 1);
                let survives = self.doubt(Key::Part(name, u32::MAX), Doubt::ForgottenValue);
                return Outcome::Stores(self.unrolling.terms.not(survives), value);
            }
            Node::Call(..) => return Outcome::Stores(Term::TRUE, self.left_by(node, slot, like)),
            Node::Loop(_, skips) => {
                let older = self.read_local(self.memory.parent(node), slot, like);
                let crate::unrolling::Unrolling { terms, regions, .. } = &mut self.unrolling;
                let mut arms = terms.arms(older);
                arms.retain(|arm| {
                    matches!(regions.mark(terms, arm.1), Some(Mark::Zeroed(_) | Mark::Undefined(_)))
                });
                let is_unset = terms.any(arms.iter().map(|arm| arm.0));
                let when = terms.and(skips, is_unset);
                return if when == Term::FALSE {
                    Outcome::Untouched
                } else {
                    Outcome::Stores(when, self.left_by(node, slot, like))
                };
            }
            Node::Start | Node::Merge(_) => return Outcome::Untouched,
        };
        let Some((covers, gap)) = self.covers(&write, slot) else {
            return Outcome::Overlaps(write.when);
        };
        let when = self.unrolling.terms.and(write.when, covers);
        if when == Term::FALSE {
            return Outcome::Untouched;
        }
        let value = match write.data {
            Data::Scalar(value)
            | Data::Words { value, .. }
            | Data::Elements { value: Some(value), .. } => self.part_of(value, gap, slot.ty),
            Data::Bytes { byte: Some(byte), .. } => {
                self.unrolling.terms.constant(slot.ty.bits(), u64::from_le_bytes([byte; 8]))
            }
            Data::Copy { from, .. }
                if !self.is_over_budget() && self.is_followed(from, write.address, slot) =>
            {
                let source = self.copied_from(from, write.address, slot.address);
                self.read(
                    write.event,
                    self.memory.parent(node),
                    when,
                    Slot { address: source, ty: slot.ty },
                    like,
                )
            }
            _ => self.left_by(node, slot, like),
        };
        Outcome::Stores(
            when,
            if slot.ty == Type::Pointer {
                self.mark_nulls(value, write.event, slot.address)
            } else {
                value
            },
        )
    }

    /// The condition that the write covers the slot, and for a scalar how far into it the slot lies.
    /// `None` if it writes a part of the slot.
    fn covers(&mut self, write: &Write, slot: Slot) -> Option<(Term, u64)> {
        let (terms, size) = (&mut self.unrolling.terms, slot.ty.bytes());
        let (ours, theirs) = (slot.address.distance(terms), write.address.distance(terms));
        let gap = terms.arith(Arith::Sub, ours, theirs);
        // Elements of arrays are a whole number of strides apart, and only like fields can meet.
        let (rest, constant) = terms.split_sum(gap);
        let is_aligned = |stride: u64| {
            stride == 0 || constant.cast_signed().rem_euclid(stride.cast_signed()) == 0
        };
        match (write.data, rest) {
            (Data::Scalar(value), None) => {
                let fits = constant
                    .checked_add(size)
                    .is_some_and(|end| end <= terms.bits(value).div_ceil(8).into());
                fits.then_some((Term::TRUE, constant))
            }
            (Data::Scalar(value), Some(rest)) => {
                let is_alike = u64::from(terms.bits(value).div_ceil(8)) == size
                    && is_aligned(terms.factor(rest));
                Some((if is_alike { terms.equal(ours, theirs) } else { Term::FALSE }, 0))
            }
            (Data::Elements { stride, size: stored, .. }, _) => {
                let zero = terms.constant(64, 0);
                let (from, to) = if stride > 0 { (zero, gap) } else { (gap, zero) };
                let is_alike = stored == size && is_aligned(stride.unsigned_abs());
                Some((
                    if is_alike {
                        terms.compare(Relation::SignedLess, from, to)
                    } else {
                        Term::FALSE
                    },
                    0,
                ))
            }
            (
                Data::Bytes { length, .. } | Data::Copy { length, .. } | Data::Words { length, .. },
                _,
            ) => {
                let is_partial = |length: u64| constant >= length || constant + size > length;
                if rest.is_none() && terms.as_constant(length).is_some_and(is_partial) {
                    return None;
                }
                // An index into what was filled is taken to be in bounds, as is a length that is unknown.
                let is_whole = write.address == Address::start(write.address.region)
                    && matches!(write.data, Data::Bytes { .. });
                let is_sure = is_whole
                    && (rest.is_some() || !matches!(terms.node(length), TermNode::Constant { .. }));
                Some((
                    if is_sure {
                        Term::TRUE
                    } else {
                        terms.compare(Relation::UnsignedLess, gap, length)
                    },
                    0,
                ))
            }
        }
    }

    /// Copies at unknown places could lead from one unknown slot to another without end.
    fn is_followed(&self, from: Address, to: Address, slot: Slot) -> bool {
        to.index == slot.address.index || (to.index.is_none() && from.index.is_none())
    }

    fn part_of(&mut self, value: Term, gap: u64, ty: Type) -> Term {
        let terms = &mut self.unrolling.terms;
        let shift = terms.constant(terms.bits(value), gap * 8);
        let shifted = if gap == 0 { value } else { terms.arith(Arith::LShr, value, shift) };
        terms.resize(shifted, ty.bits(), false)
    }

    fn copied_from(&mut self, from: Address, to: Address, wanted: Address) -> Address {
        let terms = &mut self.unrolling.terms;
        let (wanted, to, start) =
            (wanted.distance(terms), to.distance(terms), from.distance(terms));
        let gap = terms.arith(Arith::Sub, wanted, to);
        let distance = terms.arith(Arith::Add, start, gap);
        let (index, offset) = terms.split_sum(distance);
        Address { region: from.region, index, offset: offset.cast_signed() }
    }

    pub(super) fn mark_nulls(&mut self, value: Term, event: EventId, address: Address) -> Term {
        let crate::unrolling::Unrolling { terms, regions, events, births, .. } =
            &mut self.unrolling;
        terms.map(value, |terms, leaf| {
            if !matches!(terms.node(leaf), TermNode::Constant { value: 0, .. }) {
                return leaf;
            }
            let null = regions.marked(
                terms,
                Mark::Stored(events[event].place, events[event].site.value, address),
            );
            births.extend(terms.mark(null).map(|label| (label, event)));
            null
        })
    }
}
