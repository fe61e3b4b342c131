//! Drops the landing pads that nothing can throw to. In Rust they are half of all code.

use crate::{
    Block, BlockId, Definition, Function, Inst, Op, Operand, Program, SymbolId, Table, Terminator,
    ValueId,
};

/// `throws` says whether a direct call of that symbol starts to unwind. A call through a pointer may
/// throw if any function may whose address is taken.
pub fn prune_unwinding(program: &mut Program, throws: impl Fn(&Program, &Inst, SymbolId) -> bool) {
    let throwers = Throwers::new(program, &throws);
    for symbol in program.symbols.ids() {
        let Some(function) = program.function(symbol) else { continue };
        let is_idle = |block: &Block| match block.terminator {
            Terminator::Invoke { call, .. } => {
                !throwers.may_throw(program, &function.insts[call], &throws)
            }
            _ => false,
        };
        let idle: Vec<BlockId> =
            function.blocks.iter().filter(|block| is_idle(block.1)).map(|block| block.0).collect();
        if let Definition::Function(function) = &mut program.symbols[symbol].definition
            && !idle.is_empty()
        {
            for block in idle {
                let terminator = &mut function.blocks[block].terminator;
                if let Terminator::Invoke { normal, .. } = *terminator {
                    *terminator = Terminator::Jump(normal);
                }
            }
            drop_unreachable(function);
        }
    }
}

struct Throwers {
    functions: Table<SymbolId, bool>,
    pointers: bool,
}

impl Throwers {
    fn new(program: &Program, throws: &impl Fn(&Program, &Inst, SymbolId) -> bool) -> Self {
        let functions = program.symbols.ids().map(|_| false).collect();
        let (mut found, taken) = (Self { functions, pointers: false }, address_taken(program));
        let mut changed = true;
        while std::mem::take(&mut changed) {
            // The linker numbers a callee after its caller.
            for symbol in program.symbols.ids().rev() {
                if found.functions[symbol] {
                    continue;
                }
                let Some(function) = program.function(symbol) else { continue };
                if function.insts.values().iter().any(|inst| found.may_throw(program, inst, throws))
                {
                    (found.functions[symbol], changed) = (true, true);
                    found.pointers |= taken[symbol];
                }
            }
        }
        found
    }

    fn may_throw(
        &self,
        program: &Program,
        inst: &Inst,
        throws: &impl Fn(&Program, &Inst, SymbolId) -> bool,
    ) -> bool {
        match inst.op {
            Op::Call { callee: Operand::Symbol(callee, _), .. } => {
                self.functions[callee] || throws(program, inst, callee)
            }
            Op::Call { .. } => self.pointers,
            _ => false,
        }
    }
}

fn address_taken(program: &Program) -> Table<SymbolId, bool> {
    let mut taken: Table<SymbolId, bool> = program.symbols.ids().map(|_| false).collect();
    let mut note = |operand| {
        if let Operand::Symbol(symbol, _) = operand {
            taken[symbol] = true;
        }
    };
    for symbol in program.symbols.values() {
        match &symbol.definition {
            Definition::Global(global) => {
                global.pointers.iter().for_each(|pointer| note(Operand::Symbol(pointer.1, 0)));
            }
            Definition::Function(function) => {
                for inst in function.insts.values() {
                    match &inst.op {
                        Op::Call { arguments, .. } => {
                            arguments.iter().for_each(|given| note(given.0))
                        }
                        op => op.for_each_operand(&mut note),
                    }
                }
                let returned =
                    function.blocks.values().iter().flat_map(|b| b.terminator.operands());
                returned.copied().for_each(&mut note);
            }
            _ => {}
        }
    }
    taken
}

/// The blocks that stay keep their order.
fn drop_unreachable(function: &mut Function) {
    let mut is_reached: Table<BlockId, bool> = function.blocks.ids().map(|_| false).collect();
    let mut pending = vec![BlockId(0)];
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut is_reached[block], true) {
            pending.extend(function.blocks[block].terminator.successors());
        }
    }
    let (insts, blocks) =
        (std::mem::take(&mut function.insts), std::mem::take(&mut function.blocks));
    let mut moved =
        Moved { values: vec![None; insts.len()].into(), blocks: vec![None; blocks.len()].into() };
    for (id, block) in blocks.iter().filter(|block| is_reached[block.0]) {
        let start = function.insts.next_id().0;
        for value in block.values() {
            let mut inst = insts[value].clone();
            if let Op::Phi(incoming) = &mut inst.op {
                incoming.retain(|&(from, _)| {
                    is_reached[from] && blocks[from].terminator.successors().any(|to| to == id)
                });
            }
            moved.values[value] = Some(function.insts.push(inst));
        }
        let end = function.insts.next_id().0;
        moved.blocks[id] = Some(function.blocks.push(Block { start, end, ..block.clone() }));
    }
    function.insts.values_mut().iter_mut().for_each(|inst| moved.renumber(&mut inst.op));
    function.blocks.values_mut().iter_mut().for_each(|block| moved.redirect(&mut block.terminator));
    function.names.retain_mut(|(value, _)| moved.values[*value].map(|new| *value = new).is_some());
}

struct Moved {
    values: Table<ValueId, Option<ValueId>>,
    blocks: Table<BlockId, Option<BlockId>>,
}

impl Moved {
    fn operand(&self, operand: &mut Operand) {
        if let Operand::Value(value) = *operand {
            *operand = self.values[value].map_or(Operand::Undefined, Operand::Value);
        }
    }

    fn value(&self, value: &mut ValueId) {
        *value = self.values[*value].expect("a call stays with its block");
    }

    fn block(&self, block: &mut BlockId) {
        *block = self.blocks[*block].expect("an edge that stays joins blocks that stay");
    }

    fn renumber(&self, op: &mut Op) {
        op.for_each_operand_mut(|operand| self.operand(operand));
        match op {
            Op::Phi(incoming) => incoming.iter_mut().for_each(|edge| self.block(&mut edge.0)),
            Op::Result { call, .. } => self.value(call),
            _ => {}
        }
    }

    fn redirect(&self, terminator: &mut Terminator) {
        terminator.operands_mut().iter_mut().for_each(|operand| self.operand(operand));
        let targets = match terminator {
            Terminator::Jump(to) => vec![to],
            Terminator::Branch { then, otherwise, .. } => vec![then, otherwise],
            Terminator::Switch { cases, default, .. } => {
                cases.iter_mut().map(|case| &mut case.1).chain([default]).collect()
            }
            Terminator::Invoke { call, normal, landing } => {
                self.value(call);
                vec![normal, landing]
            }
            Terminator::Return(_) | Terminator::Resume | Terminator::Unreachable => Vec::new(),
        };
        targets.into_iter().for_each(|target| self.block(target));
    }
}
