//! The kinds of fault that a run can meet.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fault {
    UseAfterFree,
    DoubleFree,
    NullDereference,
    UninitializedPointer,
    UseAfterScope,
    TaintFlow,
    DataRace,
    Deadlock(Stall),
    Misuse(Misuse),
}

/// Why a thread waits for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stall {
    /// The holder of its lock waits for another lock, for a thread's end, or for a signal or a count.
    LockCycle,
    JoinWithLock,
    WaitWithLock,
    /// Two threads have taken two locks in opposite orders, but not at once.
    Inversion,
    LockedAgain,
    LeftLocked,
    /// Its read lock is behind a writer, which waits for it.
    BehindWriter,
    /// No thread can go on, and the last signal of its condition came before its wait.
    LostWakeUp,
    /// No thread can go on.
    Hang,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Misuse {
    InitialisedTwice,
    InitialisedByDefinition,
    UsedAfterDestroy,
    DestroyedHeld,
    JoinedTwice,
    UnlocksUnheld,
    WaitsUnlocked,
}

impl Fault {
    /// Whether it lies in how threads meet, and not in a value that flows between them.
    pub fn is_hazard(self) -> bool {
        matches!(self, Self::DataRace | Self::Deadlock(_) | Self::Misuse(_))
    }

    /// Whether it needs all threads to be stuck.
    pub fn is_hang(self) -> bool {
        matches!(self, Self::Deadlock(Stall::WaitWithLock | Stall::LostWakeUp | Stall::Hang))
    }
}
