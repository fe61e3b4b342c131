//! The text form of a program, for `canary dump ir`.

use std::fmt::{self, Display, Formatter};

use crate::{
    Definition, Function, LocationId, Op, Operand, Order, Program, Symbol, Terminator, Type,
};

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => write!(f, "void"),
            Self::Int(bits) => write!(f, "i{bits}"),
            Self::Pointer => write!(f, "ptr"),
        }
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut symbols: Vec<&Symbol> = self.symbols.values().iter().collect();
        symbols.sort_by_key(|symbol| (symbol.is_code(), symbol.is_defined(), &symbol.name));
        for Symbol { name, definition, .. } in symbols {
            match definition {
                Definition::ExternalFunction => writeln!(f, "external function @{name}")?,
                Definition::ExternalGlobal => writeln!(f, "external global @{name}")?,
                Definition::Alias(target, offset) => {
                    let target = self.operand(Operand::Symbol(*target, *offset));
                    writeln!(f, "alias @{name} = {target}")?;
                }
                Definition::Global(global) => {
                    let kind = if global.constant { "constant" } else { "global" };
                    let local = if global.thread_local { "thread-local " } else { "" };
                    write!(f, "{local}{kind} @{name}: {} bytes", self.layouts[global.layout].size)?;
                    for &(at, target, offset) in &global.pointers {
                        write!(f, ", +{at} = {}", self.operand(Operand::Symbol(target, offset)))?;
                    }
                    writeln!(f)?;
                }
                Definition::Function(function) => self.write_function(f, name, function)?,
            }
        }
        Ok(())
    }
}

fn lowercase(name: impl fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

impl Program {
    fn write_function(&self, f: &mut Formatter<'_>, name: &str, body: &Function) -> fmt::Result {
        writeln!(f, "\nfunction @{name}")?;
        for (id, block) in body.blocks.iter() {
            writeln!(f, "{id:?}:")?;
            for value in block.values() {
                let inst = &body.insts[value];
                let result = match inst.ty {
                    Type::Void => String::new(),
                    ty => format!("{value:?}: {ty} = "),
                };
                let name = body.name_of(value).map(|name| format!(" `{}`", self.strings[name]));
                let note = self.line(inst.location) + &name.unwrap_or_default();
                write_line(f, &(result + &self.op(&inst.op)), &note)?;
            }
            write_line(f, &self.terminator(&block.terminator), &self.line(block.location))?;
        }
        Ok(())
    }

    fn line(&self, location: Option<LocationId>) -> String {
        location.map(|at| format!(" line {}", self.locations[at].line)).unwrap_or_default()
    }

    fn operand(&self, operand: Operand) -> String {
        match operand {
            Operand::Value(value) => format!("{value:?}"),
            Operand::Int(number) => number.cast_signed().to_string(),
            Operand::Symbol(symbol, 0) => format!("@{}", self.symbols[symbol].name),
            Operand::Symbol(symbol, offset) => format!("@{}{offset:+}", self.symbols[symbol].name),
            Operand::Undefined => "undefined".to_owned(),
        }
    }

    fn op(&self, op: &Op) -> String {
        let mut operands = Vec::new();
        op.for_each_operand(|operand| operands.push(self.operand(operand)));
        let mnemonic = match op {
            Op::Param(index) => return format!("param {index}"),
            Op::Alloca { layout, .. } => return format!("alloca {}", self.layouts[*layout].size),
            Op::Result { call, index } => return format!("result {call:?}, {index}"),
            Op::Opaque(opaque) => {
                operands.extend(opaque.operands.iter().map(|&operand| self.operand(operand)));
                return format!("opaque {:?} {}", opaque.op, operands.join(", "));
            }
            Op::Unknown => return "unknown".to_owned(),
            Op::Call { .. } => {
                return format!("call {}({})", operands[0], operands[1..].join(", "));
            }
            Op::Phi(incoming) => {
                let edges = incoming.iter().zip(operands);
                return format!("phi {}", list(edges.map(|((b, _), v)| format!("{b:?}: {v}"))));
            }
            Op::Offset(offset) => {
                let indices = offset.indices.iter().zip(&operands[1..]);
                let scaled: String = indices.map(|((_, by), i)| format!(" + {i} * {by}")).collect();
                return format!("offset {} + {}{scaled}", operands[0], offset.bytes);
            }
            Op::Load { .. } => "load".to_owned(),
            Op::Store { ty, .. } => format!("store {ty}"),
            Op::Update { op: crate::UpdateOp::Binary(op), .. } => lowercase(op),
            Op::Update { op, .. } => lowercase(op),
            Op::CompareExchange { .. } => "compare-exchange".to_owned(),
            Op::Fence(_) => "fence".to_owned(),
            Op::Binary { op, .. } => lowercase(op),
            Op::Compare { op, .. } => lowercase(op),
            Op::Cast { op, from, .. } => format!("{} cast {from}", lowercase(op)),
            Op::Select { .. } => "select".to_owned(),
            Op::Copy { .. } => "copy".to_owned(),
            Op::Fill { .. } => "fill".to_owned(),
            Op::ScopeStart(_) => "scope-start".to_owned(),
            Op::ScopeEnd(_) => "scope-end".to_owned(),
            Op::VariadicStart(_) => "variadic-start".to_owned(),
        };
        let atomic = match op.order() {
            Order::Plain => String::new(),
            order => format!("atomic {} ", lowercase(order)),
        };
        format!("{atomic}{mnemonic} {}", operands.join(", "))
    }

    fn terminator(&self, terminator: &Terminator) -> String {
        let operands = list(terminator.operands().iter().map(|&operand| self.operand(operand)));
        match terminator {
            Terminator::Jump(target) => format!("jump {target:?}"),
            Terminator::Branch { then, otherwise, .. } => {
                format!("branch {operands}, {then:?}, {otherwise:?}")
            }
            Terminator::Switch { cases, default, .. } => {
                let cases = list(cases.iter().map(|(value, to)| format!("{value}: {to:?}")));
                format!("switch {operands}, {cases}, else {default:?}")
            }
            Terminator::Return(_) => format!("return {operands}").trim_end().to_owned(),
            Terminator::Invoke { normal, landing, .. } => {
                format!("jump {normal:?}, or on a throw {landing:?}")
            }
            Terminator::Resume => "resume".to_owned(),
            Terminator::Unreachable => "unreachable".to_owned(),
        }
    }
}

fn write_line(f: &mut Formatter<'_>, code: &str, note: &str) -> fmt::Result {
    if note.is_empty() { writeln!(f, "  {code}") } else { writeln!(f, "  {code:48} ;{note}") }
}
