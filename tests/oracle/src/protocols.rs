//! Correct ways for threads to share an object. Bugs come only from mutating these.

use fastrand::Rng;

use crate::language::Stmt::*;
use crate::language::{Block, Cond, Stmt, Var, when};

#[derive(Default)]
pub struct Protocol {
    /// Run by `main` before any spawn.
    pub setup: Block,
    /// Each run by a different thread.
    pub roles: Vec<Block>,
    /// Run by `main` after every join.
    pub teardown: Block,
    pub passes_argument: bool,
    pub semaphore: u8,
    pub counter: i8,
}

/// Builds a protocol from the global, flag, mutex, semaphore and counter numbered `slot`, and two
/// locals of its own, so that protocols in different slots stay correct when composed.
pub fn protocol(rng: &mut Rng, slot: usize, roles: usize) -> Protocol {
    let mut builder = Builder {
        semaphore_as_lock: rng.u8(..6) == 0,
        rng,
        slot,
        roles,
        p: 2 * slot,
        q: 2 * slot + 1,
        out: Protocol::default(),
    };
    match builder.rng.u8(..12) {
        0 => builder.free_after_join(),
        1 | 2 => builder.hand_over(),
        3 | 4 => builder.retire(),
        5 => builder.unpublish(),
        6 => builder.close(),
        7 => builder.exchange(),
        8 => builder.count_references(),
        9 => builder.initialize_then_publish(),
        10 => builder.replace(),
        _ => builder.stack(),
    }
    builder.out
}

struct Builder<'a> {
    rng: &'a mut Rng,
    slot: usize,
    roles: usize,
    p: usize,
    q: usize,
    semaphore_as_lock: bool,
    out: Protocol,
}

impl Builder<'_> {
    fn free_after_join(&mut self) {
        let shared = self.share();
        let user = self.touch(shared);
        self.cast(Vec::new(), user);
        self.out.teardown = self.dispose(shared);
    }

    fn hand_over(&mut self) {
        let (p, q, global) = (self.p, self.q, self.global());
        let mut producer = vec![self.allocate(p), Store(self.slot, Some(p))];
        let mut consume = self.touch(global);
        if self.rng.bool() {
            producer.extend([self.allocate(q), StoreNext(Var::Local(p), Some(q))]);
            consume.extend([LoadNext(q, global), self.access(Var::Local(q))]);
        } else {
            producer.push(self.access(Var::Local(p)));
        }
        consume.extend(self.dispose(global));
        self.in_order(producer, consume);
    }

    fn retire(&mut self) {
        let shared = self.share();
        let (user, owner) = (self.touch(shared), self.dispose(shared));
        self.in_order(user, owner);
    }

    fn unpublish(&mut self) {
        let (p, slot, global) = (self.p, self.slot, self.global());
        self.publish();
        let mut owner = self.locked(vec![Load(p, slot), Store(slot, None)]);
        owner.push(Free(Var::Local(p)));
        if self.rng.bool() {
            owner = self.locked(vec![Free(global), Store(slot, None)]);
        }
        let check = when(Cond::Set(global, true), self.touch(global));
        let user = self.locked(vec![check]);
        let user = self.maybe_repeat(user);
        self.cast(owner, user);
    }

    fn close(&mut self) {
        let shared = self.share();
        let mut owner = self.locked(vec![SetFlag(self.slot, true)]);
        owner.extend(self.dispose(shared));
        let body = self.touch(shared);
        let check = if self.rng.bool() {
            when(Cond::Flag(self.slot, false), body)
        } else {
            If(Cond::Flag(self.slot, true), Vec::new(), body)
        };
        let user = self.locked(vec![check]);
        self.cast(owner, user);
    }

    fn exchange(&mut self) {
        let (p, q, taken) = (self.p, self.q, Var::Local(self.p));
        if self.rng.bool() {
            self.publish();
        }
        let consume = when(Cond::Set(taken, true), vec![self.access(taken), Free(taken)]);
        let taker = vec![Exchange(p, self.slot, None), consume];
        let giver = vec![self.allocate(q), Exchange(p, self.slot, Some(q)), Free(taken)];
        let giver = self.maybe_repeat(giver);
        self.cast(giver, taker);
    }

    fn count_references(&mut self) {
        let shared = self.share();
        let release = when(Cond::LastReference(self.slot), vec![Free(shared)]);
        let holder = vec![self.access(shared), release.clone()];
        self.out.counter = self.roles as i8;
        if self.rng.bool() {
            self.out.counter -= 1;
            self.out.setup.push(Retain(self.slot));
        }
        let mut first = holder.clone();
        if self.rng.u8(..4) == 0 {
            first.splice(..0, [Retain(self.slot), self.access(shared), release]);
        }
        self.cast(first, holder);
    }

    fn initialize_then_publish(&mut self) {
        let (p, q) = (self.p, self.q);
        let (outer, inner) = (Var::Local(p), Var::Local(q));
        let link = StoreNext(outer, Some(q));
        let writer = vec![self.allocate(q), self.allocate(p), link, Store(self.slot, Some(p))];
        let follow = vec![LoadNext(q, outer), self.access(inner)];
        let reader = vec![Load(p, self.slot), when(Cond::Set(outer, true), follow)];
        self.cast(writer, reader);
    }

    fn replace(&mut self) {
        let (p, q, slot, global) = (self.p, self.q, self.slot, self.global());
        self.publish();
        let (swap, read) = if self.rng.bool() {
            let mut swap = self.dispose(global);
            swap.extend([self.allocate(q), Store(slot, Some(q))]);
            (swap, self.touch(global))
        } else {
            let (fresh, link) = (self.allocate(q), StoreNext(global, Some(q)));
            self.out.setup.extend([fresh.clone(), link.clone()]);
            let swap = vec![LoadNext(p, global), Free(Var::Local(p)), fresh, link];
            (swap, vec![LoadNext(q, global), self.access(Var::Local(q))])
        };
        let (writer, reader) = (self.locked(swap), self.locked(read));
        let writer = self.maybe_repeat(writer);
        self.cast(writer, reader);
    }

    fn stack(&mut self) {
        let (p, q, slot, top) = (self.p, self.q, self.slot, Var::Local(self.p));
        let mut push = vec![self.allocate(p)];
        push.extend(self.locked(vec![
            Load(q, slot),
            StoreNext(top, Some(q)),
            Store(slot, Some(p)),
        ]));
        let unlink = when(Cond::Set(top, true), vec![LoadNext(q, top), Store(slot, Some(q))]);
        let mut pop = self.locked(vec![Load(p, slot), unlink]);
        pop.push(when(Cond::Set(top, true), vec![self.access(top), Free(top)]));
        let (push, pop) = (self.maybe_repeat(push), self.maybe_repeat(pop));
        self.cast(push, pop);
    }

    /// Gives one thread the first role, and all the others the second.
    fn cast(&mut self, one: Block, others: Block) {
        self.out.roles = vec![others; self.roles];
        self.out.roles[0] = one;
    }

    /// Makes two roles, such that `second` runs only once `first` is over.
    fn in_order(&mut self, first: Block, second: Block) {
        let slot = self.slot;
        let (raise, raised) = (SetFlag(slot, true), Cond::Flag(slot, true));
        let until_raised = |body| While(Cond::Flag(slot, false), body);
        let (notify, waiter) = match self.rng.u8(..7) {
            0 => (vec![raise], vec![when(raised, second)]),
            1 => (vec![raise], [vec![until_raised(Vec::new())], second].concat()),
            2 => (self.locked(vec![raise]), self.locked(vec![when(raised, second)])),
            3 | 4 => (vec![SemPost(slot)], [vec![SemWait(slot)], second].concat()),
            _ => {
                let wait = vec![Lock(slot), until_raised(vec![Wait(slot)]), Unlock(slot)];
                (vec![Lock(slot), raise, Signal(slot), Unlock(slot)], [wait, second].concat())
            }
        };
        self.out.roles = vec![[first, notify].concat(), waiter];
    }

    fn locked(&mut self, body: Block) -> Block {
        if self.semaphore_as_lock {
            self.out.semaphore = 1;
            [vec![SemWait(self.slot)], body, vec![SemPost(self.slot)]].concat()
        } else {
            [vec![Lock(self.slot)], body, vec![Unlock(self.slot)]].concat()
        }
    }

    fn global(&self) -> Var {
        Var::Global(self.slot)
    }

    fn publish(&mut self) {
        let fresh = self.allocate(self.p);
        self.out.setup.extend([fresh, Store(self.slot, Some(self.p))]);
    }

    /// Makes an object before any spawn, and says how every thread reaches it.
    fn share(&mut self) -> Var {
        // Only local 0 can be a thread's argument.
        if self.p == 0 && self.rng.bool() {
            self.out.passes_argument = true;
            self.out.setup = vec![self.allocate(0)];
            return Var::Local(0);
        }
        self.publish();
        self.global()
    }

    fn allocate(&mut self, to: usize) -> Stmt {
        if self.rng.u8(..3) == 0 { Calloc(to) } else { Malloc(to) }
    }

    fn access(&mut self, var: Var) -> Stmt {
        if self.rng.bool() { Read(var) } else { Write(var) }
    }

    fn touch(&mut self, var: Var) -> Block {
        match var {
            Var::Global(global) if self.rng.bool() => {
                vec![Load(self.q, global), self.access(Var::Local(self.q))]
            }
            _ => {
                let access = self.access(var);
                self.maybe_repeat(vec![access])
            }
        }
    }

    fn dispose(&mut self, var: Var) -> Block {
        let (copy, q) = (Var::Local(self.q), self.q);
        match (var, self.rng.u8(..4)) {
            (Var::Global(global), 0) => vec![Free(var), Store(global, None)],
            (Var::Global(global), 1) => vec![Load(q, global), Store(global, None), Free(copy)],
            (Var::Global(global), 2) => vec![Store(global, None)],
            _ => vec![Free(var)],
        }
    }

    fn maybe_repeat(&mut self, body: Block) -> Block {
        if self.rng.u8(..4) == 0 { vec![Repeat(self.rng.usize(2..=3), body)] } else { body }
    }
}
