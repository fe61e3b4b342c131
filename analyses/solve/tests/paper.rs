//! The two refutations of the paper (Cai, Yao and Zhang, PLDI 2021), as formulas.

use canary_solve::{Budget, Formula, Moment, Stage, Term, Terms, Verdict};

const BUDGET: Budget =
    Budget { whole: 1_000_000, each_cube: 1_000_000, splits: 3, terms: usize::MAX };

/// The stage that refutes the assertions, or `None` if they can hold.
fn refuted_by(terms: &Terms, assertions: &[Term]) -> Option<Stage> {
    let decision = Formula::new(terms, assertions).solve(BUDGET);
    match decision.verdict {
        Verdict::Satisfiable(_) => None,
        Verdict::Unsatisfiable => Some(decision.stage),
        Verdict::Unknown => panic!("the budget ran out"),
    }
}

fn chain(terms: &mut Terms, moments: &[u32]) -> Vec<Term> {
    moments.windows(2).map(|pair| terms.before(Moment(pair[0]), Moment(pair[1]))).collect()
}

#[test]
fn section_2_a_store_and_a_load_under_opposite_guards_give_no_flow() {
    let mut terms = Terms::default();
    let theta = terms.variable(1);
    let not_theta = terms.not(theta);
    let store_before_load = terms.before(Moment(13), Moment(6));
    let store_happens = terms.and(not_theta, store_before_load);

    assert_eq!(refuted_by(&terms, &[store_happens, theta]), Some(Stage::Guards));
    assert_eq!(refuted_by(&terms, &[store_happens, not_theta]), None);
}

#[test]
fn example_5_1_a_flow_against_program_order_is_a_cycle() {
    let mut terms = Terms::default();
    let program_order = [chain(&mut terms, &[1, 2]), chain(&mut terms, &[3, 4])].concat();
    let flow_order = chain(&mut terms, &[2, 3, 4, 1]);

    assert_eq!(refuted_by(&terms, &flow_order), None);
    assert_eq!(refuted_by(&terms, &[program_order, flow_order].concat()), Some(Stage::Order));
}

#[test]
fn moments_that_are_not_before_each_other_may_be_equal() {
    let mut terms = Terms::default();
    let either_way = chain(&mut terms, &[1, 2, 1]);
    let neither: Vec<Term> = either_way.into_iter().map(|order| terms.not(order)).collect();

    assert_eq!(refuted_by(&terms, &neither), None);
}
