//! Takes the place of the semaphore under tokio's `Mutex` and `RwLock`.
//!
//! A guard that borrows its lock holds a [`Gate`]. One that owns its lock may go to another task, and so
//! is only counted.

use std::cell::Cell;
use std::future::{poll_fn, Future};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Context, Poll};

use super::task::{ask, come_back, Leave};
use super::threads::Gate;

std::thread_local!(static IS_OWNED: Cell<bool> = const { Cell::new(false) });

/// The guard that this thread asks for next will own its lock.
pub fn next_is_owned() {
    IS_OWNED.set(true)
}

#[derive(Debug)]
pub enum TryAcquireError {
    Closed,
    NoPermits,
}

#[derive(Debug)]
pub struct Semaphore {
    gate: Gate,
    /// A writer takes them all, and a reader one.
    permits: usize,
    /// Those of the guards that own the lock, and those of a writer that borrows it.
    owned: AtomicUsize,
    written: AtomicUsize,
}

impl Semaphore {
    pub fn new(permits: usize) -> Self {
        Self::const_new(permits)
    }

    pub const fn const_new(permits: usize) -> Self {
        Self {
            gate: Gate::new(),
            permits,
            owned: AtomicUsize::new(0),
            written: AtomicUsize::new(0),
        }
    }

    fn try_gate(&self, wanted: usize) -> bool {
        if wanted == self.permits {
            self.gate.try_lock()
        } else {
            self.gate.try_read()
        }
    }

    /// The thread has the gate. It keeps that only for a guard that borrows.
    fn admit(&self, wanted: usize, is_owned: bool) -> bool {
        let is_free = self.owned.load(Acquire) + wanted <= self.permits;
        if is_free && is_owned {
            self.owned.fetch_add(wanted, Relaxed);
        }
        if !is_free || is_owned {
            self.gate.unlock();
        } else if wanted == self.permits {
            self.written.store(wanted, Relaxed);
        }
        is_free
    }

    fn poll(&self, cx: &Context<'_>, wanted: usize, is_owned: bool) -> Poll<Result<(), ()>> {
        let wait = || if wanted == self.permits { self.gate.lock() } else { self.gate.read() };
        let has_gate = match std::task::ready!(ask(cx)) {
            Leave::Block(task) => task.block(wait) || self.gate.is_busy(true),
            Leave::Try => self.try_gate(wanted),
        };
        if has_gate && self.admit(wanted, is_owned) {
            Poll::Ready(Ok(()))
        } else {
            come_back(cx)
        }
    }

    /// Older releases count in `u32`.
    pub fn acquire(&self, wanted: impl Count) -> impl Future<Output = Result<(), ()>> + '_ {
        let (wanted, is_owned) = (wanted.get(), IS_OWNED.replace(false));
        poll_fn(move |cx| self.poll(cx, wanted, is_owned))
    }

    pub fn try_acquire(&self, wanted: impl Count) -> Result<(), TryAcquireError> {
        let (wanted, is_owned) = (wanted.get(), IS_OWNED.replace(false));
        match self.try_gate(wanted) && self.admit(wanted, is_owned) {
            true => Ok(()),
            false => Err(TryAcquireError::NoPermits),
        }
    }

    pub fn release_owned(&self, permits: usize) {
        self.owned.fetch_sub(permits, Release);
    }

    pub fn release(&self, permits: usize) {
        if permits == 0 {
            return;
        }
        // Both guards of a `Mutex` come here.
        if self.permits == 1 && self.owned.load(Relaxed) > 0 {
            self.release_owned(permits);
        } else if permits < self.written.swap(0, Relaxed) {
            self.gate.downgrade();
        } else {
            self.gate.unlock();
        }
    }
}

pub trait Count {
    fn get(self) -> usize;
}

impl<T: TryInto<usize>> Count for T {
    fn get(self) -> usize {
        self.try_into().unwrap_or(0)
    }
}
