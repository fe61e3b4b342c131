//! Composes protocols into a program, mutates it, and pairs its C text with its truth.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::interpret::explore;
use crate::language::{Block, Program, Rule, Stmt, THREADS};
use crate::mutate::{add_noise, mutate};
use crate::print::print;
use crate::protocols::protocol;

#[derive(Default)]
pub struct Case {
    pub seed: u64,
    pub source: String,
    /// Every rule and line that can fault.
    pub truth: BTreeSet<(Rule, usize)>,
    /// The pairs of lines that race, each with the lesser first.
    pub races: BTreeSet<(usize, usize)>,
}

impl Case {
    /// Odd seeds have a bug and even ones have none, so that even a short run holds both classes.
    pub fn generate(seed: u64) -> Case {
        let mut rng = Rng::with_seed(seed);
        loop {
            let program = candidate(&mut rng);
            let Ok(faults) = explore(&program) else { continue };
            if faults.is_empty() == seed.is_multiple_of(2) {
                let listing = print(&program);
                let truth =
                    faults.iter().map(|(rule, site)| (*rule, listing.lines[site])).collect();
                return Case { seed, source: listing.text, truth, races: BTreeSet::new() };
            }
        }
    }
}

fn candidate(rng: &mut Rng) -> Program {
    let mut program = compose(rng);
    for _ in 0..rng.u8(..4) {
        mutate(rng, &mut program);
    }
    for _ in 0..rng.u8(..3) {
        add_noise(rng, &mut program);
    }
    program
}

/// A program with no bug.
fn compose(rng: &mut Rng) -> Program {
    let threads = rng.usize(2..=THREADS);
    let mut program =
        Program { atomic_flags: rng.bool(), global_handles: rng.bool(), ..Program::default() };
    let mut bodies = vec![Block::new(); threads];
    let (mut setup, mut teardown, mut argument) = (Block::new(), Block::new(), None);
    for slot in 0..rng.usize(1..=2) {
        let roles = rng.usize(2..=threads.min(3));
        let part = protocol(rng, slot, roles);
        let mut players: Vec<usize> = (0..threads).collect();
        rng.shuffle(&mut players);
        // Idle threads go first, so that few are spawned for nothing.
        players.sort_by_key(|&thread| (thread == 0 && threads > 3) || !bodies[thread].is_empty());
        for (thread, role) in players.into_iter().zip(part.roles) {
            bodies[thread].extend(role);
        }
        setup.extend(part.setup);
        teardown.extend(part.teardown);
        argument = argument.or(part.passes_argument.then_some(0));
        program.semaphores[slot] = part.semaphore;
        program.counters[slot] = part.counter;
    }
    for child in (1..threads).rev() {
        let parent = if rng.u8(..3) == 0 { rng.usize(..child) } else { 0 };
        bodies[parent].insert(0, Stmt::Spawn(child, argument));
        if !teardown.is_empty() || rng.u8(..4) != 0 {
            bodies[parent].push(Stmt::Join(child));
        }
    }
    bodies[0] = [setup, std::mem::take(&mut bodies[0]), teardown].concat();
    bodies.into_iter().for_each(|body| add_thread(&mut program, body));
    program
}

/// Threads with equal bodies share a routine, as workers do in real programs.
fn add_thread(program: &mut Program, body: Block) {
    let known = program.routines.iter().position(|routine| *routine == body);
    program.threads.push(known.unwrap_or(program.routines.len()));
    if known.is_none() {
        program.routines.push(body);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interpret::Discard;

    #[test]
    fn unmutated_protocols_have_no_bug() {
        for seed in 0..500 {
            let program = compose(&mut Rng::with_seed(seed));
            match explore(&program) {
                Ok(faults) => assert!(faults.is_empty(), "{}", print(&program).text),
                Err(why) => assert_eq!(why, Discard::TooLarge, "{}", print(&program).text),
            }
        }
    }

    #[test]
    fn every_rule_occurs_and_only_on_lines_that_use_a_pointer() {
        let mut rules = BTreeSet::new();
        for case in (0..200).map(Case::generate) {
            for &(rule, line) in &case.truth {
                let text = case.source.lines().nth(line - 1).unwrap();
                assert!(text.contains("->") || text.contains("free("), "{text}");
                rules.insert(rule);
            }
        }
        assert_eq!(rules.len(), 3);
    }
}
