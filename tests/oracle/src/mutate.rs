//! Random edits. None knows whether it makes a bug: only the interpreter decides that.

use fastrand::Rng;

use crate::language::Stmt::*;
use crate::language::{Block, Cond, FLAGS, GLOBALS, LOCALS, MUTEXES, Program, Stmt, Var, when};

/// Changes one statement, in a way that a programmer might get wrong.
pub fn mutate(rng: &mut Rng, program: &mut Program) {
    let block = pick_block(rng, program);
    if block.is_empty() {
        return;
    }
    let at = rng.usize(..block.len());
    match rng.u8(..8) {
        0 if at > 0 => block.swap(at - 1, at),
        1 | 2 => {
            let stmt = block.remove(at);
            block.insert(rng.usize(..=block.len()), stmt);
        }
        3 => {
            let stmt = block.remove(at);
            block.insert(at, when(condition(rng), vec![stmt]));
        }
        _ => weaken(rng, block, at),
    }
}

/// Adds statements that belong to no protocol.
pub fn add_noise(rng: &mut Rng, program: &mut Program) {
    let block = pick_block(rng, program);
    let at = rng.usize(..=block.len());
    block.splice(at..at, noise(rng));
}

fn weaken(rng: &mut Rng, block: &mut Block, at: usize) {
    let replacement = match block[at].clone() {
        Lock(mutex) => return weaken_lock(rng, block, at, mutex),
        Unlock(mutex) => return break_section(rng, block, at, mutex),
        While(cond, body) => vec![when(cond, body)],
        If(Cond::Flag(flag, wanted), yes, no) if rng.bool() => {
            vec![If(Cond::Flag(flag, !wanted), yes, no)]
        }
        If(_, yes, no) => [yes, no].concat(),
        Exchange(to, global, value) => vec![Load(to, global), Store(global, value)],
        Malloc(to) => vec![Calloc(to)],
        Calloc(to) => vec![Malloc(to)],
        Read(var) | Write(var) => vec![Free(var)],
        SemPost(semaphore) => vec![SemPost(semaphore); 2],
        Spawn(..) => return,
        _ => Vec::new(),
    };
    block.splice(at..=at, replacement);
}

/// Edits both ends of a critical section, since editing one would only be undefined.
fn weaken_lock(rng: &mut Rng, block: &mut Block, start: usize, mutex: usize) {
    let Some(end) = (start..block.len()).find(|&at| block[at] == Unlock(mutex)) else {
        return;
    };
    if rng.bool() {
        let other = (mutex + 1) % MUTEXES;
        (block[start], block[end]) = (Lock(other), Unlock(other));
    } else {
        block.remove(end);
        block.remove(start);
    }
}

fn break_section(rng: &mut Rng, block: &mut Block, end: usize, mutex: usize) {
    if let Some(start) = block[..end].iter().rposition(|stmt| *stmt == Lock(mutex)) {
        let at = rng.usize(start + 1..=end);
        block.splice(at..at, [Unlock(mutex), Lock(mutex)]);
    }
}

fn noise(rng: &mut Rng) -> Block {
    let (local, global, var) = (rng.usize(..LOCALS), rng.usize(..GLOBALS), variable(rng));
    let mutex = rng.usize(..MUTEXES);
    match rng.u8(..12) {
        0 => vec![Read(var)],
        1 => vec![Free(var)],
        2 => vec![Store(global, None)],
        3 => vec![Store(global, Some(local))],
        4 => vec![Malloc(local), Store(global, Some(local))],
        5 => vec![Load(local, global)],
        6 => vec![SetFlag(rng.usize(..FLAGS), rng.bool())],
        7 => vec![when(Cond::Set(var, true), vec![Write(var)])],
        8 => vec![when(Cond::Set(var, true), vec![StoreNext(var, None)])],
        9 => vec![Calloc(local), Write(Var::Local(local)), Free(Var::Local(local))],
        10 => [vec![Lock(mutex)], noise(rng), vec![Unlock(mutex)]].concat(),
        _ => vec![If(condition(rng), noise(rng), noise(rng))],
    }
}

fn variable(rng: &mut Rng) -> Var {
    if rng.bool() { Var::Local(rng.usize(..LOCALS)) } else { Var::Global(rng.usize(..GLOBALS)) }
}

fn condition(rng: &mut Rng) -> Cond {
    if rng.bool() {
        Cond::Flag(rng.usize(..FLAGS), rng.bool())
    } else {
        Cond::Set(variable(rng), rng.bool())
    }
}

fn pick_block<'p>(rng: &mut Rng, program: &'p mut Program) -> &'p mut Block {
    let routine = rng.usize(..program.routines.len());
    descend(rng, &mut program.routines[routine])
}

fn descend<'p>(rng: &mut Rng, block: &'p mut Block) -> &'p mut Block {
    let nests = |stmt: &Stmt| matches!(stmt, If(..) | While(..) | Repeat(..));
    let Some(at) = block.iter().position(|stmt| nests(stmt) && rng.u8(..4) == 0) else {
        return block;
    };
    match &mut block[at] {
        If(_, body, _) | While(_, body) | Repeat(_, body) => descend(rng, body),
        _ => unreachable!("only statements that nest are chosen"),
    }
}
