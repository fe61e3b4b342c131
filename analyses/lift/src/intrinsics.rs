//! LLVM's intrinsic functions, as plain instructions. Any other gives an unknown value.

use canary_ir::{BinaryOp, CastOp, CompareOp, Op, Operand, Type};

use crate::body::Body;
use crate::llvm::Value;

/// The size of a `va_list` on x86-64, which is the smallest of the targets that use a struct.
const VA_LIST_BYTES: u64 = 24;

impl<'m> Body<'_, 'm> {
    pub fn intrinsic(&mut self, name: &str, call: Value<'m>) -> Option<Vec<Operand>> {
        let parts: Vec<&str> = name.split('.').skip(1).collect();
        let count = call.argument_count();
        let argument = |index| match index < count {
            true => self.operand(call.operand(index)),
            false => Operand::Undefined,
        };
        let (first, second, last) = (argument(0), argument(1), argument(count.saturating_sub(1)));
        let op = match parts[..] {
            ["memcpy" | "memmove", ..] => {
                Op::Copy { to: first, from: second, length: self.length(call) }
            }
            ["memset", ..] => Op::Fill { to: first, byte: second, length: self.length(call) },
            ["va_copy", ..] => {
                Op::Copy { to: first, from: second, length: Operand::Int(VA_LIST_BYTES) }
            }
            ["va_start", ..] => Op::VariadicStart(first),
            ["lifetime", "start", ..] => Op::ScopeStart(last),
            ["lifetime", "end", ..] => Op::ScopeEnd(last),
            ["expect" | "threadlocal" | "ptrmask" | "launder" | "strip" | "ptr" | "ssa", ..] => {
                return Some(self.leaves(call.operand(0)));
            }
            ["is", "constant", ..] => return Some(vec![Operand::Int(0)]),
            [operation, "with", "overflow", ..] => return self.checked(operation, call),
            [extreme @ ("umin" | "umax" | "smin" | "smax"), ..] => {
                return self.extreme(extreme, call);
            }
            _ => return None,
        };
        self.emit(op, Type::Void);
        Some(Vec::new())
    }

    fn length(&mut self, call: Value<'m>) -> Operand {
        self.cast(CastOp::Unsigned, call.operand(2), Type::Int(64)).unwrap_or(Operand::Undefined)
    }

    /// Whether it overflowed is left open.
    fn checked(&mut self, operation: &str, call: Value<'m>) -> Option<Vec<Operand>> {
        let op = match operation {
            "sadd" | "uadd" => BinaryOp::Add,
            "ssub" | "usub" => BinaryOp::Sub,
            _ => BinaryOp::Mul,
        };
        let ty = self.unit.scalar(call.operand(0).ty())?;
        let (left, right) = (self.operand(call.operand(0)), self.operand(call.operand(1)));
        Some(vec![
            self.emit(Op::Binary { op, left, right }, ty),
            self.emit(Op::Unknown, Type::Int(1)),
        ])
    }

    fn extreme(&mut self, name: &str, call: Value<'m>) -> Option<Vec<Operand>> {
        let ty = self.unit.scalar(call.ty())?;
        let (left, right) = (self.operand(call.operand(0)), self.operand(call.operand(1)));
        let op = if name.starts_with('u') { CompareOp::ULt } else { CompareOp::SLt };
        let condition = self.emit(Op::Compare { op, left, right, ty }, Type::Int(1));
        let (then, otherwise) = if name.ends_with("min") { (left, right) } else { (right, left) };
        Some(vec![self.emit(Op::Select { condition, then, otherwise }, ty)])
    }
}
