//! Bit-vector terms: constant folding, a normal form for sums, and bounds.

use crate::{Node, Term, Terms};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arith {
    Add,
    Sub,
    Mul,
    UDiv,
    SDiv,
    URem,
    SRem,
    Shl,
    LShr,
    AShr,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    Equal,
    UnsignedLess,
    SignedLess,
}

/// An inclusive range of signed numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub low: i64,
    pub high: i64,
}

#[inline]
pub fn sign_extend(value: u64, bits: u8) -> i64 {
    (value << (64 - bits)).cast_signed() >> (64 - bits)
}

impl Bounds {
    pub fn full(bits: u8) -> Self {
        Self { low: i64::MIN >> (64 - bits), high: i64::MAX >> (64 - bits) }
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// The range, unless a number of that width would wrap around within it.
    fn fitted(low: i128, high: i128, bits: u8) -> Self {
        let full = Self::full(bits);
        let fits = low >= full.low.into() && high <= full.high.into();
        if fits { Self { low: low as i64, high: high as i64 } } else { full }
    }

    fn of(op: Arith, a: Self, b: Self, bits: u8) -> Self {
        let [a_low, a_high, b_low, b_high] = [a.low, a.high, b.low, b.high].map(i128::from);
        match op {
            Arith::Add => Self::fitted(a_low + b_low, a_high + b_high, bits),
            Arith::Sub => Self::fitted(a_low - b_high, a_high - b_low, bits),
            Arith::Mul if b.low == b.high && b.low > 0 => {
                Self::fitted(a_low * b_low, a_high * b_low, bits)
            }
            Arith::And if b.low >= 0 => Self { low: 0, high: b.high },
            Arith::URem if b.low > 0 => Self { low: 0, high: b.high - 1 },
            Arith::SRem if b.low > 0 => {
                Self { low: if a.low < 0 { 1 - b.high } else { 0 }, high: b.high - 1 }
            }
            Arith::UDiv | Arith::SDiv if a.low >= 0 && b.low > 0 => {
                Self { low: 0, high: a.high / b.low }
            }
            _ => Self::full(bits),
        }
    }
}

impl Arith {
    /// As SMT-LIB defines it, division by zero and long shifts included. The caller truncates.
    #[inline(always)]
    pub fn apply(self, a: u64, b: u64, bits: u8) -> u64 {
        let (signed_a, signed_b) = (sign_extend(a, bits), sign_extend(b, bits));
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::UDiv => a.checked_div(b).unwrap_or(u64::MAX),
            Self::URem => a.checked_rem(b).unwrap_or(a),
            Self::SDiv if b == 0 && signed_a < 0 => 1,
            Self::SDiv if b == 0 => u64::MAX,
            Self::SDiv => signed_a.wrapping_div(signed_b).cast_unsigned(),
            Self::SRem if b == 0 => a,
            Self::SRem => signed_a.wrapping_rem(signed_b).cast_unsigned(),
            Self::Shl | Self::LShr if b >= bits.into() => 0,
            Self::Shl => a << b,
            Self::LShr => a >> b,
            Self::AShr => (signed_a >> b.min(63)).cast_unsigned(),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
        }
    }

    fn commutes(self) -> bool {
        matches!(self, Self::Add | Self::Mul | Self::And | Self::Or | Self::Xor)
    }
}

impl Relation {
    #[inline]
    pub fn holds(self, a: u64, b: u64, bits: u8) -> bool {
        match self {
            Self::Equal => a == b,
            Self::UnsignedLess => a < b,
            Self::SignedLess => sign_extend(a, bits) < sign_extend(b, bits),
        }
    }
}

/// The most pairs of arms that an operation on two choices is worked out for.
const MOST_SUMS: usize = 16;
const MOST_COMPARISONS: usize = 64;

/// A product with a larger constant is a hash, and nothing is gained by solving it.
const LARGEST_FACTOR: i64 = 1 << 20;
/// A product within more is abstract. Z3 has no budget for turning a hash of a hundred into bits.
const DEEPEST_PRODUCT: u8 = 6;

impl Terms {
    /// The term as a sum of a variable part and a constant.
    pub fn split_sum(&self, term: Term) -> (Option<Term>, u64) {
        match (self.as_constant(term), self.node(term)) {
            (Some(value), _) => (None, value),
            (_, &Node::Arith(Arith::Add, a, b)) => {
                self.as_constant(b).map_or((Some(term), 0), |c| (Some(a), c))
            }
            _ => (Some(term), 0),
        }
    }

    /// A number that the term is a multiple of, if it does not wrap around.
    pub fn factor(&self, term: Term) -> u64 {
        let magnitude = |value| sign_extend(value, self.bits(term)).unsigned_abs();
        match *self.node(term) {
            Node::Constant { value, .. } => magnitude(value),
            Node::Arith(Arith::Mul, _, by) => self.as_constant(by).map_or(1, magnitude),
            Node::Arith(Arith::Add | Arith::Sub, a, b) => {
                let (mut a, mut b) = (self.shallow_factor(a), self.shallow_factor(b));
                while b != 0 {
                    (a, b) = (b, a % b);
                }
                a
            }
            _ => 1,
        }
    }

    /// Sums share operands, so following them to any depth could take exponential time.
    fn shallow_factor(&self, term: Term) -> u64 {
        let is_sum = |term| matches!(self.node(term), Node::Arith(Arith::Add | Arith::Sub, ..));
        match *self.node(term) {
            Node::Arith(_, a, b) if is_sum(term) && (is_sum(a) || is_sum(b)) => 1,
            _ => self.factor(term),
        }
    }

    pub fn add(&mut self, term: Term, constant: i64) -> Term {
        let constant = self.constant(self.bits(term), constant.cast_unsigned());
        self.arith(Arith::Add, term, constant)
    }

    pub fn arith(&mut self, op: Arith, a: Term, b: Term) -> Term {
        let (a, b, bits) = (self.unmarked(a), self.unmarked(b), self.bits(a));
        if let (Some(a), Some(b)) = (self.as_constant(a), self.as_constant(b)) {
            return self.constant(bits, op.apply(a, b, bits));
        }
        if bits == 1 {
            return self.logic(op, a, b);
        }
        if self.constant_arms(a).zip(self.constant_arms(b)).is_some_and(|(m, n)| m * n <= MOST_SUMS)
        {
            return self.map_pairs(a, b, |terms, a, b| terms.arith(op, a, b));
        }
        let is_turned = self.as_constant(a).is_some() || (a > b && self.as_constant(b).is_none());
        let (a, b) = if op.commutes() && is_turned { (b, a) } else { (a, b) };
        match self.as_constant(b) {
            Some(constant) => self.with_constant(op, a, b, constant),
            None => self.with_variable(op, a, b),
        }
    }

    fn logic(&mut self, op: Arith, a: Term, b: Term) -> Term {
        match op {
            Arith::And | Arith::Mul => self.and(a, b),
            Arith::Or => self.or(a, b),
            Arith::Xor | Arith::Add | Arith::Sub => {
                let not_b = self.not(b);
                self.select(a, not_b, b)
            }
            _ => self.variable(1),
        }
    }

    /// Signed division by a power of two, as C++ does to count elements. Z3 would build a whole divider.
    fn halved(&mut self, a: Term, times: u32) -> Term {
        let bits = self.bits(a);
        let [zero, rest, times] =
            [0, (1 << times) - 1, times.into()].map(|value| self.constant(bits, value));
        let is_negative = self.compare(Relation::SignedLess, a, zero);
        let rounding = self.select(is_negative, rest, zero);
        let rounded = self.arith(Arith::Add, a, rounding);
        self.arith(Arith::AShr, rounded, times)
    }

    fn with_constant(&mut self, op: Arith, a: Term, b: Term, constant: u64) -> Term {
        let bits = self.bits(a);
        let signed = sign_extend(constant, bits);
        match (op, self.split_sum(a)) {
            (Arith::Mul | Arith::And, _) if constant == 0 => b,
            (Arith::Add | Arith::Or | Arith::Xor | Arith::LShr | Arith::AShr, _)
                if constant == 0 =>
            {
                a
            }
            (Arith::Mul | Arith::UDiv | Arith::SDiv, _) if constant == 1 => a,
            (Arith::SDiv, _)
                if constant.is_power_of_two() && constant >> (self.bits(a) - 1) == 0 =>
            {
                self.halved(a, constant.trailing_zeros())
            }
            (Arith::Sub, _) => self.add(a, signed.wrapping_neg()),
            (Arith::Shl, _) => {
                let factor = self.constant(bits, Arith::Shl.apply(1, constant, bits));
                match self.as_constant(factor).is_some_and(|f| f <= LARGEST_FACTOR.cast_unsigned())
                {
                    true => self.arith(Arith::Mul, a, factor),
                    false => self.raw(op, a, b),
                }
            }
            (Arith::Mul, _)
                if signed.unsigned_abs() > LARGEST_FACTOR.cast_unsigned()
                    || self.nesting(a) >= DEEPEST_PRODUCT =>
            {
                self.abstraction(op, a, b)
            }
            (Arith::Add, (Some(rest), inner)) if inner != 0 => {
                self.add(rest, inner.wrapping_add(constant).cast_signed())
            }
            (Arith::Mul, (Some(rest), inner)) if inner != 0 => {
                let product = self.arith(Arith::Mul, rest, b);
                self.add(product, inner.wrapping_mul(constant).cast_signed())
            }
            (Arith::URem | Arith::SRem, _) if !constant.is_power_of_two() => {
                self.remainder(op, a, b)
            }
            (Arith::UDiv | Arith::SDiv, _) if !constant.is_power_of_two() => {
                self.abstraction(op, a, b)
            }
            _ => self.raw(op, a, b),
        }
    }

    fn with_variable(&mut self, op: Arith, a: Term, b: Term) -> Term {
        match (op, self.split_sum(a), self.split_sum(b)) {
            (Arith::Sub, (x, c), (y, d)) if x == y => {
                self.constant(self.bits(a), c.wrapping_sub(d))
            }
            (Arith::Add | Arith::Sub, (Some(x), c), (Some(y), d)) if c != 0 || d != 0 => {
                let rest = self.arith(op, x, y);
                self.add(rest, op.apply(c, d, 64).cast_signed())
            }
            (Arith::URem | Arith::SRem, ..) => self.remainder(op, a, b),
            (Arith::Mul | Arith::UDiv | Arith::SDiv, ..) => self.abstraction(op, a, b),
            _ => self.raw(op, a, b),
        }
    }

    fn raw(&mut self, op: Arith, a: Term, b: Term) -> Term {
        let bits = self.bits(a);
        let bounds = Bounds::of(op, self.bounds(a), self.bounds(b), bits);
        let term = self.intern(Node::Arith(op, a, b), bits, bounds);
        let nesting =
            self.nesting(a).max(self.nesting(b)).saturating_add((op == Arith::Mul).into());
        if nesting > 0 {
            self.nestings.insert(term, nesting);
        }
        term
    }

    fn nesting(&self, term: Term) -> u8 {
        self.nestings.get(&term).copied().unwrap_or(0)
    }

    /// Exact up to one whole divisor, which is as far as `(tail + 1) % size` goes, and abstract beyond.
    fn remainder(&mut self, op: Arith, a: Term, b: Term) -> Term {
        let beyond = self.abstraction(op, a, b);
        if self.is_exact {
            return beyond;
        }
        let zero = self.constant(self.bits(a), 0);
        let mut divisor = b;
        if op == Arith::SRem {
            let (is_negative, negated) =
                (self.compare(Relation::SignedLess, b, zero), self.arith(Arith::Sub, zero, b));
            divisor = self.select(is_negative, negated, b);
        }
        let (is_less, is_by_zero) =
            (self.compare(Relation::UnsignedLess, a, divisor), self.equal(b, zero));
        let (is_kept, is_whole) = (self.or(is_less, is_by_zero), self.equal(a, divisor));
        let wrapped = self.select(is_whole, zero, beyond);
        self.select(is_kept, a, wrapped)
    }

    /// The same operands give the same variable, and only its bounds are known.
    fn abstraction(&mut self, op: Arith, a: Term, b: Term) -> Term {
        if self.is_exact {
            return self.raw(op, a, b);
        }
        if let Some(&known) = self.abstracted.get(&(op, a, b)) {
            return known;
        }
        let bits = self.bits(a);
        let variable =
            self.bounded_variable(bits, Bounds::of(op, self.bounds(a), self.bounds(b), bits));
        self.abstracted.insert((op, a, b), variable);
        variable
    }

    pub fn resize(&mut self, value: Term, bits: u8, signed: bool) -> Term {
        let from = self.bits(value);
        if from == bits {
            return value;
        }
        if let Some(constant) = self.as_constant(value) {
            return self.constant(
                bits,
                if signed { sign_extend(constant, from).cast_unsigned() } else { constant },
            );
        }
        if from == 1 {
            let (one, zero) = (self.resize(Term::TRUE, bits, signed), self.constant(bits, 0));
            return self.select(value, one, zero);
        }
        if self.constant_arms(value).is_some() {
            return self.map(value, |terms, leaf| terms.resize(leaf, bits, signed));
        }
        if bits == 1 {
            let one = self.constant(from, 1);
            let lowest = self.arith(Arith::And, value, one);
            return self.equal(lowest, one);
        }
        let Bounds { low, high } = self.bounds(value);
        let bounds = match *self.node(value) {
            Node::Resize { value: inner, signed, .. }
                if bits < from && self.bits(inner) <= bits =>
            {
                return self.resize(inner, bits, signed);
            }
            _ if bits > from && !signed && low < 0 => Bounds::fitted(0, (1 << from) - 1, bits),
            _ => Bounds::fitted(low.into(), high.into(), bits),
        };
        let signed = signed && bits > from && low < 0;
        self.intern(Node::Resize { value, bits, signed }, bits, bounds)
    }

    pub fn equal(&mut self, a: Term, b: Term) -> Term {
        self.compare(Relation::Equal, a, b)
    }

    pub fn compare(&mut self, relation: Relation, a: Term, b: Term) -> Term {
        let (a, b) = (self.unmarked(a), self.unmarked(b));
        if let Some(decided) = self.decide(relation, a, b) {
            return decided.into();
        }
        if self.bits(a) == 1 {
            let (not_a, not_b) = (self.not(a), self.not(b));
            return match relation {
                Relation::Equal => self.select(a, b, not_b),
                Relation::UnsignedLess => self.and(not_a, b),
                Relation::SignedLess => self.and(a, not_b),
            };
        }
        let pairs = self.arm_count(a) * self.arm_count(b);
        if (2..=MOST_COMPARISONS).contains(&pairs)
            && self.has_constant_arm(a)
            && self.has_constant_arm(b)
        {
            return self.map_pairs(a, b, |terms, a, b| terms.compare(relation, a, b));
        }
        let (a, b) = if relation == Relation::Equal { (a.min(b), a.max(b)) } else { (a, b) };
        self.boolean(Node::Compare(relation, a, b))
    }

    fn decide(&self, relation: Relation, a: Term, b: Term) -> Option<bool> {
        let ((x, c), (y, d)) = (self.split_sum(a), self.split_sum(b));
        if x == y && (x.is_none() || relation == Relation::Equal || c == d) {
            return Some(relation.holds(c, d, self.bits(a)));
        }
        let (a, b) = (self.bounds(a), self.bounds(b));
        match relation {
            Relation::Equal => (a.high < b.low || b.high < a.low).then_some(false),
            Relation::UnsignedLess if (b.low, b.high) == (0, 0) => Some(false),
            Relation::UnsignedLess if a.low < 0 || b.low < 0 => None,
            _ if a.high < b.low => Some(true),
            _ => (a.low >= b.high).then_some(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_within_many_others_is_abstract() {
        let mut terms = Terms::default();
        let (mut hash, factor) = (terms.variable(32), terms.constant(32, 33));
        let are_products = Vec::from_iter((0..=DEEPEST_PRODUCT).map(|_| {
            hash = terms.arith(Arith::Mul, hash, factor);
            matches!(terms.node(hash), Node::Arith(Arith::Mul, ..))
        }));
        assert_eq!(are_products, [true, true, true, true, true, true, false]);
    }
}
