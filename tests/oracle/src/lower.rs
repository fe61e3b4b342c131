//! Turns statements into steps that each touch shared memory at most once.

use crate::language::{Cond, LOCALS, Program, Site, Stmt, Var};

/// The extra local that holds a global between its load and its use in the same statement.
pub const SCRATCH: usize = LOCALS;

#[derive(Clone, Copy)]
pub enum Place {
    Global(usize),
    /// The pointer field of what this local points to.
    Next(usize),
}

#[derive(Clone, Copy)]
pub enum Test {
    Set(usize, bool),
    Flag(usize, bool),
    LastReference(usize),
}

#[derive(Clone, Copy)]
pub enum Step {
    Allocate { to: usize, object: usize, zeroed: bool },
    Free(usize),
    Touch(usize),
    Load(usize, Place),
    Store(Place, Option<usize>),
    Exchange(usize, usize, Option<usize>),
    SetFlag(usize, bool),
    Retain(usize),
    Lock(usize),
    Unlock(usize),
    SemPost(usize),
    SemWait(usize),
    Spawn(usize, Option<usize>),
    Join(usize),
    JumpUnless(Test, usize),
    Jump(usize),
    End,
}

/// The steps of all threads. Threads that share a routine each get a copy and counted loops are
/// unrolled, so that an allocation step names its object and equal states compare equal.
#[derive(Default)]
pub struct Code {
    pub steps: Vec<(Step, Site)>,
    pub entries: Vec<usize>,
    pub objects: usize,
}

pub fn lower(program: &Program) -> Code {
    let mut code = Code::default();
    for &routine in &program.threads {
        code.entries.push(code.steps.len());
        let mut next = Site { routine, index: 0 };
        code.block(&program.routines[routine], &mut next);
        code.steps.push((Step::End, next));
    }
    code
}

impl Code {
    fn block(&mut self, block: &[Stmt], next: &mut Site) {
        for stmt in block {
            let site = *next;
            next.index += 1;
            match stmt {
                Stmt::If(cond, yes, no) => {
                    let test = self.test(*cond, site);
                    let branch = self.reserve(site);
                    self.block(yes, next);
                    let skip = self.reserve(site);
                    self.block(no, next);
                    self.steps[branch].0 = Step::JumpUnless(test, skip + 1);
                    self.steps[skip].0 = Step::Jump(self.steps.len());
                }
                Stmt::While(cond, body) => {
                    let head = self.steps.len();
                    let test = self.test(*cond, site);
                    let branch = self.reserve(site);
                    self.block(body, next);
                    self.steps.push((Step::Jump(head), site));
                    self.steps[branch].0 = Step::JumpUnless(test, self.steps.len());
                }
                Stmt::Repeat(times, body) => {
                    for _ in 0..*times {
                        next.index = site.index + 1;
                        self.block(body, next);
                    }
                }
                // A wait may wake spuriously, so it only lets go of the mutex for a while, and a
                // signal allows nothing that could not happen without it.
                Stmt::Wait(mutex) => {
                    self.steps.push((Step::Unlock(*mutex), site));
                    self.steps.push((Step::Lock(*mutex), site));
                }
                Stmt::Signal(_) => {}
                _ => {
                    let step = self.simple(stmt, site);
                    self.steps.push((step, site));
                }
            }
        }
    }

    fn simple(&mut self, stmt: &Stmt, site: Site) -> Step {
        match *stmt {
            Stmt::Malloc(to) => self.allocate(to, false),
            Stmt::Calloc(to) => self.allocate(to, true),
            Stmt::Free(var) => Step::Free(self.local(var, site)),
            Stmt::Read(var) | Stmt::Write(var) => Step::Touch(self.local(var, site)),
            Stmt::Load(to, global) => Step::Load(to, Place::Global(global)),
            Stmt::Store(global, value) => Step::Store(Place::Global(global), value),
            Stmt::LoadNext(to, base) => Step::Load(to, Place::Next(self.local(base, site))),
            Stmt::StoreNext(base, value) => Step::Store(Place::Next(self.local(base, site)), value),
            Stmt::Exchange(to, global, value) => Step::Exchange(to, global, value),
            Stmt::SetFlag(flag, value) => Step::SetFlag(flag, value),
            Stmt::Retain(counter) => Step::Retain(counter),
            Stmt::Lock(mutex) => Step::Lock(mutex),
            Stmt::Unlock(mutex) => Step::Unlock(mutex),
            Stmt::SemPost(semaphore) => Step::SemPost(semaphore),
            Stmt::SemWait(semaphore) => Step::SemWait(semaphore),
            Stmt::Spawn(thread, argument) => Step::Spawn(thread, argument),
            Stmt::Join(thread) => Step::Join(thread),
            Stmt::If(..) | Stmt::While(..) | Stmt::Repeat(..) | Stmt::Wait(_) | Stmt::Signal(_) => {
                unreachable!("`block` lowers these")
            }
        }
    }

    fn allocate(&mut self, to: usize, zeroed: bool) -> Step {
        let object = self.objects;
        self.objects += 1;
        Step::Allocate { to, object, zeroed }
    }

    fn test(&mut self, cond: Cond, site: Site) -> Test {
        match cond {
            Cond::Set(var, wanted) => Test::Set(self.local(var, site), wanted),
            Cond::Flag(flag, wanted) => Test::Flag(flag, wanted),
            Cond::LastReference(counter) => Test::LastReference(counter),
        }
    }

    fn local(&mut self, var: Var, site: Site) -> usize {
        match var {
            Var::Local(local) => local,
            Var::Global(global) => {
                self.steps.push((Step::Load(SCRATCH, Place::Global(global)), site));
                SCRATCH
            }
        }
    }

    /// Leaves room for a jump whose target is not known yet.
    fn reserve(&mut self, site: Site) -> usize {
        self.steps.push((Step::End, site));
        self.steps.len() - 1
    }
}
