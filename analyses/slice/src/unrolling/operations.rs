//! What threads do to locks and their kin, and which locks they hold, for the rules about those.

use canary_ir::Operand;
use canary_solve::Term;
use smallvec::SmallVec;

use super::{Address, EventId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Init,
    Destroy,
    /// Waits for the lock for as long as it takes.
    Lock {
        shared: bool,
    },
    /// Tries the lock, or waits for it for a time.
    Try,
    Unlock,
    /// Gives the lock up to wait for a condition.
    Wait,
    /// Sleeps until the condition variable is signalled, or the empty semaphore is posted.
    Sleep,
    Wake,
    /// The object is the thread's handle.
    Join,
    /// Any other use of a semaphore or a barrier.
    Pass,
}

/// A call on one object, at an event just before its effect.
#[derive(Clone, Copy)]
pub struct Operation {
    pub event: EventId,
    pub verb: Verb,
    pub pointer: Operand,
    pub address: Address,
    /// That it is on this object.
    pub when: Term,
}

#[derive(Clone)]
pub struct Hold {
    pub address: Address,
    pub is_sure: bool,
    /// Whether the thread never takes it as a reader.
    pub is_exclusive: bool,
    /// That the thread holds it.
    pub when: Term,
    /// That it has since each `Lock`. Of very many, some are left out.
    pub takers: SmallVec<[(Term, EventId); 1]>,
}
