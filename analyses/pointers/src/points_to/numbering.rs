//! Numbers the values of each function that can be addresses. Only those get a node in each clone.

use canary_ir::{SymbolId, Table, ValueId};

use crate::code::Code;

const NONE: u32 = u32::MAX;

#[derive(Clone, Default)]
pub struct Numbering {
    /// Where the values of each function start in `indices`, and how many of them have one.
    functions: Table<SymbolId, (u32, u32)>,
    indices: Vec<u32>,
}

impl Numbering {
    pub fn new(code: &Code<'_>) -> Self {
        let mut all = Self::default();
        for symbol in code.program.symbols.ids() {
            let (start, mut count) = (all.indices.len() as u32, 0);
            for inst in code.body(symbol).into_iter().flat_map(|body| body.insts.values()) {
                let is_pointer = inst.ty.can_hold_address();
                all.indices.push(if is_pointer { count } else { NONE });
                count += u32::from(is_pointer);
            }
            all.functions.push((start, count));
        }
        all
    }

    pub fn count(&self, function: SymbolId) -> usize {
        self.functions[function].1 as usize
    }

    #[inline]
    pub fn index(&self, function: SymbolId, value: ValueId) -> Option<u32> {
        let index = self.indices[(self.functions[function].0 + value.0) as usize];
        (index != NONE).then_some(index)
    }
}
