//! Turns nested statements into one list of steps with jumps.

use super::language::{Cond, ITEMS, LockName, Program, Stmt};
use crate::language::Site;

#[derive(Clone, Copy)]
pub enum Step<'p> {
    /// A statement that takes one step as it stands.
    Simple(&'p Stmt),
    Allocate {
        local: usize,
        item: usize,
    },
    /// The first half of a wait: lets go of the mutex, and sleeps on the condition variable.
    Sleep(usize, LockName),
    /// The second half of a wait.
    Relock(LockName),
    JumpUnless(Cond, usize),
    Jump(usize),
    End,
}

/// The steps of all threads. Threads that share a routine each get a copy and counted loops are
/// unrolled, so that an allocation step names its item.
pub struct Code<'p> {
    pub steps: Vec<(Step<'p>, Site)>,
    pub entries: Vec<usize>,
    pub items: usize,
}

pub fn lower(program: &Program) -> Code<'_> {
    let mut code = Code { steps: Vec::new(), entries: Vec::new(), items: ITEMS };
    for thread in &program.threads {
        code.entries.push(code.steps.len());
        let mut next = Site { routine: thread.routine, index: 0 };
        code.block(&program.routines[thread.routine], &mut next);
        code.push(Step::End, next);
    }
    code
}

impl<'p> Code<'p> {
    fn block(&mut self, block: &'p [Stmt], next: &mut Site) {
        for stmt in block {
            let site = *next;
            next.index += 1;
            match stmt {
                Stmt::If(cond, yes, no) => {
                    let branch = self.reserve(site);
                    self.block(yes, next);
                    let skip = self.reserve(site);
                    self.block(no, next);
                    self.steps[branch].0 = Step::JumpUnless(*cond, skip + 1);
                    self.steps[skip].0 = Step::Jump(self.steps.len());
                }
                Stmt::While(cond, body) => {
                    let head = self.reserve(site);
                    self.block(body, next);
                    self.push(Step::Jump(head), site);
                    self.steps[head].0 = Step::JumpUnless(*cond, self.steps.len());
                }
                Stmt::Repeat(times, body) => {
                    for _ in 0..*times {
                        next.index = site.index + 1;
                        self.block(body, next);
                    }
                }
                Stmt::Wait(condvar, mutex) => {
                    self.push(Step::Sleep(*condvar, *mutex), site);
                    self.push(Step::Relock(*mutex), site);
                }
                Stmt::Allocate(local) => {
                    self.push(Step::Allocate { local: *local, item: self.items }, site);
                    self.items += 1;
                }
                Stmt::Return => self.push(Step::End, site),
                _ => self.push(Step::Simple(stmt), site),
            }
        }
    }

    fn push(&mut self, step: Step<'p>, site: Site) {
        self.steps.push((step, site));
    }

    /// Leaves room for a jump whose target is not known yet.
    fn reserve(&mut self, site: Site) -> usize {
        self.push(Step::End, site);
        self.steps.len() - 1
    }
}
