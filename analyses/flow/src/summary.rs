//! Where each pointer of a function goes, by its SSA alone.
//!
//! A *root* is a value that is not made from another: a parameter, a stack slot, a load or a result.
//! Offsets, casts, tags and all arms of a phi keep a pointer in its object, so they have its root.
//!
//! ```c
//! struct link *push(struct queue *queue, struct job *job) {
//!     job->state = QUEUED;        // `job` is dereferenced,
//!     queue->tail = &job->link;   // stored,
//!     return &job->link;          // and returned
//! }
//! ```
//!
//! A summary has no guards and no order. It does not know what a callee does with an argument.

use canary_ir::{BinaryOp, Function, Id, Op, Operand, Table, Terminator, ValueId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Dereferenced(ValueId),
    /// By that instruction, through that address.
    Stored(ValueId, Operand),
    /// To that call, at that position.
    Passed(ValueId, u32),
    /// As that leaf of the result.
    Returned(u32),
}

/// The roots that go anywhere, in order, each with its steps.
#[derive(Default)]
pub struct Summary(Vec<(ValueId, Vec<Step>)>);

/// What is done with one value directly.
#[derive(Default)]
struct Users {
    derived: Vec<ValueId>,
    steps: Vec<Step>,
}

impl Summary {
    pub fn new(body: &Function) -> Self {
        let users = users(body);
        let mut last_root = vec![None; body.insts.len()];
        let mut steps_of = |root: ValueId| {
            let (mut pending, mut steps) = (vec![root], Vec::new());
            while let Some(value) = pending.pop() {
                if last_root[value.index()].replace(root) != Some(root) {
                    steps.extend(&users[value].steps);
                    pending.extend(users[value].derived.iter().rev());
                }
            }
            steps
        };
        let roots =
            body.insts.iter().filter(|(_, inst)| inst.ty.can_hold_address() && is_root(&inst.op));
        Self(
            roots
                .map(|(root, _)| (root, steps_of(root)))
                .filter(|root| !root.1.is_empty())
                .collect(),
        )
    }

    pub fn roots(&self) -> &[(ValueId, Vec<Step>)] {
        &self.0
    }

    /// The index in [`Self::roots`].
    pub fn position(&self, root: ValueId) -> Option<usize> {
        self.0.binary_search_by_key(&root, |each| each.0).ok()
    }
}

fn is_root(op: &Op) -> bool {
    matches!(
        op,
        Op::Param(_)
            | Op::Alloca { .. }
            | Op::Load { .. }
            | Op::Update { .. }
            | Op::CompareExchange { .. }
            | Op::Call { .. }
            | Op::Result { .. }
    )
}

/// The operands that the instruction's value points into the same object as.
fn bases(op: &Op) -> Vec<Operand> {
    match *op {
        Op::Offset(ref offset) => vec![offset.base],
        Op::Cast { value, .. } => vec![value],
        Op::Binary { op: BinaryOp::Add | BinaryOp::And | BinaryOp::Or, left, .. } => vec![left],
        Op::Select { then, otherwise, .. } => vec![then, otherwise],
        Op::Phi(ref incoming) => incoming.iter().map(|edge| edge.1).collect(),
        _ => Vec::new(),
    }
}

fn steps(at: ValueId, op: &Op) -> Vec<(Operand, Step)> {
    let used = Step::Dereferenced(at);
    match *op {
        Op::Load { address, .. } | Op::Fill { to: address, .. } => vec![(address, used)],
        Op::Store { address, value, .. }
        | Op::Update { address, value, .. }
        | Op::CompareExchange { address, new: value, .. } => {
            vec![(address, used), (value, Step::Stored(at, address))]
        }
        Op::Copy { to, from, .. } => vec![(to, used), (from, used)],
        Op::Call { callee, ref arguments } => {
            let passed = arguments
                .iter()
                .zip(0..)
                .map(|(given, position)| (given.0, Step::Passed(at, position)));
            passed.chain([(callee, used)]).collect()
        }
        _ => Vec::new(),
    }
}

fn users(body: &Function) -> Table<ValueId, Users> {
    let mut users: Table<ValueId, Users> = body.insts.ids().map(|_| Users::default()).collect();
    let mut all_steps = Vec::new();
    for (value, inst) in body.insts.iter() {
        if inst.ty.can_hold_address() {
            bases(&inst.op)
                .into_iter()
                .filter_map(Operand::value)
                .for_each(|base| users[base].derived.push(value));
        }
        all_steps.extend(steps(value, &inst.op));
    }
    for block in body.blocks.values() {
        if let Terminator::Return(results) = &block.terminator {
            all_steps.extend(results.iter().copied().zip((0..).map(Step::Returned)));
        }
    }
    for (operand, step) in all_steps {
        operand.value().into_iter().for_each(|value| users[value].steps.push(step));
    }
    users
}

#[cfg(test)]
mod tests {
    use canary_ir::{Block, Inst, Order, Type};

    use super::*;

    #[test]
    fn each_arm_of_a_select_goes_where_the_select_does() {
        let value = |number| Operand::Value(ValueId(number));
        let ops = [
            Op::Param(0),
            Op::Param(1),
            Op::Param(2),
            Op::Select { condition: Operand::Undefined, then: value(0), otherwise: value(1) },
            Op::Store {
                address: value(2),
                value: value(3),
                ty: Type::Pointer,
                order: Order::Plain,
            },
            Op::Load { address: value(0), order: Order::Plain },
        ];
        let block = Block {
            start: 0,
            end: 6,
            terminator: Terminator::Return(vec![value(1)]),
            location: None,
        };
        let body = Function {
            insts: ops
                .into_iter()
                .map(|op| Inst { op, ty: Type::Pointer, location: None })
                .collect(),
            blocks: vec![block].into(),
            ..Function::default()
        };
        let stored = Step::Stored(ValueId(4), value(2));
        let expected = [
            (ValueId(0), vec![Step::Dereferenced(ValueId(5)), stored]),
            (ValueId(1), vec![Step::Returned(0), stored]),
            (ValueId(2), vec![Step::Dereferenced(ValueId(4))]),
        ];
        assert_eq!(Summary::new(&body).roots(), expected);
    }
}
