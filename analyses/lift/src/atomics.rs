//! Atomic updates and exchanges, and the atomics that are wider than a register.

use canary_ir::{BinaryOp, CompareOp, Op, OpaqueOp, Operand, Order, Type, UpdateOp};
use canary_models::hooks;

use crate::body::{Body, is_in_cycle};
use crate::llvm::{self, Opcode, Ordering, Value};
use crate::opaque;

pub fn order(source: Value<'_>) -> Order {
    order_of(source.ordering())
}

fn order_of(ordering: Ordering) -> Order {
    use Ordering::*;
    match ordering {
        LLVMAtomicOrderingNotAtomic => Order::Plain,
        LLVMAtomicOrderingUnordered | LLVMAtomicOrderingMonotonic => Order::Relaxed,
        LLVMAtomicOrderingAcquire => Order::Acquire,
        LLVMAtomicOrderingRelease => Order::Release,
        LLVMAtomicOrderingAcquireRelease | LLVMAtomicOrderingSequentiallyConsistent => Order::Both,
    }
}

fn update_op(source: Value<'_>) -> UpdateOp {
    use llvm::UpdateOp::*;
    match source.update_op() {
        LLVMAtomicRMWBinOpXchg => UpdateOp::Exchange,
        LLVMAtomicRMWBinOpAdd => UpdateOp::Binary(BinaryOp::Add),
        LLVMAtomicRMWBinOpSub => UpdateOp::Binary(BinaryOp::Sub),
        LLVMAtomicRMWBinOpAnd => UpdateOp::Binary(BinaryOp::And),
        LLVMAtomicRMWBinOpOr => UpdateOp::Binary(BinaryOp::Or),
        LLVMAtomicRMWBinOpXor => UpdateOp::Binary(BinaryOp::Xor),
        LLVMAtomicRMWBinOpMin => UpdateOp::Least(CompareOp::SLt),
        LLVMAtomicRMWBinOpUMin => UpdateOp::Least(CompareOp::ULt),
        LLVMAtomicRMWBinOpMax => UpdateOp::Most(CompareOp::SLt),
        LLVMAtomicRMWBinOpUMax => UpdateOp::Most(CompareOp::ULt),
        _ => UpdateOp::Unsupported,
    }
}

impl<'m> Body<'_, 'm> {
    pub fn update(&self, source: Value<'m>) -> Op {
        let (address, value) = (self.operand(source.operand(0)), self.operand(source.operand(1)));
        Op::Update { address, op: update_op(source), value, order: order(source) }
    }

    /// A weak exchange may fail for no reason, and then stores what it has found. In a loop that only
    /// repeats the loop, and the standard libraries are taken to cope with it.
    pub fn compare_exchange(&mut self, source: Value<'m>) -> Option<Vec<Operand>> {
        let ty = self.unit.scalar(source.operand(1).ty())?;
        let [address, expected, mut new] =
            [0, 1, 2].map(|index| self.operand(source.operand(index)));
        let replaced = self.replaced_update(address, ty);
        let may_fail = source.is_weak()
            && replaced.is_none()
            && !self.function.is_library
            && !is_in_cycle(source.block());
        let fails = may_fail.then(|| self.call_hook(hooks::SPURIOUS, &[], Type::Int(1)));
        if let Some(condition) = fails {
            new = self.emit(Op::Select { condition, then: expected, otherwise: new }, ty);
        }
        let (order, failure) = (order(source), order_of(source.failure_ordering()));
        let old = replaced.unwrap_or_else(|| {
            self.emit(Op::CompareExchange { address, expected, new, order, failure }, ty)
        });
        let mut has_swapped = self.equal(old, expected, ty);
        if let Some(condition) = fails {
            let unless = Op::Select { condition, then: Operand::Int(0), otherwise: has_swapped };
            has_swapped = self.emit(unless, Type::Int(1));
        }
        Some(vec![old, has_swapped])
    }

    fn equal(&mut self, left: Operand, right: Operand, ty: Type) -> Operand {
        self.emit(Op::Compare { op: CompareOp::Eq, left, right, ty }, Type::Int(1))
    }

    /// Of a load, a store, an update or an exchange.
    pub fn is_wide_atomic(&self, source: Value<'m>) -> bool {
        let moved = match source.opcode() {
            Some(Opcode::LLVMLoad) => source,
            Some(Opcode::LLVMStore) => source.operand(0),
            _ => source.operand(1),
        };
        order(source) != Order::Plain && self.unit.scalar(moved.ty()).is_none()
    }

    /// Its words are loaded and stored one by one, under a lock.
    pub fn wide_atomic(&mut self, source: Value<'m>) -> Option<Vec<Operand>> {
        self.call_hook(hooks::WIDE[0], &[], Type::Void);
        let result = match source.opcode() {
            Some(Opcode::LLVMLoad) => self.load(source),
            Some(Opcode::LLVMStore) => self.store(source),
            _ => self.wide_update(source),
        };
        self.call_hook(hooks::WIDE[1], &[], Type::Void);
        Some(result)
    }

    fn wide_update(&mut self, source: Value<'m>) -> Vec<Operand> {
        let (base, operand, order) =
            (self.operand(source.operand(0)), source.operand(1), order(source));
        let (mut words, mut old) = (Vec::new(), Vec::new());
        for (bytes, ty) in self.unit.leaves(operand.ty()) {
            let address = self.leaf_address(base, bytes);
            words.push((address, ty));
            old.push(self.emit(Op::Load { address, order }, ty));
        }
        let mut result = old.clone();
        let new = if source.opcode() == Some(Opcode::LLVMAtomicCmpXchg) {
            let mut condition = Operand::Int(1);
            for ((&found, expected), &(_, ty)) in old.iter().zip(self.leaves(operand)).zip(&words) {
                let right = self.equal(found, expected, ty);
                condition = self
                    .emit(Op::Binary { op: BinaryOp::And, left: condition, right }, Type::Int(1));
            }
            result.push(condition);
            let wanted = self.leaves(source.operand(2));
            self.emit_leaves(operand, |word| Op::Select {
                condition,
                then: wanted[word],
                otherwise: old[word],
            })
        } else {
            self.updated_words(source, old)
        };
        for ((address, ty), value) in words.into_iter().zip(new) {
            self.emit(Op::Store { address, value, ty, order }, Type::Void);
        }
        result
    }

    fn updated_words(&mut self, source: Value<'m>, old: Vec<Operand>) -> Vec<Operand> {
        let operand = source.operand(1);
        let op = match update_op(source) {
            UpdateOp::Exchange => return self.leaves(operand),
            UpdateOp::Binary(op) => OpaqueOp::Binary(op),
            UpdateOp::Least(op) => OpaqueOp::Least { signed: op == CompareOp::SLt },
            UpdateOp::Most(op) => OpaqueOp::Most { signed: op == CompareOp::SLt },
            UpdateOp::Unsupported => OpaqueOp::Unsupported,
        };
        match self.unit.packing(operand.ty()) {
            Some(packing) => {
                let operands = vec![(old, packing), (self.leaves(operand), packing)];
                self.emit_lanes(op, operands, packing, operand.ty())
            }
            None => self.emit_leaves(operand, |_| opaque::unknown(source)),
        }
    }
}
