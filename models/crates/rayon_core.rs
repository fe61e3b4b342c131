//! rayon's jobs, each as a thread of its own.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::Arc;

use super::threads::{join, start, Pile};

/// The handles of the threads that have to end before this does, also if a panic ends it.
struct Jobs(Pile<usize>);

impl Drop for Jobs {
    fn drop(&mut self) {
        // A job may start more.
        while let Some(handles) = self.0.take() {
            handles.for_each(join);
        }
    }
}

struct Job(usize);

impl Drop for Job {
    fn drop(&mut self) {
        join(self.0)
    }
}

pub fn both<A, B>(own: impl FnOnce() -> A, other: impl FnOnce() -> B) -> (A, B) {
    let mut second = None;
    let job = Job(start(|| second = Some(other())));
    let first = own();
    drop(job);
    (first, second.unwrap())
}

/// What the body gets for a scope is the list of its jobs.
pub fn scope<S, R>(body: impl FnOnce(&S) -> R) -> R {
    let jobs = Jobs(Pile::new());
    body(unsafe { &*(&jobs as *const Jobs).cast() })
}

pub fn start_in<S>(scope: &S, job: impl FnOnce(&S)) {
    let jobs = unsafe { &*(scope as *const S).cast::<Jobs>() };
    jobs.0.push(start(move || job(scope)));
}

/// Nothing reads it, and its count never falls to zero.
pub fn no_registry<T>() -> Arc<T> {
    let empty = Arc::new(());
    std::mem::forget(empty.clone());
    unsafe { std::mem::transmute_copy(&std::mem::ManuallyDrop::new(empty)) }
}

/// Jobs with one index never overlap, and programs rely on that. So each thread has an index that no other has.
pub fn thread_index() -> Option<usize> {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static OWN: Cell<Option<usize>> = const { Cell::new(None) });
    OWN.set(OWN.get().or_else(|| Some(NEXT.fetch_add(1, Ordering::Relaxed))));
    OWN.get()
}
