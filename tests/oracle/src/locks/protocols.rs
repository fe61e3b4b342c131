//! Correct ways for threads to share data. Bugs come only from mutating these.

use fastrand::Rng;

use super::language::Stmt::*;
use super::language::{Block, Cond, LockName, Place, Pointer, Stmt, locked, when};

#[derive(Default)]
pub struct Protocol {
    /// Run by `main` before any spawn.
    pub setup: Block,
    /// Each run by a different thread. There may be fewer than were asked for.
    pub roles: Vec<Block>,
    /// The item that each role needs as its thread's argument, if any does.
    pub arguments: Vec<usize>,
    /// Run by `main` after every join.
    pub teardown: Block,
    pub semaphores: [u8; 2],
    pub atomic_flag: bool,
}

/// Builds a protocol from the variables and locks that belong to `part`, so that the protocols of
/// different parts stay correct when each thread runs one after the other.
pub fn protocol(rng: &mut Rng, part: usize, roles: usize) -> Protocol {
    let mut builder = Builder { rng, part, roles, out: Protocol::default() };
    match builder.rng.u8(..20) {
        0 => builder.one_mutex(),
        1 => builder.nested_in_one_order(),
        2 | 3 => builder.pairs_of_three_locks(),
        4 => builder.gate(),
        5 => builder.back_off(),
        6 => builder.readers_and_writer(),
        7 | 8 => builder.condition_variable(),
        9 => builder.semaphore_as_lock(),
        10 => builder.semaphore_as_signal(),
        11 => builder.hand_off_through_slot(),
        12 => builder.hand_off_by_state(),
        13 => builder.fork_and_join(),
        14 => builder.atomic_flag(),
        15 => builder.lock_for_each_item(),
        16 => builder.transfer(),
        17 => builder.unlock_on_each_path(),
        18 => builder.optional_work(),
        _ => builder.initialize_once(),
    }
    builder.out
}

struct Builder<'a> {
    rng: &'a mut Rng,
    part: usize,
    roles: usize,
    out: Protocol,
}

impl Builder<'_> {
    fn one_mutex(&mut self) {
        let (mutex, data) = self.guarded_data();
        let writer = locked(mutex, vec![self.write(data)]);
        let other = locked(mutex, vec![self.access(data)]);
        let writer = self.maybe_repeat(writer);
        self.cast(writer, other);
        self.maybe_set_up_and_read(data);
    }

    fn nested_in_one_order(&mut self) {
        let (outer, inner) = (self.mutex(0), self.mutex(1));
        let (first, second) = (self.data(0), self.data(1));
        for role in 0..self.roles {
            let mut body = locked(inner, vec![self.access(second)]);
            if role < 2 || self.rng.bool() {
                body.insert(self.rng.usize(..2), self.write(first));
                body = locked(outer, body);
            }
            self.out.roles.push(body);
        }
    }

    /// Each pair is taken in ascending order. Inverting the last one makes a cycle of three.
    fn pairs_of_three_locks(&mut self) {
        self.out.roles = vec![Block::new(); self.roles];
        for (role, (low, high)) in [(0, 1), (1, 2), (0, 2)].into_iter().enumerate() {
            let body = vec![self.write(self.data(low)), self.access(self.data(high))];
            let section = locked(self.mutex(low), locked(self.mutex(high), body));
            self.out.roles[role % self.roles].extend(section);
        }
    }

    fn gate(&mut self) {
        let [gate, a, b] = [0, 1, 2].map(|at| self.mutex(at));
        let data = self.data(0);
        let forward = locked(a, locked(b, vec![self.write(data)]));
        let backward = locked(b, locked(a, vec![self.access(data)]));
        self.cast(locked(gate, forward), locked(gate, backward));
    }

    fn back_off(&mut self) {
        let (a, b, data) = (self.mutex(0), self.mutex(1), self.data(0));
        let work = vec![self.access(data), Unlock(a)];
        let backward = if self.rng.bool() {
            vec![when(Cond::Acquired(a), work)]
        } else {
            [vec![While(Cond::Busy(a), vec![Unlock(b), Lock(b)])], work].concat()
        };
        let forward = locked(a, locked(b, vec![self.write(data)]));
        self.cast(locked(b, backward), forward);
    }

    fn readers_and_writer(&mut self) {
        let (lock, data) = (LockName::ReadWrite(self.part), self.data(0));
        let mut read = vec![Read(data)];
        let mut write = vec![self.write(data)];
        if self.rng.bool() {
            let count = locked(self.mutex(0), vec![Increment(self.data(1))]);
            read.extend(count.clone());
            write.extend(count);
        }
        let reader = [vec![ReadLock(self.part)], read, vec![Unlock(lock)]].concat();
        let reader = self.maybe_repeat(reader);
        self.cast(locked(lock, write), reader);
        self.maybe_set_up_and_read(data);
    }

    fn condition_variable(&mut self) {
        let (mutex, data) = self.guarded_data();
        let ready = Place::Flag(self.part);
        self.out.atomic_flag = self.rng.bool();
        let wake = if self.roles == 2 { Signal(self.part) } else { Broadcast(self.part) };
        let notify = match self.rng.u8(..4) {
            0 => vec![Lock(mutex), Write(ready, 1), Unlock(mutex), wake],
            1 if self.out.atomic_flag => vec![Write(ready, 1), Lock(mutex), wake, Unlock(mutex)],
            _ => locked(mutex, vec![Write(ready, 1), wake]),
        };
        let mut waiter = locked(mutex, vec![self.wait_while(Cond::Is(ready, 0), mutex)]);
        waiter.insert(self.rng.usize(2..=3), Read(data));
        let giver = [vec![self.write(data)], notify].concat();
        self.cast(giver, waiter);
    }

    fn semaphore_as_lock(&mut self) {
        let (semaphore, data) = (2 * self.part, self.data(0));
        self.out.semaphores[0] = 1;
        let section = |access| vec![SemWait(semaphore), access, SemPost(semaphore)];
        let (writer, other) = (section(self.write(data)), section(self.access(data)));
        let writer = self.maybe_repeat(writer);
        self.cast(writer, other);
    }

    fn semaphore_as_signal(&mut self) {
        let (request, reply, data) = (2 * self.part, 2 * self.part + 1, self.data(0));
        let mut giver = vec![self.write(data), SemPost(request)];
        let mut taker = vec![SemWait(request), self.access(data)];
        if self.rng.bool() {
            giver.extend([SemWait(reply), self.access(data)]);
            taker.push(SemPost(reply));
        }
        if self.rng.bool() {
            let count = locked(self.mutex(0), vec![Increment(self.data(1))]);
            giver.splice(..0, count.clone());
            taker.extend(count);
        }
        self.out.roles = vec![giver, taker];
    }

    fn hand_off_through_slot(&mut self) {
        let (mutex, local, slot) = (self.mutex(0), 1 + self.part, Place::Slot(self.part));
        let value = Place::Value(Pointer::Local(local));
        let mut put = vec![Put(self.part, local)];
        let mut take = vec![Take(local, self.part), Write(slot, 0)];
        let mut consume = self.access(value);
        if self.roles == 2 && self.rng.bool() {
            put.push(Signal(self.part));
            take.insert(0, self.wait_while(Cond::Is(slot, 0), mutex));
        } else {
            consume = when(Cond::NonNull(local), vec![consume]);
        }
        let giver = [vec![Allocate(local), Write(value, 1)], locked(mutex, put)].concat();
        let giver = self.maybe_repeat(giver);
        self.cast(giver, [locked(mutex, take), vec![consume]].concat());
    }

    /// The value belongs to the giver while the state is 0, and to whoever changes it from 1 to 2.
    fn hand_off_by_state(&mut self) {
        let item = self.pass_items(&[0])[0];
        let (mutex, state, value) =
            (LockName::Member(item), Place::State(item), Place::Value(item));
        let giver = [vec![self.write(value)], locked(mutex, vec![Write(state, 1)])].concat();
        let claim = vec![Write(state, 2), Unlock(mutex), self.access(value)];
        self.cast(giver, vec![Lock(mutex), If(Cond::Is(state, 1), claim, vec![Unlock(mutex)])]);
    }

    /// All read a setting, and each writes a result of its own.
    fn fork_and_join(&mut self) {
        let setting = Place::Value(self.item(0));
        self.out.setup.push(Write(setting, 1));
        for role in 0..self.roles {
            let body = vec![Read(setting), self.write(self.data(role))];
            self.out.roles.push(body);
            self.out.teardown.push(Read(self.data(role)));
        }
    }

    fn atomic_flag(&mut self) {
        let (flag, data) = (Place::Flag(self.part), self.data(0));
        self.out.atomic_flag = true;
        let (writer, reader) = (vec![self.write(data), Write(flag, 1)], vec![Read(data)]);
        match self.rng.u8(..5) {
            0 => self.cast(vec![Increment(flag)], vec![Increment(flag)]),
            1 | 2 => self.cast(writer, vec![when(Cond::IsNot(flag, 0), reader)]),
            _ => self.cast(writer, [vec![While(Cond::Is(flag, 0), Vec::new())], reader].concat()),
        }
    }

    fn lock_for_each_item(&mut self) {
        let add = |item| locked(LockName::Member(item), vec![Increment(Place::Value(item))]);
        self.out.roles = self.pass_items(&[0, 1]).into_iter().map(add).collect();
        if self.rng.bool() {
            let other = self.item(1);
            self.out.roles[0].extend(add(other));
        }
        self.maybe_set_up_and_read(Place::Value(self.item(1)));
    }

    fn transfer(&mut self) {
        let (from, to) = (self.pass_items(&[0])[0], self.item(1));
        let body = vec![self.write(Place::Value(from)), self.write(Place::Value(to))];
        let transfer = locked(LockName::Member(from), locked(LockName::Member(to), body));
        self.cast(transfer.clone(), transfer);
    }

    fn unlock_on_each_path(&mut self) {
        let (mutex, data) = self.guarded_data();
        let closed = Place::Flag(self.part);
        let work = vec![self.write(data), Unlock(mutex)];
        let user = vec![Lock(mutex), If(Cond::IsNot(closed, 0), vec![Unlock(mutex)], work)];
        let user = self.maybe_repeat(user);
        let closer = [locked(mutex, vec![Write(closed, 1)]), vec![self.access(data)]].concat();
        self.cast(closer, user);
    }

    /// The data is written only if there is input, and only then does a reader take the lock.
    fn optional_work(&mut self) {
        let (mutex, data) = self.guarded_data();
        let optional = |body| when(Cond::Input, body);
        let writer = vec![optional(locked(mutex, vec![self.write(data)]))];
        let reader = vec![optional(vec![Lock(mutex)]), Read(data), optional(vec![Unlock(mutex)])];
        self.cast(writer, reader);
    }

    fn initialize_once(&mut self) {
        let (mutex, data) = self.guarded_data();
        let done = Place::Flag(self.part);
        let unless_done = |body| vec![when(Cond::Is(done, 0), body)];
        let mut body = locked(mutex, unless_done(vec![Write(data, 1), Write(done, 1)]));
        if self.rng.bool() {
            // Double-checked locking.
            self.out.atomic_flag = true;
            body = unless_done(body);
        }
        body.push(Read(data));
        self.cast(body.clone(), body);
    }

    /// Gives one thread the first role, and all the others the second.
    fn cast(&mut self, one: Block, others: Block) {
        self.out.roles = vec![others; self.roles];
        self.out.roles[0] = one;
    }

    /// Deals these items out to the roles in turn, and says how each role names its own.
    fn pass_items(&mut self, items: &[usize]) -> Vec<Pointer> {
        let dealt: Vec<usize> = items.iter().copied().cycle().take(self.roles).collect();
        // A thread has only one argument, which the first part may use.
        if self.part == 0 && self.rng.u8(..4) != 0 {
            self.out.arguments = dealt;
            return vec![Pointer::Local(0); self.roles];
        }
        dealt.into_iter().map(|at| self.item(at)).collect()
    }

    fn maybe_set_up_and_read(&mut self, data: Place) {
        if self.rng.bool() {
            self.out.setup.push(Write(data, 1));
        }
        if self.rng.bool() {
            self.out.teardown.push(Read(data));
        }
    }

    fn maybe_repeat(&mut self, body: Block) -> Block {
        if self.rng.u8(..4) == 0 { vec![Repeat(2, body)] } else { body }
    }

    fn wait_while(&self, cond: Cond, mutex: LockName) -> Stmt {
        While(cond, vec![Wait(self.part, mutex)])
    }

    /// A mutex and its data: two globals, or two fields of an item.
    fn guarded_data(&mut self) -> (LockName, Place) {
        if self.rng.u8(..3) == 0 {
            (LockName::Member(self.item(0)), Place::Value(self.item(0)))
        } else {
            (self.mutex(0), self.data(0))
        }
    }

    fn write(&mut self, data: Place) -> Stmt {
        if self.rng.bool() { Increment(data) } else { Write(data, self.rng.u8(1..10)) }
    }

    fn access(&mut self, data: Place) -> Stmt {
        if self.rng.bool() { Read(data) } else { self.write(data) }
    }

    fn mutex(&self, at: usize) -> LockName {
        LockName::Mutex(3 * self.part + at)
    }

    fn data(&self, at: usize) -> Place {
        Place::Data(3 * self.part + at)
    }

    fn item(&self, at: usize) -> Pointer {
        Pointer::Item(2 * self.part + at)
    }
}
