// A per-thread counter that batches its additions into a total shared with its forks.
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

const BATCH: u64 = 1024;

pub struct Tally {
    pending: Cell<u64>,
    total: Arc<AtomicU64>,
}

impl Tally {
    pub fn new() -> Self {
        Tally { pending: Cell::new(0), total: Arc::new(AtomicU64::new(0)) }
    }

    /// Makes another counter for the same total, to be moved to another thread.
    pub fn fork(&self) -> Tally {
        Tally { pending: Cell::new(0), total: Arc::clone(&self.total) }
    }

    pub fn add(&self, amount: u32) {
        let pending = self.pending.get() + u64::from(amount);
        self.pending.set(pending);
        if pending >= BATCH {
            self.flush();
        }
    }

    pub fn flush(&self) {
        let pending = self.pending.replace(0);
        self.total.fetch_add(pending, Ordering::Relaxed);
    }

    pub fn total(&self) -> u64 {
        self.total.load(Ordering::Relaxed)
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        self.total.fetch_add(*self.pending.get_mut(), Ordering::Relaxed);
    }
}
