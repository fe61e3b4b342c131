//! Seeded random formulas: the stages agree, and simplifying a term keeps its value.

use canary_solve::{Arith, Budget, Formula, Moment, Relation, Stage, Term, Terms, Verdict};
use fastrand::Rng;

const PLENTY: u32 = 50_000_000;
const PLAIN: Budget = Budget { whole: PLENTY, each_cube: 0, splits: 0, terms: usize::MAX };
/// No formula is decided in one resource unit, and so many splits leave few cubes of these.
const CUBED: Budget = Budget { whole: 1, each_cube: PLENTY, splits: 8, terms: usize::MAX };

/// Clauses of three literals, near the ratio at which half of such formulas can be satisfied.
fn random_clauses(rng: &mut Rng, terms: &mut Terms) -> Vec<Term> {
    let numbers = [terms.variable(8), terms.variable(8), terms.constant(8, 3)];
    let mut atoms: Vec<Term> = (0..4).map(|_| terms.variable(1)).collect();
    atoms.extend((0..8).map(|_| terms.before(Moment(rng.u32(..2)), Moment(rng.u32(2..5)))));
    atoms.extend(
        (0..3).map(|i| terms.compare(Relation::UnsignedLess, numbers[i], numbers[(i + 1) % 3])),
    );
    let clause = |_| {
        let literals = [(); 3].map(|()| {
            let atom = atoms[rng.usize(..atoms.len())];
            if rng.bool() { atom } else { terms.not(atom) }
        });
        terms.any(literals)
    };
    (0..55).map(clause).collect()
}

#[test]
fn cubes_agree_with_plain_solving() {
    let (mut satisfiable, mut unsatisfiable) = (0, 0);
    for seed in 0..100 {
        let mut terms = Terms::default();
        let clauses = random_clauses(&mut Rng::with_seed(seed), &mut terms);
        let formula = Formula::new(&terms, &clauses);
        let (plain, cubed) = (formula.solve(PLAIN), formula.solve(CUBED));
        let was_split = usize::from(cubed.stage == Stage::Cubes);
        match (plain.verdict, cubed.verdict) {
            (Verdict::Satisfiable(_), Verdict::Satisfiable(model)) => {
                assert!(clauses.iter().all(|&clause| model.holds(clause)), "seed {seed}");
                satisfiable += was_split;
            }
            (Verdict::Unsatisfiable, Verdict::Unsatisfiable) => unsatisfiable += was_split,
            verdicts => panic!("seed {seed}: {verdicts:?}"),
        }
    }
    assert!(
        satisfiable >= 15 && unsatisfiable >= 15,
        "{satisfiable} and {unsatisfiable} were split"
    );
}

#[test]
fn cubes_give_one_model_at_any_number_of_threads() {
    for seed in 0..20 {
        let mut terms = Terms::default();
        let clauses = random_clauses(&mut Rng::with_seed(seed), &mut terms);
        let schedule = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            match pool.install(|| Formula::new(&terms, &clauses[..30]).solve(CUBED).verdict) {
                Verdict::Satisfiable(model) => (0..5).map(|n| model.time(Moment(n))).collect(),
                _ => Vec::new(),
            }
        };
        assert_eq!(schedule(1), schedule(4), "seed {seed}");
    }
}

/// The same random expression over `inputs`, whatever terms those are.
fn random_expression(rng: &mut Rng, terms: &mut Terms, inputs: &[Term], depth: u32) -> Term {
    if depth == 0 {
        return if rng.bool() {
            inputs[rng.usize(..inputs.len())]
        } else {
            terms.constant(8, rng.u64(..))
        };
    }
    let [a, b] = [(); 2].map(|()| random_expression(rng, terms, inputs, depth - 1));
    match rng.u8(..5) {
        0 => {
            let relation =
                [Relation::Equal, Relation::UnsignedLess, Relation::SignedLess][rng.usize(..3)];
            let (holds, other) = (terms.compare(relation, a, b), terms.constant(8, rng.u64(..)));
            terms.select(holds, a, other)
        }
        1 => {
            let resized = terms.resize(a, [1, 4, 16][rng.usize(..3)], rng.bool());
            terms.resize(resized, 8, rng.bool())
        }
        2 => {
            let by = terms.constant(8, 1 << rng.u8(..4));
            let ops = [
                Arith::Mul,
                Arith::UDiv,
                Arith::SDiv,
                Arith::URem,
                Arith::SRem,
                Arith::Shl,
                Arith::AShr,
            ];
            terms.arith(ops[rng.usize(..ops.len())], a, by)
        }
        _ => terms.arith(
            [Arith::Add, Arith::Sub, Arith::And, Arith::Or, Arith::Xor][rng.usize(..5)],
            a,
            b,
        ),
    }
}

#[test]
fn a_simplified_term_has_the_value_that_folding_its_constants_gives() {
    for seed in 0..300 {
        let mut terms = Terms::default();
        let variables = [terms.variable(8), terms.variable(8)];
        let values = [seed * 37, seed / 3].map(|value| terms.constant(8, value));
        let [open, folded] = [variables, values]
            .map(|inputs| random_expression(&mut Rng::with_seed(seed), &mut terms, &inputs, 4));
        assert!(terms.as_constant(folded).is_some());
        let same = terms.equal(open, folded);
        let differs = [
            terms.equal(variables[0], values[0]),
            terms.equal(variables[1], values[1]),
            terms.not(same),
        ];
        let verdict = Formula::new(&terms, &differs).solve(PLAIN).verdict;
        assert!(matches!(verdict, Verdict::Unsatisfiable), "seed {seed}: {verdict:?}");
    }
}
