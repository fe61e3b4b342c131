//! The model of one function.

use serde::Deserialize;

/// The position of an argument, from 0.
pub type Argument = u8;

/// An empty model is a function that touches nothing of the program's and returns any value.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", default)]
pub struct Model {
    /// Pointers that it goes through and that must be valid. What they point at stays as it is.
    pub reads: Vec<Argument>,
    /// Pointers that must be valid, and whose target it overwrites with unknown data.
    pub writes: Vec<Argument>,
    /// Those of `reads` and `writes` that may be null.
    pub nullable: Vec<Argument>,
    /// A pointer among those, and the argument that has its length. With a length of zero it is not used.
    pub unless_empty: Option<[Argument; 2]>,
    /// A `printf` format. The arguments after it that `%s` names are read.
    pub format: Option<Argument>,
    /// A `printf` format, whose arguments are in the `va_list` after it.
    pub listed_format: Option<Argument>,
    /// A `scanf` format. The arguments after it are written.
    pub scans: Option<Argument>,
    pub returns: Returns,
    /// It returns zero if its first two arguments are one pointer, as `strcmp` does.
    pub compares: bool,
    /// It may return this value in place of having its effect.
    pub fails: Option<i64>,
    pub does: Option<Effect>,
    /// What it writes, or else what its result points at, is data of this kind.
    pub source: Option<Taint>,
    /// What it reads must not be data of this kind.
    pub sink: Option<Taint>,
    /// What it writes or allocates is made of what it reads.
    pub carries: bool,
    /// What it reads is harmless from then on.
    pub sanitizes: bool,
    /// It has its first argument called with its second, when the process exits.
    pub at_exit: bool,
    /// A function, and what that is called with when the calling thread ends.
    pub at_thread_exit: Option<[Argument; 2]>,
}

impl Model {
    /// Whether what it reads through that argument must not be such data. Untrusted text must not be a format.
    pub fn is_sink(&self, position: usize, taint: Taint) -> bool {
        let is_format = self
            .format
            .or(self.listed_format)
            .is_some_and(|format| usize::from(format) == position);
        self.sink == Some(taint) || (is_format && taint == Taint::Untrusted)
    }

    pub fn has_sink(&self, taint: Taint) -> bool {
        self.is_sink(self.format.or(self.listed_format).map_or(0, usize::from), taint)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Taint {
    /// From outside the program. It must not be run.
    Untrusted,
    /// It must not leave the program.
    Secret,
}

impl Taint {
    pub fn name(self) -> &'static str {
        match self {
            Self::Untrusted => "untrusted",
            Self::Secret => "secret",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum Returns {
    #[default]
    Anything,
    Value(i64),
    /// One of the two, and usually the first.
    Either([i64; 2]),
    Argument(Argument),
    /// Null, or a pointer into what that argument points at.
    Inside(Argument),
    /// The handle of the calling thread.
    OwnHandle,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contents {
    Uninitialized,
    Zero,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Effect {
    /// Returns a new object, or stores it through `into`.
    Allocate {
        #[serde(default)]
        contents: Contents,
        into: Option<Argument>,
    },
    /// Frees the object, and returns a new one with the same contents.
    Reallocate {
        pointer: Argument,
    },
    Free {
        pointer: Argument,
    },
    Copy {
        to: Argument,
        from: Argument,
        length: Argument,
    },
    /// Without a `byte`, it fills with zeros.
    Fill {
        to: Argument,
        byte: Option<Argument>,
        length: Argument,
    },
    /// Starts `entry(argument)` on a new thread, and stores its handle through `handle`.
    Spawn {
        handle: Argument,
        entry: Argument,
        argument: Argument,
    },
    /// The same, but it returns the handle.
    Start {
        entry: Argument,
        argument: Argument,
    },
    /// Has a pool run `entry(argument)`, at any time and beside its other tasks.
    Submit {
        pool: Option<Argument>,
        entry: Argument,
        argument: Argument,
    },
    /// Waits until the pool has run all its tasks. Without a `pool`, both mean the one global pool.
    Drain {
        pool: Option<Argument>,
    },
    /// Takes the lock, and keeps its address in the first word of the guard.
    Guard {
        guard: Argument,
        lock: Argument,
        #[serde(default)]
        shared: bool,
    },
    EndGuard {
        guard: Argument,
    },
    /// Adds a reference to an object, which starts with one.
    Retain {
        object: Argument,
    },
    /// Takes a reference away, and frees the object with the last.
    Drop {
        object: Argument,
    },
    /// Waits for the thread to end, and stores the pointer that it returned through `result`.
    Join {
        handle: Argument,
        result: Option<Argument>,
    },
    ExitThread {
        result: Option<Argument>,
    },
    /// Ends the process.
    Exit {},
    /// Sleeps until another thread has changed what the caller just saw. The caller then looks again,
    /// which is the same as its having come later, so the path ends.
    Block {},
    /// Starts to unwind. Where the standard library calls it, the path ends instead.
    Throw {},
    /// Two `shared` holders may overlap.
    Lock {
        lock: Argument,
        #[serde(default)]
        shared: bool,
    },
    Unlock {
        lock: Argument,
    },
    /// Gives up the lock and takes it again. It may wake at any time.
    Wait {
        lock: Argument,
        /// The condition variable, if nothing but a signal of it is sure to end the wait.
        condition: Option<Argument>,
    },
    /// Signals a condition variable.
    Notify {
        condition: Argument,
    },
    /// Initialises a lock or a condition variable. Whether its holder may lock it again is up to the
    /// `attributes` that it is given, or is so if the lowest bit of its `kind` is set.
    Init {
        object: Argument,
        attributes: Option<Argument>,
        kind: Option<Argument>,
    },
    /// Unless the `kind` is zero or `plain`, a lock with these attributes may be locked again by its holder.
    SetKind {
        attributes: Argument,
        kind: Argument,
        plain: Option<u8>,
    },
    /// Ends the life of a lock, a condition variable, a semaphore or a barrier.
    Destroy {
        object: Argument,
    },
    /// Sets the count of a semaphore, or the number of threads that a barrier waits for.
    SetCount {
        object: Argument,
        count: Argument,
    },
    /// Waits until the count is above zero, and lowers it.
    Acquire {
        semaphore: Argument,
    },
    Release {
        semaphore: Argument,
    },
    /// Waits until all the barrier's threads have arrived. One of them is given `leader`.
    Arrive {
        barrier: Argument,
        leader: i64,
    },
    /// Runs `routine` unless it has run, and waits for it if it is running.
    Once {
        control: Argument,
        routine: Argument,
    },
    /// Stores a new key for thread-specific values through `key`.
    CreateKey {
        key: Argument,
    },
    GetSpecific {
        key: Argument,
    },
    SetSpecific {
        key: Argument,
        value: Argument,
    },
}
