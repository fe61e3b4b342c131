//! Chooses the values of inputs as a run goes.
//!
//! A branch on an input adds a condition. To take the
//! other side, the run looks for another value of one variable that keeps all earlier conditions:
//!
//! ```c
//! int n = atoi(text);         // n is 0 for now
//! if (n < 1) return -1;       // to go on, n becomes 1
//! if (n > 1) start_pool(n);   // to enter, n becomes 2, which is still not below 1
//! ```
//!
//! So the current values always satisfy every branch that was taken, and no solver is called. The
//! search inverts the condition and tries a few neighbours, and can miss a side that is feasible.

use canary_ir::BinaryOp;
use canary_solve::sign_extend;
use smallvec::SmallVec;

use super::{Inputs, Operator, Trust, Value, Variable, VariableId, truncated};
use crate::run::point::Point;

/// A variable with more conditions keeps its value.
const MOST_CONDITIONS: usize = 48;

/// How many values of one variable the inversion of a condition may give.
const MOST_TRIES: usize = 64;

type Tries = SmallVec<[u64; 32]>;

impl Inputs {
    /// Whether [`Self::require`] would succeed.
    pub fn allows(&mut self, condition: Value, wanted: bool) -> bool {
        (self.current(condition) != 0) == wanted || self.change_for(condition, wanted).is_some()
    }

    /// Makes the condition be as wanted from now on, or else says that it found no way to.
    pub fn require(&mut self, condition: Value, wanted: bool) -> bool {
        if (self.current(condition) != 0) != wanted {
            let Some((id, value)) = self.change_for(condition, wanted) else { return false };
            self.variable_mut(id).value = value;
        }
        for id in self.free_variables(condition) {
            let variable = self.variable_mut(id);
            variable.conditions.push((condition.expression, wanted));
            variable.is_pinned = variable.conditions.len() > MOST_CONDITIONS;
        }
        true
    }

    /// Notes where the variable was made, and gives it the value that the plan has for that point.
    pub fn note_birth(&mut self, id: VariableId, point: Point, preset: Option<u64>) {
        let variable = self.variable_mut(id);
        variable.birth = Some(point);
        let Some(preset) = preset else { return };
        let old = std::mem::replace(&mut variable.value, truncated(preset, variable.bits));
        match self.is_in_range(id) {
            true => self.variable_mut(id).input.trust = Trust::Firm,
            false => self.variable_mut(id).value = old,
        }
    }

    pub fn has_birth_at(&self, point: Point) -> bool {
        self.variables.iter().any(|variable| variable.birth == Some(point))
    }

    /// Where another run could start a variable at another value, so that the condition is as wanted.
    /// The earlier branches on it may then go other ways.
    pub fn preset_for(&mut self, condition: Value, wanted: bool) -> Option<(Point, u64)> {
        self.variables_of(condition).into_iter().find_map(|id| {
            let birth = self.variable(id).birth?;
            Some((birth, self.solve(condition, wanted, id, Self::is_in_range)?))
        })
    }

    /// A new value for one variable, under which the condition is as wanted and all earlier ones hold.
    fn change_for(&mut self, condition: Value, wanted: bool) -> Option<(VariableId, u64)> {
        let mut variables = self.free_variables(condition);
        variables.sort_by_key(|&id| self.variable(id).input.trust);
        let solved = |id| Some((id, self.solve(condition, wanted, id, Self::is_consistent)?));
        variables.into_iter().find_map(solved)
    }

    /// A value of the variable that makes the condition as wanted, and passes the test.
    fn solve(
        &mut self,
        condition: Value,
        wanted: bool,
        id: VariableId,
        test: fn(&Self, VariableId) -> bool,
    ) -> Option<u64> {
        let Variable { value: old, bits, .. } = *self.variable(id);
        let mut tries = Tries::new();
        self.invert(condition.expression, wanted.into(), id, &mut tries);
        tries.extend([0, 1, 2, 16, 4096, u64::MAX]);
        tries.iter_mut().for_each(|value| *value = truncated(*value, bits));
        let mut distinct = (0..tries.len()).filter(|&at| !tries[..at].contains(&tries[at]));
        let found = distinct.find_map(|at| {
            self.variable_mut(id).value = tries[at];
            ((self.current(condition) != 0) == wanted && test(self, id)).then_some(tries[at])
        });
        self.variable_mut(id).value = old;
        found
    }

    fn is_in_range(&self, id: VariableId) -> bool {
        let Variable { input, value, bits, .. } = *self.variable(id);
        input.range.is_none_or(|[low, high]| (low..=high).contains(&sign_extend(value, bits)))
    }

    fn is_consistent(&self, id: VariableId) -> bool {
        let holds = |&(node, wanted): &(u32, bool)| (self.evaluate(node) != 0) == wanted;
        // The latest conditions are the tightest, as those of a loop's counter are.
        self.is_in_range(id) && self.variable(id).conditions.iter().rev().all(holds)
    }

    fn mentions(&self, node: u32, id: VariableId) -> bool {
        let mut is_found = false;
        self.visit(node, &mut |each| is_found |= each == id);
        is_found
    }

    /// By how much the node grows when the variable grows by one. `None` unless it is a sum of multiples of that.
    fn slope(&self, node: u32, id: VariableId) -> Option<i64> {
        let Operator::Binary(op, a, b) = self.nodes[node as usize].kind else {
            return match self.nodes[node as usize].kind {
                _ if !self.mentions(node, id) => Some(0),
                Operator::Variable(_) => Some(1),
                Operator::Resize(a, _) => self.slope(a, id),
                _ => None,
            };
        };
        let value = |node: u32| sign_extend(self.evaluate(node), self.nodes[node as usize].bits);
        match (op, self.slope(a, id)?, self.slope(b, id)?) {
            (_, 0, 0) => Some(0),
            (BinaryOp::Add, left, right) => left.checked_add(right),
            (BinaryOp::Sub, left, right) => left.checked_sub(right),
            (BinaryOp::Mul, left, 0) => left.checked_mul(value(b)),
            (BinaryOp::Mul, 0, right) => right.checked_mul(value(a)),
            _ => None,
        }
    }

    /// For a node such as `n * 3 - n`, where neither operand can be inverted while the other stays as it is.
    fn solve_linear(&self, node: u32, target: u64, id: VariableId) -> Option<u64> {
        let missing = target.wrapping_sub(self.evaluate(node));
        let steps = sign_extend(missing, self.nodes[node as usize].bits)
            .checked_div(self.slope(node, id)?)?;
        Some(self.variable(id).value.wrapping_add_signed(steps))
    }

    /// Adds the values of the variable that are likely to make the node `target`.
    fn invert(&self, node: u32, target: u64, id: VariableId, tries: &mut Tries) {
        let sides = |a, b| {
            [(a, b, true), (b, a, false)].into_iter().filter(|side| self.mentions(side.0, id))
        };
        match self.nodes[node as usize].kind {
            _ if tries.len() >= MOST_TRIES => {}
            Operator::Variable(own) if own == id => tries.push(target),
            Operator::Variable(_) | Operator::Constant(_) => {}
            Operator::Resize(a, _) => {
                self.invert(a, target, id, tries);
                // The bits that are cut off may be another field of the same word.
                let (now, bits) = (self.evaluate(a), self.nodes[node as usize].bits);
                let others = now - truncated(now, bits);
                if others != 0 {
                    self.invert(a, others | truncated(target, bits), id, tries);
                }
            }
            Operator::Select(condition, then, otherwise) => {
                self.invert(then, target, id, tries);
                self.invert(otherwise, target, id, tries);
                self.invert(condition, (self.evaluate(condition) == 0).into(), id, tries);
            }
            Operator::Compare(_, a, b) => {
                for (own, other, _) in sides(a, b) {
                    let other = self.evaluate(other);
                    for near in [0, 1, -1, 2] {
                        self.invert(own, other.wrapping_add_signed(near), id, tries);
                    }
                }
            }
            Operator::Binary(op, a, b) => {
                if self.mentions(a, id) && self.mentions(b, id) {
                    tries.extend(self.solve_linear(node, target, id));
                }
                for (own, other, is_left) in sides(a, b) {
                    let (now, other) = (self.evaluate(own), self.evaluate(other));
                    for operand in operands_for(op, target, now, other, is_left) {
                        self.invert(own, operand, id, tries);
                    }
                }
            }
        }
    }
}

/// What an operand that is `now` should become, for `op` to give `target` beside the `other`.
fn operands_for(
    op: BinaryOp,
    target: u64,
    now: u64,
    other: u64,
    is_left: bool,
) -> SmallVec<[u64; 2]> {
    let only = match op {
        BinaryOp::Add => target.wrapping_sub(other),
        BinaryOp::Sub if is_left => target.wrapping_add(other),
        BinaryOp::Sub => other.wrapping_sub(target),
        BinaryOp::Xor => target ^ other,
        BinaryOp::And => return [now & !other | target & other, now | other].into(),
        BinaryOp::Mul if other != 0 => return [target / other, target.div_ceil(other)].into(),
        BinaryOp::UDiv | BinaryOp::SDiv if is_left => target.wrapping_mul(other),
        BinaryOp::Shl if is_left => target.unbounded_shr(other as u32),
        BinaryOp::Shl => u64::from(target.trailing_zeros().saturating_sub(other.trailing_zeros())),
        BinaryOp::LShr | BinaryOp::AShr if is_left => {
            let (shifted, below) =
                (target.unbounded_shl(other as u32), now & !u64::MAX.unbounded_shl(other as u32));
            return [shifted].into_iter().chain((below != 0).then_some(shifted | below)).collect();
        }
        _ => target,
    };
    SmallVec::from_slice(&[only])
}

#[cfg(test)]
mod tests {
    use canary_ir::CompareOp;

    use super::*;
    use crate::run::inputs::Input;

    #[test]
    fn a_later_branch_moves_a_variable_within_the_earlier_ones() {
        let mut inputs = Inputs::default();
        let n = inputs.fresh(32, Input::default());
        let [is_none, is_many, is_negative] = [(n, 1.into()), (1.into(), n), (n, 0.into())]
            .map(|(a, b)| inputs.compare(CompareOp::SLt, a, b, 32));
        assert!(inputs.require(is_none, false) && inputs.require(is_many, true));
        assert_eq!(inputs.current(n), 2);
        assert!(!inputs.require(is_negative, true));
    }

    #[test]
    fn a_variable_is_found_in_both_operands() {
        let mut inputs = Inputs::default();
        let n = inputs.fresh(32, Input::default());
        let triple = inputs.binary(BinaryOp::Mul, n, 3.into(), 32);
        let double = inputs.binary(BinaryOp::Sub, triple, n, 32);
        let [is_odd, is_even] =
            [101, 100].map(|sum| inputs.compare(CompareOp::Eq, double, sum.into(), 32));
        assert!(!inputs.allows(is_odd, true) && inputs.require(is_even, true));
        assert_eq!(inputs.current(n), 50);
    }

    #[test]
    fn flags_are_decided_one_at_a_time() {
        let mut inputs = Inputs::default();
        let flags = inputs.fresh(32, Input::default());
        for (mask, wanted) in [(4, true), (1, false), (0x30, true)] {
            let masked = inputs.binary(BinaryOp::And, flags, mask.into(), 32);
            let is_set = inputs.compare(CompareOp::Ne, masked, 0.into(), 32);
            assert!(inputs.require(is_set, wanted));
        }
        assert_eq!(inputs.current(flags), 0x34);
    }

    #[test]
    fn so_are_the_fields_of_one_word() {
        let mut inputs = Inputs::default();
        let word = inputs.fresh(64, Input::default());
        for (shift, wanted) in [(0, 3), (32, 5), (16, 12)] {
            let shifted = inputs.binary(BinaryOp::LShr, word, shift.into(), 64);
            let field = inputs.resize(shifted, 64, 16, false);
            let is_wanted = inputs.compare(CompareOp::Eq, field, wanted.into(), 16);
            assert!(inputs.require(is_wanted, true));
        }
        assert_eq!(inputs.current(word), 0x5_000c_0003);
    }

    #[test]
    fn a_pinned_variable_and_a_range_hold() {
        let mut inputs = Inputs::default();
        let count = inputs.fresh(32, Input { range: Some([0, 9]), ..Input::default() });
        let [is_ten, is_nine] = [10, 9].map(|n| inputs.compare(CompareOp::Eq, count, n.into(), 32));
        assert!(!inputs.allows(is_ten, true) && inputs.allows(is_nine, true));
        assert_eq!(inputs.pin(count), 0);
        assert!(!inputs.allows(is_nine, true));
    }

    #[test]
    fn every_branch_that_was_taken_still_holds_at_the_end() {
        const OPS: [BinaryOp; 6] = [
            BinaryOp::Add,
            BinaryOp::Sub,
            BinaryOp::Mul,
            BinaryOp::And,
            BinaryOp::LShr,
            BinaryOp::URem,
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut inputs = Inputs::default();
            let mut values = Vec::from_iter((0..3).map(|_| inputs.fresh(16, Input::default())));
            values.extend([1, 7, 100].map(Value::from));
            let mut taken = Vec::new();
            for _ in 0..30 {
                let [a, b, c] = [0; 3].map(|_| values[random.usize(..values.len())]);
                values.push(inputs.binary(OPS[random.usize(..OPS.len())], a, b, 16));
                let condition = inputs.compare(CompareOp::ULt, values[values.len() - 1], c, 16);
                let wanted = random.bool();
                taken.extend(inputs.require(condition, wanted).then_some((condition, wanted)));
            }
            assert!(
                taken.iter().all(|&(condition, wanted)| (inputs.current(condition) != 0) == wanted)
            );
        }
    }

    #[test]
    fn a_side_that_an_earlier_branch_has_closed_has_a_preset() {
        let (mut inputs, point) = (Inputs::default(), Point::default());
        let (id, level) = (inputs.next_variable(), inputs.fresh(32, Input::default()));
        inputs.note_birth(id, point, None);
        let [is_low, is_nine] =
            [CompareOp::SLt, CompareOp::Eq].map(|op| inputs.compare(op, level, 9.into(), 32));
        assert!(inputs.require(is_low, true) && !inputs.allows(is_nine, true));
        assert_eq!(inputs.preset_for(is_nine, true), Some((point, 9)));
    }
}
