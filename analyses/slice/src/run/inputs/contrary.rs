//! The variables that refinement tests, to learn whether what a stub has written matters to a fault.

use canary_ir::CompareOp;

use super::{Inputs, Operator, Value, VariableId};

/// Which branches on a variable go against the guide, to test whether its value matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Contrary {
    Never,
    /// For a pointer, which tells another thread something by being null or equal to another. One that is
    /// compared by size is a position in a buffer.
    AtEquality,
    Always,
}

impl Inputs {
    pub fn make_contrary(&mut self, id: VariableId, contrary: Contrary) {
        self.variable_mut(id).contrary = contrary;
    }

    /// Whether the value would differ if the pointers that are being tested led to other objects. The
    /// distance between two of them would not, and one that a branch has found equal to another cannot.
    pub fn is_under_test(&mut self, value: Value) -> bool {
        let mut tested = self.variables_of(value);
        tested.retain(|id| self.variable(*id).contrary == Contrary::AtEquality);
        let [(elsewhere, is_possible), (now, _)] = [0; 2].map(|_| {
            tested.iter().for_each(|&id| self.variable_mut(id).value ^= 1 << 62);
            (self.current(value), tested.iter().all(|&id| self.keeps_equalities(id)))
        });
        is_possible && elsewhere != now
    }

    fn keeps_equalities(&self, id: VariableId) -> bool {
        let equalities =
            self.variable(id).conditions.iter().filter(|each| self.is_equality(each.0));
        equalities.into_iter().all(|&(node, wanted)| (self.evaluate(node) != 0) == wanted)
    }

    /// Whether the condition asks if two words are equal.
    pub(super) fn is_equality(&self, node: u32) -> bool {
        let is_word = |node: u32| self.nodes[node as usize].bits == 64;
        match self.nodes[node as usize].kind {
            Operator::Compare(op, a, _) if is_word(a) => {
                matches!(op, CompareOp::Eq | CompareOp::Ne)
            }
            Operator::Compare(_, a, b) | Operator::Binary(_, a, b) => {
                self.is_equality(a) || self.is_equality(b)
            }
            Operator::Resize(a, _) | Operator::Select(a, ..) => self.is_equality(a),
            Operator::Variable(_) | Operator::Constant(_) => false,
        }
    }

    /// Whether the plan wants branches on the value to go the other way, and if so whether this is the first.
    pub fn contrary(&self, value: Value) -> Option<bool> {
        let variables = self.variables_of(value).into_iter().map(|id| self.variable(id));
        variables
            .filter(|variable| match variable.contrary {
                Contrary::Never => false,
                Contrary::AtEquality => self.is_equality(value.expression),
                Contrary::Always => true,
            })
            .map(|variable| variable.first_branch.is_none())
            .max()
    }
}

#[cfg(test)]
mod tests {
    use canary_ir::BinaryOp;

    use super::*;
    use crate::run::inputs::Input;

    #[test]
    fn a_tested_pointer_matters_to_an_address_and_a_null_check_but_not_to_a_distance() {
        let mut inputs = Inputs::default();
        let [start, end] = [0x1000, 0x1040].map(|first| {
            let (id, pointer) =
                (inputs.next_variable(), inputs.fresh(64, Input { first, ..Input::default() }));
            inputs.make_contrary(id, Contrary::AtEquality);
            pointer
        });
        let distance = inputs.binary(BinaryOp::Sub, end, start, 64);
        assert_eq!([start, distance].map(|value| inputs.is_under_test(value)), [true, false]);
        let tests = [(CompareOp::Eq, 0.into()), (CompareOp::ULt, end)]
            .map(|(op, other)| inputs.compare(op, start, other, 64));
        assert_eq!(tests.map(|test| inputs.contrary(test)), [Some(true), None]);
    }
}
