//! Values that depend on inputs.
//!
//! An input is a variable with a current value, which a branch on it may change (`choose`). An
//! expression that grows large is replaced by a variable of its own. A hash of what came from outside keeps
//! its current value instead, so that a table finds its keys again.
//!
//! Such a variable is an *heir*. It can go its own way, so that a buffer of `n` elements is filled with fewer, say.
//! A fault of a run in which one has done so must come again in a run that [keeps the ties](Inputs::keeping_ties).

mod choose;
mod contrary;

use canary_ir::{BinaryOp, CompareOp};
use canary_solve::sign_extend;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

pub use self::contrary::Contrary;
use super::point::Point;
use crate::unrolling::arith;

/// In nodes.
const LARGEST_EXPRESSION: u16 = 24;
/// The same where ties are kept. The inputs of a larger one stay as they are.
const LARGEST_TIED_EXPRESSION: u16 = 400;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Value {
    /// The number, extended with zeros, unless there is an expression.
    pub bits: u64,
    expression: u32,
    /// Where a null pointer, an unset one or tainted data came from. Zero is nowhere.
    pub origin: u32,
}

/// How much the first value of a variable says about what a real run would have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    #[default]
    Guess,
    /// It is kept unless that leads to failure, as what a function without a model returns.
    Leaning,
    /// It is what the call most often returns, or what the cell held before a stub.
    Usual,
    /// It is changed only to get nearer to a spawn.
    Steady,
    /// Only a plan may change it.
    Firm,
}

/// A variable that is yet to be made.
#[derive(Clone, Copy, Default)]
pub struct Input {
    pub first: u64,
    /// The least and the most, as signed numbers.
    pub range: Option<[i64; 2]>,
    pub trust: Trust,
    /// The stub that gave it, counted from one. Zero is the world outside the program.
    pub stub: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VariableId(u32);

#[derive(Clone)]
struct Variable {
    input: Input,
    value: u64,
    bits: u8,
    is_pinned: bool,
    contrary: Contrary,
    /// Each is a node, and whether it has to hold.
    conditions: SmallVec<[(u32, bool); 2]>,
    /// The first branch that depended on it, by its number in the run.
    first_branch: Option<u32>,
    /// What stands for an expression that this one was a part of.
    heir: Option<VariableId>,
    /// Whether it stands for such an expression itself, and has lost its ties to the parts.
    is_heir: bool,
    /// Where it was made, if a plan can give it a value there.
    birth: Option<Point>,
}

#[derive(Clone, Copy)]
enum Operator {
    Variable(VariableId),
    Constant(u64),
    Binary(BinaryOp, u32, u32),
    Compare(CompareOp, u32, u32),
    /// With `true`, it extends the sign.
    Resize(u32, bool),
    Select(u32, u32, u32),
}

#[derive(Clone, Copy)]
struct Node {
    kind: Operator,
    bits: u8,
    size: u16,
    mentions: Mentions,
}

/// The variables of an expression. Most have one, which saves going through their nodes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mentions {
    None,
    One(VariableId),
    Several,
}

impl Mentions {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, only) | (only, Self::None) => only,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}

#[derive(Clone)]
pub struct Inputs {
    nodes: Vec<Node>,
    variables: Vec<Variable>,
    keeps_ties: bool,
    /// Each heir of inputs from outside, with the expression that it stands for.
    ties: Vec<[Value; 2]>,
    /// The inputs that were pinned only because an expression over them had grown too large to keep.
    outgrown: Births,
}

/// Inputs by where they were made, which is the same in another run. `None` stands for any that has no such point.
pub type Births = FxHashSet<Option<Point>>;

type Variables = SmallVec<[VariableId; 4]>;

impl From<u64> for Value {
    #[inline]
    fn from(bits: u64) -> Self {
        Self { bits, expression: 0, origin: 0 }
    }
}

impl Value {
    #[inline]
    pub fn is_symbolic(self) -> bool {
        self.expression != 0
    }

    pub fn known(self) -> Option<u64> {
        (!self.is_symbolic()).then_some(self.bits)
    }

    #[inline]
    pub fn with_origin(self, origin: u32) -> Self {
        Self { origin, ..self }
    }
}

#[inline]
pub fn truncated(number: u64, bits: u8) -> u64 {
    number & (u64::MAX >> (64 - bits.max(1)))
}

#[inline]
pub fn holds(op: CompareOp, a: u64, b: u64, bits: u8) -> bool {
    match op {
        CompareOp::Eq => a == b,
        CompareOp::Ne => a != b,
        CompareOp::ULt => a < b,
        CompareOp::ULe => a <= b,
        CompareOp::SLt => sign_extend(a, bits) < sign_extend(b, bits),
        CompareOp::SLe => sign_extend(a, bits) <= sign_extend(b, bits),
    }
}

#[inline]
pub fn resized(number: u64, from: u8, to: u8, is_signed: bool) -> u64 {
    truncated(if is_signed { sign_extend(number, from).cast_unsigned() } else { number }, to)
}

impl Default for Inputs {
    fn default() -> Self {
        let none =
            Node { kind: Operator::Constant(0), bits: 64, size: 1, mentions: Mentions::None };
        Self {
            nodes: vec![none],
            variables: Vec::new(),
            keeps_ties: false,
            ties: Vec::new(),
            outgrown: Births::default(),
        }
    }
}

impl Inputs {
    pub fn keeping_ties(keeps_ties: bool) -> Self {
        Self { keeps_ties, ..Self::default() }
    }

    /// The inputs behind each heir that differs from what it stands for. If there are any, no one
    /// value of those has led the run where it is.
    pub fn drifted(&self) -> Births {
        let mut parts = FxHashSet::default();
        // An heir is newer than its parts, which may be heirs themselves.
        for &[heir, whole] in self.ties.iter().rev() {
            let is_part = self.newest_variable(heir).is_some_and(|id| parts.remove(&id));
            if is_part || self.current(heir) != self.current(whole) {
                parts.extend(self.variables_of(whole));
            }
        }
        parts.into_iter().map(|id| self.variable(id).birth).collect()
    }

    pub fn into_outgrown(self) -> Births {
        self.outgrown
    }

    pub fn fresh(&mut self, bits: u8, input: Input) -> Value {
        let id = self.next_variable();
        self.variables.push(Variable {
            input,
            value: truncated(input.first, bits),
            bits,
            is_pinned: false,
            contrary: Contrary::Never,
            conditions: SmallVec::new(),
            first_branch: None,
            heir: None,
            is_heir: false,
            birth: None,
        });
        self.add(Operator::Variable(id), bits, 1)
    }

    pub fn next_variable(&self) -> VariableId {
        VariableId(self.variables.len() as u32)
    }

    fn variable(&self, id: VariableId) -> &Variable {
        &self.variables[id.0 as usize]
    }

    fn variable_mut(&mut self, id: VariableId) -> &mut Variable {
        &mut self.variables[id.0 as usize]
    }

    fn add(&mut self, kind: Operator, bits: u8, size: u16) -> Value {
        let of = |node: u32| self.nodes[node as usize].mentions;
        let mentions = match kind {
            Operator::Variable(id) => Mentions::One(id),
            Operator::Constant(_) => Mentions::None,
            Operator::Resize(a, _) => of(a),
            Operator::Binary(_, a, b) | Operator::Compare(_, a, b) => of(a).and(of(b)),
            Operator::Select(a, b, c) => of(a).and(of(b)).and(of(c)),
        };
        self.nodes.push(Node { kind, bits, size, mentions });
        Value { bits: 0, expression: self.nodes.len() as u32 - 1, origin: 0 }
    }

    fn node(&mut self, value: Value, bits: u8) -> u32 {
        match value.expression {
            0 => self.add(Operator::Constant(value.bits), bits, 1).expression,
            node if self.nodes[node as usize].bits == bits => node,
            node => {
                let size = self.nodes[node as usize].size + 1;
                self.add(Operator::Resize(node, false), bits, size).expression
            }
        }
    }

    fn combine(&mut self, kind: Operator, bits: u8, operands: &[u32]) -> Value {
        let size = 1 + operands.iter().map(|&node| self.nodes[node as usize].size).sum::<u16>();
        let whole = self.add(kind, bits, size);
        if size <= LARGEST_EXPRESSION {
            return whole;
        }
        let is_hash = self.mixes(whole.expression);
        let is_outside = self.stub_of(whole) == 0;
        if self.keeps_ties && is_outside && !is_hash {
            if size <= LARGEST_TIED_EXPRESSION {
                return whole;
            }
            for id in self.free_variables(whole) {
                self.outgrown.insert(self.variable(id).birth);
            }
            return self.pin(whole).into();
        }
        let heir = self.replace(&[whole], self.current(whole), bits, is_hash);
        self.ties.extend((is_outside && !is_hash && heir.is_symbolic()).then_some([heir, whole]));
        heir
    }

    /// What an operation for which there is no expression has made of the values. It is kept as a hash is.
    pub fn mixture(&mut self, values: &[Value], first: u64, bits: u8) -> Value {
        self.replace(values, first, bits, true)
    }

    /// Stands for an expression over those values.
    fn replace(&mut self, values: &[Value], first: u64, bits: u8, is_hash: bool) -> Value {
        let symbolic = values.iter().filter(|value| value.is_symbolic());
        let parts: Variables = symbolic.flat_map(|&value| self.free_variables(value)).collect();
        let is_outside = parts.iter().all(|&part| self.variable(part).input.stub == 0);
        let trust = parts.iter().map(|&part| self.variable(part).input.trust).min();
        let trust = if is_hash && is_outside { None } else { trust };
        let Some(trust) = trust else {
            if !values.iter().any(|&value| self.is_made_up(value)) {
                return first.into();
            }
            let value = self.untied(first, bits);
            self.pin(value);
            return value;
        };
        let heir = self.next_variable();
        let contrary = parts.iter().map(|&part| self.variable(part).contrary).max();
        parts.into_iter().for_each(|part| _ = self.variable_mut(part).heir.get_or_insert(heir));
        let value = self.fresh(bits, Input { first, trust, ..Input::default() });
        let variable = self.variable_mut(heir);
        (variable.contrary, variable.is_heir) = (contrary.unwrap_or(Contrary::Never), true);
        value
    }

    /// A variable for what has been computed from inputs, with no tie to those. It is [made up](Self::is_made_up).
    pub fn untied(&mut self, first: u64, bits: u8) -> Value {
        let id = self.next_variable();
        let value = self.fresh(bits, Input { first, ..Input::default() });
        self.variable_mut(id).is_heir = true;
        value
    }

    /// Whether the expression has an exclusive or, as a hash does.
    fn mixes(&self, node: u32) -> bool {
        match self.nodes[node as usize].kind {
            Operator::Binary(BinaryOp::Xor, ..) if self.nodes[node as usize].bits > 1 => true,
            Operator::Binary(_, a, b) => self.mixes(a) || self.mixes(b),
            Operator::Resize(a, _) => self.mixes(a),
            _ => false,
        }
    }

    #[inline]
    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value, bits: u8) -> Value {
        match a.expression | b.expression {
            0 => truncated(arith(op).apply(a.bits, b.bits, bits), bits).into(),
            _ => self.symbolic_binary(op, a, b, bits),
        }
    }

    fn symbolic_binary(&mut self, op: BinaryOp, a: Value, b: Value, bits: u8) -> Value {
        match (op, b.known(), self.nodes[a.expression as usize].kind) {
            (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Or | BinaryOp::LShr, Some(0), _) => {
                return a;
            }
            (BinaryOp::And | BinaryOp::Mul, Some(0), _) => return 0.into(),
            (BinaryOp::Mul, Some(1), _) => return a,
            (BinaryOp::Sub, Some(amount), _) => {
                let negated = truncated(amount.wrapping_neg(), bits);
                return self.symbolic_binary(BinaryOp::Add, a, negated.into(), bits);
            }
            // A counter stays a small expression however often it is raised.
            (BinaryOp::Add, Some(more), Operator::Binary(BinaryOp::Add, base, amount)) => {
                if let Operator::Constant(amount) = self.nodes[amount as usize].kind {
                    let (base, sum) = (Value { expression: base, ..a }, amount.wrapping_add(more));
                    return self.symbolic_binary(op, base, truncated(sum, bits).into(), bits);
                }
            }
            _ => {}
        }
        let (a, b) = (self.node(a, bits), self.node(b, bits));
        self.combine(Operator::Binary(op, a, b), bits, &[a, b])
    }

    #[inline]
    pub fn compare(&mut self, op: CompareOp, a: Value, b: Value, bits: u8) -> Value {
        if a.expression == b.expression {
            return u64::from(holds(op, a.bits, b.bits, bits)).into();
        }
        let (a, b) = (self.node(a, bits), self.node(b, bits));
        self.combine(Operator::Compare(op, a, b), 1, &[a, b])
    }

    #[inline]
    pub fn resize(&mut self, value: Value, from: u8, to: u8, is_signed: bool) -> Value {
        if !value.is_symbolic() {
            return Value { bits: resized(value.bits, from, to, is_signed), ..value };
        }
        if from == to && self.nodes[value.expression as usize].bits == to {
            return value;
        }
        let node = self.node(value, from);
        self.combine(Operator::Resize(node, is_signed), to, &[node]).with_origin(value.origin)
    }

    /// The lowest bits of a value of any width.
    pub fn narrow(&mut self, value: Value, bits: u8) -> Value {
        let from =
            if value.is_symbolic() { self.nodes[value.expression as usize].bits } else { 64 };
        self.resize(value, from, bits, false)
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value, bits: u8) -> Value {
        let nodes = [self.node(condition, 1), self.node(then, bits), self.node(otherwise, bits)];
        self.combine(Operator::Select(nodes[0], nodes[1], nodes[2]), bits, &nodes)
    }

    /// What the value is, as long as no variable changes.
    #[inline]
    pub fn current(&self, value: Value) -> u64 {
        if value.is_symbolic() { self.evaluate(value.expression) } else { value.bits }
    }

    /// Half of all nodes are leaves, which need no call.
    #[inline(always)]
    fn evaluate(&self, node: u32) -> u64 {
        match self.nodes[node as usize].kind {
            Operator::Variable(id) => self.variable(id).value,
            Operator::Constant(number) => number,
            _ => self.evaluate_inner(node),
        }
    }

    fn evaluate_inner(&self, node: u32) -> u64 {
        let (Node { kind, bits, .. }, width) =
            (self.nodes[node as usize], |node: u32| self.nodes[node as usize].bits);
        match kind {
            Operator::Variable(_) | Operator::Constant(_) => self.evaluate(node),
            Operator::Binary(op, a, b) => {
                truncated(arith(op).apply(self.evaluate(a), self.evaluate(b), bits), bits)
            }
            Operator::Compare(op, a, b) => {
                holds(op, self.evaluate(a), self.evaluate(b), width(a)).into()
            }
            Operator::Resize(a, is_signed) => resized(self.evaluate(a), width(a), bits, is_signed),
            Operator::Select(condition, then, otherwise) => {
                self.evaluate(if self.evaluate(condition) != 0 { then } else { otherwise })
            }
        }
    }

    #[inline]
    fn visit(&self, node: u32, visit: &mut impl FnMut(VariableId)) {
        match self.nodes[node as usize].mentions {
            Mentions::None => {}
            Mentions::One(id) => visit(id),
            Mentions::Several => self.visit_operands(node, visit),
        }
    }

    fn visit_operands(&self, node: u32, visit: &mut impl FnMut(VariableId)) {
        match self.nodes[node as usize].kind {
            Operator::Variable(_) | Operator::Constant(_) => {}
            Operator::Resize(a, _) => self.visit(a, visit),
            Operator::Binary(_, a, b) | Operator::Compare(_, a, b) => {
                [a, b].into_iter().for_each(|operand| self.visit(operand, visit));
            }
            Operator::Select(a, b, c) => {
                [a, b, c].into_iter().for_each(|operand| self.visit(operand, visit));
            }
        }
    }

    /// The newest first.
    pub fn variables_of(&self, value: Value) -> Variables {
        let mut found = Variables::new();
        self.visit(value.expression, &mut |id| found.push(id));
        if found.len() > 1 {
            found.sort_unstable_by(|a, b| b.cmp(a));
            found.dedup();
        }
        found
    }

    fn free_variables(&self, value: Value) -> Variables {
        let mut found = self.variables_of(value);
        found.retain(|id| !self.variable(*id).is_pinned);
        found
    }

    /// The least trust in a variable that can still change the value. `None` if none can.
    pub fn trust(&self, value: Value) -> Option<Trust> {
        let variables = self.free_variables(value).into_iter().map(|id| self.variable(id));
        let may_change = |variable: &&Variable| {
            variable.contrary != Contrary::AtEquality || self.is_equality(value.expression)
        };
        variables.filter(may_change).map(|variable| variable.input.trust).min()
    }

    /// The largest constant of a sum, which for a pointer is the address that it adds its offsets to.
    pub fn base_of(&self, value: Value) -> Option<u64> {
        let mut pending = Vec::from_iter(value.is_symbolic().then_some(value.expression));
        let mut base = None;
        while let Some(node) = pending.pop() {
            match self.nodes[node as usize].kind {
                Operator::Binary(BinaryOp::Add, left, right) => pending.extend([right, left]),
                Operator::Constant(bits) => base = base.max(Some(bits.cast_signed())),
                _ => {}
            }
        }
        base.map(i64::cast_unsigned)
    }

    pub fn newest_variable(&self, value: Value) -> Option<VariableId> {
        let mut newest = None;
        self.visit(value.expression, &mut |id| newest = newest.max(Some(id)));
        newest
    }

    /// The stub that gave one of the value's variables, or else zero.
    pub fn stub_of(&self, value: Value) -> u32 {
        let mut last = 0;
        self.visit(value.expression, &mut |id| last = last.max(self.variable(id).input.stub));
        last
    }

    /// Whether it may be what no real input makes it: a stub has given a part, or a part has lost its ties.
    pub fn is_made_up(&self, value: Value) -> bool {
        let is_loose = |id| self.variable(id).is_heir || self.variable(id).input.stub != 0;
        let mut is_found = false;
        self.visit(value.expression, &mut |id| is_found |= is_loose(id));
        is_found
    }

    /// The branches that first depended on the value's variables.
    pub fn earlier_branches(&self, value: Value) -> impl Iterator<Item = u32> {
        self.variables_of(value).into_iter().filter_map(|id| self.variable(id).first_branch)
    }

    pub fn note_branch(&mut self, value: Value, number: u32) {
        for id in self.variables_of(value) {
            self.variable_mut(id).first_branch.get_or_insert(number);
        }
    }

    pub fn has_decided_a_branch(&self, id: VariableId) -> bool {
        std::iter::successors(Some(id), |&id| self.variable(id).heir)
            .any(|id| self.variable(id).first_branch.is_some())
    }

    pub fn has_changed(&self, id: VariableId) -> bool {
        let Variable { input, value, bits, .. } = *self.variable(id);
        value != truncated(input.first, bits)
    }

    /// The stub must have given what the value's variables now are, so they no longer count as changed.
    pub fn settle(&mut self, value: Value, stub: u32) {
        for id in self.variables_of(value) {
            let variable = self.variable_mut(id);
            if variable.input.stub == stub {
                variable.input.first = variable.value;
            }
        }
    }

    /// Makes the value stay what it is now, as an address or a length has to.
    #[inline]
    pub fn pin(&mut self, value: Value) -> u64 {
        if value.is_symbolic() {
            self.variables_of(value)
                .into_iter()
                .for_each(|id| self.variable_mut(id).is_pinned = true);
        }
        self.current(value)
    }

    /// The value as a plain number, if all its variables are pinned.
    pub fn without_pinned(&self, value: Value) -> Value {
        if value.is_symbolic() && self.free_variables(value).is_empty() {
            Value::from(self.current(value)).with_origin(value.origin)
        } else {
            value
        }
    }

    pub fn pin_variable(&mut self, id: VariableId) {
        self.variable_mut(id).is_pinned = true;
    }
}
