//! Rewrites the ids in a part of one program, for its place in the tables of another.

use crate::{Function, LayoutId, LocationId, Op, Operand, StringId, SymbolId};

/// The new id of each old one.
pub trait Numbers {
    /// An alias becomes its target, and so many bytes more.
    fn symbol(&self, old: SymbolId) -> (SymbolId, i64);
    fn layout(&self, old: LayoutId) -> LayoutId;
    fn location(&self, old: LocationId) -> LocationId;
    fn string(&self, old: StringId) -> StringId;

    fn renumber(&self, function: &mut Function) {
        let locate = |at: &mut Option<LocationId>| *at = at.map(|old| self.location(old));
        let redirect = |operand: &mut Operand| {
            if let Operand::Symbol(old, offset) = *operand {
                let (new, extra) = self.symbol(old);
                *operand = Operand::Symbol(new, offset.wrapping_add(extra));
            }
        };
        locate(&mut function.location);
        for inst in function.insts.values_mut() {
            locate(&mut inst.location);
            inst.op.for_each_operand_mut(redirect);
            match &mut inst.op {
                Op::Alloca { layout, .. } => *layout = self.layout(*layout),
                Op::Offset(offset) => offset.view = self.layout(offset.view),
                _ => {}
            }
        }
        for block in function.blocks.values_mut() {
            locate(&mut block.location);
            block.terminator.operands_mut().iter_mut().for_each(redirect);
        }
        for (_, name) in &mut function.names {
            *name = self.string(*name);
        }
    }
}
