//! Property-directed scheduling: the points at which a switch of threads can matter to a fault.

use std::collections::{BTreeMap, BTreeSet};

use canary_ir::{Function, Op, Operand, SymbolId, ValueId};
use canary_models::Routine;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::fault::Site;
use crate::image::{Image, Point};
use crate::machine::Conflict;

pub type Partition = BTreeSet<Point>;

pub struct Relevance<'r, 'p> {
    pub image: &'r Image<'p>,
    pub targets: &'r [SymbolId],
}

impl Relevance<'_, '_> {
    /// The points of the conflicts that matter, with their critical sections, for each shared object.
    pub fn by_object(&self, conflicts: &FxHashSet<Conflict>) -> Vec<Partition> {
        let (mut slices, mut objects) = (FxHashMap::default(), BTreeMap::<_, Partition>::new());
        let mut matters = |(function, value): Site| {
            let body = self.image.code.function(function);
            match body.op(value) {
                Op::Load { .. } | Op::Update { .. } | Op::CompareExchange { .. } => {
                    slices.entry(function).or_insert_with(|| self.slice(body)).contains(&value)
                }
                Op::Store { .. } | Op::Fill { .. } => false,
                _ => true,
            }
        };
        for conflict in conflicts {
            if conflict.ends.iter().any(|end| matters(end.0)) {
                let points = conflict.ends.iter().flat_map(|&(site, section)| {
                    section.into_iter().chain([self.image.point(site)])
                });
                objects.entry(conflict.object).or_default().extend(points);
            }
        }
        objects.into_values().collect()
    }

    /// The values that an address, a branch, or an argument of an effect or of a target depends on.
    /// What is stored counts too, unless it is stored where it came from, as a count is.
    fn slice(&self, body: &Function) -> FxHashSet<ValueId> {
        let mut pending = Vec::from_iter(
            body.blocks.values().iter().flat_map(|block| block.terminator.operands()).copied(),
        );
        for inst in body.insts.values() {
            match inst.op {
                Op::Store { address, value, .. } if is_increment(body, address, value) => {
                    pending.push(address)
                }
                Op::Call { callee: Operand::Symbol(callee, _), ref arguments }
                    if !self.is_target(callee) =>
                {
                    pending.extend(
                        arguments
                            .iter()
                            .filter(|given| given.1 == canary_ir::Type::Pointer)
                            .map(|given| given.0),
                    );
                }
                Op::Binary { .. }
                | Op::Compare { .. }
                | Op::Cast { .. }
                | Op::Select { .. }
                | Op::Phi(_) => {}
                ref op => op.for_each_operand(|operand| pending.push(operand)),
            }
        }
        let mut slice = FxHashSet::default();
        while let Some(operand) = pending.pop() {
            if let Some(value) = operand.value().filter(|&value| slice.insert(value)) {
                body.op(value).for_each_operand(|operand| pending.push(operand));
            }
        }
        slice
    }

    fn is_target(&self, callee: SymbolId) -> bool {
        let routine = self.image.code.run(callee).and_then(|run| run.computes);
        self.targets.contains(&callee)
            || self.image.code.body(callee).is_some()
            || self.image.code.effect(callee).is_some()
            || matches!(routine, Some(Routine::Fail | Routine::Assume))
    }
}

fn is_increment(body: &Function, address: Operand, value: Operand) -> bool {
    let place = |address: Operand| match body.definition(address) {
        Some(Op::Offset(offset)) if offset.indices.is_empty() => Err((offset.view, offset.bytes)),
        _ => Ok(address),
    };
    let Some(&Op::Binary { left, right: Operand::Int(_), .. }) = body.definition(value) else {
        return false;
    };
    matches!(body.definition(left), Some(&Op::Load { address: from, .. }) if place(from) == place(address))
}

/// Joins the partitions that share a point. The smallest comes first.
pub fn merge_common(partitions: Vec<Partition>) -> Vec<Partition> {
    let mut merged = Vec::<Partition>::new();
    for mut partition in partitions {
        let meeting = Vec::from_iter(merged.extract_if(.., |other| !other.is_disjoint(&partition)));
        partition.extend(meeting.into_iter().flatten());
        merged.push(partition);
    }
    merged.sort_by_key(BTreeSet::len);
    merged
}
