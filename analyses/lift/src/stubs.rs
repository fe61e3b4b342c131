//! The bodies that canary makes up for what a standard library only declares.

use crate::body::Body;
use crate::llvm::Value;
use canary_ir::{Language, Op, Operand, Order, Type};
use canary_models::{Library, hooks};

impl<'m> Body<'_, 'm> {
    pub fn call_hook(&mut self, name: &str, pointers: &[Operand], ty: Type) -> Operand {
        let callee = Operand::Symbol(self.unit.external(name), 0);
        let arguments = pointers.iter().map(|&pointer| (pointer, Type::Pointer)).collect();
        self.emit(Op::Call { callee, arguments }, ty)
    }

    /// The call that stands for an atomic update, where the library takes or gives up a lock by it.
    pub fn replaced_update(&mut self, address: Operand, ty: Type) -> Option<Operand> {
        let program = &self.unit.program;
        let name = program
            .inlining_chain(self.location?)
            .take_while(|at| at.is_library)
            .map(|at| format!("{}{}", program.strings[at.function], hooks::UPDATE))
            .find(|name| self.unit.known.contains(name))?;
        Some(self.call_hook(&name, &[address], ty))
    }

    /// Whether the comparison is the test of a channel's capacity for zero.
    pub fn tests_capacity(&self, left: Operand, right: Operand) -> bool {
        let (program, is_parameter) =
            (&self.unit.program, matches!(self.function.definition(left), Some(Op::Param(_))));
        let is_in_maker =
            |at| program.strings[program.locations[at].function] == Library::get().makes_bounded;
        is_parameter
            && right == Operand::Int(0)
            && self.function.is_library
            && self.location.is_some_and(is_in_maker)
    }

    /// A landing pad's selector is always 1, and so is the number of a type that catches.
    pub fn catches(&mut self, type_information: Operand) -> Operand {
        self.call_hook(hooks::CATCHES, &[type_information], Type::Int(32))
    }

    /// Whether two words differ, as the library asks it of the values of an atomic.
    pub fn compared_words(&mut self, call: Value<'m>) -> Option<Operand> {
        let is_it = self.unit.program.is_in_library(self.location)
            && call.argument_count() == 3
            && call.callee().name() == Library::get().compares_bytes;
        let bytes = is_it.then(|| call.operand(2).integer())??;
        let ty = Type::Int(Some(bytes).filter(|bytes| [1, 2, 4, 8].contains(bytes))? as u8 * 8);
        let [left, right] = [0, 1].map(|index| {
            let address = self.operand(call.operand(index));
            self.emit(Op::Load { address, order: Order::Plain }, ty)
        });
        let op = canary_ir::CompareOp::Ne;
        let condition = self.emit(Op::Compare { op, left, right, ty }, Type::Int(1));
        let is_equality = |user: Value<'m>| {
            use crate::llvm::{Opcode, Predicate};
            user.opcode() == Some(Opcode::LLVMICmp)
                && matches!(user.predicate(), Predicate::LLVMIntEQ | Predicate::LLVMIntNE)
        };
        let any = if call.users().all(is_equality) {
            Operand::Int(0)
        } else {
            self.emit(Op::Unknown, Type::Int(32))
        };
        let odd = Op::Binary { op: canary_ir::BinaryOp::Or, left: any, right: Operand::Int(1) };
        let then = self.emit(odd, Type::Int(32));
        Some(self.emit(Op::Select { condition, then, otherwise: Operand::Int(0) }, Type::Int(32)))
    }

    /// The body of a function that is only declared. It uses its pointers, overwrites what its
    /// signature lets it, and does not synchronise. Gives what it returns.
    pub fn stub(&mut self, source: Value<'m>, name: &str) -> Vec<Operand> {
        let symbol = source.name();
        let only_ends =
            name.contains("::~") || name.ends_with("::drop") || name.ends_with("::drop_slow");
        for index in 0..source.parameter_count() {
            let pointer = self.operand(source.parameter(index));
            if self.unit.scalar(source.parameter(index).ty()) != Some(Type::Pointer) {
                continue;
            }
            // LLVM does not say which references of C++ are constant, but their mangling does.
            let is_constant = match self.function.language {
                Language::Rust => source.parameter_attribute(index, "readonly").is_some(),
                _ if index == 0 => symbol.starts_with("_ZNK"),
                _ => symbol.contains("RK") || symbol.starts_with("_ZNK"),
            };
            let result =
                source.parameter_type(index, "sret").map(|ty| self.unit.module.size_of(ty));
            let written = if !is_constant && !only_ends {
                source.parameter_attribute(index, "dereferenceable")
            } else {
                None
            };
            match result.or(written) {
                Some(bytes) => {
                    let (byte, length) = (Operand::Undefined, Operand::Int(bytes));
                    self.emit(Op::Fill { to: pointer, byte, length }, Type::Void)
                }
                None => self.call_hook(hooks::USE, &[pointer], Type::Void),
            };
        }
        self.function.returns.clone().into_iter().map(|ty| self.emit(Op::Unknown, ty)).collect()
    }
}
