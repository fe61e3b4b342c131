//! Finds the inputs that take a run another way at one of its decisions.

use canary_solve::{Arith, Budget, Formula, Node, Term, Terms, Verdict};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::fault::Cut;
use crate::machine::Decision;

const BUDGET: Budget = Budget { whole: 2_000_000, each_cube: 0, splits: 0, terms: 100_000 };
/// What a query counts for against the budget of steps.
const QUERY_STEPS: u64 = 50_000;

/// Z3 has no budget for turning products into bits, and takes seconds over more than these.
const MOST_PRODUCTS: usize = 5;
const LARGEST_EASY_TERM: usize = 400;

type Answer = Result<Option<Vec<(Term, u64)>>, Cut>;

#[derive(Default)]
pub struct Paths {
    variables: FxHashMap<Term, Vec<Term>>,
    /// Many schedules have the same decisions.
    answers: FxHashMap<Vec<Term>, Answer>,
    pub steps: u64,
}

fn equals(terms: &mut Terms, term: Term, value: u64) -> Term {
    let value = terms.constant(terms.bits(term), value);
    terms.equal(term, value)
}

/// Whether the term multiplies or divides two unknown numbers, or is as long as a hash is.
pub fn is_hard(terms: &Terms, term: Term) -> bool {
    let (mut parts, mut products) = (Vec::new(), 0);
    terms.collect(term, &mut FxHashSet::default(), &mut parts);
    for &part in &parts {
        if let Node::Arith(
            Arith::Mul | Arith::UDiv | Arith::SDiv | Arith::URem | Arith::SRem,
            _,
            by,
        ) = *terms.node(part)
        {
            match terms.as_constant(by) {
                Some(constant) => products += usize::from(!constant.is_power_of_two()),
                None => return true,
            }
        }
    }
    products > MOST_PRODUCTS || parts.len() > LARGEST_EASY_TERM
}

impl Paths {
    pub fn variables(&mut self, terms: &Terms, term: Term) -> &[Term] {
        self.variables.entry(term).or_insert_with(|| {
            let mut all = Vec::new();
            terms.collect(term, &mut FxHashSet::default(), &mut all);
            all.retain(|&each| matches!(terms.node(each), Node::Variable { .. }));
            all
        })
    }

    /// New values for some variables, under which the `earlier` decisions stand and `term` is none of `tried`.
    pub fn other_way(
        &mut self,
        terms: &mut Terms,
        mut earlier: Vec<Decision>,
        term: Term,
        tried: &[u64],
    ) -> Answer {
        let mut involved: FxHashSet<Term> = self.variables(terms, term).iter().copied().collect();
        let mut assertions = Vec::new();
        for &value in tried {
            let is_tried = equals(terms, term, value);
            assertions.push(terms.not(is_tried));
        }
        // Decisions that share no variable with it keep the values that they have.
        let mut count = usize::MAX;
        while earlier.len() < count {
            count = earlier.len();
            self.steps += count as u64;
            earlier.retain(|decision| {
                let own = self.variables(terms, decision.term);
                let is_related = own.iter().any(|variable| involved.contains(variable));
                if is_related {
                    involved.extend(own);
                    assertions.push(equals(terms, decision.term, decision.value));
                }
                !is_related
            });
        }
        assertions.sort_unstable();
        if let Some(known) = self.answers.get(&assertions) {
            return known.clone();
        }
        let mut variables = Vec::from_iter(involved);
        variables.sort_unstable();
        let formula = Formula::observing(terms, &assertions, &variables);
        self.steps += QUERY_STEPS + 200 * formula.size() as u64;
        let answer = match formula.solve(BUDGET).verdict {
            Verdict::Satisfiable(model) => Ok(Some(
                variables.iter().filter_map(|&each| Some((each, model.value(each)?))).collect(),
            )),
            Verdict::Unsatisfiable => Ok(None),
            Verdict::Unknown => {
                self.steps += 100 * QUERY_STEPS;
                Err(Cut::Solver)
            }
        };
        self.answers.insert(assertions, answer.clone());
        answer
    }
}
