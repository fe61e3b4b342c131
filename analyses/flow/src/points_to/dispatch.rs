//! Virtual calls. Each receiver goes only to the method in its own vtable.

use canary_ir::{Function, Language, Op, Operand, Type, ValueId};

use super::solver::{Solver, Use};
use super::{CellId, Origin, Site};

#[derive(Clone, Copy)]
pub struct Dispatch {
    pub site: Site,
    /// Which argument is the receiver. It is the second if the result is returned in memory.
    pub position: u32,
    slot: i64,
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
    /// Of a receiver that is not known, any vtable may be the one.
    pub fn receive(&mut self, dispatch: Dispatch, receiver: CellId) {
        let tables =
            if receiver == CellId::ANYTHING { self.vtables } else { self.out.contents[receiver] };
        self.add_use(Some(tables), Use::Method(dispatch, receiver));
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
                .find(|&callee| self.out.instances[callee].function == method);
            if let Some(instance) = called {
                self.insert(
                    self.value_node(Site { instance, value: ValueId(dispatch.position) }),
                    &[receiver],
                );
            }
        }
    }
}
