//! Finds reference counts: the cells that are counted down to decide a branch.

use canary_ir::{BinaryOp, Op, Operand};
use roaring::RoaringBitmap;

use canary_pointers::pointers::Pointers;
use canary_pointers::points_to::{CellId, Site};

/// Adds the cells whose number the instruction lowers, itself or up to `depth` calls down.
pub fn add_lowered(pointers: &Pointers<'_>, site: Site, depth: u8, cells: &mut RoaringBitmap) {
    let body = pointers.body(site.instance);
    let inst = &body.insts[site.value];
    let lowers = |op, by| {
        op == BinaryOp::Sub
            || (op == BinaryOp::Add && by == Operand::Int(u64::MAX >> (64 - inst.ty.bits())))
    };
    let address = match inst.op {
        Op::Update { address, op: Some(op), value, .. } if lowers(op, value) => Some(address),
        Op::Binary { op, left, right: right @ Operand::Int(_) } if lowers(op, right) => {
            match body.definition(left) {
                Some(&Op::Load { address, .. }) => Some(address),
                _ => None,
            }
        }
        _ => None,
    };
    cells.extend(
        address
            .into_iter()
            .flat_map(|address| pointers.to.of(site.instance, address))
            .map(|cell| cell.0),
    );
    for callee in pointers.callees(site).filter(|_| depth > 0) {
        pointers.sites(callee).for_each(|inner| add_lowered(pointers, inner, depth - 1, cells));
    }
}

/// Stands for a cell that the points-to analysis has lost.
pub const UNKNOWN_CELL: u32 = u32::MAX;

/// Adds the cells that the instruction updates atomically, itself or up to `depth` calls down.
pub fn add_updated(pointers: &Pointers<'_>, site: Site, depth: u8, cells: &mut RoaringBitmap) {
    if let Op::Update { address, .. } | Op::CompareExchange { address, .. } = *pointers.op(site) {
        match pointers.to.of(site.instance, address) {
            [] | [CellId::ANYTHING, ..] => _ = cells.insert(UNKNOWN_CELL),
            known => cells.extend(known.iter().map(|cell| cell.0)),
        }
    }
    for callee in pointers.callees(site).filter(|_| depth > 0) {
        pointers.sites(callee).for_each(|inner| add_updated(pointers, inner, depth - 1, cells));
    }
}
