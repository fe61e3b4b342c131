//! The symbolic state that an epoch starts from: one that stands for all states that arrive at it.
//!
//! The thesis gets that state from a static analysis (3.3.3), which knows too little of a queue and so finds
//! deadlocks that cannot happen. Here two states are walked side by side, from their threads and globals. What
//! is the same in both stays. What differs becomes a variable, and places that differ alike share one:
//!
//! | | `i` of thread 1 | `i` of thread 2 | `queue` | `rounds` |
//! | --- | --- | --- | --- | --- |
//! | one arrival | 0 | 0 | `&q` | the input |
//! | another | 1 | 1 | `&q` | the input |
//! | both | `v` | `v` | `&q` | `w` |
//!
//! So threads stay in step at a barrier. Threads are paired by their numbers in the epoch, whichever they are
//! (3.4.1.3), and objects by the pointers that lead to them. Each change loses knowledge, so there is a last one.

use std::collections::BTreeSet;
use std::rc::Rc;

use canary_ir::{BinaryOp, Type, ValueId};
use canary_solve::Term;
use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::Class;
use super::store::{Entry, Store};
use super::{Name, Sliced, World};
use crate::machine::inputs::truncated;
use crate::machine::waits::{Awaited, Party};
use crate::machine::{Address, Thread, Value};
use crate::memory::{LARGEST_OBJECT, handle_of, offset_of, owner_of, start_of};

pub enum Joined<'p> {
    /// The threads are at other instructions.
    Unlike,
    /// The old state already stands for the new one.
    Covered,
    Wider(Box<World<'p>>),
}

/// The sum that a value is on each side, but for a constant that is added to both. Any two numbers have
/// some difference, so that of numbers counts only for one variable of the source, in several threads.
type Difference = (Option<Term>, Option<Term>, u64, u8, Option<Name>);

struct Join<'a, 'r, 'p> {
    sliced: &'a mut Sliced<'r, 'p>,
    sides: [&'a World<'p>; 2],
    /// The objects that have been paired, and those of the new side among them.
    pairs: FxHashMap<u64, u64>,
    taken: FxHashSet<u64>,
    unvisited: Vec<(u64, u64)>,
    /// With the constant of each one's first place on the old side.
    differences: FxHashMap<Difference, (Value, u64)>,
    classes: Vec<Class>,
    known: FxHashMap<[Term; 2], Value>,
    is_wider: bool,
}

fn position<'a>(thread: &'a Thread<'_>) -> impl PartialEq + 'a {
    let frames = Vec::from_iter(
        thread
            .frames
            .iter()
            .map(|frame| (frame.function, frame.block, frame.next, frame.is_callback)),
    );
    (
        frames,
        thread.status,
        thread.is_waking,
        thread.exit.words().count(),
        Vec::from_iter(thread.locals.keys()),
    )
}

fn waiting(party: &Party) -> impl PartialEq {
    let awaited = party.awaited.map(|awaited| match awaited {
        Awaited::Object(_) => (0, 0),
        Awaited::End(other) => (1, other),
        Awaited::Deadline => (2, 0),
    });
    (party.id == 0, awaited, Vec::from_iter(party.held.iter().map(|held| held.1)))
}

fn are_alike(old: &World<'_>, new: &World<'_>) -> bool {
    let handlers = |world: &World<'_>| Vec::from_iter(world.state.handlers.at_exit());
    let mut parties = old.waits.parties.iter().flatten().zip(new.waits.parties.iter().flatten());
    handlers(old) == handlers(new)
        && parties.all(|(a, b)| {
            waiting(a) == waiting(b)
                && position(&old.state.threads[a.id]) == position(&new.state.threads[b.id])
        })
}

impl<'p> Sliced<'_, 'p> {
    /// The start of an epoch that only this state has arrived at. Its threads have been numbered anew.
    pub fn generalise(&mut self, world: &World<'p>) -> World<'p> {
        Join::new(self, world, world).run(true).0
    }

    /// `old` is the start of an epoch. Unless it `learns`, the result has no fact that `old` has not.
    pub fn join(&mut self, old: &World<'p>, new: &World<'p>, learns: bool) -> Joined<'p> {
        if !are_alike(old, new) {
            return Joined::Unlike;
        }
        match Join::new(self, old, new).run(learns) {
            (world, true) => Joined::Wider(Box::new(world)),
            (_, false) => Joined::Covered,
        }
    }
}

impl<'a, 'r, 'p> Join<'a, 'r, 'p> {
    fn new(sliced: &'a mut Sliced<'r, 'p>, old: &'a World<'p>, new: &'a World<'p>) -> Self {
        sliced.world = World::default();
        sliced.steps += super::COPY_STEPS;
        Self {
            sliced,
            sides: [old, new],
            pairs: FxHashMap::default(),
            taken: FxHashSet::default(),
            unvisited: Vec::new(),
            differences: FxHashMap::default(),
            classes: Vec::new(),
            known: FxHashMap::default(),
            is_wider: false,
        }
    }

    /// Gives whether the result stands for more than the old side.
    fn run(mut self, learns: bool) -> (World<'p>, bool) {
        let [old, new] = self.sides;
        let mut world =
            World { state: old.state.clone(), waits: old.waits.clone(), ..World::default() };
        for (a, b) in old.waits.parties.iter().flatten().zip(new.waits.parties.iter().flatten()) {
            self.pair(handle_of(a.id), handle_of(b.id));
        }
        for (&object, &(address, size)) in &old.store.singles {
            match new
                .store
                .singles
                .get(&object)
                .is_some_and(|other| other.1 == size && self.pair(address, other.0))
            {
                true => _ = world.store.singles.insert(object, (address, size)),
                false => self.is_wider = true,
            }
        }
        let globals = old
            .store
            .objects()
            .into_iter()
            .chain(new.store.objects())
            .filter(|&object| owner_of(object).is_none());
        self.unvisited
            .extend(BTreeSet::from_iter(globals).into_iter().map(|object| (object, object)));
        for (own, other) in
            world.waits.parties.iter_mut().flatten().zip(new.waits.parties.iter().flatten())
        {
            self.thread(&mut world.state.threads[own.id], &new.state.threads[other.id]);
            own.held
                .iter_mut()
                .zip(&other.held)
                .for_each(|(own, other)| self.address(&mut own.0, other.0));
            if let (Some(Awaited::Object(own)), Some(Awaited::Object(other))) =
                (&mut own.awaited, other.awaited)
            {
                self.address(own, other);
            }
        }
        while let Some((a, b)) = self.unvisited.pop() {
            self.object(a, b, &mut world.store);
        }
        world.store.forgotten = old.store.forgotten.clone();
        if !old.store.forgotten.includes(&new.store.forgotten) {
            self.is_wider |= Rc::make_mut(&mut world.store.forgotten).add(&new.store.forgotten);
        }
        let (facts, has_lost_fact) =
            self.sliced.facts(&self.classes, self.sides, learns || self.is_wider);
        (world.assumed, world.drawn) = (facts.into(), std::mem::take(&mut self.sliced.world.drawn));
        (world, self.is_wider || has_lost_fact)
    }

    /// Gives whether the objects at the two addresses stand for each other.
    fn pair(&mut self, a: u64, b: u64) -> bool {
        let (a, b) = (start_of(a), start_of(b));
        if let Some(&known) = self.pairs.get(&a) {
            return known == b;
        }
        let kind = |side: usize, address| {
            owner_of(address)?;
            let object = self.sides[side].state.memory.object(address)?;
            Some((object.storage, object.grows))
        };
        let fits = kind(0, a).is_some() && kind(0, a) == kind(1, b) && self.taken.insert(b);
        if fits {
            self.pairs.insert(a, b);
            self.unvisited.push((a, b));
        }
        fits
    }

    fn thread(&mut self, own: &mut Thread<'p>, other: &Thread<'p>) {
        let image = self.sliced.machine.image;
        for frame in own.frames.clone() {
            let live = image.liveness(frame.function).at(frame.body, frame.block, frame.next);
            for site in live.iter().map(|value| (frame.function, ValueId(value))) {
                if self.sliced.relevance.is_needed(site) {
                    let (index, bits) = (
                        frame.registers + site.1.0 as usize,
                        frame.body.insts[site.1].ty.bits().max(1),
                    );
                    own.registers[index] = self.value(
                        [own.registers[index], other.registers[index]],
                        bits,
                        Name::Register(site),
                    );
                }
            }
        }
        // These are the addresses of its thread-local variables.
        for (own, other) in own.locals.values().zip(other.locals.values()) {
            self.pair(own.bits, other.bits);
        }
    }

    fn address(&mut self, own: &mut Address, other: Address) {
        let name = Name::Register((own.function, own.operand.value().unwrap_or(ValueId(0))));
        own.value = self.value([own.value, other.value], 64, name);
    }

    fn object(&mut self, a: u64, b: u64, store: &mut Store) {
        let [old, new] = self.sides;
        let fills = old.store.fills_of(a);
        let is_unknown = matches!(fills, [fill] if fill.offsets.end == LARGEST_OBJECT);
        if fills == new.store.fills_of(b) {
            fills.iter().for_each(|fill| {
                store.fill(a + fill.offsets.start, fill.offsets.end - fill.offsets.start, fill.byte)
            });
        } else {
            self.is_wider |= !is_unknown;
            store.fill(a, LARGEST_OBJECT, None);
        }
        let own = Vec::from_iter(old.store.entries_of(a));
        let is_new = |other: &(u64, &Entry)| {
            !own.iter().any(|own| own.0 == other.0 && own.1.size == other.1.size)
        };
        // Where entries of two sizes overlap, the old ones are written last, and so stay whole.
        for (offset, entry) in new.store.entries_of(b).filter(is_new).chain(own.iter().copied()) {
            let read = |side: &World<'_>, object| {
                side.store.read(&side.state.memory, object + offset, entry.size, &entry.places)
            };
            let (before, after) = (read(old, a), read(new, b));
            self.is_wider |= before.is_some() && after.is_none();
            let value = before
                .zip(after)
                .map(|(a, b)| self.value([a, b], 8 * entry.size as u8, entry.name));
            store.write(a + offset, Entry { value, ..entry.clone() });
        }
    }

    fn value(&mut self, mut values: [Value; 2], bits: u8, name: Name) -> Value {
        // Only the first arrival makes a number of what was a variable, so that the start only ever gets wider.
        let is_first = std::ptr::eq(self.sides[0], self.sides[1]);
        if is_first || !values[0].is_symbolic() {
            values[1] = self.sliced.pinned(values[1], &self.sides[1].known());
        }
        let values @ [a, b] = if is_first { [values[1]; 2] } else { values };
        let is_pointer = |side: usize| {
            let value = values[side];
            !value.is_symbolic()
                && owner_of(value.bits).is_some()
                && self.sides[side].state.memory.object(value.bits).is_some()
        };
        let is_same = match (is_pointer(0), is_pointer(1)) {
            (true, true) => self.pair(a.bits, b.bits) && offset_of(a.bits) == offset_of(b.bits),
            (false, false) => !a.is_symbolic() && !b.is_symbolic() && a.bits == b.bits,
            _ => false,
        };
        if is_same {
            return a;
        }
        let machine = &mut self.sliced.machine;
        let terms = values.map(|value| machine.term(value, bits));
        if let Some(&known) = self.known.get(&terms) {
            return known;
        }
        let [(x, c), (y, d)] = terms.map(|term| machine.terms().split_sum(term));
        let difference =
            (x, y, truncated(d.wrapping_sub(c), bits), bits, x.is_none().then_some(name));
        let (variable, first) = match self.differences.get(&difference) {
            Some(&known) => known,
            None => {
                self.is_wider |= x.is_none()
                    || self.differences.keys().any(|other| other.0 == x && other.3 == bits);
                let variable = self.sliced.fresh(Type::Int(bits), name);
                self.classes
                    .push(Class { variable: Term::from_number(variable.term), sides: terms });
                *self.differences.entry(difference).or_insert((variable, c))
            }
        };
        let added = truncated(c.wrapping_sub(first), bits);
        let value = self.sliced.machine.binary(BinaryOp::Add, variable, added.into(), bits);
        *self.known.entry(terms).or_insert(value)
    }
}
