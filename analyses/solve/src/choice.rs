//! Values that depend on conditions, kept as a flat list of guarded leaves.

use smallvec::{SmallVec, smallvec};

use crate::{Node, Term, Terms};

/// Conditions with the value that each gives.
pub type Arms = SmallVec<[(Term, Term); 4]>;

/// A choice that would have more arms keeps its operands as leaves, and so hides what is in them.
const MOST_ARMS: usize = 24;
/// The same, for plain numbers. Each merge costs a term for each arm, and little is gained.
const MOST_NUMBER_ARMS: usize = 4;
/// Callers number their objects from here up, and need to see those leaves.
const LEAST_ADDRESS: i64 = 1 << 56;

impl Terms {
    /// Anything but a choice is its own only arm.
    pub fn arms(&self, term: Term) -> Arms {
        match self.node(term) {
            Node::Choice(arms) => Arms::from_slice(arms),
            _ => smallvec![(Term::TRUE, term)],
        }
    }

    pub(crate) fn arm_count(&self, term: Term) -> usize {
        match self.node(term) {
            Node::Choice(arms) => arms.len(),
            _ => 1,
        }
    }

    /// The number of arms, if all of them are constants.
    pub(crate) fn constant_arms(&self, term: Term) -> Option<usize> {
        match self.node(term) {
            Node::Choice(arms) => {
                arms.iter().all(|arm| self.as_constant(arm.1).is_some()).then_some(arms.len())
            }
            _ => self.as_constant(term).map(|_| 1),
        }
    }

    pub(crate) fn has_constant_arm(&self, term: Term) -> bool {
        match self.node(term) {
            Node::Choice(arms) => arms.iter().any(|arm| self.as_constant(arm.1).is_some()),
            _ => self.as_constant(term).is_some(),
        }
    }

    pub fn select(&mut self, condition: Term, then: Term, otherwise: Term) -> Term {
        let negated = self.not(condition);
        self.choice(&[(condition, then), (negated, otherwise)])
    }

    /// `arms` is not empty, and exactly one of its conditions holds wherever the result is used.
    pub fn choice(&mut self, arms: &[(Term, Term)]) -> Term {
        let outer = self.merged(arms.iter().copied());
        match outer[..] {
            [] => return arms[0].1,
            [(_, only)] => return only,
            _ => {}
        }
        if self.bits(arms[0].1) == 1 {
            let cases: Vec<Term> =
                outer.iter().map(|&(when, value)| self.and(when, value)).collect();
            return self.any(cases);
        }
        let mut flat = self.flattened(&outer).unwrap_or(outer);
        if let Some(&(_, sure)) = flat.iter().find(|arm| arm.0 == Term::TRUE || flat.len() == 1) {
            return sure;
        }
        flat.sort_unstable_by_key(|arm| arm.1);
        let first = flat[0].1;
        let bounds = flat.iter().fold(self.bounds(first), |all, arm| all.union(self.bounds(arm.1)));
        self.intern(Node::Choice(flat.into_boxed_slice()), self.bits(first), bounds)
    }

    /// One arm for each value, and none that cannot be taken.
    fn merged(&mut self, arms: impl IntoIterator<Item = (Term, Term)>) -> Arms {
        let mut merged = Arms::new();
        for (when, value) in arms.into_iter().filter(|arm| arm.0 != Term::FALSE) {
            match merged.iter_mut().find(|arm| arm.1 == value) {
                Some(arm) => arm.0 = self.or(arm.0, when),
                None => merged.push((when, value)),
            }
        }
        merged
    }

    fn flattened(&mut self, outer: &Arms) -> Option<Arms> {
        let mut leaves: SmallVec<[Term; 16]> =
            outer.iter().flat_map(|arm| self.arms(arm.1)).map(|arm| arm.1).collect();
        leaves.sort_unstable();
        leaves.dedup();
        let is_pointer = |&leaf: &Term| {
            self.mark(leaf).is_some() || self.split_sum(leaf).1.cast_signed() >= LEAST_ADDRESS
        };
        if leaves.len() > MOST_ARMS
            || (leaves.len() > MOST_NUMBER_ARMS && !leaves.iter().any(is_pointer))
        {
            return None;
        }
        let mut all = Arms::new();
        for &(when, value) in outer {
            all.extend(
                self.arms(value).into_iter().map(|(inner, leaf)| (self.and(when, inner), leaf)),
            );
        }
        Some(self.merged(all)).filter(|arms| !arms.is_empty())
    }

    /// Applies `change` to each leaf.
    pub fn map(&mut self, term: Term, mut change: impl FnMut(&mut Self, Term) -> Term) -> Term {
        let arms: Arms =
            self.arms(term).into_iter().map(|(when, leaf)| (when, change(self, leaf))).collect();
        self.choice(&arms)
    }

    /// Applies `combine` to each pair of leaves.
    pub fn map_pairs(
        &mut self,
        a: Term,
        b: Term,
        mut combine: impl FnMut(&mut Self, Term, Term) -> Term,
    ) -> Term {
        self.map(a, |terms, a| terms.map(b, |terms, b| combine(terms, a, b)))
    }
}
