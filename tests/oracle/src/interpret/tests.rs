use super::{Discard, explore};
use crate::language::Rule::{NullDereference, UninitializedPointer, UseAfterFree};
use crate::language::Stmt::*;
use crate::language::{Block, Cond, Program, Rule, Var, when};

const G: Var = Var::Global(0);
const P: Var = Var::Local(0);

/// The faults as (rule, routine, statement).
fn run(main: Block, worker: Block) -> Result<Vec<(Rule, usize, usize)>, Discard> {
    let program = Program {
        routines: vec![main, worker],
        threads: vec![0, 1],
        counters: [2, 0],
        ..Program::default()
    };
    let faults = explore(&program)?.into_iter();
    Ok(faults.map(|(rule, site)| (rule, site.routine, site.index)).collect())
}

/// Three statements that share one object as `G` and as `P`, and then the rest.
fn sharing(rest: Block) -> Block {
    [vec![Malloc(0), Store(0, Some(0)), Spawn(1, Some(0))], rest].concat()
}

#[test]
fn free_before_join_bad() {
    let faults = run(sharing(vec![Free(P), Join(1)]), vec![Read(P), Write(G)]);
    assert_eq!(faults, Ok(vec![(UseAfterFree, 1, 0), (UseAfterFree, 1, 1)]));
}

#[test]
fn free_after_join_ok() {
    assert_eq!(run(sharing(vec![Join(1), Free(P)]), vec![Read(P)]), Ok(vec![]));
}

#[test]
fn null_between_check_and_use_bad() {
    let worker = vec![when(Cond::Set(G, true), vec![Read(G)])];
    let faults = run(sharing(vec![Store(0, None)]), worker);
    assert_eq!(faults, Ok(vec![(NullDereference, 1, 1)]));
}

#[test]
fn publishing_before_initializing_bad() {
    let worker = vec![LoadNext(1, P), Free(Var::Local(1))];
    let faults = run(sharing(vec![StoreNext(P, None)]), worker);
    assert_eq!(faults, Ok(vec![(UninitializedPointer, 1, 1)]));
}

#[test]
fn only_a_loop_makes_a_wait_safe() {
    let worker = vec![Read(P), Lock(0), SetFlag(0, true), Signal(0), Unlock(0)];
    let main = |wait| sharing(vec![Lock(0), wait, Unlock(0), Free(P)]);
    let unset = Cond::Flag(0, false);
    assert_eq!(run(main(While(unset, vec![Wait(0)])), worker.clone()), Ok(vec![]));
    let faults = run(main(when(unset, vec![Wait(0)])), worker);
    assert_eq!(faults, Ok(vec![(UseAfterFree, 1, 0)]));
}

#[test]
fn counted_references_ok() {
    let release = vec![Read(P), when(Cond::LastReference(0), vec![Free(P)])];
    assert_eq!(run(sharing(release.clone()), release), Ok(vec![]));
}

#[test]
fn a_semaphore_orders_only_what_precedes_the_post() {
    let worker = vec![Repeat(2, vec![Read(P)]), SemPost(0), Read(P)];
    let faults = run(sharing(vec![SemWait(0), Free(P)]), worker);
    assert_eq!(faults, Ok(vec![(UseAfterFree, 1, 3)]));
}

#[test]
fn faults_of_one_thread_are_discarded() {
    let publisher = vec![Malloc(0), Store(0, Some(0))];
    for main in [
        sharing(vec![Free(P), Read(P)]),
        sharing(vec![Store(0, None), Read(G)]),
        vec![Read(G), Spawn(1, None)],
    ] {
        assert_eq!(run(main, publisher.clone()), Err(Discard::Sequential));
    }
    let racing = run(vec![Spawn(1, None), Read(G)], publisher);
    assert_eq!(racing, Ok(vec![(NullDereference, 0, 1)]));
}

#[test]
fn unlocking_a_free_mutex_is_discarded() {
    assert_eq!(run(sharing(vec![]), vec![Unlock(0)]), Err(Discard::Undefined));
}
