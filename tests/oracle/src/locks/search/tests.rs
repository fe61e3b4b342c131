use super::{Discard, explore};
use crate::language::Site;
use crate::locks::language::Stmt::*;
use crate::locks::language::{
    Block, Cond, LockName, Place, Pointer, Program, Thread, locked, when,
};

const A: LockName = LockName::Mutex(0);
const B: LockName = LockName::Mutex(1);
const C: LockName = LockName::Mutex(2);
const RW: LockName = LockName::ReadWrite(0);
const X: Place = Place::Data(0);
const PLAIN: Place = Place::Flag(0);
const ATOMIC: Place = Place::Flag(1);

/// A routine, and a statement in it.
type At = (usize, usize);

fn at(site: Site) -> At {
    (site.routine, site.index)
}

/// Each thread has its own routine, and the item of the same number as its argument.
fn program(routines: &[Block]) -> Program {
    let thread = |routine| Thread { routine, argument: Some(routine) };
    Program {
        routines: routines.to_vec(),
        threads: (0..routines.len()).map(thread).collect(),
        atomic_flags: [false, true],
        ..Program::default()
    }
}

/// `main` spawns the workers, and then joins them.
fn workers(bodies: &[Block]) -> Program {
    let threads = 1..=bodies.len();
    let main = threads.clone().map(Spawn).chain(threads.map(Join)).collect();
    program(&[&[main], bodies].concat())
}

fn races(program: Program) -> Vec<(At, At)> {
    explore(&program).unwrap().races.into_iter().map(|(one, two)| (at(one), at(two))).collect()
}

fn waits(program: Program) -> Vec<At> {
    explore(&program).unwrap().waits.into_iter().map(at).collect()
}

fn nested(outer: LockName, inner: LockName) -> Block {
    locked(outer, locked(inner, vec![]))
}

fn wait_for(flag: Place) -> Block {
    locked(A, vec![While(Cond::Is(flag, 0), vec![Wait(0, A)])])
}

#[test]
fn only_a_common_lock_prevents_a_race() {
    let add = |lock| locked(lock, vec![Increment(X)]);
    assert_eq!(races(workers(&[add(A), add(A)])), []);
    assert_eq!(races(workers(&[add(A), add(B)])), [((1, 1), (2, 1))]);
}

#[test]
fn a_read_lock_protects_only_reads() {
    let reading = |access| vec![ReadLock(0), access, Unlock(RW)];
    let writer = locked(RW, vec![Write(X, 1)]);
    assert_eq!(races(workers(&[reading(Read(X)), reading(Read(X)), writer])), []);
    assert_eq!(races(workers(&[reading(Read(X)), reading(Write(X, 1))])), [((1, 1), (2, 1))]);
}

#[test]
fn only_accesses_between_the_spawn_and_the_join_race() {
    let main = vec![Write(X, 1), Spawn(1), Read(X), Join(1), Read(X)];
    assert_eq!(races(program(&[main, vec![Increment(X)]])), [((0, 2), (1, 0))]);
}

#[test]
fn only_an_atomic_flag_orders_the_data() {
    let pass = |flag| {
        let reader = vec![While(Cond::Is(flag, 0), vec![]), Read(X)];
        workers(&[vec![Write(X, 1), Write(flag, 1)], reader])
    };
    assert_eq!(races(pass(ATOMIC)), []);
    assert_eq!(races(pass(PLAIN)), [((1, 0), (2, 1)), ((1, 1), (2, 0))]);
}

#[test]
fn a_semaphore_orders_only_what_precedes_the_post() {
    let poster = vec![Write(X, 1), SemPost(0), Write(X, 2)];
    assert_eq!(races(workers(&[poster, vec![SemWait(0), Read(X)]])), [((1, 2), (2, 1))]);
}

#[test]
fn items_are_told_apart() {
    let add = |item| locked(LockName::Member(item), vec![Increment(Place::Value(item))]);
    let (own, first) = (Pointer::Local(0), Pointer::Item(1));
    assert_eq!(races(workers(&[add(own), add(own), add(first)])), []);
    let intruder = locked(LockName::Member(own), vec![Read(Place::Value(first))]);
    assert_eq!(races(workers(&[add(own), intruder])), [((1, 1), (2, 1))]);
}

#[test]
fn an_item_is_safe_to_write_until_it_is_handed_off() {
    let value = Place::Value(Pointer::Local(1));
    let giver = vec![Allocate(1), Write(value, 1), Lock(A), Put(0, 1), Unlock(A), Write(value, 2)];
    let taker = vec![Lock(A), Take(1, 0), Unlock(A), when(Cond::NonNull(1), vec![Read(value)])];
    assert_eq!(races(workers(&[giver, taker])), [((1, 5), (2, 4))]);
}

#[test]
fn a_wait_without_a_loop_races_after_a_spurious_wake_up() {
    let giver = [vec![Write(X, 1)], locked(A, vec![Write(PLAIN, 1), Signal(0)])].concat();
    let looped = [wait_for(PLAIN), vec![Read(X)]].concat();
    assert_eq!(races(workers(&[giver.clone(), looped])), []);
    let once = vec![Lock(A), when(Cond::Is(PLAIN, 0), vec![Wait(0, A)]), Unlock(A), Read(X)];
    assert_eq!(races(workers(&[giver, once])), [((1, 0), (2, 4))]);
}

#[test]
fn inverted_orders_deadlock_unless_there_is_a_gate() {
    assert_eq!(waits(workers(&[nested(A, B), nested(B, A)])), [(0, 2), (1, 1), (2, 1)]);
    assert_eq!(waits(workers(&[locked(C, nested(A, B)), locked(C, nested(B, A))])), []);
}

#[test]
fn a_cycle_of_three_locks_takes_three_threads() {
    let three = [nested(A, B), nested(B, C), nested(C, A)];
    assert_eq!(waits(workers(&three)), [(0, 3), (1, 1), (2, 1), (3, 1)]);
    assert_eq!(waits(workers(&[three[..2].concat(), nested(C, A)])), []);
}

#[test]
fn backing_off_ok() {
    let retry = While(Cond::Busy(A), vec![Unlock(B), Lock(B)]);
    assert_eq!(waits(workers(&[nested(A, B), locked(B, vec![retry, Unlock(A)])])), []);
}

#[test]
fn a_lock_left_locked_is_a_deadlock_only_if_it_is_wanted() {
    let leaver = locked(A, vec![when(Cond::Input, vec![Return])]);
    assert_eq!(waits(workers(&[leaver.clone(), locked(B, vec![])])), []);
    assert_eq!(waits(workers(&[leaver, locked(A, vec![])])), [(0, 3), (2, 0)]);
}

#[test]
fn locking_again_or_joining_under_a_lock_bad() {
    assert_eq!(waits(workers(&[nested(A, A)])), [(0, 1), (1, 1)]);
    let main = vec![Spawn(1), Lock(A), Join(1), Unlock(A)];
    assert_eq!(waits(program(&[main, locked(A, vec![])])), [(0, 2), (1, 0)]);
}

#[test]
fn a_signal_outside_the_mutex_can_be_lost() {
    let notify = vec![Write(ATOMIC, 1), Signal(0)];
    assert_eq!(waits(workers(&[wait_for(ATOMIC), locked(A, notify.clone())])), []);
    assert_eq!(waits(workers(&[wait_for(ATOMIC), notify])), [(0, 2), (1, 2)]);
}

#[test]
fn a_signal_wakes_either_sleeper_and_a_broadcast_both() {
    let with =
        |wake| workers(&[wait_for(PLAIN), wait_for(PLAIN), locked(A, vec![Write(PLAIN, 1), wake])]);
    assert_eq!(waits(with(Broadcast(0))), []);
    assert_eq!(waits(with(Signal(0))), [(0, 3), (0, 4), (1, 2), (2, 2)]);
}

#[test]
fn programs_without_a_clear_truth_are_discarded() {
    let why = |program| explore(&program).unwrap_err();
    assert_eq!(why(workers(&[vec![Unlock(A)]])), Discard::Undefined);
    assert_eq!(why(workers(&[vec![Read(Place::Value(Pointer::Local(1)))]])), Discard::Undefined);
    assert_eq!(why(workers(&[vec![While(Cond::Is(ATOMIC, 0), vec![])]])), Discard::Spins);
    assert_eq!(why(program(&[vec![Spawn(1)], vec![SemWait(0)]])), Discard::Unjoined);
}
