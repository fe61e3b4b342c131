//! Finds reference counts: the cells that some instruction counts down.

use canary_ir::{BinaryOp, Function, Op, Operand, Type};
use roaring::RoaringBitmap;

use crate::pointers::Pointers;

pub fn counted_down(pointers: &Pointers<'_>) -> RoaringBitmap {
    let sites = pointers.to.instances.ids().flat_map(|instance| pointers.sites(instance));
    let cells = sites.filter_map(|site| {
        let body = pointers.body(site.instance);
        let inst = &body.insts[site.value];
        Some(pointers.to.of(site.instance, lowered(body, &inst.op, inst.ty)?))
    });
    cells.flatten().map(|cell| cell.0).collect()
}

/// The address whose number the instruction lowers.
fn lowered(body: &Function, op: &Op, ty: Type) -> Option<Operand> {
    let lowers = |op, by, ty: Type| {
        op == BinaryOp::Sub
            || (op == BinaryOp::Add && by == Operand::Int(u64::MAX >> (64 - ty.bits())))
    };
    match *op {
        Op::Update { address, op: Some(op), value } => lowers(op, value, ty).then_some(address),
        Op::Store { address, value, ty, .. } => match *body.definition(value)? {
            Op::Binary { op, left, right }
                if matches!(body.definition(left), Some(Op::Load { .. })) =>
            {
                lowers(op, right, ty).then_some(address)
            }
            _ => None,
        },
        _ => None,
    }
}
