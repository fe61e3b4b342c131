//! Numbers for functions and instructions that an edit elsewhere leaves as they are.
//!
//! The index of an instruction shifts with each line that is added above it. Its *label* is a hash of what it
//! does and of what its operands are, and of how many just like it come before it in its function. So a plan
//! that names labels means the same before and after most edits.

use std::hash::{BuildHasher, Hash};
use std::mem::discriminant;

use canary_ir::{Function, Id, Op, Operand, Program, SymbolId, Table};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::point::Point;

/// Gives each signature a label that no other has.
#[derive(Default)]
struct Numbering {
    counts: FxHashMap<u64, u32>,
    taken: FxHashSet<u32>,
}

fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

impl Numbering {
    fn next(&mut self, signature: u64) -> u32 {
        let (count, start) = (
            self.counts.entry(signature).or_default(),
            Point::default().then((signature >> 32) as u32),
        );
        loop {
            *count += 1;
            let label = hash(start.then(signature as u32).then(*count)) as u32;
            if self.taken.insert(label) {
                return label;
            }
        }
    }
}

pub fn of_symbols(program: &Program) -> Table<SymbolId, u32> {
    let mut numbering = Numbering::default();
    program.symbols.ids().map(|symbol| numbering.next(hash(program.name(symbol)))).collect()
}

/// One for each instruction, and one for the end of the function.
pub fn of_instructions(program: &Program, body: &Function) -> Box<[u32]> {
    let mut signatures = Vec::<u64>::with_capacity(body.insts.len() + 1);
    for inst in body.insts.values() {
        let of = |operand: Operand| match operand {
            Operand::Value(value) => signatures.get(value.index()).copied().unwrap_or(0),
            // The compiler numbers literals, and those are no variables of the source.
            Operand::Symbol(symbol, _)
                if program.global(symbol).is_some_and(|global| global.location.is_none()) =>
            {
                1
            }
            Operand::Symbol(symbol, offset) => hash((program.name(symbol), offset)),
            Operand::Int(number) => hash(number),
            Operand::Undefined => 2,
        };
        let mut signature = hash(discriminant(&inst.op));
        match inst.op {
            Op::Param(position) => signature = hash((signature, position)),
            // An argument may be `__LINE__`.
            Op::Call { callee: operand, .. } | Op::Store { address: operand, .. } => {
                signature = hash((signature, of(operand)))
            }
            Op::Offset(ref offset) => signature = hash((signature, of(offset.base), offset.bytes)),
            Op::Phi(_) => {}
            ref op => op.for_each_operand(|operand| signature = hash((signature, of(operand)))),
        }
        signatures.push(signature);
    }
    let mut numbering = Numbering::default();
    signatures.into_iter().chain([0]).map(|signature| numbering.next(signature)).collect()
}

#[cfg(test)]
mod tests {
    use canary_ir::{Inst, Order, Type, ValueId};

    use super::*;

    #[test]
    fn an_added_instruction_changes_no_other_label_and_twins_have_their_own() {
        let load = |address| Op::Load { address, order: Order::Plain };
        let labels = |ops: Vec<Op>| {
            let insts =
                ops.into_iter().map(|op| Inst { op, ty: Type::Pointer, location: None }).collect();
            of_instructions(&Program::default(), &Function { insts, ..Function::default() })
        };
        let [first, second, third] = [0, 1, 2].map(|value| load(Operand::Value(ValueId(value))));
        let before = labels(vec![Op::Param(0), first.clone(), second, first.clone()]);
        let after = labels(vec![Op::Param(0), load(Operand::Int(8)), first.clone(), third, first]);
        assert_eq!(before[1..], after[2..]);
        assert_ne!(before[1], before[3]);
    }
}
