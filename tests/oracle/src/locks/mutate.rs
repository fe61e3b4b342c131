//! Edits that a programmer might get wrong. None knows whether it makes a bug: only the search
//! decides that.

use fastrand::Rng;

use super::language::Stmt::*;
use super::language::{
    Block, Cond, ITEMS, LockName, MUTEXES, Place, Pointer, Program, Stmt, locked, when,
};

/// Returns `None`, and changes nothing, if the program has nothing for it to edit.
pub type Mutation = fn(&mut Rng, &mut Program) -> Option<()>;

/// Those that are common in real programs are listed twice.
pub const MUTATIONS: &[Mutation] = &[
    drop_section,
    drop_section,
    take_wrong_lock,
    take_read_lock,
    turn_read_into_write,
    move_access_out_of_section,
    move_access_past_spawn_or_join,
    move_access_past_notice,
    skip_check,
    make_flag_plain,
    pass_wrong_item,
    invert_order,
    invert_order,
    invert_first_and_third_lock,
    block_instead_of_trying,
    drop_unlock,
    return_early,
    join_under_lock,
    wait_under_lock,
    signal_outside_mutex,
    weaken_wake_up,
];

fn drop_section(rng: &mut Rng, program: &mut Program) -> Option<()> {
    let (block, start) = pick(rng, program, |rest| section_length(rest).is_some())?;
    remove_section(block, start)
}

fn signal_outside_mutex(rng: &mut Rng, program: &mut Program) -> Option<()> {
    let is_wake_up = |stmt: &Stmt| matches!(stmt, Signal(_) | Broadcast(_));
    let (block, start) = pick(rng, program, |rest| {
        // The signal may come just after the unlock.
        section_length(rest).is_some_and(|length| rest.iter().take(length + 2).any(is_wake_up))
    })?;
    remove_section(block, start)
}

fn take_wrong_lock(rng: &mut Rng, program: &mut Program) -> Option<()> {
    let (block, start) = pick(rng, program, |rest| section_length(rest).is_some())?;
    let end = start + section_length(&block[start..])?;
    let other = match block[start] {
        Lock(LockName::Member(_)) => LockName::Member(Pointer::Item(rng.usize(..ITEMS))),
        _ => LockName::Mutex(rng.usize(..MUTEXES)),
    };
    (block[start], block[end]) = (Lock(other), Unlock(other));
    Some(())
}

fn take_read_lock(rng: &mut Rng, program: &mut Program) -> Option<()> {
    replace(rng, program, |stmt| match *stmt {
        Lock(LockName::ReadWrite(at)) => Some(vec![ReadLock(at)]),
        _ => None,
    })
}

fn turn_read_into_write(rng: &mut Rng, program: &mut Program) -> Option<()> {
    replace(rng, program, |stmt| match *stmt {
        Read(place) => Some(vec![Increment(place)]),
        _ => None,
    })
}

fn move_access_out_of_section(rng: &mut Rng, program: &mut Program) -> Option<()> {
    move_access(rng, program, |stmt| matches!(stmt, Lock(_) | ReadLock(_) | Unlock(_)))
}

fn move_access_past_spawn_or_join(rng: &mut Rng, program: &mut Program) -> Option<()> {
    move_access(rng, program, |stmt| matches!(stmt, Spawn(_) | Join(_)))
}

/// A notice is whatever tells another thread to go ahead, or waits to be told.
fn move_access_past_notice(rng: &mut Rng, program: &mut Program) -> Option<()> {
    move_access(rng, program, |stmt| {
        matches!(stmt, SemPost(_) | SemWait(_) | Put(..) | While(..))
            || matches!(stmt, Write(Place::Flag(_) | Place::State(_), _))
    })
}

fn skip_check(rng: &mut Rng, program: &mut Program) -> Option<()> {
    replace(rng, program, |stmt| match stmt {
        If(Cond::Acquired(_), ..) | While(Cond::Busy(_), _) => None,
        If(_, yes, no) => Some(if no.len() > yes.len() { no.clone() } else { yes.clone() }),
        While(cond, body) if !body.is_empty() => Some(vec![when(*cond, body.clone())]),
        While(..) | SemWait(_) => Some(Vec::new()),
        _ => None,
    })
}

fn make_flag_plain(_: &mut Rng, program: &mut Program) -> Option<()> {
    *program.atomic_flags.iter_mut().find(|is_atomic| **is_atomic)? = false;
    Some(())
}

fn pass_wrong_item(rng: &mut Rng, program: &mut Program) -> Option<()> {
    let thread = rng.usize(..program.threads.len());
    *program.threads[thread].argument.as_mut()? ^= 1;
    Some(())
}

fn invert_order(rng: &mut Rng, program: &mut Program) -> Option<()> {
    let (block, outer) = pick(rng, program, |rest| inner_lock(rest).is_some())?;
    let inner = outer + inner_lock(&block[outer..])?;
    let lock = block.remove(inner);
    block.insert(outer, lock);
    Some(())
}

/// If other threads take the first before the second and the second before the third, this closes
/// a cycle of three. `invert_order` seldom hits on it.
fn invert_first_and_third_lock(rng: &mut Rng, program: &mut Program) -> Option<()> {
    let (block, outer) = pick(rng, program, |rest| match rest {
        [Lock(LockName::Mutex(outer)), Lock(LockName::Mutex(inner)), ..] => *inner == outer + 2,
        _ => false,
    })?;
    block.swap(outer, outer + 1);
    Some(())
}

fn block_instead_of_trying(rng: &mut Rng, program: &mut Program) -> Option<()> {
    replace(rng, program, |stmt| match stmt {
        If(Cond::Acquired(mutex), body, _) => Some([vec![Lock(*mutex)], body.clone()].concat()),
        While(Cond::Busy(mutex), _) => Some(vec![Lock(*mutex)]),
        _ => None,
    })
}

fn drop_unlock(rng: &mut Rng, program: &mut Program) -> Option<()> {
    replace(rng, program, |stmt| matches!(stmt, Unlock(_)).then(Vec::new))
}

fn return_early(rng: &mut Rng, program: &mut Program) -> Option<()> {
    replace(rng, program, |stmt| {
        let ends_section = matches!(stmt, Unlock(_) | SemPost(_));
        ends_section.then(|| vec![when(Cond::Input, vec![Return]), stmt.clone()])
    })
}

fn join_under_lock(rng: &mut Rng, program: &mut Program) -> Option<()> {
    hold_lock_around(rng, program, |stmt| matches!(stmt, Join(_)))
}

fn wait_under_lock(rng: &mut Rng, program: &mut Program) -> Option<()> {
    hold_lock_around(rng, program, |stmt| matches!(stmt, SemWait(_)))
}

fn weaken_wake_up(rng: &mut Rng, program: &mut Program) -> Option<()> {
    replace(rng, program, |stmt| match *stmt {
        Broadcast(condvar) => Some(vec![Signal(condvar)]),
        Signal(_) | SemPost(_) => Some(Vec::new()),
        _ => None,
    })
}

/// If the statements start by taking a lock, how far on its unlock is.
fn section_length(rest: &[Stmt]) -> Option<usize> {
    let lock = rest[0].taken_lock()?;
    rest.iter().position(|stmt| *stmt == Unlock(lock))
}

/// If the statements start with a critical section, how far on it takes another lock.
fn inner_lock(rest: &[Stmt]) -> Option<usize> {
    (1..section_length(rest)?).find(|&at| rest[at].taken_lock().is_some())
}

/// Removes a lock and its unlock, and leaves what is between them.
fn remove_section(block: &mut Block, start: usize) -> Option<()> {
    block.remove(start + section_length(&block[start..])?);
    block.remove(start);
    Some(())
}

/// Wraps a statement in a lock that the program takes elsewhere.
fn hold_lock_around(rng: &mut Rng, program: &mut Program, wanted: fn(&Stmt) -> bool) -> Option<()> {
    let (block, at) = pick(rng, program, |rest| rest[0].taken_lock().is_some())?;
    let lock = block[at].taken_lock()?;
    replace(rng, program, |stmt| wanted(stmt).then(|| locked(lock, vec![stmt.clone()])))
}

/// Moves an access to the other side of the nearest barrier before or after it.
fn move_access(rng: &mut Rng, program: &mut Program, is_barrier: fn(&Stmt) -> bool) -> Option<()> {
    let (block, from) = pick(rng, program, |rest| {
        matches!(rest[0], Read(_) | Write(..) | Increment(_) | Put(..) | Take(..))
    })?;
    let to = if rng.bool() {
        (0..from).rfind(|&at| is_barrier(&block[at]))?
    } else {
        (from + 1..block.len()).find(|&at| is_barrier(&block[at]))?
    };
    let access = block.remove(from);
    block.insert(to, access);
    Some(())
}

/// Replaces one of the statements for which `edit` has a replacement.
fn replace(
    rng: &mut Rng,
    program: &mut Program,
    edit: impl Fn(&Stmt) -> Option<Block>,
) -> Option<()> {
    let (block, at) = pick(rng, program, |rest| edit(&rest[0]).is_some())?;
    let replacement = edit(&block[at])?;
    block.splice(at..=at, replacement);
    Some(())
}

/// A random statement, as its block and position. `wanted` sees it and the rest of its block.
fn pick<'p>(
    rng: &mut Rng,
    program: &'p mut Program,
    wanted: impl Fn(&[Stmt]) -> bool,
) -> Option<(&'p mut Block, usize)> {
    let mut positions = Vec::new();
    for (routine, block) in program.routines.iter_mut().enumerate() {
        let start = Position { routine, descents: Vec::new(), at: 0 };
        find_positions(block, start, &wanted, &mut positions);
    }
    let position = rng.choice(positions)?;
    let mut block = &mut program.routines[position.routine];
    for (at, branch) in position.descents {
        block = branches(&mut block[at]).swap_remove(branch);
    }
    Some((block, position.at))
}

#[derive(Clone)]
struct Position {
    routine: usize,
    /// Each statement that it is nested in, and which of its `branches`.
    descents: Vec<(usize, usize)>,
    at: usize,
}

fn find_positions(
    block: &mut Block,
    start: Position,
    wanted: &impl Fn(&[Stmt]) -> bool,
    found: &mut Vec<Position>,
) {
    for at in 0..block.len() {
        if wanted(&block[at..]) {
            found.push(Position { at, ..start.clone() });
        }
        for (branch, body) in branches(&mut block[at]).into_iter().enumerate() {
            let mut inner = start.clone();
            inner.descents.push((at, branch));
            find_positions(body, inner, wanted, found);
        }
    }
}

fn branches(stmt: &mut Stmt) -> Vec<&mut Block> {
    match stmt {
        If(_, yes, no) => vec![yes, no],
        While(_, body) | Repeat(_, body) => vec![body],
        _ => Vec::new(),
    }
}
