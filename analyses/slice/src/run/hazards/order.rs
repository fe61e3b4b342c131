//! Happens-before, as vector clocks.
//!
//! A thread *releases* its clock to a lock, an atomic or a pipe, and a thread that later *acquires* that comes
//! after all that the first had done. Atomics follow C11: a relaxed store releases only what was before its
//! thread's last release fence, and what a relaxed load finds counts only from the next acquire fence.

use canary_ir::Order;
use rustc_hash::FxHashMap;

use crate::run::memory::Address;
use crate::run::sharing::Clock;
use crate::run::trace::ThreadId;

/// What threads release to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Medium {
    Object(Address),
    /// Only a writer comes after the readers of a lock.
    Readers(Address),
    /// One meeting at a barrier, by the number of arrivals that completes it.
    Barrier(Address, u64),
    /// All pipes, sockets and signals, taken together.
    System,
    /// All atomic sections.
    Sections,
}

#[derive(Clone, Default)]
struct Clocks {
    own: Clock,
    /// As it was at the last release fence.
    fenced: Clock,
    /// What the next acquire fence will take in.
    unfenced: Clock,
}

#[derive(Clone, Default)]
pub struct HappensBefore {
    threads: Vec<Clocks>,
    released: FxHashMap<Medium, Clock>,
}

fn clocks(threads: &mut Vec<Clocks>, thread: ThreadId) -> &mut Clocks {
    if threads.len() <= thread {
        threads.resize_with(thread + 1, Clocks::default);
    }
    &mut threads[thread]
}

impl HappensBefore {
    /// Whether what `other` did at that time is before what the thread does now.
    #[inline]
    pub fn follows(&self, thread: ThreadId, other: ThreadId, time: u32) -> bool {
        self.threads.get(thread).is_some_and(|clocks| clocks.own.follows(other, time))
    }

    /// Puts the thread after what `other` has done up to that time, as a spawn or a join does.
    pub fn follow(&mut self, thread: ThreadId, other: ThreadId, time: u32) {
        let theirs = clocks(&mut self.threads, other).own.clone();
        clocks(&mut self.threads, thread).own.join(&theirs, other, time);
    }

    pub fn release(&mut self, thread: ThreadId, to: Medium, now: u32) {
        let own = &clocks(&mut self.threads, thread).own;
        self.released.entry(to).or_default().join(own, thread, now);
    }

    pub fn acquire(&mut self, thread: ThreadId, from: Medium) {
        if let Some(released) = self.released.get(&from) {
            clocks(&mut self.threads, thread).own.merge(released);
        }
    }

    pub fn load(&mut self, thread: ThreadId, at: Address, order: Order) {
        match (order, self.released.get(&Medium::Object(at))) {
            (Order::Plain, _) | (_, None) => {}
            (Order::Acquire | Order::Both, Some(released)) => {
                clocks(&mut self.threads, thread).own.merge(released);
            }
            (_, Some(released)) => clocks(&mut self.threads, thread).unfenced.merge(released),
        }
    }

    pub fn store(&mut self, thread: ThreadId, at: Address, order: Order, now: u32) {
        match order {
            Order::Plain => {}
            Order::Release | Order::Both => self.release(thread, Medium::Object(at), now),
            Order::Relaxed | Order::Acquire => {
                let fenced = &clocks(&mut self.threads, thread).fenced;
                self.released.entry(Medium::Object(at)).or_default().merge(fenced);
            }
        }
    }

    pub fn fence(&mut self, thread: ThreadId, order: Order, now: u32) {
        let Clocks { own, fenced, unfenced } = clocks(&mut self.threads, thread);
        if matches!(order, Order::Acquire | Order::Both) {
            own.merge(unfenced);
        }
        if matches!(order, Order::Release | Order::Both) {
            fenced.join(own, thread, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::memory::ObjectId;

    const FLAG: Address = Address { object: ObjectId(1), offset: 0 };

    #[test]
    fn a_flag_orders_what_is_before_it_only_with_release_and_acquire() {
        use Order::*;
        for (stored, loaded, is_ordered) in
            [(Release, Acquire, true), (Relaxed, Acquire, false), (Both, Relaxed, false)]
        {
            let mut order = HappensBefore::default();
            order.store(0, FLAG, stored, 10);
            order.load(1, FLAG, loaded);
            assert_eq!([5, 15].map(|time| order.follows(1, 0, time)), [is_ordered, false]);
        }
    }

    #[test]
    fn fences_make_a_relaxed_flag_order() {
        let mut order = HappensBefore::default();
        order.fence(0, Order::Release, 10);
        order.store(0, FLAG, Order::Relaxed, 20);
        order.load(1, FLAG, Order::Relaxed);
        assert!(!order.follows(1, 0, 5));
        order.fence(1, Order::Acquire, 30);
        assert_eq!([5, 15].map(|time| order.follows(1, 0, time)), [true, false]);
    }

    #[test]
    fn the_order_goes_on_through_a_third_thread() {
        let mut order = HappensBefore::default();
        order.follow(1, 0, 10);
        order.release(1, Medium::System, 20);
        order.acquire(2, Medium::System);
        assert_eq!([10, 11].map(|time| order.follows(2, 0, time)), [true, false]);
    }
}
