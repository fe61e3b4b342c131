//! What the static analysis knows of the state in the middle of a program.

use canary_ir::{Op, Operand, SymbolId};
use canary_pointers::points_to::{CellId, Origin};
use canary_threads::Analysis;

use crate::fault::Site;

/// A pointer that may point at more is taken to point at something of its own.
const MOST_TARGETS: usize = 8;

/// The functions that threads start in, with all else unknown.
pub struct Context<'p> {
    pub analysis: &'p Analysis<'p>,
    pub functions: Vec<SymbolId>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Symbol(SymbolId, u64),
    /// A heap object or a stack slot of the static analysis, and whether the program makes just one.
    Object {
        object: u32,
        offset: u64,
        is_single: bool,
    },
}

impl Context<'_> {
    /// For each byte of a global, whether any code may have changed it.
    pub(crate) fn changed_bytes(&self, symbol: SymbolId, size: u64) -> impl Iterator<Item = bool> {
        let (pointers, written) = (&self.analysis.pointers, &self.analysis.written);
        let (program, object) = (pointers.code.program, pointers.to.object(Origin::Symbol(symbol)));
        let is_changed = move |offset: u64| {
            // A cell is named by the first byte of its scalar.
            let mut inner = (program.global(symbol)?.layout, offset);
            while let Some(member) = program.layouts.descend(inner.0, inner.1) {
                inner = member;
            }
            let mut cells =
                pointers.to.cells_at(&pointers.code, object?, (offset - inner.1).cast_signed());
            Some(cells.any(|cell| written.contains(cell.0)))
        };
        (0..size).map(move |offset| is_changed(offset) == Some(true))
    }

    /// What a pointer may point at. Empty if that is not known.
    pub(crate) fn targets(&self, (function, value): Site) -> Vec<Target> {
        let (pointers, to) = (&self.analysis.pointers, &self.analysis.pointers.to);
        let target = |&cell: &CellId| {
            let (object, offset) = (to.object_of(cell), to.cells[cell].offset.into());
            match to.objects[object].origin {
                Origin::Symbol(symbol) => Some(Target::Symbol(symbol, offset)),
                Origin::Heap(site) | Origin::Stack(site) => Some(Target::Object {
                    object: object.0,
                    offset,
                    is_single: pointers.happens_once(site),
                }),
                _ => None,
            }
        };
        let clones = to.clones.iter().filter(|clone| clone.1.function == function);
        let cells = clones.flat_map(|clone| to.of(clone.0, Operand::Value(value)));
        let mut targets = cells.map(target).collect::<Option<Vec<_>>>().unwrap_or_default();
        targets.sort_unstable();
        targets.dedup();
        if targets.len() > MOST_TARGETS { Vec::new() } else { targets }
    }

    /// The numbers that a parameter is given, if every call gives a constant.
    pub(crate) fn constants_given(&self, (function, parameter): Site) -> Option<Vec<u64>> {
        let (pointers, to) = (&self.analysis.pointers, &self.analysis.pointers.to);
        let calls = to.call_sites();
        let calls = calls.filter(|&site| {
            to.targets(site).iter().any(|&target| to.function_of(target) == function)
        });
        let constant = |site| match pointers.op(site) {
            Op::Call { arguments, .. } => match arguments.get(parameter.0 as usize)?.0 {
                Operand::Int(number) => Some(number),
                _ => None,
            },
            _ => None,
        };
        let mut numbers = calls.map(constant).collect::<Option<Vec<_>>>()?;
        numbers.sort_unstable();
        numbers.dedup();
        Some(numbers).filter(|numbers| numbers.len() <= MOST_TARGETS)
    }
}
