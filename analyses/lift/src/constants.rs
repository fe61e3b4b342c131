//! Constants, as operands and as the initial bytes of globals, and address arithmetic.

use canary_ir::{Global, Operand, Packing, recut};

use crate::llvm::{Opcode, TypeKind, Value, ValueKind};
use crate::types::length;
use crate::unit::Unit;

/// The arithmetic of a `getelementptr`.
#[derive(Default)]
pub struct Indexing<'m> {
    pub bytes: i64,
    pub folded: i64,
    pub indices: Vec<(Value<'m>, i64)>,
}

impl<'m> Unit<'m> {
    pub fn indexing(&self, gep: Value<'m>) -> Indexing<'m> {
        let mut out = Indexing::default();
        let mut ty = gep.indexed_type();
        for position in 1..gep.operand_count() {
            let index = gep.operand(position);
            if position > 1 && ty.kind() == TypeKind::LLVMStructTypeKind {
                let field = index.integer().unwrap_or(0) as u32;
                let offset = self.module.field_offset(ty, field).cast_signed();
                out.bytes = out.bytes.wrapping_add(offset);
                out.folded = out.folded.wrapping_add(offset);
                ty = ty.field(field);
                continue;
            }
            if position > 1 {
                ty = ty.element();
            }
            let stride = self.module.size_of(ty).cast_signed();
            match index.signed_integer().or_else(|| self.computed_index(index)) {
                Some(count) => out.bytes = out.bytes.wrapping_add(count.wrapping_mul(stride)),
                None => out.indices.push((index, stride)),
            }
        }
        out
    }

    /// An index that the compiler has left as an expression, such as `-(size_t)&((struct job *)0)->link`.
    fn computed_index(&self, index: Value<'m>) -> Option<i64> {
        let is_expression = index.kind() == ValueKind::LLVMConstantExprValueKind;
        match is_expression.then(|| self.expression(index))?? {
            Operand::Int(number) => Some(number.cast_signed()),
            _ => None,
        }
    }

    /// A constant that fits one register.
    pub fn scalar_constant(&self, value: Value<'m>) -> Operand {
        if let Some(&symbol) = self.symbols.get(&value) {
            return Operand::Symbol(symbol, 0);
        }
        match value.kind() {
            ValueKind::LLVMConstantIntValueKind => {
                value.integer().map_or(Operand::Undefined, Operand::Int)
            }
            ValueKind::LLVMConstantPointerNullValueKind => Operand::Int(0),
            ValueKind::LLVMConstantFPValueKind if value.is_null() => Operand::Int(0),
            ValueKind::LLVMConstantFPValueKind => {
                value.float_bits().map_or(Operand::Undefined, Operand::Int)
            }
            ValueKind::LLVMConstantExprValueKind => {
                self.expression(value).unwrap_or(Operand::Undefined)
            }
            _ => Operand::Undefined,
        }
    }

    fn expression(&self, value: Value<'m>) -> Option<Operand> {
        use Opcode::*;
        let ty = self.scalar(value.ty())?;
        let number = |index| match self.scalar_constant(value.operand(index)) {
            Operand::Int(number) => Some(number),
            _ => None,
        };
        let bytes = match value.opcode()? {
            LLVMPtrToInt | LLVMTrunc if !ty.can_hold_address() => {
                return Some(Operand::Int(number(0)? & (u64::MAX >> (64 - ty.bits()))));
            }
            _ if !ty.can_hold_address() => return None,
            LLVMSub => number(1)?.wrapping_neg().cast_signed(),
            LLVMPtrToInt | LLVMIntToPtr | LLVMBitCast | LLVMAddrSpaceCast => 0,
            LLVMAdd => number(1)?.cast_signed(),
            LLVMGetElementPtr => Some(self.indexing(value)).filter(|i| i.indices.is_empty())?.bytes,
            _ => return None,
        };
        match self.scalar_constant(value.operand(0)) {
            Operand::Symbol(symbol, offset) => {
                Some(Operand::Symbol(symbol, offset.wrapping_add(bytes)))
            }
            Operand::Int(number) => Some(Operand::Int(number.wrapping_add_signed(bytes))),
            _ => None,
        }
    }

    /// A constant of any type, one operand for each leaf.
    pub fn constant(&self, value: Value<'m>) -> Vec<Operand> {
        let count = self.leaves(value.ty()).len();
        match value.kind() {
            _ if count == 0 => Vec::new(),
            _ if self.scalar(value.ty()).is_some() => vec![self.scalar_constant(value)],
            ValueKind::LLVMConstantAggregateZeroValueKind => vec![Operand::Int(0); count],
            ValueKind::LLVMConstantIntValueKind if value.is_null() => vec![Operand::Int(0); count],
            _ if self.is_packed(value.ty())
                || value.ty().kind() == TypeKind::LLVMIntegerTypeKind =>
            {
                self.words(value).unwrap_or_else(|| vec![Operand::Undefined; count])
            }
            ValueKind::LLVMConstantStructValueKind
            | ValueKind::LLVMConstantArrayValueKind
            | ValueKind::LLVMConstantVectorValueKind
            | ValueKind::LLVMConstantDataArrayValueKind
            | ValueKind::LLVMConstantDataVectorValueKind => {
                let elements = (0..).map_while(|index| value.element(index));
                elements.flat_map(|element| self.constant(element)).collect()
            }
            _ => vec![Operand::Undefined; count],
        }
    }

    /// A wide integer or a packed vector. A lane that is not defined is zero.
    fn words(&self, value: Value<'m>) -> Option<Vec<Operand>> {
        let Packing { lanes, lane_bits, registers, .. } = self.packing(value.ty())?;
        let lanes: Vec<u128> = match length(value.ty()) {
            Some(_) => {
                let lane = |index| Some(value.element(index)?.integer().unwrap_or(0).into());
                (0..lanes).map(lane).collect::<Option<_>>()?
            }
            None => vec![value.wide_integer()?],
        };
        let lane = |index: u32| lanes.get(index as usize).copied().unwrap_or(0);
        let word = |index| Operand::Int(recut(lane, lane_bits, 64, index) as u64);
        Some((0..registers).map(word).collect())
    }

    pub fn write_constant(&self, global: &mut Global, offset: u64, value: Value<'m>) {
        let ty = value.ty();
        match value.kind() {
            ValueKind::LLVMConstantDataArrayValueKind
            | ValueKind::LLVMConstantDataVectorValueKind => {
                write_bytes(global, offset, &value.raw_data());
            }
            ValueKind::LLVMConstantStructValueKind
            | ValueKind::LLVMConstantArrayValueKind
            | ValueKind::LLVMConstantVectorValueKind => {
                for (index, element) in (0..).map_while(|i| Some((i, value.element(i)?))) {
                    let at = match length(ty) {
                        Some(_) => u64::from(index) * self.module.size_of(ty.element()),
                        None => self.module.field_offset(ty, index),
                    };
                    self.write_constant(global, offset + at, element);
                }
            }
            ValueKind::LLVMConstantIntValueKind if self.scalar(ty).is_none() => {
                if let Some(number) = value.wide_integer() {
                    let bytes = ty.integer_bits().div_ceil(8) as usize;
                    write_bytes(global, offset, &number.to_le_bytes()[..bytes]);
                }
            }
            _ => match (self.scalar_constant(value), self.scalar(ty)) {
                (Operand::Symbol(symbol, bytes), _) => {
                    global.pointers.push((offset, symbol, bytes))
                }
                (Operand::Int(number), Some(ty)) if number != 0 => {
                    write_bytes(global, offset, &number.to_le_bytes()[..ty.bytes() as usize]);
                }
                _ => {}
            },
        }
    }
}

fn write_bytes(global: &mut Global, offset: u64, bytes: &[u8]) {
    let start = offset as usize;
    let end = start + bytes.len();
    if global.bytes.len() < end {
        global.bytes.resize(end, 0);
    }
    global.bytes[start..end].copy_from_slice(bytes);
}
