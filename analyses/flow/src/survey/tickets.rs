//! Counts of tasks under way: what hands a task out raises one, and the task lowers it when it is done.
//!
//! An object with such a count says how its owner is to wait. So the other waits on the way to its
//! end, of which a large destructor has many, are not for that task.

use canary_ir::{BinaryOp, Function, LayoutId, Op, Operand, Program, SymbolId, ValueId};
use roaring::RoaringBitmap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Analysis;
use crate::points_to::{ObjectId, Site};

type Field = (LayoutId, i64);

/// The fields that are raised by a function that passes each function on.
pub struct Tickets(FxHashMap<SymbolId, FxHashSet<Field>>);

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
    let Op::Offset(offset) = body.definition(address)? else { return None };
    program.layouts[offset.view].is_struct().then_some((
        (offset.view, offset.folded),
        address,
        is_up,
    ))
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
        Self(raised)
    }

    /// The cells of the object in which the task that the stack runs is counted.
    pub fn of(&self, analysis: &Analysis<'_>, stack: &[Site], object: ObjectId) -> RoaringBitmap {
        let (pointers, mut cells) = (&analysis.pointers, RoaringBitmap::new());
        let raised = |site: &Site| {
            self.0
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
            for (_, address, _) in steps.filter(|step| !step.2 && fields.contains(&step.0)) {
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
