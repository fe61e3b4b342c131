//! LLVM's intrinsic functions, as plain instructions. Any other gives an unknown value.

use canary_ir::{BinaryOp, CastOp, CompareOp, Op, OpaqueOp, Operand, Type};
use canary_models::hooks;

use crate::body::Body;
use crate::llvm::Value;
use crate::opaque;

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
            ["memcpy" | "memmove", ..] => Op::Copy {
                to: first,
                from: second,
                length: self.length(call),
                is_aligned: call.argument_alignment(0) >= 8,
            },
            ["memset", ..] => Op::Fill { to: first, byte: second, length: self.length(call) },
            ["va_copy", ..] => Op::Copy {
                to: first,
                from: second,
                length: Operand::Int(VA_LIST_BYTES),
                is_aligned: true,
            },
            ["va_start", ..] => Op::VariadicStart(first),
            ["stacksave", ..] => {
                self.saved_stack = Some(call);
                return Some(vec![Operand::Int(0)]);
            }
            ["stackrestore", ..] => {
                for array in self.arrays.get(&call.operand(0)).cloned().unwrap_or_default() {
                    self.emit(Op::ScopeEnd(self.operand(array)), Type::Void);
                }
                return Some(Vec::new());
            }
            ["masked", "load" | "expandload", ..] => return self.masked(call, 0, count - 2),
            ["masked", "store" | "compressstore", ..] => return self.masked(call, 1, count - 1),
            ["x86", "avx" | "avx2", "maskload" | "maskstore", ..] => {
                return self.masked(call, 0, 1);
            }
            ["lifetime", "start", ..] => Op::ScopeStart(last),
            ["lifetime", "end", ..] => Op::ScopeEnd(last),
            ["expect" | "threadlocal" | "ptrmask" | "launder" | "strip" | "ptr" | "ssa", ..] => {
                return Some(self.leaves(call.operand(0)));
            }
            ["eh", "typeid", ..] => return Some(vec![self.catches(first)]),
            [sign @ ("ucmp" | "scmp"), ..] => return self.ordering(sign, call),
            [operation @ ("uadd" | "usub"), "sat", ..] => return self.saturated(operation, call),
            ["is", "constant", ..] => return Some(vec![Operand::Int(0)]),
            [operation, "with", "overflow", ..] => return self.checked(operation, call),
            [name, ..] if count > 0 && self.unit.scalar(call.operand(0).ty()).is_none() => {
                let operands = Vec::from_iter((0..count).map(|index| call.operand(index)));
                return self.lane_by_lane(opaque::of_intrinsic(name)?, &operands, call.ty());
            }
            [extreme @ ("umin" | "umax" | "smin" | "smax"), ..] => {
                return self.extreme(extreme, call);
            }
            _ => {
                let op = self.opaque(opaque::of_intrinsic(parts.first()?)?, call, count)?;
                return Some(vec![self.emit(op, self.unit.scalar(call.ty())?)]);
            }
        };
        self.emit(op, Type::Void);
        Some(Vec::new())
    }

    /// An array of variable length is sure to have been made at the restore only if it is in the block of the save.
    pub fn note_array(&mut self, array: Value<'m>) {
        if let Some(saved) = self.saved_stack.filter(|saved| saved.block() == array.block()) {
            self.arrays.entry(saved).or_default().push(array);
        }
    }

    /// A masked access goes through its pointer unless no lane is chosen. The lanes are not followed.
    fn masked(&mut self, call: Value<'m>, pointer: u32, mask: u32) -> Option<Vec<Operand>> {
        let (mask, mut address) = (call.operand(mask), Operand::Int(0));
        for (left, (_, ty)) in self.leaves(mask).into_iter().zip(self.unit.leaves(mask.ty())) {
            let is_chosen = Op::Compare { op: CompareOp::Ne, left, right: Operand::Int(0), ty };
            let (condition, then) =
                (self.emit(is_chosen, Type::Int(1)), self.operand(call.operand(pointer)));
            address = self.emit(Op::Select { condition, then, otherwise: address }, Type::Pointer);
        }
        self.call_hook(hooks::USE, &[address], Type::Void);
        Some(self.emit_leaves(call, |_| opaque::unknown(call)))
    }

    fn length(&mut self, call: Value<'m>) -> Operand {
        self.cast(CastOp::Unsigned, call.operand(2), Type::Int(64)).unwrap_or(Operand::Undefined)
    }

    fn checked(&mut self, operation: &str, call: Value<'m>) -> Option<Vec<Operand>> {
        let op = match operation {
            "sadd" | "uadd" => BinaryOp::Add,
            "ssub" | "usub" => BinaryOp::Sub,
            _ => BinaryOp::Mul,
        };
        let overflows = OpaqueOp::Overflows { op, signed: operation.starts_with('s') };
        let Some(ty) = self.unit.scalar(call.operand(0).ty()) else {
            let operands = [call.operand(0), call.operand(1)];
            let result = self.lane_by_lane(OpaqueOp::Binary(op), &operands, call.ty().field(0))?;
            let overflowed = self.lane_by_lane(overflows, &operands, call.ty().field(1))?;
            return Some([result, overflowed].concat());
        };
        let (left, right) = (self.operand(call.operand(0)), self.operand(call.operand(1)));
        let result = self.emit(Op::Binary { op, left, right }, ty);
        let overflowed = match operation {
            "uadd" => Op::Compare { op: CompareOp::ULt, left: result, right: left, ty },
            "usub" => Op::Compare { op: CompareOp::ULt, left, right, ty },
            _ => self.opaque(overflows, call, 2)?,
        };
        Some(vec![result, self.emit(overflowed, Type::Int(1))])
    }

    fn saturated(&mut self, operation: &str, call: Value<'m>) -> Option<Vec<Operand>> {
        let ty = self.unit.scalar(call.ty())?;
        let [otherwise, condition] = self.checked(operation, call)?[..] else { return None };
        let then = Operand::Int(if operation == "uadd" { u64::MAX >> (64 - ty.bits()) } else { 0 });
        Some(vec![self.emit(Op::Select { condition, then, otherwise }, ty)])
    }

    /// -1, 0 or 1.
    fn ordering(&mut self, name: &str, call: Value<'m>) -> Option<Vec<Operand>> {
        let (result, ty) = (self.unit.scalar(call.ty())?, self.unit.scalar(call.operand(0).ty())?);
        let (a, b) = (self.operand(call.operand(0)), self.operand(call.operand(1)));
        let op = if name.starts_with('u') { CompareOp::ULt } else { CompareOp::SLt };
        let mut otherwise = Operand::Int(0);
        for (left, right, then) in [(a, b, u64::MAX >> (64 - result.bits())), (b, a, 1)] {
            let condition = self.emit(Op::Compare { op, left, right, ty }, Type::Int(1));
            otherwise =
                self.emit(Op::Select { condition, then: Operand::Int(then), otherwise }, result);
        }
        Some(vec![otherwise])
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
