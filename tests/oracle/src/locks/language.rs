//! A tiny language of shared variables, locks and waits. Each statement is one line of C.

pub const THREADS: usize = 4;
/// A program is made of at most this many protocols. Each has its own data, flag, slot, read-write
/// lock and condition variable, and an equal share of the mutexes, semaphores and items.
pub const PARTS: usize = 2;
pub const MUTEXES: usize = 3 * PARTS;
pub const SEMAPHORES: usize = 2 * PARTS;
/// The items that exist before the first spawn. An item has a mutex, a value and a state.
pub const ITEMS: usize = 2 * PARTS;
/// Local 0 holds the thread's argument, and the others start null.
pub const LOCALS: usize = 1 + PARTS;

/// A way to name an item.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pointer {
    Item(usize),
    Local(usize),
}

/// A shared variable. All start at zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Data(usize),
    /// The only kind that may be atomic.
    Flag(usize),
    /// A global pointer to an item.
    Slot(usize),
    Value(Pointer),
    State(Pointer),
}

impl Place {
    /// No condition looks at data, so its value never matters.
    pub fn is_data(self) -> bool {
        matches!(self, Place::Data(_) | Place::Value(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LockName {
    Mutex(usize),
    /// The mutex inside an item.
    Member(Pointer),
    ReadWrite(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cond {
    /// Whether the program was given an argument. It stays the same throughout a run.
    Input,
    Is(Place, u8),
    IsNot(Place, u8),
    NonNull(usize),
    /// Tries to take the mutex, and holds if that succeeds.
    Acquired(LockName),
    /// Tries to take the mutex, and holds if that fails.
    Busy(LockName),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    Read(Place),
    Write(Place, u8),
    /// `place++`, on a place that no condition looks at.
    Increment(Place),
    /// `local = malloc(...)`
    Allocate(usize),
    /// `slot = local`
    Put(usize, usize),
    /// `local = slot`
    Take(usize, usize),
    /// Takes a mutex, or a read-write lock for writing.
    Lock(LockName),
    ReadLock(usize),
    Unlock(LockName),
    /// Waits on a condition variable, with this mutex.
    Wait(usize, LockName),
    Signal(usize),
    Broadcast(usize),
    SemPost(usize),
    SemWait(usize),
    Spawn(usize),
    Join(usize),
    Return,
    If(Cond, Block, Block),
    While(Cond, Block),
    Repeat(usize, Block),
}

impl Stmt {
    /// The lock that the statement waits for and takes.
    pub fn taken_lock(&self) -> Option<LockName> {
        match *self {
            Stmt::Lock(lock) => Some(lock),
            Stmt::ReadLock(at) => Some(LockName::ReadWrite(at)),
            _ => None,
        }
    }
}

pub type Block = Vec<Stmt>;

#[derive(Clone, Copy, Debug)]
pub struct Thread {
    pub routine: usize,
    /// The item that local 0 points to.
    pub argument: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Routine 0 is `main`.
    pub routines: Vec<Block>,
    /// Thread 0 is the main one. Others may share a routine.
    pub threads: Vec<Thread>,
    pub semaphores: [u8; SEMAPHORES],
    pub atomic_flags: [bool; PARTS],
    pub spelling: Spelling,
}

/// Choices that change the C text, and not what it does.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spelling {
    pub global_handles: bool,
    pub items_on_heap: bool,
    pub static_initializers: bool,
    pub release_acquire: bool,
}

pub fn when(cond: Cond, body: Block) -> Stmt {
    Stmt::If(cond, body, Vec::new())
}

/// The body as a critical section.
pub fn locked(lock: LockName, body: Block) -> Block {
    [vec![Stmt::Lock(lock)], body, vec![Stmt::Unlock(lock)]].concat()
}
