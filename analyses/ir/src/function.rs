//! Function bodies: instructions, blocks and terminators.

use serde::{Deserialize, Serialize};

use crate::{BlockId, LayoutId, LocationId, Opaque, StringId, SymbolId, Table, ValueId};

/// The type of a register. A float is an integer of its width that only [`Op::Opaque`] understands, and
/// an aggregate is split into one register per leaf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Type {
    Void,
    /// An integer of 1 to 64 bits.
    Int(u8),
    Pointer,
}

impl Type {
    #[inline]
    pub fn bits(self) -> u8 {
        match self {
            Self::Void => 0,
            Self::Int(bits) => bits,
            Self::Pointer => 64,
        }
    }

    #[inline]
    pub fn bytes(self) -> u64 {
        u64::from(self.bits()).div_ceil(8)
    }

    /// Compilers move pointers through integers of the same size, atomic pointers above all.
    pub fn can_hold_address(self) -> bool {
        self.bits() == 64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Operand {
    Value(ValueId),
    /// Zero-extended from its type's width. The null pointer is `Int(0)`.
    Int(u64),
    /// The address of a symbol, plus a number of bytes.
    Symbol(SymbolId, i64),
    /// Any value.
    Undefined,
}

impl Operand {
    pub fn value(self) -> Option<ValueId> {
        match self {
            Self::Value(value) => Some(value),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    UDiv,
    SDiv,
    URem,
    SRem,
    Shl,
    LShr,
    AShr,
    And,
    Or,
    Xor,
}

/// What an atomic update stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum UpdateOp {
    Exchange,
    Binary(BinaryOp),
    /// The operand where it is less than the old value by that comparison, and else the old value.
    Least(CompareOp),
    Most(CompareOp),
    /// What nothing works out, such as a sum of floats.
    Unsupported,
}

/// The other comparisons are these with their operands swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CompareOp {
    Eq,
    Ne,
    ULt,
    ULe,
    SLt,
    SLe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CastOp {
    /// Truncates, or extends with zeros.
    Unsigned,
    Signed,
}

/// How an access to memory, or a fence, orders what its thread does around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Order {
    /// It is not atomic.
    Plain,
    Relaxed,
    Acquire,
    Release,
    /// It acquires and releases, or is sequentially consistent.
    Both,
}

/// `base + bytes + Σ index × stride`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offset {
    pub base: Operand,
    pub bytes: i64,
    /// `bytes` with every array index taken as zero, so that all elements share one field.
    pub folded: i64,
    /// Signed 64-bit indices with their strides.
    pub indices: Vec<(Operand, i64)>,
    /// What the source code takes `base` to point at.
    pub view: LayoutId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Op {
    Param(u32),
    /// A stack slot. An array whose length is not constant has the layout of one element.
    Alloca {
        layout: LayoutId,
        sized: bool,
    },
    Load {
        address: Operand,
        order: Order,
    },
    Store {
        address: Operand,
        value: Operand,
        ty: Type,
        order: Order,
    },
    /// Atomically gives the old value, and stores what `op` makes of that and `value`.
    Update {
        address: Operand,
        op: UpdateOp,
        value: Operand,
        order: Order,
    },
    /// Atomically gives the old value, and stores `new` if that equals `expected`. If not, it has the order `failure`.
    CompareExchange {
        address: Operand,
        expected: Operand,
        new: Operand,
        order: Order,
        failure: Order,
    },
    Fence(Order),
    Offset(Box<Offset>),
    Binary {
        op: BinaryOp,
        left: Operand,
        right: Operand,
    },
    Compare {
        op: CompareOp,
        left: Operand,
        right: Operand,
        ty: Type,
    },
    Cast {
        op: CastOp,
        value: Operand,
        from: Type,
    },
    Select {
        condition: Operand,
        then: Operand,
        otherwise: Operand,
    },
    Phi(Vec<(BlockId, Operand)>),
    /// Its value is the first leaf of the result.
    Call {
        callee: Operand,
        arguments: Vec<(Operand, Type)>,
    },
    /// A later leaf of a call's result.
    Result {
        call: ValueId,
        index: u32,
    },
    Copy {
        to: Operand,
        from: Operand,
        length: Operand,
        /// Whether what it copies is aligned as pointers are, which text is not.
        is_aligned: bool,
    },
    Fill {
        to: Operand,
        byte: Operand,
        length: Operand,
    },
    /// The life of a stack slot starts.
    ScopeStart(Operand),
    ScopeEnd(Operand),
    /// Points a `va_list` at the extra arguments.
    VariadicStart(Operand),
    /// To a static analysis this is [`Op::Unknown`], and so [`Op::for_each_operand`] skips its operands.
    Opaque(Box<Opaque>),
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inst {
    pub op: Op,
    pub ty: Type,
    pub location: Option<LocationId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Terminator {
    Jump(BlockId),
    Branch {
        condition: Operand,
        then: BlockId,
        otherwise: BlockId,
    },
    Switch {
        value: Operand,
        ty: Type,
        cases: Vec<(u64, BlockId)>,
        default: BlockId,
    },
    /// The block ends in `call`, and what that throws goes to `landing`. Other calls throw through.
    Invoke {
        call: ValueId,
        normal: BlockId,
        landing: BlockId,
    },
    Return(Vec<Operand>),
    /// Goes on unwinding, in the caller.
    Resume,
    Unreachable,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    /// The block's instructions are `start..end`, phis first.
    pub start: u32,
    pub end: u32,
    pub terminator: Terminator,
    pub location: Option<LocationId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Language {
    #[default]
    C,
    Cpp,
    Rust,
}

/// Blocks are all reachable and stand in reverse postorder, so an edge to a block that is not later
/// closes a loop. The parameters are the first instructions of the first block.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Function {
    pub parameters: u32,
    pub variadic: bool,
    pub returns: Vec<Type>,
    pub insts: Table<ValueId, Inst>,
    pub blocks: Table<BlockId, Block>,
    /// Source variables, sorted by value. A stack slot has the name of what it holds.
    pub names: Vec<(ValueId, StringId)>,
    /// Whether fields are reached through struct types. Optimisers and rustc use byte offsets, and
    /// there a constant byte offset is a field and not an array index.
    pub typed: bool,
    pub language: Language,
    /// Whether it belongs to the standard library of C++ or Rust.
    pub is_library: bool,
    /// Whether it is Rust from a file that has no `unsafe`.
    pub is_safe: bool,
    pub location: Option<LocationId>,
}

impl Block {
    pub fn values(&self) -> impl DoubleEndedIterator<Item = ValueId> + use<> {
        (self.start..self.end).map(ValueId)
    }
}

impl Function {
    #[inline]
    pub fn op(&self, value: ValueId) -> &Op {
        &self.insts[value].op
    }

    /// The direct calls, each with its callee.
    pub fn direct_calls(&self) -> impl Iterator<Item = (ValueId, SymbolId)> {
        self.insts.iter().filter_map(|(value, inst)| match inst.op {
            Op::Call { callee: Operand::Symbol(callee, _), .. } => Some((value, callee)),
            _ => None,
        })
    }

    /// The instruction that gives `operand`, unless it is a constant.
    #[inline]
    pub fn definition(&self, operand: Operand) -> Option<&Op> {
        operand.value().map(|value| self.op(value))
    }

    #[inline]
    pub fn block_of(&self, value: ValueId) -> BlockId {
        let blocks = self.blocks.values();
        BlockId(blocks.partition_point(|block| block.end <= value.0) as u32)
    }

    /// Whether it is one of the simple bodies that canary has for functions of the standard libraries.
    pub fn is_stand_in(&self) -> bool {
        self.is_library && self.location.is_none()
    }

    /// Whether the function may call another between that instruction and its return.
    pub fn may_call_after(&self, value: ValueId) -> bool {
        let (mut seen, mut pending) =
            (vec![false; self.blocks.len()], vec![(self.block_of(value), value.0 + 1)]);
        while let Some((block, next)) = pending.pop() {
            if (next..self.blocks[block].end)
                .any(|later| matches!(self.op(ValueId(later)), Op::Call { .. }))
            {
                return true;
            }
            let successors = self.blocks[block].terminator.successors();
            let fresh =
                successors.filter(|each| !std::mem::replace(&mut seen[each.0 as usize], true));
            pending.extend(fresh.map(|each| (each, self.blocks[each].start)));
        }
        false
    }

    pub fn name_of(&self, value: ValueId) -> Option<StringId> {
        let found = self.names.binary_search_by_key(&value, |&(value, _)| value);
        found.ok().map(|index| self.names[index].1)
    }

    /// The pointer that `operand` is an offset or a cast of.
    pub fn base_of(&self, mut operand: Operand) -> Operand {
        loop {
            match self.definition(operand) {
                Some(Op::Offset(offset)) => operand = offset.base,
                Some(&Op::Cast { value, from, .. }) if from.can_hold_address() => operand = value,
                _ => return operand,
            }
        }
    }
}

/// Expands to a visitor of an instruction's operands, for shared and for unique references alike.
macro_rules! visit_operands {
    ($op:expr, $visit:expr, $iter:ident, $($reference:tt)+) => {
        match $op {
            Op::Param(_) | Op::Alloca { .. } | Op::Result { .. } | Op::Fence(_) => {}
            Op::Opaque(_) | Op::Unknown => {}
            Op::Load { address: a, .. }
            | Op::Cast { value: a, .. }
            | Op::ScopeStart(a)
            | Op::ScopeEnd(a)
            | Op::VariadicStart(a) => $visit(a),
            Op::Store { address: a, value: b, .. }
            | Op::Update { address: a, value: b, .. }
            | Op::Binary { left: a, right: b, .. }
            | Op::Compare { left: a, right: b, .. } => [a, b].into_iter().for_each($visit),
            Op::CompareExchange { address: a, expected: b, new: c, .. }
            | Op::Select { condition: a, then: b, otherwise: c }
            | Op::Copy { to: a, from: b, length: c, .. }
            | Op::Fill { to: a, byte: b, length: c } => [a, b, c].into_iter().for_each($visit),
            Op::Offset(offset) => {
                $visit($($reference)+ offset.base);
                offset.indices.$iter().for_each(|(index, _)| $visit(index));
            }
            Op::Phi(incoming) => incoming.$iter().for_each(|(_, value)| $visit(value)),
            Op::Call { callee, arguments } => {
                $visit(callee);
                arguments.$iter().for_each(|(argument, _)| $visit(argument));
            }
        }
    };
}

impl Op {
    /// That of a compare-exchange is the stronger of its two.
    pub fn order(&self) -> Order {
        match *self {
            Self::CompareExchange { order: Order::Relaxed, failure, .. } => failure,
            Self::CompareExchange {
                order: Order::Release,
                failure: Order::Acquire | Order::Both,
                ..
            } => Order::Both,
            Self::Load { order, .. }
            | Self::Store { order, .. }
            | Self::Update { order, .. }
            | Self::CompareExchange { order, .. }
            | Self::Fence(order) => order,
            _ => Order::Plain,
        }
    }

    pub fn for_each_operand(&self, mut visit: impl FnMut(Operand)) {
        let mut visit = |operand: &Operand| visit(*operand);
        visit_operands!(self, visit, iter, &);
    }

    pub fn for_each_operand_mut(&mut self, mut visit: impl FnMut(&mut Operand)) {
        if let Self::Opaque(opaque) = self {
            opaque.operands.iter_mut().for_each(&mut visit);
        }
        visit_operands!(self, visit, iter_mut, &mut);
    }
}

impl Terminator {
    /// A block stands here once for each edge that leads to it.
    pub fn successors(&self) -> impl DoubleEndedIterator<Item = BlockId> {
        let (cases, rest): (&[_], _) = match self {
            Self::Jump(target) => (&[], [Some(*target), None]),
            Self::Branch { then, otherwise, .. } => (&[], [Some(*then), Some(*otherwise)]),
            Self::Switch { cases, default, .. } => (cases, [Some(*default), None]),
            Self::Invoke { normal, landing, .. } => (&[], [Some(*normal), Some(*landing)]),
            Self::Return(_) | Self::Resume | Self::Unreachable => (&[], [None, None]),
        };
        cases.iter().map(|&(_, target)| target).chain(rest.into_iter().flatten())
    }

    /// Where it goes if its call throws.
    pub fn landing(&self) -> Option<BlockId> {
        match self {
            Self::Invoke { landing, .. } => Some(*landing),
            _ => None,
        }
    }

    /// The value that chooses the successor.
    pub fn condition(&self) -> Option<Operand> {
        match self {
            Self::Branch { condition: value, .. } | Self::Switch { value, .. } => Some(*value),
            _ => None,
        }
    }

    pub fn operands(&self) -> &[Operand] {
        match self {
            Self::Branch { condition: value, .. } | Self::Switch { value, .. } => {
                std::slice::from_ref(value)
            }
            Self::Return(values) => values,
            _ => &[],
        }
    }

    pub fn operands_mut(&mut self) -> &mut [Operand] {
        match self {
            Self::Branch { condition: value, .. } | Self::Switch { value, .. } => {
                std::slice::from_mut(value)
            }
            Self::Return(values) => values,
            _ => &mut [],
        }
    }
}
