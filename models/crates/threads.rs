//! Locks and threads for the stand-ins of crates. The functions that are only declared have models in
//! `tables/own.toml`. This code is compiled into a copy of a crate, is read by the analysis, and is never run.

extern crate std;

use std::boxed::Box;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8};

mod hooks {
    use super::Gate;

    extern "C" {
        #[link_name = "canary.lock"]
        pub fn lock(lock: &Gate);
        #[link_name = "canary.try_lock"]
        pub fn try_lock(lock: &Gate) -> i32;
        #[link_name = "canary.read"]
        pub fn read(lock: &Gate);
        #[link_name = "canary.read_first"]
        pub fn read_first(lock: &Gate);
        #[link_name = "canary.try_read"]
        pub fn try_read(lock: &Gate) -> i32;
        #[link_name = "canary.unlock"]
        pub fn unlock(lock: &Gate);
        #[link_name = "canary.wait"]
        pub fn wait(condition: &Gate, lock: &Gate);
        #[link_name = "canary.timed_wait"]
        pub fn timed_wait(condition: &Gate, lock: &Gate) -> i32;
        #[link_name = "canary.park"]
        pub fn park(condition: &Gate, lock: &Gate);
        #[link_name = "canary.suspend"]
        pub fn suspend();

        #[link_name = "canary.notify_all"]
        pub fn notify_all(condition: &Gate);
        #[link_name = "canary.spawn"]
        pub fn spawn(handle: &mut usize, entry: extern "C" fn(*mut ()), argument: *mut ());
        #[link_name = "canary.join"]
        pub fn join(handle: usize);
        #[link_name = "canary.begin_section"]
        pub fn begin_section();
        #[link_name = "canary.end_section"]
        pub fn end_section();
        #[link_name = "canary.leave_to_runs"]
        pub fn leave_to_runs();
        #[link_name = "canary.anything"]
        pub fn anything() -> u32;
        #[link_name = "canary.give_up"]
        pub fn give_up() -> !;
        pub fn sched_yield() -> i32;
    }
}

/// A lock or a condition variable. The analysis knows one by its address, and leaves its byte as it is.
#[derive(Debug, Default)]
pub struct Gate(AtomicU8);

impl Gate {
    pub const fn new() -> Self {
        Self(AtomicU8::new(0))
    }

    /// The one at a crate's own lock.
    pub fn at<T>(lock: &T) -> &Self {
        unsafe { &*(lock as *const T).cast() }
    }

    /// A second one, in a lock of more than one byte.
    pub fn beside<T>(lock: &T) -> &Self {
        unsafe { &*(lock as *const T).cast::<Self>().add(1) }
    }

    pub fn lock(&self) {
        unsafe { hooks::lock(self) }
    }

    pub fn try_lock(&self) -> bool {
        unsafe { hooks::try_lock(self) == 0 }
    }

    /// It waits behind a writer that waits.
    pub fn read(&self) {
        unsafe { hooks::read(self) }
    }

    /// It waits only for a writer that holds the lock.
    pub fn read_first(&self) {
        unsafe { hooks::read_first(self) }
    }

    pub fn try_read(&self) -> bool {
        unsafe { hooks::try_read(self) == 0 }
    }

    pub fn unlock(&self) {
        unsafe { hooks::unlock(self) }
    }

    /// The writer becomes a reader, with no other writer in between.
    pub fn downgrade(&self) {
        unsafe { hooks::begin_section() }
        self.unlock();
        self.read_first();
        unsafe { hooks::end_section() }
    }

    /// Gives it up again if `is_taken`, and says whether it was not.
    pub fn is_busy(&self, is_taken: bool) -> bool {
        if is_taken {
            self.unlock();
        }
        !is_taken
    }

    /// Says whether the time has run out.
    pub fn wait(&self, lock: &Self, is_timed: bool) -> bool {
        if is_timed {
            return unsafe { hooks::timed_wait(self, lock) != 0 };
        }
        unsafe { hooks::wait(self, lock) }
        false
    }

    pub fn notify_all(&self) {
        unsafe { hooks::notify_all(self) }
    }
}

/// A flag that orders nothing.
#[derive(Debug, Default)]
pub struct Flag(AtomicBool);

impl Flag {
    pub fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: bool) {
        self.0.store(value, Relaxed)
    }

    pub fn replace(&self, value: bool) -> bool {
        self.0.swap(value, Relaxed)
    }
}

/// What one thread sleeps on until another wakes it. A wake that comes first is kept.
#[derive(Debug, Default)]
pub struct Parker {
    lock: Gate,
    condition: Gate,
    pub is_woken: Flag,
}

impl Parker {
    /// Says whether it was woken. Otherwise its time has run out.
    pub fn park(&self, is_timed: bool) -> bool {
        self.lock.lock();
        if is_timed {
            while !self.is_woken.get() && !self.condition.wait(&self.lock, true) {}
        } else {
            while !self.is_woken.get() {
                unsafe { hooks::park(&self.condition, &self.lock) }
            }
        }
        let is_woken = self.is_woken.replace(false);
        self.lock.unlock();
        is_woken
    }

    pub fn unpark(&self) {
        self.lock.lock();
        self.is_woken.set(true);
        self.condition.notify_all();
        self.lock.unlock();
    }
}

/// A list that any thread may add to. Those that add are not ordered by that.
pub struct Pile<T>(AtomicPtr<Node<T>>);

struct Node<T> {
    item: T,
    next: *mut Node<T>,
}

impl<T: Copy> Pile<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    pub fn push(&self, item: T) {
        unsafe { hooks::leave_to_runs() }
        let node = Box::leak(Box::new(Node { item, next: self.0.load(Relaxed) }));
        while let Err(first) = self.0.compare_exchange(node.next, node, Release, Relaxed) {
            node.next = first;
        }
    }

    pub fn items(&self) -> impl Iterator<Item = T> {
        Self::starting_at(self.0.load(Acquire))
    }

    /// `None` if it is empty.
    pub fn take(&self) -> Option<impl Iterator<Item = T>> {
        let first = self.0.swap(null_mut(), Acquire);
        (!first.is_null()).then(|| Self::starting_at(first))
    }

    fn starting_at(mut next: *mut Node<T>) -> impl Iterator<Item = T> {
        std::iter::from_fn(move || {
            let node = unsafe { next.as_ref()? };
            next = node.next;
            Some(node.item)
        })
    }
}

/// Runs the job in a new thread, and gives the handle of that.
pub fn start<F: FnOnce()>(job: F) -> usize {
    extern "C" fn run<F: FnOnce()>(job: *mut ()) {
        unsafe { job.cast::<F>().read()() }
    }
    let mut handle = 0;
    unsafe { hooks::spawn(&mut handle, run::<F>, Box::into_raw(Box::new(job)).cast()) }
    handle
}

pub fn join(handle: usize) {
    unsafe { hooks::join(handle) }
}

/// A future waits here. Its stack is gone by the time that its thread parks, and a report is to show this one.
pub fn suspend() {
    unsafe { hooks::suspend() }
}

/// Lets other threads run.
pub fn pause() {
    unsafe { hooks::sched_yield() };
}

pub fn anything() -> u32 {
    unsafe { hooks::anything() }
}

/// Ends the path, where a stand-in cannot tell what the real code would do.
pub fn give_up() -> ! {
    unsafe { hooks::give_up() }
}
