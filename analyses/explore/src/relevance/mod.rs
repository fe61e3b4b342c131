//! The part of a program that its events depend on: the thesis's synchronization-preserving slice (3.3.2).
//!
//! ```c
//! for (int round = 0; round < rounds; round++) {    // decides how many events there are
//!     for (int i = from; i < to; i++) sum += a[i];  // left out
//!     if (sum < 0) abort();                         // left out, since it only ends a schedule early (3.4.1.1)
//!     pthread_barrier_wait(&barrier);
//! }
//! ```
//!
//! The thesis slices each trace after it has run. This slice is static, and what is not in it is never
//! run. So a computation costs nothing, however long it is, and need not be one that the executor knows.

mod effects;
mod marks;
mod places;

use canary_ir::{BlockId, Op, Operand, SymbolId, Table, Terminator};
use canary_pointers::pointers::Pointers;
use canary_pointers::shape::{Loop, LoopId};
pub use effects::{Effects, redirects, waits_unseen};
pub use marks::is_pure;
pub use places::{COUNT_BYTES, Footprints, Places, length_of};
use roaring::RoaringBitmap;

use self::effects::AllEffects;
use self::marks::{Marker, Marks};
use crate::fault::Site;

/// Added to the distance of a block that leads only to the end of the process.
const DOOMED: u32 = 1 << 30;

pub struct LoopFacts {
    pub effects: Effects,
    /// The blocks from which it can be left, or an event reached, without going round again.
    pub ways_out: RoaringBitmap,
    /// Whether it may write what events depend on.
    pub writes_slice: bool,
    /// If it only works out values: the operands from before it that it uses, and the memory that it reads.
    pub inputs: Option<(Vec<Operand>, Places)>,
}

#[derive(Default)]
struct Layout {
    /// How many blocks lie between each block and the next that has something to run.
    distance: Table<BlockId, u32>,
    /// The calls, and the blocks after whose branch, something slow is left out.
    slow_calls: RoaringBitmap,
    slow_branches: RoaringBitmap,
    loops: Table<LoopId, LoopFacts>,
}

pub struct Relevance<'p> {
    pub footprints: Footprints<'p>,
    effects: AllEffects,
    marks: Table<SymbolId, Marks>,
    layouts: Table<SymbolId, Layout>,
}

impl<'p> Relevance<'p> {
    pub fn new(pointers: &'p Pointers<'p>) -> Self {
        let (code, footprints) = (&pointers.code, Footprints::new(pointers));
        let (effects, mut marker) = (AllEffects::new(&footprints), Marker::new(&footprints));
        let mut layouts: Table<SymbolId, Layout> =
            code.program.symbols.ids().map(|_| Layout::default()).collect();
        for (function, _) in code.bodies() {
            layouts[function] = Layout::new(&footprints, &effects, function, &marker);
            marker.add_guards(function);
        }
        let marks = marker.marks;
        Self { footprints, effects, marks, layouts }
    }

    pub fn is_run(&self, (function, value): Site) -> bool {
        self.marks[function].run.contains(value.0)
    }

    /// Whether it is an atomic access of which only the order matters.
    pub fn is_bare(&self, (function, value): Site) -> bool {
        self.marks[function].bare.contains(value.0)
    }

    pub fn is_needed(&self, (function, value): Site) -> bool {
        self.marks[function].needed.contains(value.0)
    }

    pub fn is_decided(&self, function: SymbolId, block: BlockId) -> bool {
        self.marks[function].branches.contains(block.0)
    }

    /// Where a branch that is left out goes. Every way leads to the same next instruction of the slice.
    pub fn shortest_way(&self, function: SymbolId, terminator: &Terminator) -> Option<BlockId> {
        terminator.successors().min_by_key(|&next| self.layouts[function].distance[next])
    }

    pub fn is_slow_call(&self, (function, value): Site) -> bool {
        self.layouts[function].slow_calls.contains(value.0)
    }

    pub fn is_slow_branch(&self, function: SymbolId, block: BlockId) -> bool {
        self.layouts[function].slow_branches.contains(block.0)
    }

    pub fn of_function(&self, function: SymbolId) -> &Effects {
        self.effects.of_function(function)
    }

    pub fn of_loop(&self, function: SymbolId, id: LoopId) -> &LoopFacts {
        &self.layouts[function].loops[id]
    }
}

impl Layout {
    fn new(
        footprints: &Footprints<'_>,
        effects: &AllEffects,
        function: SymbolId,
        marker: &Marker<'_, '_>,
    ) -> Self {
        let (code, marks) = (&footprints.pointers.code, &marker.marks[function]);
        let (body, shape) = (code.function(function), code.shape(function));
        let is_kept = |id: BlockId| {
            marks.branches.contains(id.0)
                || body.blocks[id].values().any(|value| marks.run.contains(value.0))
        };
        let first = |(id, block): (BlockId, &canary_ir::Block)| match block.terminator {
            _ if is_kept(id) => 0,
            Terminator::Return(_) | Terminator::Resume => 0,
            Terminator::Unreachable => DOOMED,
            _ => u32::MAX,
        };
        let mut distance: Table<BlockId, u32> = body.blocks.iter().map(first).collect();
        let facts = |own: &Loop| {
            let has_events = |block| effects.of_block(footprints, function, block).has_events;
            let all = effects.of_loop(footprints, function, own);
            let writes_slice = all.writes.overlaps(&marker.read);
            let inputs = if !writes_slice && !all.has_events {
                inputs(footprints, function, own, marks)
            } else {
                None
            };
            LoopFacts {
                effects: all,
                ways_out: ways_out(body, own, has_events),
                writes_slice,
                inputs,
            }
        };
        let loops: Table<LoopId, _> = shape.loops.values().iter().map(facts).collect();
        let is_slow = |&value: &u32| {
            effects.of_instruction(footprints, (function, canary_ir::ValueId(value))).is_slow
        };
        let slow_calls = RoaringBitmap::from_iter((0..body.insts.len() as u32).filter(is_slow));
        let computes = |id: BlockId| {
            shape.innermost[id].is_some_and(|own| !loops[own].effects.has_events)
                || body.blocks[id].values().any(|value| slow_calls.contains(value.0))
        };
        let (mut slow_branches, mut has_changed) = (RoaringBitmap::new(), true);
        while std::mem::take(&mut has_changed) {
            for (id, block) in body.blocks.iter().rev() {
                for next in block
                    .terminator
                    .successors()
                    .filter(|&next| block.terminator.landing() != Some(next))
                {
                    if distance[next].saturating_add(1) < distance[id] {
                        (distance[id], has_changed) = (distance[next] + 1, true);
                    }
                    if !is_kept(next)
                        && !shape.is_doomed[next]
                        && (computes(next) || slow_branches.contains(next.0))
                    {
                        has_changed |= slow_branches.insert(id.0);
                    }
                }
            }
        }
        Self { distance, slow_calls, slow_branches, loops }
    }
}

fn ways_out(
    body: &canary_ir::Function,
    own: &Loop,
    has_events: impl Fn(BlockId) -> bool,
) -> RoaringBitmap {
    let mut ways = RoaringBitmap::from_iter(
        own.blocks.iter().filter(|&&block| has_events(block)).map(|block| block.0),
    );
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for &block in own.blocks.iter().rev() {
            let leads_out = |next: BlockId| {
                !own.contains(next) || (next != own.header && ways.contains(next.0))
            };
            if body.blocks[block].terminator.successors().any(leads_out) {
                has_grown |= ways.insert(block.0);
            }
        }
    }
    ways
}

/// There are none if the slice has a call in the loop that may give anything.
fn inputs(
    footprints: &Footprints<'_>,
    function: SymbolId,
    own: &Loop,
    marks: &Marks,
) -> Option<(Vec<Operand>, Places)> {
    let code = &footprints.pointers.code;
    let (body, mut operands, mut read) = (code.function(function), Vec::new(), Places::default());
    for &block in &own.blocks {
        if marks.branches.contains(block.0) {
            operands.extend(body.blocks[block].terminator.condition());
        }
        for inst in body.blocks[block]
            .values()
            .filter(|value| marks.run.contains(value.0))
            .map(|value| &body.insts[value])
        {
            match inst.op {
                Op::Load { address, .. } => {
                    _ = read.add(&footprints.of(function, address, inst.ty.bytes()))
                }
                Op::Opaque(ref opaque) => operands.extend(&opaque.operands),
                Op::Call { callee: Operand::Symbol(callee, _), ref arguments }
                    if is_pure(code, callee, arguments) => {}
                Op::Call { .. } | Op::Unknown | Op::Alloca { .. } => return None,
                _ => {}
            }
            inst.op.for_each_operand(|operand| operands.push(operand));
        }
    }
    operands
        .retain(|operand| operand.value().is_some_and(|value| !own.contains(body.block_of(value))));
    Some((operands, read))
}
