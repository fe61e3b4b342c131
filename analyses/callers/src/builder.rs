//! Writes functions in the IR. Their blocks come out in the order that the IR asks for.

use canary_ir::{
    Block, BlockId, CastOp, CompareOp, Definition, Function, Inst, Layout, LayoutId, Offset, Op,
    Operand, Order, Program, Shape, Symbol, SymbolId, Terminator, Type,
};

pub type Argument = (Operand, Type);

pub struct Builder {
    pub unit: Program,
    function: Function,
    byte: LayoutId,
    word: LayoutId,
}

impl Builder {
    pub fn new() -> Self {
        let mut unit = Program::default();
        let [byte, word] = [Type::Int(8), Type::Pointer]
            .map(|ty| unit.layouts.push(Layout { size: ty.bytes(), shape: Shape::Scalar(ty) }));
        Self { unit, function: Function::default(), byte, word }
    }

    pub fn declare(&mut self, name: &str) -> Operand {
        Operand::Symbol(self.unit.symbols.push(Symbol::external(name)), 0)
    }

    /// Defines a function with the body that `write` emits. `shown` is its name in reports.
    pub fn define<T>(
        &mut self,
        (name, shown): (&str, &str),
        parameters: u32,
        write: impl FnOnce(&mut Self) -> T,
    ) -> (SymbolId, T) {
        let outer =
            std::mem::replace(&mut self.function, Function { parameters, ..Function::default() });
        let result = write(self);
        self.end_block(Terminator::Return(Vec::new()));
        let definition = Definition::Function(std::mem::replace(&mut self.function, outer));
        let symbol =
            Symbol { source_name: Some(shown.to_owned()), definition, ..Symbol::external(name) };
        (self.unit.symbols.push(symbol), result)
    }

    pub fn emit(&mut self, op: Op, ty: Type) -> Operand {
        Operand::Value(self.function.insts.push(Inst { op, ty, location: None }))
    }

    pub fn call(&mut self, name: &str, arguments: Vec<Argument>, ty: Type) -> Operand {
        let callee = self.declare(name);
        self.emit(Op::Call { callee, arguments }, ty)
    }

    /// An input that is zero unless the search has a reason to change it.
    pub fn mostly_zero(&mut self, ty: Type) -> Operand {
        let from = Type::Int(ty.bits());
        let value = self.call("canary.anything", Vec::new(), from);
        if ty == from {
            value
        } else {
            self.emit(Op::Cast { op: CastOp::Unsigned, value, from }, ty)
        }
    }

    /// An object on the heap, with unknown contents.
    pub fn object(&mut self) -> Operand {
        self.call("canary.object", Vec::new(), Type::Pointer)
    }

    pub fn zeroed(&mut self, size: u64) -> Operand {
        let to = self.object();
        self.emit(Op::Fill { to, byte: Operand::Int(0), length: Operand::Int(size) }, Type::Void);
        to
    }

    /// A variable that holds a null pointer.
    pub fn slot(&mut self) -> Operand {
        let slot = self.emit(Op::Alloca { layout: self.word, sized: true }, Type::Pointer);
        self.store(slot, (Operand::Int(0), Type::Pointer));
        slot
    }

    pub fn offset(&mut self, base: Operand, bytes: u64) -> Operand {
        let bytes = bytes.cast_signed();
        let offset = Offset { base, bytes, folded: bytes, indices: Vec::new(), view: self.byte };
        self.emit(Op::Offset(Box::new(offset)), Type::Pointer)
    }

    pub fn load(&mut self, address: Operand, ty: Type) -> Operand {
        self.emit(Op::Load { address, order: Order::Plain }, ty)
    }

    pub fn store(&mut self, address: Operand, (value, ty): Argument) {
        self.emit(Op::Store { address, value, ty, order: Order::Plain }, Type::Void);
    }

    pub fn compare_to_zero(&mut self, op: CompareOp, (left, ty): Argument) -> Operand {
        self.emit(Op::Compare { op, left, right: Operand::Int(0), ty }, Type::Int(1))
    }

    /// Gives the variable that holds the thread's handle.
    pub fn spawn(&mut self, entry: SymbolId, argument: Operand) -> Operand {
        let slot = self.slot();
        let arguments =
            [slot, Operand::Symbol(entry, 0), argument].map(|each| (each, Type::Pointer));
        self.call("canary.spawn", arguments.to_vec(), Type::Void);
        slot
    }

    pub fn join(&mut self, slot: Operand) {
        let handle = self.load(slot, Type::Int(64));
        self.call("canary.join", vec![(handle, Type::Int(64))], Type::Void);
    }

    /// The program gives up unless the condition holds.
    pub fn require(&mut self, condition: Operand) {
        let here = self.function.blocks.next_id().0;
        let (otherwise, then) = (BlockId(here + 1), BlockId(here + 2));
        self.end_block(Terminator::Branch { condition, then, otherwise });
        self.call("canary.give_up", Vec::new(), Type::Void);
        self.end_block(Terminator::Unreachable);
    }

    /// Emits each of the options, of which an input chooses one. The first is the usual one.
    pub fn one_of<T>(
        &mut self,
        options: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        let options = Vec::from_iter(options);
        if options.len() < 2 {
            return options.into_iter().for_each(|only| write(self, only));
        }
        let ty = Type::Int(32);
        let value = self.mostly_zero(ty);
        let switch = self.end_block(Terminator::Unreachable);
        let (mut cases, mut ends) = (Vec::new(), Vec::new());
        for (label, option) in (0..).zip(options) {
            cases.push((label, self.function.blocks.next_id()));
            write(self, option);
            ends.push(self.end_block(Terminator::Unreachable));
        }
        let (next, default) = (self.function.blocks.next_id(), cases.remove(0).1);
        self.function.blocks[switch].terminator = Terminator::Switch { value, ty, cases, default };
        ends.into_iter()
            .for_each(|end| self.function.blocks[end].terminator = Terminator::Jump(next));
    }

    fn end_block(&mut self, terminator: Terminator) -> BlockId {
        let start = self.function.blocks.values().last().map_or(0, |last| last.end);
        let end = self.function.insts.next_id().0;
        self.function.blocks.push(Block { start, end, terminator, location: None })
    }
}
