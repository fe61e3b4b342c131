//! The tiny threaded language. Each statement is one line of C.

pub const THREADS: usize = 4;
pub const GLOBALS: usize = 3;
pub const LOCALS: usize = 4;
pub const FLAGS: usize = 2;
pub const MUTEXES: usize = 2;
pub const SEMAPHORES: usize = 2;
pub const COUNTERS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    /// Covers double frees too, since freeing is a use.
    UseAfterFree,
    NullDereference,
    UninitializedPointer,
    DataRace,
    Deadlock,
}

impl Rule {
    pub fn name(self) -> &'static str {
        match self {
            Rule::UseAfterFree => "use-after-free",
            Rule::NullDereference => "null-dereference",
            Rule::UninitializedPointer => "uninitialized-pointer",
            Rule::DataRace => "data-race",
            Rule::Deadlock => "deadlock",
        }
    }

    pub fn parse(name: &str) -> Option<Rule> {
        match name {
            "use-after-free" | "double-free" => Some(Rule::UseAfterFree),
            "null-dereference" => Some(Rule::NullDereference),
            "uninitialized-pointer" => Some(Rule::UninitializedPointer),
            "data-race" => Some(Rule::DataRace),
            "deadlock" => Some(Rule::Deadlock),
            _ => None,
        }
    }
}

/// A pointer variable. All start null, except that local 0 holds a thread's argument.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Var {
    Local(usize),
    Global(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cond {
    /// Holds if the pointer's being non-null equals the `bool`.
    Set(Var, bool),
    Flag(usize, bool),
    /// Decrements the counter atomically, and holds if it was 1.
    LastReference(usize),
}

/// Where a statement takes an `Option`, it is a local, or `None` for a literal null.
#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    Malloc(usize),
    Calloc(usize),
    Free(Var),
    Read(Var),
    Write(Var),
    /// `local = global`
    Load(usize, usize),
    /// `global = value`
    Store(usize, Option<usize>),
    /// `local = base->next`
    LoadNext(usize, Var),
    /// `base->next = value`
    StoreNext(Var, Option<usize>),
    /// `local = atomic_exchange(&global, value)`
    Exchange(usize, usize, Option<usize>),
    SetFlag(usize, bool),
    Retain(usize),
    Lock(usize),
    Unlock(usize),
    /// Waits on the condition variable that belongs to this mutex.
    Wait(usize),
    Signal(usize),
    SemPost(usize),
    SemWait(usize),
    Spawn(usize, Option<usize>),
    Join(usize),
    If(Cond, Block, Block),
    While(Cond, Block),
    Repeat(usize, Block),
}

pub type Block = Vec<Stmt>;

#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Routine 0 is `main`.
    pub routines: Vec<Block>,
    /// The routine of each thread. Thread 0 is the main one, and two others may share a routine.
    pub threads: Vec<usize>,
    pub semaphores: [u8; SEMAPHORES],
    pub counters: [i8; COUNTERS],
    /// These two only change the spelling in C.
    pub atomic_flags: bool,
    pub global_handles: bool,
}

/// Names a statement, so that the interpreter need not know how lines are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    pub routine: usize,
    /// The position among the routine's statements, in the order of `flatten`.
    pub index: usize,
}

/// Every statement of the block, each before those nested in it.
pub fn flatten(block: &[Stmt]) -> Vec<&Stmt> {
    let mut all = Vec::new();
    for stmt in block {
        all.push(stmt);
        match stmt {
            Stmt::If(_, yes, no) => all.extend(flatten(yes).into_iter().chain(flatten(no))),
            Stmt::While(_, body) | Stmt::Repeat(_, body) => all.extend(flatten(body)),
            _ => {}
        }
    }
    all
}

pub fn when(cond: Cond, body: Block) -> Stmt {
    Stmt::If(cond, body, Vec::new())
}
