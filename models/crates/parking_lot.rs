//! What parking_lot's locks have beyond a [`Gate`].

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

/// Says whether the time has run out.
pub fn wait(condition: &crate::Condvar, lock: &crate::RawMutex, is_timed: bool) -> bool {
    Gate::at(condition).wait(Gate::at(lock), is_timed)
}
