//! Virtual calls. Each receiver goes only to the method in its own vtable.

use canary_ir::{BinaryOp, Function, Language, Offset, Op, Operand, SymbolId, Type, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Node, Solver, Use};
use crate::code::Code;
use crate::points_to::{Cell, CellId, Origin, Site};

const MOST_GUESSES: usize = 24;

/// The methods that the program's vtables have at each distance from where objects point into them.
pub fn methods(code: &Code<'_>) -> FxHashMap<i64, FxHashSet<SymbolId>> {
    let stored =
        code.bodies().flat_map(|(_, body)| body.insts.values()).filter_map(|inst| match inst.op {
            Op::Store { value: Operand::Symbol(table, start @ 1..), .. } => Some((table, start)),
            _ => None,
        });
    let mut methods: FxHashMap<_, FxHashSet<_>> = FxHashMap::default();
    for (table, start) in FxHashSet::from_iter(stored) {
        let entries = code
            .program
            .global(table)
            .filter(|table| table.constant)
            .into_iter()
            .flat_map(|table| &table.pointers);
        for &(at, method, _) in entries {
            methods.entry(at.cast_signed() - start).or_default().insert(method);
        }
    }
    methods
}

#[derive(Clone, Copy)]
pub struct Dispatch {
    pub site: Site,
    /// Which argument is the receiver. It is the second if the result is returned in memory.
    pub position: u32,
    slot: i64,
}

pub fn is_virtual(
    body: &Function,
    site: Site,
    callee: Operand,
    arguments: &[(Operand, Type)],
) -> bool {
    Dispatch::of(body, site, callee, arguments).is_some()
}

/// Whether this is how the Itanium ABI calls `(object->*member)()` for a virtual function: `member` is
/// one more than the distance of its entry from where the object points into its vtable.
pub fn selects_member(body: &Function, offset: &Offset) -> bool {
    let [(distance, 1)] = offset.indices[..] else { return false };
    body.language == Language::Cpp
        && matches!(body.definition(offset.base), Some(Op::Load { .. }))
        && (offset.bytes == -1
            || matches!(
                body.definition(distance),
                Some(
                    Op::Binary { op: BinaryOp::Sub, right: Operand::Int(1), .. }
                        | Op::Binary { op: BinaryOp::Add, right: Operand::Int(u64::MAX), .. }
                )
            ))
}

impl Dispatch {
    /// The callee is loaded from a table that the first word of an argument points at.
    pub fn of(
        body: &Function,
        site: Site,
        callee: Operand,
        arguments: &[(Operand, Type)],
    ) -> Option<Self> {
        let loaded_from = |operand| match body.definition(operand)? {
            &Op::Load { address, .. } if body.language == Language::Cpp => Some(address),
            _ => None,
        };
        let entry = loaded_from(callee)?;
        let (table, slot) = match body.definition(entry)? {
            Op::Offset(offset) if offset.indices.is_empty() => (offset.base, offset.bytes),
            _ => (entry, 0),
        };
        let receiver = loaded_from(table)?;
        let position = arguments.iter().take(2).position(|argument| argument.0 == receiver)?;
        Some(Self { site, position: position as u32, slot })
    }
}

impl Solver<'_, '_> {
    pub fn receive(&mut self, dispatch: Dispatch, receiver: CellId) {
        match receiver {
            CellId::ANYTHING => self.guess(dispatch, receiver),
            _ => self.add_use(Some(self.out.contents[receiver]), Use::Method(dispatch, receiver)),
        }
    }

    /// Where the vtable is not known, any may be the one. If too many fit, the call is left without
    /// a target, and counted: to call them all would join unrelated classes into one.
    fn guess(&mut self, dispatch: Dispatch, receiver: CellId) {
        let (code, methods) = (self.code, self.methods.get(&dispatch.slot));
        let fits = |method: &&SymbolId| {
            code.body(**method).is_some_and(|body| self.fits(dispatch.site, body))
        };
        if methods.into_iter().flatten().filter(fits).nth(MOST_GUESSES).is_none() {
            self.add_use(Some(self.vtables), Use::Method(dispatch, receiver));
        }
    }

    /// Anything but a vtable is an array of bytes, and the pointer stays in it.
    pub fn select_any_entry(&mut self, cell: CellId, to: Node) {
        let Cell { object, offset } = self.out.cells[cell];
        let table = match self.out.objects[object].origin {
            Origin::Symbol(symbol) if self.is_vtable(object) => self.code.program.global(symbol),
            _ => return self.insert(to, &[cell]),
        };
        let entries = table.into_iter().flat_map(|table| &table.pointers).map(|entry| entry.0);
        for at in entries.filter(|&at| at >= offset.into()) {
            self.cell(object, at.cast_signed())
                .into_iter()
                .for_each(|entry| self.insert(to, &[entry]));
        }
    }

    pub fn call_method(&mut self, dispatch: Dispatch, receiver: CellId, table: CellId) {
        let Origin::Symbol(symbol) = self.out.objects[self.out.object_of(table)].origin else {
            return;
        };
        let at =
            i64::from(self.out.cells[table].offset).saturating_add(dispatch.slot).cast_unsigned();
        let table = self.code.program.global(symbol).filter(|global| global.constant);
        let Some((method, _)) = table.and_then(|table| table.pointer_at(at)) else { return };
        if self.code.program.symbols[method].is_code()
            && self.code.body(method).is_none_or(|body| self.fits(dispatch.site, body))
        {
            self.call(dispatch.site, method, Some(dispatch.position));
            let called = self
                .out
                .callees(dispatch.site)
                .find(|&callee| self.out.clones[callee].function == method);
            if let Some(clone) = called {
                self.insert(
                    self.value_node(Site { clone, value: ValueId(dispatch.position) }),
                    &[receiver],
                );
            }
        }
    }
}
