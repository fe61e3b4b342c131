//! Which registers a function may still read. Two states that differ only in the others are one.

use canary_ir::{BlockId, Function, Op, Operand, Table, ValueId};
use roaring::RoaringBitmap;

pub struct Liveness {
    /// At the end of each block.
    after: Table<BlockId, RoaringBitmap>,
    used: RoaringBitmap,
}

fn reads(op: &Op, mut visit: impl FnMut(u32)) {
    let mut visit = |operand: Operand| operand.value().into_iter().for_each(|value| visit(value.0));
    match op {
        Op::Opaque(opaque) => opaque.operands.iter().copied().for_each(visit),
        Op::Phi(_) => {}
        _ => op.for_each_operand(&mut visit),
    }
}

impl Liveness {
    pub fn new(function: &Function) -> Self {
        let mut after: Table<BlockId, RoaringBitmap> =
            function.blocks.ids().map(|_| RoaringBitmap::new()).collect();
        let mut used = RoaringBitmap::new();
        for (id, block) in function.blocks.iter() {
            after[id]
                .extend(block.terminator.operands().iter().filter_map(|at| Some(at.value()?.0)));
            for value in block.values() {
                reads(function.op(value), |read| _ = used.insert(read));
                let Op::Phi(incoming) = function.op(value) else { continue };
                for &(from, operand) in incoming {
                    after[from].extend(operand.value().map(|value| value.0));
                }
            }
        }
        after.values().iter().for_each(|values| used |= values);
        let (mut found, mut changed) = (Self { after, used }, true);
        let mut before: Table<BlockId, RoaringBitmap> =
            function.blocks.ids().map(|_| RoaringBitmap::new()).collect();
        while std::mem::take(&mut changed) {
            for (id, block) in function.blocks.iter().rev() {
                block.terminator.successors().for_each(|next| found.after[id] |= &before[next]);
                let live = found.at(function, id, block.start);
                changed |= live != before[id];
                before[id] = live;
            }
        }
        found
    }

    /// Just before the instruction `next` of the block.
    pub fn at(&self, function: &Function, block: BlockId, next: u32) -> RoaringBitmap {
        let mut live = self.after[block].clone();
        for value in (next..function.blocks[block].end).rev() {
            live.remove(value);
            reads(function.op(ValueId(value)), |read| _ = live.insert(read));
        }
        live
    }

    pub fn is_used(&self, value: ValueId) -> bool {
        self.used.contains(value.0)
    }
}
