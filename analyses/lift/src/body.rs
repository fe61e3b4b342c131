//! Lifts one function: its blocks, parameters, phis and variable names.

use canary_ir::{
    Block, BlockId, Function, Inst, Language, LocationId, Op, Operand, Terminator, Type, ValueId,
};
use canary_models::{Library, hooks};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::library::Role;
use crate::llvm::{self, Opcode, Value, ValueKind};
use crate::unit::Unit;

pub struct Body<'u, 'm> {
    pub unit: &'u mut Unit<'m>,
    pub function: Function,
    /// Where the instruction being lifted stands.
    pub location: Option<LocationId>,
    pub struct_offsets: usize,
    /// Constant byte offsets, whose meaning depends on whether the function is `typed`.
    pub byte_offsets: Vec<ValueId>,
    /// The last `stacksave`, and for each the arrays of variable length that end when it is restored.
    pub saved_stack: Option<Value<'m>>,
    pub arrays: FxHashMap<Value<'m>, Vec<Value<'m>>>,
    /// Whether the whole function is an atomic section.
    is_section: bool,
    values: FxHashMap<Value<'m>, Vec<Operand>>,
    blocks: FxHashMap<llvm::Block<'m>, BlockId>,
    phis: Vec<Value<'m>>,
    variables: Vec<llvm::Variable<'m>>,
}

pub fn lift<'m>(unit: &mut Unit<'m>, source: Value<'m>, role: &Role) -> Function {
    let (order, mut body) =
        (reverse_postorder(source.entry_block()), Body::new(unit, source, role));
    body.blocks = order.iter().zip(0..).map(|(&block, id)| (block, BlockId(id))).collect();
    body.copy_parameters(source);
    body.is_section = role
        .source_name
        .clone()
        .unwrap_or_else(|| source.name())
        .starts_with(&Library::get().atomic);
    if body.is_section {
        body.call_hook(hooks::SECTION[0], &[], Type::Void);
    }
    for block in order {
        body.block(block);
    }
    body.fill_phis();
    body.name_values();
    body.settle_byte_offsets();
    body.function
}

/// The library's functions that never return are those that report a failure, which is not followed.
pub fn stub<'m>(unit: &mut Unit<'m>, source: Value<'m>, role: &Role) -> Function {
    let mut body = Body::new(unit, source, role);
    let terminator = match source.has_attribute("noreturn") {
        true => Terminator::Unreachable,
        false => {
            Terminator::Return(body.stub(source, role.source_name.as_deref().unwrap_or_default()))
        }
    };
    let end = body.function.insts.next_id().0;
    body.function.blocks.push(Block { start: 0, end, terminator, location: None });
    body.function
}

fn successors(block: llvm::Block<'_>) -> Vec<llvm::Block<'_>> {
    let terminator = block.terminator();
    let count = match terminator.opcode() {
        Some(Opcode::LLVMInvoke) => 2,
        Some(Opcode::LLVMBr | Opcode::LLVMSwitch | Opcode::LLVMIndirectBr | Opcode::LLVMCallBr) => {
            terminator.successor_count()
        }
        _ => 0,
    };
    (0..count).map(|index| terminator.successor(index)).collect()
}

pub fn is_in_cycle(block: llvm::Block<'_>) -> bool {
    successors(block).into_iter().any(|next| reverse_postorder(next).contains(&block))
}

/// Visits the last successor first, which leaves the blocks in the order of the source.
pub fn reverse_postorder(entry: llvm::Block<'_>) -> Vec<llvm::Block<'_>> {
    let mut seen = FxHashSet::from_iter([entry]);
    let mut stack = vec![(entry, successors(entry))];
    let mut order = Vec::new();
    while let Some((block, rest)) = stack.last_mut() {
        match rest.pop() {
            Some(next) if seen.insert(next) => stack.push((next, successors(next))),
            Some(_) => {}
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}

impl<'u, 'm> Body<'u, 'm> {
    fn new(unit: &'u mut Unit<'m>, source: Value<'m>, role: &Role) -> Self {
        let signature = source.value_type();
        let location = source.subprogram().and_then(|node| unit.declared_at(node));
        let function = Function {
            variadic: signature.is_variadic(),
            returns: unit.leaves(signature.return_type()).into_iter().map(|(_, ty)| ty).collect(),
            language: role.language,
            is_library: role.is_library,
            location,
            ..Function::default()
        };
        let mut body = Self {
            unit,
            function,
            location,
            struct_offsets: 0,
            byte_offsets: Vec::new(),
            saved_stack: None,
            arrays: FxHashMap::default(),
            is_section: false,
            values: FxHashMap::default(),
            blocks: FxHashMap::default(),
            phis: Vec::new(),
            variables: Vec::new(),
        };
        body.parameters(source);
        body
    }

    pub fn emit(&mut self, op: Op, ty: Type) -> Operand {
        Operand::Value(self.function.insts.push(Inst { op, ty, location: self.location }))
    }

    pub fn leaves(&self, value: Value<'m>) -> Vec<Operand> {
        match value.kind() {
            ValueKind::LLVMInstructionValueKind | ValueKind::LLVMArgumentValueKind => {
                let unknown = || vec![Operand::Undefined; self.unit.leaves(value.ty()).len()];
                self.values.get(&value).cloned().unwrap_or_else(unknown)
            }
            _ => self.unit.constant(value),
        }
    }

    /// The first leaf, which is all of a scalar.
    pub fn operand(&self, value: Value<'m>) -> Operand {
        let first = |leaves: &[Operand]| leaves.first().copied().unwrap_or(Operand::Undefined);
        self.values.get(&value).map_or_else(|| first(&self.leaves(value)), |leaves| first(leaves))
    }

    /// One instruction for each leaf of `value`'s type.
    pub fn emit_leaves(&mut self, value: Value<'m>, op: impl Fn(usize) -> Op) -> Vec<Operand> {
        let leaves = self.unit.leaves(value.ty()).into_iter().enumerate();
        leaves.map(|(index, (_, ty))| self.emit(op(index), ty)).collect()
    }

    fn parameters(&mut self, source: Value<'m>) {
        for index in 0..source.parameter_count() {
            let (parameter, first) = (source.parameter(index), self.function.parameters);
            let leaves = self.emit_leaves(parameter, |leaf| Op::Param(first + leaf as u32));
            self.function.parameters += leaves.len() as u32;
            self.values.insert(parameter, leaves);
        }
    }

    fn copy_parameters(&mut self, source: Value<'m>) {
        for index in 0..source.parameter_count() {
            let Some(ty) = source.parameter_type(index, "byval") else { continue };
            let (parameter, layout) = (source.parameter(index), self.unit.layout(ty));
            let copy = self.emit(Op::Alloca { layout, sized: true }, Type::Pointer);
            let length = Operand::Int(self.unit.module.size_of(ty));
            self.emit(
                Op::Copy { to: copy, from: self.operand(parameter), length, is_aligned: true },
                Type::Void,
            );
            self.values.insert(parameter, vec![copy]);
        }
    }

    fn block(&mut self, block: llvm::Block<'m>) {
        let start = self.function.blocks.values().last().map_or(0, |previous| previous.end);
        for instruction in block.instructions() {
            self.variables.extend(self.unit.module.variables_at(instruction));
            self.location = self.unit.location(instruction.debug_location());
            let leaves = if instruction.opcode() == Some(Opcode::LLVMPHI) {
                self.phis.push(instruction);
                self.emit_leaves(instruction, |_| Op::Phi(Vec::new()))
            } else {
                self.instruction(instruction)
            };
            if !leaves.is_empty() {
                self.values.insert(instruction, leaves);
            }
        }
        if self.is_section && block.terminator().opcode() == Some(Opcode::LLVMRet) {
            self.call_hook(hooks::SECTION[1], &[], Type::Void);
        }
        let terminator = self.terminator(block);
        let end = self.function.insts.next_id().0;
        self.function.blocks.push(Block { start, end, terminator, location: self.location });
    }

    fn terminator(&mut self, block: llvm::Block<'m>) -> Terminator {
        let source = block.terminator();
        let targets: Vec<_> = successors(block).iter().map(|target| self.blocks[target]).collect();
        match (source.opcode(), &targets[..]) {
            (Some(Opcode::LLVMRet), _) if source.operand_count() == 0 => {
                Terminator::Return(Vec::new())
            }
            (Some(Opcode::LLVMRet), _) => Terminator::Return(self.leaves(source.operand(0))),
            (Some(Opcode::LLVMResume), _) => Terminator::Resume,
            (Some(Opcode::LLVMInvoke), &[normal, landing]) => {
                Terminator::Invoke { call: self.last_call(), normal, landing }
            }
            (_, []) => Terminator::Unreachable,
            (_, &[only]) => Terminator::Jump(only),
            (Some(Opcode::LLVMBr), &[then, otherwise]) => {
                Terminator::Branch { condition: self.operand(source.condition()), then, otherwise }
            }
            (opcode, &[default, ref rest @ ..]) => {
                let on = source.operand(0);
                let known = if opcode == Some(Opcode::LLVMSwitch) {
                    self.unit.scalar(on.ty())
                } else {
                    None
                };
                let label = |index| known.and_then(|_| source.case_value(index).integer());
                let cases = rest.iter().zip(1..).map(|(&to, i)| (label(i).unwrap_or(i.into()), to));
                let cases = cases.collect();
                let (value, ty) = match known {
                    Some(ty) => (self.operand(on), ty),
                    None => (self.emit(Op::Unknown, Type::Int(64)), Type::Int(64)),
                };
                Terminator::Switch { value, ty, cases, default }
            }
        }
    }

    /// What an `invoke` was lifted to. That of an intrinsic is no call, and never throws.
    fn last_call(&mut self) -> ValueId {
        let start = self.function.blocks.values().last().map_or(0, |previous| previous.end);
        let last = self.function.insts.iter().next_back().filter(|last| last.0.0 >= start);
        match last {
            Some((value, Inst { op: Op::Call { .. }, .. })) => value,
            Some((_, &Inst { op: Op::Result { call, .. }, .. })) => call,
            _ => {
                self.function.insts.push(Inst { op: Op::Unknown, ty: Type::Int(1), location: None })
            }
        }
    }

    /// A phi may name values that stand after it, so its operands are lifted last.
    fn fill_phis(&mut self) {
        for phi in std::mem::take(&mut self.phis) {
            let results = self.leaves(phi);
            for index in 0..phi.incoming_count() {
                let Some(&from) = self.blocks.get(&phi.incoming_block(index)) else { continue };
                for (result, leaf) in results.iter().zip(self.leaves(phi.incoming_value(index))) {
                    let op = result.value().map(|value| &mut self.function.insts[value].op);
                    if let Some(Op::Phi(incoming)) = op
                        && incoming.iter().all(|&(block, _)| block != from)
                    {
                        incoming.push((from, leaf));
                    }
                }
            }
        }
    }

    /// A value keeps its first name, unless that is a `void *` and it has another.
    fn name_values(&mut self) {
        let mut names = Vec::new();
        for variable in std::mem::take(&mut self.variables) {
            if self.unit.is_library_variable(variable.declaration) {
                continue;
            }
            if self.function.language != Language::Rust {
                self.unit.field_names.learn_from_variable(self.unit.module, variable.declaration);
            }
            let leaves = variable.value.and_then(|value| self.values.get(&value));
            let Some(&[Operand::Value(value)]) = leaves.map(Vec::as_slice) else { continue };
            let is_slot = matches!(self.function.op(value), Op::Alloca { .. });
            if is_slot == variable.is_address
                && let Some(name) = self.unit.variable_name(variable.declaration)
            {
                names.push((
                    value,
                    self.unit.is_untyped(variable.declaration),
                    self.unit.string(name),
                ));
            }
        }
        names.sort_by_key(|&(value, is_untyped, _)| (value, is_untyped));
        names.dedup_by_key(|name| name.0);
        self.function.names = names.into_iter().map(|(value, _, name)| (value, name)).collect();
    }

    /// In typed code a byte offset walks a buffer, unless it goes backwards as `container_of` does.
    /// In any code it does if a loop steps by it.
    fn settle_byte_offsets(&mut self) {
        let language = self.function.language;
        self.function.typed =
            language != Language::Rust && self.struct_offsets * 2 >= self.byte_offsets.len();
        let mut is_kept = FxHashSet::default();
        if language == Language::Rust {
            for inst in self.function.insts.values().iter() {
                match inst.op {
                    Op::Load { .. } | Op::Copy { .. } | Op::Offset(_) => {}
                    Op::Store { value, .. } => _ = is_kept.insert(value),
                    ref op => op.for_each_operand(|operand| _ = is_kept.insert(operand)),
                }
            }
        }
        for &value in &self.byte_offsets {
            let Op::Offset(offset) = self.function.op(value) else { continue };
            let is_step = matches!(self.function.definition(offset.base), Some(Op::Phi(incoming)) if incoming.iter().any(|edge| edge.1 == Operand::Value(value)));
            // C++ reaches a base class, and a member of a copied object, by bytes.
            let is_field = !self.function.typed
                || offset.bytes < 0
                || (language == Language::Cpp && offset.bytes % 8 == 0);
            if let Op::Offset(offset) = &mut self.function.insts[value].op
                && is_field
                && !is_step
            {
                // A cursor in text would otherwise give its buffer a field for each byte.
                let is_cursor = is_kept.contains(&Operand::Value(value));
                offset.folded = if is_cursor { offset.bytes / 8 * 8 } else { offset.bytes };
            }
        }
    }
}
