//! Hash-consed terms, and their Boolean constructors.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::{Arith, Bounds, Relation};

/// A term of one [`Terms`]. Its operands all have smaller numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(pub(crate) u32);

impl Term {
    pub const FALSE: Self = Self(0);
    pub const TRUE: Self = Self(1);

    pub fn number(self) -> u32 {
        self.0
    }

    /// `number` is that of a term.
    pub fn from_number(number: u32) -> Self {
        Self(number)
    }
}

impl From<bool> for Term {
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

/// A point in time, which the solver places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(pub u32);

/// A width of one bit is a Boolean.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Constant {
        bits: u8,
        value: u64,
    },
    Variable {
        bits: u8,
        number: u32,
    },
    Not(Term),
    And(Term, Term),
    /// Strictly earlier.
    Before(Moment, Moment),
    Compare(Relation, Term, Term),
    Arith(Arith, Term, Term),
    Resize {
        value: Term,
        bits: u8,
        signed: bool,
    },
    /// The value of the arm whose condition holds. Wherever the term is used, exactly one does.
    Choice(Box<[(Term, Term)]>),
    /// Equal to its operand, and told apart from it by a label of the caller's.
    Marked(Term, u32),
}

impl Node {
    pub fn for_each_operand(&self, mut visit: impl FnMut(Term)) {
        match *self {
            Self::Constant { .. } | Self::Variable { .. } | Self::Before(..) => {}
            Self::Not(a) | Self::Resize { value: a, .. } | Self::Marked(a, _) => visit(a),
            Self::And(a, b) | Self::Compare(_, a, b) | Self::Arith(_, a, b) => {
                [a, b].into_iter().for_each(visit);
            }
            Self::Choice(ref arms) => arms.iter().flat_map(|&(c, v)| [c, v]).for_each(visit),
        }
    }
}

/// Constructors fold constants and drop obvious contradictions at once.
#[derive(Clone)]
pub struct Terms {
    nodes: IndexSet<Node, FxBuildHasher>,
    shapes: Vec<(u8, Bounds)>,
    variables: u32,
    /// Variables that stand for arithmetic too costly to solve.
    pub(crate) abstracted: FxHashMap<(Arith, Term, Term), Term>,
    /// How many multiplications lie within one another in each arithmetic term that has any.
    pub(crate) nestings: FxHashMap<Term, u8>,
    pub(crate) is_exact: bool,
}

impl Default for Terms {
    fn default() -> Self {
        let mut terms = Self {
            nodes: IndexSet::default(),
            shapes: Vec::new(),
            variables: 0,
            abstracted: FxHashMap::default(),
            nestings: FxHashMap::default(),
            is_exact: false,
        };
        terms.constant(1, 0);
        terms.constant(1, 1);
        terms
    }
}

impl Terms {
    /// These never put a variable in place of a product or a quotient.
    pub fn exact() -> Self {
        Self { is_exact: true, ..Self::default() }
    }

    pub(crate) fn intern(&mut self, node: Node, bits: u8, bounds: Bounds) -> Term {
        let (index, is_new) = self.nodes.insert_full(node);
        if is_new {
            self.shapes.push((bits, bounds));
        }
        Term(index as u32)
    }

    pub(crate) fn boolean(&mut self, node: Node) -> Term {
        self.intern(node, 1, Bounds::full(1))
    }

    /// How many terms there are.
    pub fn count(&self) -> usize {
        self.shapes.len()
    }

    pub fn node(&self, term: Term) -> &Node {
        &self.nodes[term.0 as usize]
    }

    pub fn bits(&self, term: Term) -> u8 {
        self.shapes[term.0 as usize].0
    }

    /// What the term can be, read as a signed number.
    pub fn bounds(&self, term: Term) -> Bounds {
        self.shapes[term.0 as usize].1
    }

    pub fn constant(&mut self, bits: u8, value: u64) -> Term {
        let value = value & (u64::MAX >> (64 - bits));
        let signed = crate::sign_extend(value, bits);
        self.intern(Node::Constant { bits, value }, bits, Bounds { low: signed, high: signed })
    }

    pub fn as_constant(&self, term: Term) -> Option<u64> {
        match *self.node(self.unmarked(term)) {
            Node::Constant { value, .. } => Some(value),
            _ => None,
        }
    }

    pub fn variable(&mut self, bits: u8) -> Term {
        self.bounded_variable(bits, Bounds::full(bits))
    }

    /// Every formula that holds this variable also holds it to its bounds.
    pub fn bounded_variable(&mut self, bits: u8, bounds: Bounds) -> Term {
        self.variables += 1;
        self.intern(Node::Variable { bits, number: self.variables }, bits, bounds)
    }

    pub fn marked(&mut self, term: Term, label: u32) -> Term {
        let term = self.unmarked(term);
        self.intern(Node::Marked(term, label), self.bits(term), self.bounds(term))
    }

    /// Whether the term is a variable that stands for arithmetic too costly to solve.
    pub fn is_abstracted(&self, term: Term) -> bool {
        matches!(self.node(term), Node::Variable { .. })
            && self.abstracted.values().any(|&variable| variable == term)
    }

    pub fn mark(&self, term: Term) -> Option<u32> {
        match *self.node(term) {
            Node::Marked(_, label) => Some(label),
            _ => None,
        }
    }

    pub fn unmarked(&self, term: Term) -> Term {
        match *self.node(term) {
            Node::Marked(inner, _) => inner,
            _ => term,
        }
    }

    pub fn before(&mut self, earlier: Moment, later: Moment) -> Term {
        if earlier == later { Term::FALSE } else { self.boolean(Node::Before(earlier, later)) }
    }

    pub fn not(&mut self, term: Term) -> Term {
        match *self.node(term) {
            Node::Constant { value, .. } => Term::from(value == 0),
            Node::Not(inner) => inner,
            _ => self.boolean(Node::Not(term)),
        }
    }

    /// The term without a leading negation, and whether it had none.
    pub fn literal(&self, term: Term) -> (Term, bool) {
        match *self.node(term) {
            Node::Not(inner) => (inner, false),
            _ => (term, true),
        }
    }

    fn opposed(&self, a: Term, b: Term) -> bool {
        let ((a, a_holds), (b, b_holds)) = (self.literal(a), self.literal(b));
        a == b && a_holds != b_holds
    }

    pub fn and(&mut self, a: Term, b: Term) -> Term {
        let (a, b) = (a.min(b), a.max(b));
        if a == Term::FALSE || self.opposed(a, b) {
            return Term::FALSE;
        }
        if a == Term::TRUE || a == b {
            return b;
        }
        let simpler =
            self.absorb(a, b).or_else(|| self.absorb(b, a)).or_else(|| self.resolve(a, b));
        simpler.unwrap_or_else(|| self.boolean(Node::And(a, b)))
    }

    /// `simple ∧ compound`, where one operand of `compound` is `simple` or its negation.
    fn absorb(&mut self, simple: Term, compound: Term) -> Option<Term> {
        let (inner, holds) = self.literal(compound);
        let Node::And(x, y) = *self.node(inner) else { return None };
        if self.opposed(simple, x) || self.opposed(simple, y) {
            return Some(if holds { Term::FALSE } else { simple });
        }
        let other = if simple == x { y } else { (simple == y).then_some(x)? };
        if holds {
            return Some(compound);
        }
        let other = self.not(other);
        Some(self.and(simple, other))
    }

    /// `¬(p ∧ q) ∧ ¬(p ∧ ¬q)` is `¬p`, which closes the two sides of a branch.
    fn resolve(&mut self, a: Term, b: Term) -> Option<Term> {
        let operands = |term| match self.literal(term) {
            (inner, false) => match *self.node(inner) {
                Node::And(x, y) => Some([(x, y), (y, x)]),
                _ => None,
            },
            _ => None,
        };
        let (left, right) = (operands(a)?, operands(b)?);
        let splits =
            |&&(p, q): &&(Term, Term)| right.iter().any(|r| r.0 == p && self.opposed(q, r.1));
        let common = left.iter().find(splits)?.0;
        Some(self.not(common))
    }

    pub fn or(&mut self, a: Term, b: Term) -> Term {
        let (a, b) = (self.not(a), self.not(b));
        let neither = self.and(a, b);
        self.not(neither)
    }

    pub fn implies(&mut self, premise: Term, conclusion: Term) -> Term {
        let unmet = self.not(premise);
        self.or(unmet, conclusion)
    }

    pub fn all(&mut self, terms: impl IntoIterator<Item = Term>) -> Term {
        terms.into_iter().fold(Term::TRUE, |so_far, term| self.and(so_far, term))
    }

    pub fn any(&mut self, terms: impl IntoIterator<Item = Term>) -> Term {
        terms.into_iter().fold(Term::FALSE, |so_far, term| self.or(so_far, term))
    }

    /// Appends the terms under `root` that are not yet `seen`, each after its operands.
    pub fn collect(&self, root: Term, seen: &mut FxHashSet<Term>, order: &mut Vec<Term>) {
        let mut stack = vec![(root, false)];
        while let Some((term, is_ready)) = stack.pop() {
            if is_ready {
                order.push(term);
            } else if seen.insert(term) {
                stack.push((term, true));
                self.node(term).for_each_operand(|operand| stack.push((operand, false)));
            }
        }
    }
}
