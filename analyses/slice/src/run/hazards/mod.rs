//! What a run keeps for the rules on races, deadlocks and misuse.
//!
//! A run reports only what happens in it: two accesses that nothing has ordered (`order`, `shadow`), threads
//! that wait for each other, or a call that breaks the rules of a lock. Most schedules have none of that,
//! even in a faulty program. So a run also notes where another order would be a *hazard* (`nesting`), and
//! *proposes* the holds that bring that order about. A later run tries them (`proposals`).
//!
//! ```text
//! run 1   worker: lock(a) lock(b) ...                                proposes to hold the worker at lock(b)
//!         main:                        lock(b) lock(a) ...
//! run 2   worker: lock(a) HELD                        lock(b) waits
//!         main:                 lock(b) lock(a) waits                a deadlock
//! ```
//!
//! That run obeys every lock, wait and flag. So a hand-off, a role or a join that keeps two accesses apart
//! needs no rule: the hold ends with nothing found. Code that no run gets to is not examined.

pub mod nesting;
pub mod order;
pub mod proposals;
pub mod shadow;

/// The kinds of fault that a run looks for, besides those of memory. They do not change how it goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Watched {
    pub races: bool,
    pub deadlocks: bool,
    pub misuse: bool,
}

impl Watched {
    #[inline]
    pub fn is_any(self) -> bool {
        self != Self::default()
    }
}
