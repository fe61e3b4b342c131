//! Tells the guards of a join that only keep track of whether there is a thread to join.
//!
//! Left alone, a solver skips `if (pool->started) join(pool->thread)` and runs a join loop zero
//! times. A guard that reads only constants and the owner's own records is presumed to be right.

use canary_ir::{BlockId, CompareOp, Op, Operand, Type};
use roaring::RoaringBitmap;
use rustc_hash::FxHashSet;

use crate::summaries::Summaries;
use canary_pointers::pointers::Pointers;
use canary_pointers::points_to::{
    AbstractThreadId, CellId, CloneId, ObjectId, Origin, Site, Target,
};

/// How many pointers may lie between an owner and the handle.
const FARTHEST_OWNER: usize = 5;
/// A function that only works out a guard is no heavier.
const HEAVIEST_GETTER: u32 = 60;
const WIDEST_SWITCH: usize = 5;

pub struct Bookkeeping<'a> {
    pointers: &'a Pointers<'a>,
    summaries: &'a Summaries,
    /// What the threads write themselves. Those that spawn others also keep such records.
    written: Option<&'a RoaringBitmap>,
    /// The objects that lead to the threads' handles or arguments.
    owners: RoaringBitmap,
}

/// The objects that can be reached only through the threads' argument. They may point back at it,
/// and still say nothing about whether it has a thread.
fn parts_of(pointers: &Pointers<'_>, abstract_thread: AbstractThreadId) -> RoaringBitmap {
    let (to, main) = (&pointers.to, pointers.to.abstract_threads[AbstractThreadId(0)].entry);
    let reach = |starts: Vec<CellId>, avoided: &RoaringBitmap| {
        let mut pending = Vec::from_iter(starts.into_iter().map(|cell| to.object_of(cell)));
        let mut reached = RoaringBitmap::new();
        while let Some(object) = pending.pop() {
            if !avoided.contains(object.0) && reached.insert(object.0) {
                pending.extend(pointers.held_by(object));
            }
        }
        reached
    };
    let argument: Vec<CellId> = to.abstract_threads[abstract_thread]
        .spawn
        .iter()
        .flat_map(|spawn| to.of(spawn.site.clone, spawn.argument))
        .copied()
        .collect();
    let globals = to
        .cells
        .ids()
        .filter(|&cell| matches!(to.objects[to.object_of(cell)].origin, Origin::Symbol(_)));
    let locals =
        pointers.sites(main).flat_map(|site| to.of(main, Operand::Value(site.value))).copied();
    let outside = reach(
        globals.chain(locals).collect(),
        &argument.iter().map(|&cell| to.object_of(cell).0).collect(),
    );
    reach(argument, &outside)
}

impl<'a> Bookkeeping<'a> {
    pub fn new(
        pointers: &'a Pointers<'a>,
        summaries: &'a Summaries,
        abstract_thread: AbstractThreadId,
    ) -> Self {
        let to = &pointers.to;
        let spawn = to.abstract_threads[abstract_thread].spawn.iter();
        let direct = spawn.flat_map(|spawn| {
            [spawn.handle, spawn.argument].map(|operand| to.of(spawn.site.clone, operand))
        });
        let mut owners: RoaringBitmap =
            direct.flatten().map(|&cell| to.object_of(cell).0).collect();
        let parts = parts_of(pointers, abstract_thread) - &owners;
        for _ in 0..FARTHEST_OWNER {
            let leads = |&object: &ObjectId| {
                pointers.held_by(object).iter().any(|held| owners.contains(held.0))
            };
            let holders: RoaringBitmap = to
                .objects
                .ids()
                .filter(leads)
                .map(|object| to.object_of(to.objects[object].cells[0]).0)
                .collect();
            owners |= holders - &parts;
        }
        let own = summaries.of(to.abstract_threads[abstract_thread].entry);
        Self {
            pointers,
            summaries,
            written: own.spawns.is_empty().then_some(&summaries.written_by[abstract_thread]),
            owners,
        }
    }

    /// Whether the branch that ends `block` is bookkeeping for a join in `joining`.
    pub fn decides(&self, clone: CloneId, block: BlockId, joining: BlockId) -> bool {
        let (terminator, shape) =
            (&self.pointers.body(clone).blocks[block].terminator, self.pointers.shape(clone));
        // However a loop of joins finds its threads, its end means that there are no more.
        let ends_loop = shape.innermost[block].map(|id| &shape.loops[id]).is_some_and(|around| {
            around.contains(joining)
                && terminator.successors().any(|to| !around.contains(to))
                && shape.dominates(block, joining)
        });
        // A wide switch dispatches work, of which the join is one kind.
        let dispatches = terminator.successors().count() > WIDEST_SWITCH;
        !dispatches
            && (ends_loop
                || terminator
                    .condition()
                    .is_some_and(|on| self.is_record(clone, on, &mut FxHashSet::default())))
    }

    fn is_record(&self, clone: CloneId, operand: Operand, seen: &mut FxHashSet<Operand>) -> bool {
        let Some(value) = operand.value() else { return true };
        if !seen.insert(operand) {
            return true;
        }
        let (site, to) = (Site { clone, value }, &self.pointers.to);
        match *self.pointers.op(site) {
            Op::Compare {
                op: CompareOp::Eq | CompareOp::Ne,
                left,
                right: Operand::Int(0),
                ty: Type::Pointer,
            } => {
                let owns = |&cell: &CellId| {
                    self.owners.contains(to.object_of(cell).0) || self.pointers.is_function(cell)
                };
                to.of(clone, left).iter().any(owns)
            }
            Op::Compare { ty: Type::Pointer, .. } => true,
            Op::Load { address, .. } => !to
                .of(clone, address)
                .iter()
                .any(|cell| self.written.is_some_and(|written| written.contains(cell.0))),
            // A count, and not a flag such as `wait`.
            Op::Param(_) => self.pointers.body(clone).insts[value].ty.bits() == 64,
            Op::Call { .. } => to.targets(site).iter().all(|&target| match target {
                Target::Body(callee) => {
                    self.summaries.of(callee).weight <= HEAVIEST_GETTER
                        && self.summaries.of(callee).writes.is_empty()
                }
                Target::Library(symbol) => self
                    .pointers
                    .code
                    .model(symbol)
                    .is_some_and(|model| model.reads.is_empty() && model.writes.is_empty()),
            }),
            Op::Update { .. }
            | Op::CompareExchange { .. }
            | Op::Result { .. }
            | Op::Opaque(_)
            | Op::Unknown => false,
            ref op => {
                let mut all = true;
                op.for_each_operand(|operand| all = all && self.is_record(clone, operand, seen));
                all
            }
        }
    }
}
