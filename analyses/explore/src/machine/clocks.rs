//! The vector clocks of one thread, which say what happens before its next instruction.
//!
//! ```c
//! data = 1;  fence(release);  store(&flag, 1, relaxed);     // the store releases what the fence has seen
//! if (load(&flag, relaxed)) { fence(acquire); use(data); }  // the fence acquires what the load has seen
//! ```

use canary_ir::Order;

use crate::fault::ThreadId;
use crate::races::Clock;

#[derive(Clone, Default)]
pub struct Clocks {
    thread: ThreadId,
    now: Clock,
    /// What spawns and joins alone order.
    family: Clock,
    /// What its relaxed stores release.
    fenced: Clock,
    /// What its next fence acquires.
    unfenced: Clock,
}

fn acquires(order: Order) -> bool {
    matches!(order, Order::Acquire | Order::Both)
}

fn releases(order: Order) -> bool {
    matches!(order, Order::Release | Order::Both)
}

impl Clocks {
    pub fn begin(&mut self, thread: ThreadId) {
        self.thread = thread;
        self.now.tick(thread);
    }

    /// The time of the thread's own next access.
    pub fn epoch(&self) -> u32 {
        self.now.of(self.thread)
    }

    /// Whether what that thread did at that time happens before.
    pub fn is_after(&self, thread: ThreadId, epoch: u32) -> bool {
        epoch <= self.now.of(thread)
    }

    /// The same, by spawns and joins alone.
    pub fn is_after_by_family(&self, thread: ThreadId, epoch: u32) -> bool {
        epoch <= self.family.of(thread)
    }

    pub fn acquire(&mut self, released: &Clock) {
        self.now.join(released);
    }

    pub fn release(&mut self, into: &mut Clock) {
        into.join(&self.now);
        self.now.tick(self.thread);
    }

    pub fn load_atomic(&mut self, released: &Clock, order: Order) {
        if acquires(order) { &mut self.now } else { &mut self.unfenced }.join(released);
    }

    pub fn store_atomic(&mut self, into: &mut Clock, order: Order) {
        into.join(if releases(order) { &self.now } else { &self.fenced });
        self.now.tick(self.thread);
    }

    pub fn fence(&mut self, order: Order) {
        if acquires(order) {
            self.now.join(&self.unfenced);
        }
        if releases(order) {
            self.fenced = self.now.clone();
            self.now.tick(self.thread);
        }
    }

    /// Gives those of the new thread, which has yet to [begin](Self::begin).
    pub fn spawn(&mut self) -> Self {
        let child = Self { now: self.now.clone(), family: self.own_family(), ..Self::default() };
        self.now.tick(self.thread);
        child
    }

    pub fn join(&mut self, ended: &Self) {
        self.now.join(&ended.now);
        self.family.join(&ended.own_family());
    }

    fn own_family(&self) -> Clock {
        self.family.with(self.thread, self.epoch())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parent_and_child() -> [Clocks; 2] {
        let mut parent = Clocks::default();
        parent.begin(0);
        let mut child = parent.spawn();
        child.begin(1);
        [parent, child]
    }

    #[test]
    fn relaxed_atomics_order_threads_only_between_two_fences() {
        let [mut writer, mut reader] = parent_and_child();
        let (written, mut flag) = (writer.epoch(), Clock::default());
        writer.fence(Order::Release);
        writer.store_atomic(&mut flag, Order::Relaxed);
        reader.load_atomic(&flag, Order::Relaxed);
        assert!(!reader.is_after(0, written));
        reader.fence(Order::Acquire);
        assert!(reader.is_after(0, written));
    }

    #[test]
    fn a_lock_orders_threads_and_only_a_join_does_so_by_family() {
        let [mut parent, mut child] = parent_and_child();
        let (written, mut lock) = (child.epoch(), Clock::default());
        child.release(&mut lock);
        parent.acquire(&lock);
        assert!(parent.is_after(1, written) && !parent.is_after_by_family(1, written));
        parent.join(&child);
        assert!(parent.is_after_by_family(1, written));
    }
}
