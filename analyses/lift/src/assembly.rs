//! Inline assembly, by its constraints. Its text is not read.
//!
//! ```c
//! asm volatile("xchgl %0, %1" : "+r"(old), "+m"(lock) : : "memory");
//! ```
//!
//! This becomes a call of a function of which nothing is known, which is given `&lock`, and then a store of
//! an unknown value there. A schedule that needs two threads to get past that call is only possible.

use canary_ir::{Op, Operand, Order, Type};
use canary_models::hooks;

use crate::body::Body;
use crate::llvm::Value;

/// The constraints of LLVM's Language Reference, as far as they matter here.
#[derive(Debug, Default, PartialEq, Eq)]
struct Constraints {
    /// One for each argument of the call.
    arguments: Vec<Argument>,
    clobbers_memory: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Argument {
    /// A pointer to memory that it writes, and one to memory that it reads.
    Written,
    Read,
    /// It is in the register of the result with this index.
    Tied(usize),
    Register,
}

impl Constraints {
    fn parse(text: &str) -> Self {
        let mut all = Self::default();
        for constraint in text.split(',') {
            match constraint.as_bytes() {
                [b'~', ..] => all.clobbers_memory |= constraint == "~{memory}",
                [b'=', rest @ ..] if rest.contains(&b'*') => all.arguments.push(Argument::Written),
                [b'=' | b'!', ..] | [] => {}
                [b'*', ..] => all.arguments.push(Argument::Read),
                _ => all
                    .arguments
                    .push(constraint.parse().map_or(Argument::Register, Argument::Tied)),
            }
        }
        all
    }
}

/// The arguments that the assembly takes as memory, by their indices.
pub struct MemoryOperands {
    pub read: Vec<u32>,
    pub written: Vec<u32>,
}

impl MemoryOperands {
    pub fn of(call: Value<'_>) -> Self {
        let arguments = Constraints::parse(&call.callee().assembly().1).arguments;
        Self::among(&Vec::from_iter((0..call.argument_count()).zip(arguments)))
    }

    fn among(arguments: &[(u32, Argument)]) -> Self {
        let all = |how| arguments.iter().filter(|each| each.1 == how).map(|each| each.0).collect();
        Self { read: all(Argument::Read), written: all(Argument::Written) }
    }
}

impl<'m> Body<'_, 'm> {
    /// `None` if it only gives unknown values.
    pub fn assembly(&mut self, call: Value<'m>) -> Option<Vec<Operand>> {
        let (code, constraints) = call.callee().assembly();
        let Constraints { arguments, clobbers_memory } = Constraints::parse(&constraints);
        let arguments = Vec::from_iter((0..call.argument_count()).zip(arguments));
        if code.trim().is_empty() {
            return self.kept_registers(call, &arguments);
        }
        let is_followed = |&&(index, how): &&(u32, Argument)| {
            (clobbers_memory || matches!(how, Argument::Written | Argument::Read))
                && self.unit.scalar(call.operand(index).ty()) == Some(Type::Pointer)
        };
        let pointer =
            |&(index, _): &(u32, Argument)| (self.operand(call.operand(index)), Type::Pointer);
        let pointers = Vec::from_iter(arguments.iter().filter(is_followed).map(pointer));
        if pointers.is_empty() {
            return None;
        }
        let MemoryOperands { read, written } = MemoryOperands::among(&arguments);
        for index in read {
            self.call_hook(hooks::USE, &[self.operand(call.operand(index))], Type::Void);
        }
        let callee = Operand::Symbol(self.unit.external(hooks::ASSEMBLY), 0);
        let results = self.emit_call(callee, pointers, call);
        for index in written {
            let leaves = call.argument_element(index).map(|ty| self.unit.leaves(ty));
            for (bytes, ty) in leaves.unwrap_or_default() {
                let address = self.leaf_address(self.operand(call.operand(index)), bytes);
                let value = self.emit(Op::Unknown, ty);
                // It may well be atomic, so it races with nothing that is.
                self.emit(Op::Store { address, value, ty, order: Order::Relaxed }, Type::Void);
            }
        }
        Some(results)
    }

    /// Assembly with no text only hides a value from the compiler, and leaves each register as it is.
    fn kept_registers(
        &self,
        call: Value<'m>,
        arguments: &[(u32, Argument)],
    ) -> Option<Vec<Operand>> {
        let kept = |result: usize| {
            let &(index, _) = arguments.iter().find(|each| each.1 == Argument::Tied(result))?;
            Some(self.leaves(call.operand(index)))
        };
        let leaves = Vec::from_iter((0..).map_while(kept).flatten());
        (leaves.len() == self.unit.leaves(call.ty()).len()).then_some(leaves)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_inputs_and_outputs_in_memory_are_arguments() {
        use Argument::*;
        let parsed = Constraints::parse("=r,=*m,0,*m,{ax},!i,~{memory},~{flags}");
        let arguments = vec![Written, Tied(0), Read, Register];
        assert_eq!(parsed, Constraints { arguments, clobbers_memory: true });
        assert_eq!(Constraints::parse("=&r,~{flags}"), Constraints::default());
    }
}
