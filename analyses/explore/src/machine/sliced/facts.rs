//! What is known of the variables that an epoch starts with.
//!
//! The candidates are what either state has decided, put in terms of the new variables, and a few simple bounds.
//! One is kept if the solver shows that it holds in both states. A counter of 32 bits or more is taken not to
//! overflow, or else no count of a queue would be known to stay at or above zero.

use canary_solve::{Node, Relation, Term, Terms};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Sliced, World};
use crate::machine::Decision;
use crate::memory::owner_of;

/// A larger condition is no candidate.
const LARGEST_FACT: usize = 24;
/// The most that a counter grows by in one epoch.
const LARGEST_STEP: u64 = 64;

/// A new variable, and what it is in the old state and in the new.
pub struct Class {
    pub variable: Term,
    pub sides: [Term; 2],
}

/// The term with others in the place of some parts. There is none if another variable is left in it.
pub(super) fn substitute(
    terms: &mut Terms,
    term: Term,
    places: &FxHashMap<Term, Term>,
    budget: &mut usize,
) -> Option<Term> {
    if let Some(&other) = places.get(&term) {
        return Some(other);
    }
    *budget = budget.checked_sub(1)?;
    let mut of = |terms: &mut Terms, part| substitute(terms, part, places, budget);
    Some(match terms.node(term).clone() {
        // An object has another address in each state.
        Node::Constant { value, .. } if value.cast_signed() > 0 && owner_of(value).is_some() => {
            return None;
        }
        Node::Constant { .. } => term,
        Node::Not(a) => {
            let a = of(terms, a)?;
            terms.not(a)
        }
        Node::And(a, b) => {
            let (a, b) = (of(terms, a)?, of(terms, b)?);
            terms.and(a, b)
        }
        Node::Compare(relation, a, b) => {
            let (a, b) = (of(terms, a)?, of(terms, b)?);
            terms.compare(relation, a, b)
        }
        Node::Arith(op, a, b) => {
            let (a, b) = (of(terms, a)?, of(terms, b)?);
            terms.arith(op, a, b)
        }
        Node::Resize { value, bits, signed } => {
            let value = of(terms, value)?;
            terms.resize(value, bits, signed)
        }
        Node::Choice(arms) => {
            let arms = arms
                .iter()
                .map(|&(when, value)| Some((of(terms, when)?, of(terms, value)?)))
                .collect::<Option<Vec<_>>>()?;
            terms.choice(&arms)
        }
        Node::Variable { .. } | Node::Before(..) | Node::Marked(..) => return None,
    })
}

fn condition(terms: &mut Terms, decision: &Decision) -> Term {
    if decision.value == 0 { terms.not(decision.term) } else { decision.term }
}

/// What one side knows, in the new variables.
fn translated(terms: &mut Terms, classes: &[Class], side: usize, known: &[Decision]) -> Vec<Term> {
    let mut places = FxHashMap::default();
    for class in classes {
        if let (Some(base), constant) = terms.split_sum(class.sides[side]) {
            let value = terms.add(class.variable, constant.wrapping_neg().cast_signed());
            places.entry(base).or_insert(value);
        }
    }
    let translate = |decision: &Decision| {
        let condition = condition(terms, decision);
        substitute(terms, condition, &places, &mut { LARGEST_FACT })
    };
    known.iter().filter_map(translate).collect()
}

/// `0 < n` may be a case of `i < n`, if `i` is 0 on that side.
fn with_counters(terms: &mut Terms, classes: &[Class], side: usize, fact: Term) -> Vec<Term> {
    let (atom, is_positive) = terms.literal(fact);
    let Node::Compare(relation @ (Relation::SignedLess | Relation::UnsignedLess), a, b) =
        *terms.node(atom)
    else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for class in classes
        .iter()
        .filter(|class| terms.as_constant(class.sides[side]).is_some())
        .collect::<Vec<_>>()
    {
        let [x, y] =
            [a, b].map(|part| if part == class.sides[side] { class.variable } else { part });
        let atom = terms.compare(relation, x, y);
        found.push(if is_positive { atom } else { terms.not(atom) });
    }
    found
}

fn bounds(terms: &mut Terms, class: &Class) -> Vec<Term> {
    let (variable, bits) = (class.variable, terms.bits(class.variable));
    let zero = terms.constant(bits, 0);
    let [is_negative, is_zero] = [Relation::SignedLess, Relation::Equal]
        .map(|relation| terms.compare(relation, variable, zero));
    let mut found = vec![terms.not(is_negative), terms.not(is_zero)];
    // The number may be pinned on the other side by what that has decided.
    if let [Some(number), None] | [None, Some(number)] =
        class.sides.map(|side| terms.as_constant(side))
        && owner_of(number).is_none()
    {
        let number = terms.constant(bits, number);
        found.push(terms.equal(variable, number));
    }
    found
}

/// That each counter which has been counted up on that side had room for it.
fn headroom(terms: &mut Terms, classes: &[Class], side: usize) -> Vec<Decision> {
    let has_room = |class: &Class| {
        let (bits, (base, added)) =
            (terms.bits(class.variable), terms.split_sum(class.sides[side]));
        if bits < 32 || !(1..=LARGEST_STEP).contains(&added) {
            return None;
        }
        let base = base?;
        let limit = terms.constant(bits, (1 << (bits - 1)) - 1 - LARGEST_STEP);
        Some(Decision {
            term: terms.compare(Relation::SignedLess, base, limit),
            value: 1,
            tries: 2,
            site: None,
        })
    };
    classes.iter().filter_map(has_room).collect()
}

impl<'p> Sliced<'_, 'p> {
    /// What holds of the classes in both states, and whether that lacks anything which the old one knows of them.
    pub(super) fn facts(
        &mut self,
        classes: &[Class],
        sides: [&World<'p>; 2],
        learns: bool,
    ) -> (Vec<Decision>, bool) {
        let (known, terms) = (sides.map(World::known), self.machine.terms());
        let mut candidates = translated(terms, classes, 0, &known[0]);
        let old = FxHashSet::from_iter(candidates.iter().copied());
        if learns {
            let new = translated(terms, classes, 1, &known[1]);
            for (side, facts) in [candidates.clone(), new.clone()].into_iter().enumerate() {
                facts
                    .into_iter()
                    .for_each(|fact| candidates.extend(with_counters(terms, classes, side, fact)));
            }
            candidates.extend(new);
            classes.iter().for_each(|class| candidates.extend(bounds(terms, class)));
        }
        let mut seen = FxHashSet::from_iter([Term::TRUE]);
        // That a counter is not 5 soon stops being true, and costs a search of the epoch when it does.
        let is_fleeting = |fact: Term| {
            let (atom, is_positive) = terms.literal(fact);
            let is_other_number = |part: Term| terms.split_sum(part).1 != 0;
            matches!(*terms.node(atom), Node::Compare(Relation::Equal, a, b) if !is_positive && (is_other_number(a) || is_other_number(b)))
        };
        candidates.retain(|&fact| seen.insert(fact) && !is_fleeting(fact));
        let places = [0, 1].map(|side| {
            FxHashMap::from_iter(classes.iter().map(|class| (class.variable, class.sides[side])))
        });
        let given =
            [0, 1].map(|side| [known[side].clone(), headroom(terms, classes, side)].concat());
        let (mut kept, mut has_lost) = (Vec::new(), false);
        for fact in candidates {
            let is_true_on = |side: usize| {
                let own = substitute(self.machine.terms(), fact, &places[side], &mut {
                    4 * LARGEST_FACT
                });
                own.is_some_and(|own| !self.can_be(&given[side], own, false))
            };
            // The old state's own facts hold there.
            if [1, 0].into_iter().take(if old.contains(&fact) { 1 } else { 2 }).all(is_true_on) {
                let (term, is_positive) = self.machine.terms().literal(fact);
                kept.push(Decision { term, value: is_positive.into(), tries: 2, site: None });
            } else {
                has_lost |= old.contains(&fact);
            }
        }
        (kept, has_lost)
    }
}
