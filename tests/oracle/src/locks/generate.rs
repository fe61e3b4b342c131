//! Composes protocols into a program, mutates it, and pairs its C text with its truth.

use fastrand::Rng;

use super::language::{Block, PARTS, Program, Spelling, Stmt, THREADS, Thread};
use super::mutate::MUTATIONS;
use super::print::print;
use super::protocols::protocol;
use super::search::{Bugs, explore};
use crate::{Case, Rule};

/// How many programs a mutation is tried on before another is drawn. Drawing one for each program
/// would crowd out those that fit few protocols.
const ATTEMPTS: usize = 50;

/// Odd seeds have a bug and even ones have none. Half of the latter are mutated too, to no harm.
pub fn generate(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed);
    let is_clean = seed.is_multiple_of(2);
    let is_mutated = !is_clean || rng.bool();
    loop {
        let mutation = MUTATIONS[rng.usize(..MUTATIONS.len())];
        // Insisting on a harmless use of a mutation would favour programs that share nothing.
        for _ in 0..if is_clean { 1 } else { ATTEMPTS } {
            let mut program = compose(&mut rng);
            if is_mutated && mutation(&mut rng, &mut program).is_none() {
                continue;
            }
            if let Ok(bugs) = explore(&program)
                && bugs.is_empty() == is_clean
            {
                return case(seed, &program, &bugs);
            }
        }
    }
}

fn case(seed: u64, program: &Program, bugs: &Bugs) -> Case {
    let listing = print(program);
    let mut case = Case { seed, source: listing.text, ..Case::default() };
    for (one, two) in &bugs.races {
        let (one, two) = (listing.lines[one], listing.lines[two]);
        case.races.insert((one.min(two), one.max(two)));
        case.truth.extend([(Rule::DataRace, one), (Rule::DataRace, two)]);
    }
    case.truth.extend(bugs.waits.iter().map(|site| (Rule::Deadlock, listing.lines[site])));
    case
}

/// A program with no bug.
fn compose(rng: &mut Rng) -> Program {
    let threads = rng.usize(2..=THREADS);
    let spelling = Spelling {
        global_handles: rng.bool(),
        items_on_heap: rng.bool(),
        static_initializers: rng.bool(),
        release_acquire: rng.bool(),
    };
    let mut program = Program { spelling, ..Program::default() };
    let (mut bodies, mut arguments) = (vec![Block::new(); threads], vec![None; threads]);
    let (mut setup, mut teardown) = (Block::new(), Block::new());
    for part in 0..rng.usize(1..=PARTS) {
        let roles = rng.usize((threads - 1).max(2)..=threads.min(3));
        let protocol = protocol(rng, part, roles);
        let mut players: Vec<usize> = (0..threads).collect();
        rng.shuffle(&mut players);
        // Idle workers go first, so that few are spawned for nothing.
        players.sort_by_key(|&thread| thread == 0 || !bodies[thread].is_empty());
        players.truncate(protocol.roles.len());
        rng.shuffle(&mut players);
        for (&thread, role) in players.iter().zip(protocol.roles) {
            bodies[thread].extend(role);
        }
        for (&thread, item) in players.iter().zip(protocol.arguments) {
            arguments[thread] = Some(item);
        }
        setup.extend(protocol.setup);
        teardown.extend(protocol.teardown);
        program.semaphores[2 * part..][..2].copy_from_slice(&protocol.semaphores);
        program.atomic_flags[part] = protocol.atomic_flag;
    }
    let parents: Vec<usize> = (0..threads)
        .map(|child| if child > 1 && rng.u8(..5) == 0 { child - 1 } else { 0 })
        .collect();
    for child in 1..threads {
        bodies[parents[child]].push(Stmt::Join(child));
    }
    for child in (1..threads).rev() {
        bodies[parents[child]].insert(0, Stmt::Spawn(child));
    }
    bodies[0] = [setup, std::mem::take(&mut bodies[0]), teardown].concat();
    let shares_routines = rng.u8(..3) != 0;
    for (body, argument) in bodies.into_iter().zip(arguments) {
        let routine = match program.routines.iter().position(|known| *known == body) {
            Some(known) if shares_routines => known,
            _ => {
                program.routines.push(body);
                program.routines.len() - 1
            }
        };
        program.threads.push(Thread { routine, argument });
    }
    program
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::locks::machine::Discard;

    #[test]
    fn unmutated_protocols_have_no_bug() {
        for seed in 0..300 {
            let program = compose(&mut Rng::with_seed(seed));
            match explore(&program) {
                Ok(bugs) => assert!(bugs.is_empty(), "{bugs:?}\n{}", print(&program).text),
                Err(why) => assert_eq!(why, Discard::TooLarge, "{}", print(&program).text),
            }
        }
    }

    #[test]
    fn every_mutation_can_make_a_bug() {
        for (index, mutation) in MUTATIONS.iter().enumerate() {
            let makes_bug = |seed| {
                let mut rng = Rng::with_seed(seed);
                let mut program = compose(&mut rng);
                mutation(&mut rng, &mut program).is_some()
                    && explore(&program).is_ok_and(|bugs| !bugs.is_empty())
            };
            assert!((0..500).any(makes_bug), "mutation {index}");
        }
    }

    #[test]
    fn races_are_on_lines_that_access_and_deadlocks_on_lines_that_wait() {
        let (mut races, mut waits) = (0, 0);
        for case in (0..60).map(generate) {
            assert_eq!(case.truth.is_empty(), case.seed.is_multiple_of(2));
            for &(rule, line) in &case.truth {
                let text = case.source.lines().nth(line - 1).unwrap();
                let (count, words) = match rule {
                    Rule::DataRace => (&mut races, ["data", "flag", "slot", "value", "state"]),
                    _ => (&mut waits, ["_lock(", "rdlock(", "wrlock(", "_wait(", "_join("]),
                };
                assert!(words.iter().any(|word| text.contains(word)), "{text}");
                *count += 1;
            }
        }
        assert!(races > 0 && waits > 0);
    }
}
