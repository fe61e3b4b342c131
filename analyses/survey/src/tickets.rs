//! Counts of tasks under way: what hands a task out raises one, and the task lowers it when it is done.
//!
//! An object with such a count says how its owner is to wait. So the other waits on the way to its
//! end, of which a large destructor has many, are not for that task.

use std::collections::VecDeque;

use canary_ir::{
    BinaryOp, BlockId, CompareOp, Function, Op, Operand, Program, SymbolId, Table, Terminator,
    Type, ValueId,
};
use dashmap::DashMap;
use roaring::RoaringBitmap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use canary_pointers::pointers::Pointers;
use canary_pointers::points_to::{ObjectId, Site};
use canary_threads::Analysis;

/// The size of a struct, and an offset in it. Units that name its fields and units that do not have different layouts for it.
type Field = (u64, i64);

/// How many calls down a wait for the count is looked for, through calls of how many targets.
const DEEPEST: usize = 8;
const MOST_TARGETS: usize = 4;

/// The fields that are raised by a function that passes each function on.
pub struct Tickets {
    raised: FxHashMap<SymbolId, FxHashSet<Field>>,
    awaited: DashMap<(Site, Field), bool, FxBuildHasher>,
}

fn field_at(program: &Program, body: &Function, address: Operand) -> Option<Field> {
    let Op::Offset(offset) = body.definition(address)? else { return None };
    let view = &program.layouts[offset.view];
    view.is_struct().then_some((view.size, offset.folded))
}

/// The field that the instruction steps by one, its address, and whether that is upwards.
fn step(program: &Program, body: &Function, value: ValueId) -> Option<(Field, Operand, bool)> {
    let (address, op, by, bits) = match *body.op(value) {
        Op::Update { address, op: Some(op), value: Operand::Int(by), .. } => {
            (address, op, by, body.insts[value].ty.bits())
        }
        Op::Store { address, value, ty, .. } => match *body.definition(value)? {
            Op::Binary { op, left, right: Operand::Int(by) }
                if matches!(body.definition(left), Some(Op::Load { .. })) =>
            {
                (address, op, by, ty.bits())
            }
            _ => return None,
        },
        _ => return None,
    };
    let is_up = match (op, canary_solve::sign_extend(by, bits)) {
        (BinaryOp::Add, 1) => true,
        (BinaryOp::Add, -1) | (BinaryOp::Sub, 1) => false,
        _ => return None,
    };
    Some((field_at(program, body, address)?, address, is_up))
}

/// The blocks that a call with those arguments may run.
fn live_blocks(body: &Function, arguments: &[(Operand, Type)]) -> Vec<BlockId> {
    let constant = |mut operand: Operand| loop {
        match *body.definition(operand)? {
            Op::Cast { value, .. } => operand = value,
            Op::Param(position) => match arguments.get(position as usize)?.0 {
                Operand::Int(number) => return Some(number != 0),
                _ => return None,
            },
            _ => return None,
        }
    };
    let mut is_live: Table<BlockId, bool> = body.blocks.ids().map(|id| id.0 == 0).collect();
    for (id, block) in body.blocks.iter() {
        let dead = match block.terminator {
            Terminator::Branch { condition, then, otherwise } => {
                let holds = match body.definition(condition) {
                    Some(&Op::Compare {
                        op: op @ (CompareOp::Eq | CompareOp::Ne),
                        left,
                        right: Operand::Int(0),
                        ..
                    }) => constant(left).map(|is_set| is_set == (op == CompareOp::Ne)),
                    _ => constant(condition),
                };
                holds.map(|holds| if holds { otherwise } else { then })
            }
            _ => None,
        };
        if is_live[id] {
            block
                .terminator
                .successors()
                .filter(|&next| Some(next) != dead)
                .for_each(|next| is_live[next] = true);
        }
    }
    body.blocks.ids().filter(|&id| is_live[id]).collect()
}

/// Whether what runs before the instruction in its function has a loop that looks at the field, and does not count in it.
fn awaits(pointers: &Pointers<'_>, site: Site, field: Field) -> bool {
    let (mut pending, mut seen) = (VecDeque::from([(site, &[][..], 0)]), FxHashSet::default());
    while let Some((Site { instance, value: end }, arguments, depth)) = pending.pop_front() {
        let (body, shape) = (pointers.body(instance), pointers.shape(instance));
        let steps = || {
            body.insts.ids().any(|value| {
                step(pointers.code.program, body, value).is_some_and(|step| step.0 == field)
            })
        };
        for block in live_blocks(body, arguments) {
            // A predicate is called from the loop, and does not hold it.
            let is_repeated =
                || shape.innermost[block].is_some() || pointers.to.all_callees(instance).is_empty();
            for value in body.blocks[block].values().filter(|&value| value < end) {
                let call = Site { instance, value };
                match *body.op(value) {
                    Op::Load { address, .. }
                        if field_at(pointers.code.program, body, address) == Some(field)
                            && is_repeated()
                            && !steps() =>
                    {
                        return true;
                    }
                    Op::Call { ref arguments, .. }
                        if depth < DEEPEST && pointers.to.targets(call).len() <= MOST_TARGETS =>
                    {
                        let constants = Vec::from_iter(arguments.iter().map(|given| {
                            Some(given.0).filter(|given| matches!(given, Operand::Int(_)))
                        }));
                        let callees = pointers.callees(call).filter(|&callee| {
                            seen.insert((pointers.to.instances[callee].function, constants.clone()))
                        });
                        pending.extend(callees.map(|instance| {
                            (Site { instance, value: ValueId(u32::MAX) }, &arguments[..], depth + 1)
                        }));
                    }
                    _ => {}
                }
            }
        }
    }
    false
}

impl Tickets {
    pub fn new(program: &Program) -> Self {
        let mut raised = FxHashMap::<_, FxHashSet<_>>::default();
        for (_, body) in program.functions().filter(|function| !function.1.is_library) {
            let fields = || {
                body.insts
                    .ids()
                    .filter_map(|value| step(program, body, value))
                    .filter(|step| step.2)
                    .map(|step| step.0)
            };
            for inst in body.insts.values() {
                let Op::Call { arguments, .. } = &inst.op else { continue };
                for argument in arguments {
                    if let Operand::Symbol(task, _) = argument.0
                        && program.function(task).is_some()
                    {
                        raised.entry(task).or_default().extend(fields());
                    }
                }
            }
        }
        Self { raised, awaited: DashMap::default() }
    }

    /// The cells of the object in which the task that the stack runs is counted, unless the `end` waits for one.
    pub fn of(
        &self,
        analysis: &Analysis<'_>,
        end: &[Site],
        stack: &[Site],
        object: ObjectId,
    ) -> RoaringBitmap {
        let (pointers, mut cells) = (&analysis.pointers, RoaringBitmap::new());
        let raised = |site: &Site| {
            self.raised
                .get(&pointers.to.instances[site.instance].function)
                .filter(|fields| !fields.is_empty())
        };
        let Some((task, fields)) =
            stack.iter().enumerate().find_map(|(depth, site)| Some((depth, raised(site)?)))
        else {
            return cells;
        };
        for frame in &stack[task..] {
            let body = pointers.body(frame.instance);
            let steps = body.insts.ids().filter_map(|value| step(analysis.program(), body, value));
            for (field, address, _) in steps.filter(|step| !step.2 && fields.contains(&step.0)) {
                let waits = |&site: &Site| {
                    *self
                        .awaited
                        .entry((site, field))
                        .or_insert_with(|| awaits(&analysis.pointers, site, field))
                };
                if end.iter().any(waits) {
                    return RoaringBitmap::new();
                }
                let is_own = |cell: &&_| {
                    analysis.anchors.of(pointers, &[**cell]).is_some_and(|at| at.0 == object)
                };
                cells.extend(
                    pointers
                        .to
                        .of(frame.instance, address)
                        .iter()
                        .filter(is_own)
                        .map(|cell| cell.0),
                );
            }
        }
        cells
    }
}
