//! What parking_lot's locks have beyond a [`Gate`].

use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use super::threads::{pause, Flag, Gate};

/// It lies over the word of the real lock.
#[repr(C)]
pub struct RwLock {
    lock: Gate,
    /// The one reader that may become a writer holds this too.
    upgradable: Gate,
    /// That reader has given up the lock in order to write, and no other writer may come between.
    is_upgrading: Flag,
}

impl RwLock {
    pub fn at(lock: &crate::RawRwLock) -> &Self {
        unsafe { &*(lock as *const crate::RawRwLock).cast() }
    }

    pub fn write(&self) {
        self.lock.lock();
        while self.is_upgrading.get() {
            self.lock.unlock();
            pause();
            self.lock.lock();
        }
    }

    pub fn try_write(&self) -> bool {
        self.lock.try_lock() && (!self.is_upgrading.get() || self.lock.is_busy(true))
    }

    pub fn try_read_upgradable(&self) -> bool {
        self.upgradable.try_lock() && (self.lock.try_read() || self.upgradable.is_busy(true))
    }

    pub fn upgrade(&self, waits: bool) -> bool {
        self.is_upgrading.set(true);
        self.lock.unlock();
        if waits {
            self.lock.lock();
        }
        let is_taken = waits || self.lock.try_lock();
        match is_taken {
            true => self.upgradable.unlock(),
            false => self.lock.read_first(),
        }
        self.is_upgrading.set(false);
        is_taken
    }

    /// Another thread may hold `upgradable` on its way to the lock, where the real one holds nothing.
    pub fn downgrade_to_upgradable(&self) {
        if !self.upgradable.try_lock() {
            super::threads::give_up();
        }
        self.lock.downgrade();
    }
}

/// It lies over the word of the real one. Unlike that of POSIX, a wait never ends without a signal.
#[repr(C)]
pub struct Condvar {
    condition: Gate,
    /// It guards the counts.
    inner: Gate,
    signals: AtomicU16,
    /// The threads that wait, and how many of those a signal has let go.
    waiting: AtomicU16,
    woken: AtomicU16,
}

impl Condvar {
    pub fn at(condition: &crate::Condvar) -> &Self {
        unsafe { &*(condition as *const crate::Condvar).cast() }
    }

    /// Gives how many threads it has woken.
    pub fn notify(&self, most: u16) -> usize {
        self.inner.lock();
        let count = most.min(self.waiting.load(Relaxed).saturating_sub(self.woken.load(Relaxed)));
        self.woken.fetch_add(count, Relaxed);
        self.signals.fetch_add(1, Relaxed);
        self.condition.notify_all();
        self.inner.unlock();
        count.into()
    }

    /// Says whether the time has run out.
    pub fn wait(&self, lock: &crate::RawMutex, is_timed: bool) -> bool {
        self.inner.lock();
        Gate::at(lock).unlock();
        let before = self.signals.load(Relaxed);
        self.waiting.fetch_add(1, Relaxed);
        let is_woken = loop {
            let has_timed_out = self.condition.wait(&self.inner, is_timed);
            let is_woken = self.signals.load(Relaxed) != before && self.woken.load(Relaxed) > 0;
            if is_woken || has_timed_out {
                break is_woken;
            }
        };
        self.waiting.fetch_sub(1, Relaxed);
        self.woken.fetch_sub(is_woken.into(), Relaxed);
        self.inner.unlock();
        Gate::at(lock).lock();
        !is_woken
    }
}
