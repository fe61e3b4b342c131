//! The operations that an input-covering schedule puts in order.

use serde::{Deserialize, Serialize};

use crate::{Argument, Effect, Model, Run};

/// The files of `canary cover` hold these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    Spawn,
    Join,
    /// The end of a thread.
    End,
    Lock,
    ReadLock,
    TryLock,
    TryReadLock,
    Unlock,
    /// Gives up a lock, and sleeps until a signal.
    Wait,
    /// The same with a deadline. The thread then polls until it has had a signal or its time is up.
    TimedWait,
    Poll,
    /// Takes the lock again at the end of a wait.
    Wake,
    Signal,
    Broadcast,
    /// These three are on a semaphore.
    Acquire,
    TryAcquire,
    Release,
    Barrier,
    Once,
    /// An atomic load, store or update.
    Atomic,
}

impl Operation {
    pub const ALL: [Self; 20] = {
        use Operation::*;
        [
            Spawn,
            Join,
            End,
            Lock,
            ReadLock,
            TryLock,
            TryReadLock,
            Unlock,
            Wait,
            TimedWait,
            Poll,
            Wake,
            Signal,
            Broadcast,
            Acquire,
            TryAcquire,
            Release,
            Barrier,
            Once,
            Atomic,
        ]
    };

    /// What a call of the function is, and which argument it is on. That of a wait is its lock.
    pub fn of(model: &Model, run: Option<&Run>) -> Option<(Self, Argument)> {
        let tries = model.fails.is_some();
        Some(match model.does? {
            Effect::Spawn { handle, .. } => (Self::Spawn, handle),
            Effect::Join { handle, .. } if !tries => (Self::Join, handle),
            Effect::Lock { lock, shared: false } if tries => (Self::TryLock, lock),
            Effect::Lock { lock, shared: true } if tries => (Self::TryReadLock, lock),
            Effect::Lock { lock, shared: false } => (Self::Lock, lock),
            Effect::Lock { lock, shared: true } => (Self::ReadLock, lock),
            Effect::Unlock { lock } => (Self::Unlock, lock),
            Effect::Wait { lock, condition: Some(_) } => (Self::Wait, lock),
            Effect::Wait { lock, condition: None } => (Self::TimedWait, lock),
            Effect::Notify { condition } if run.is_some_and(|run| run.wakes_one) => {
                (Self::Signal, condition)
            }
            Effect::Notify { condition } => (Self::Broadcast, condition),
            Effect::Acquire { semaphore } if tries => (Self::TryAcquire, semaphore),
            Effect::Acquire { semaphore } => (Self::Acquire, semaphore),
            Effect::Release { semaphore } => (Self::Release, semaphore),
            Effect::Arrive { barrier, .. } => (Self::Barrier, barrier),
            Effect::Once { control, .. } => (Self::Once, control),
            _ => return None,
        })
    }

    /// Whether the native runtime takes the place of the C library's function for it. It then also sees
    /// the calls that a compiled library makes. Any other operation needs a hook at its call.
    pub fn is_replaced(self) -> bool {
        use Operation::*;
        matches!(self, Spawn | Join | Wait | TimedWait | Wake | Signal | Broadcast | Barrier)
    }
}
