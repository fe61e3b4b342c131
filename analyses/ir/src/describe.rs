//! Turns a value back into the source expression that gave it, such as `ctx->queue`.

use crate::{Function, Inst, Language, LayoutId, Offset, Op, Operand, Program, Shape};

/// Longer expressions are harder to read than no name at all.
const DEEPEST: usize = 8;

/// Names the values of one function. Without debug information it gives `None`.
pub struct Describer<'a> {
    pub program: &'a Program,
    pub function: &'a Function,
}

impl Describer<'_> {
    /// The expression whose value is `operand`.
    pub fn value(&self, operand: Operand) -> Option<String> {
        self.rvalue(operand, DEEPEST)
    }

    /// The expression of `size` bytes whose address is `operand`.
    pub fn place(&self, operand: Operand, size: u64) -> Option<String> {
        self.lvalue(operand, Some(size), DEEPEST)
    }

    /// The pointer that an access at `address` goes through.
    pub fn pointer(&self, address: Operand) -> Option<String> {
        self.value(self.function.base_of(address))
    }

    /// The object that `address` is of. Simplifying C++ makes a first member's address its owner's.
    pub fn object(&self, address: Operand) -> Option<String> {
        let view = |inst: &Inst| match &inst.op {
            Op::Offset(offset)
                if offset.base == address && !self.program.is_in_library(inst.location) =>
            {
                self.program.layouts[offset.view].field_at(0)?.name
            }
            _ => None,
        };
        let name = self.value(address)?;
        let first = match self.function.language {
            Language::Cpp => self.function.insts.values().iter().find_map(view),
            _ => None,
        };
        Some(match (name.strip_prefix('&'), first.map(|first| &self.program.strings[first])) {
            (Some(place), None) => place.to_owned(),
            (Some(place), Some(first)) => format!("{place}.{first}"),
            (None, Some(first)) => format!("{name}->{first}"),
            (None, None) => name,
        })
    }

    /// Whether the address lies past the start of the object that it is taken from.
    pub fn is_later_member(&self, address: Operand) -> bool {
        matches!(self.function.definition(address), Some(Op::Offset(offset)) if offset.bytes > 0)
    }

    fn variable(&self, operand: Operand) -> Option<String> {
        let name = self.function.name_of(operand.value()?)?;
        Some(self.program.strings[name].clone())
    }

    fn rvalue(&self, operand: Operand, depth: usize) -> Option<String> {
        let depth = depth.checked_sub(1)?;
        let address_of = || Some(format!("&{}", self.lvalue(operand, None, depth)?));
        let Operand::Value(value) = operand else {
            return match operand {
                Operand::Int(number) => Some(number.to_string()),
                Operand::Symbol(..) => address_of(),
                _ => None,
            };
        };
        let inst = &self.function.insts[value];
        match inst.op {
            Op::Alloca { .. } => address_of(),
            _ if self.function.name_of(value).is_some() => self.variable(operand),
            Op::Load { address, .. } | Op::Update { address, .. } => {
                self.lvalue(address, Some(inst.ty.bytes()), depth)
            }
            Op::Cast { value, .. } => self.rvalue(value, depth),
            Op::Offset(_) => address_of(),
            Op::Call { callee: Operand::Symbol(callee, _), ref arguments }
                if !self.program.is_in_library(inst.location) =>
            {
                match self.program.name(callee).rsplit("::").next()? {
                    // Rust calls these where the source only names a guard or a smart pointer.
                    "deref" | "deref_mut" if self.function.language == Language::Rust => {
                        let owner = self.rvalue(arguments.first()?.0, depth)?;
                        Some(owner.trim_start_matches('&').to_owned())
                    }
                    name => Some(format!("{name}()")),
                }
            }
            _ => None,
        }
    }

    fn lvalue(&self, address: Operand, size: Option<u64>, depth: usize) -> Option<String> {
        let depth = depth.checked_sub(1)?;
        if let Operand::Symbol(symbol, offset) = address {
            let name = self.program.name(symbol).to_owned();
            let Some(global) = self.program.global(symbol) else { return Some(name) };
            let members = self.members(global.layout, offset.try_into().ok()?, size, &[], depth)?;
            return Some(name + &members);
        }
        match self.function.definition(address)? {
            Op::Alloca { layout, .. } => {
                Some(self.variable(address)? + &self.members(*layout, 0, size, &[], depth)?)
            }
            Op::Offset(offset) if self.variable(address).is_none() => {
                // The members of a `vector` or a `unique_ptr` mean nothing to its user.
                match self.program.is_in_library(self.function.insts[address.value()?].location) {
                    true => self.lvalue(offset.base, None, depth),
                    false if self.function.language == Language::Rust => None,
                    false => self.member_of(offset, size, depth),
                }
            }
            _ => Some(format!("*{}", self.rvalue(address, depth)?)),
        }
    }

    fn member_of(&self, offset: &Offset, size: Option<u64>, depth: usize) -> Option<String> {
        let stride = i64::try_from(self.program.layouts[offset.view].size.max(1)).ok()?;
        let (mut element, mut indices) = (None, &offset.indices[..]);
        if let Some(&(index, _)) = indices.first().filter(|index| index.1 == stride) {
            element = Some(self.rvalue(index, depth).unwrap_or_else(|| "…".to_owned()));
            indices = &indices[1..];
        } else if offset.bytes.div_euclid(stride) != 0 {
            element = Some(offset.bytes.div_euclid(stride).to_string());
        }
        let inner = offset.bytes.rem_euclid(stride) as u64;
        let is_field = element.is_none() && self.program.layouts[offset.view].is_struct();
        let members = match self.members(offset.view, inner, size, indices, depth)? {
            none if none.is_empty() && is_field => {
                let name = self.program.layouts[offset.view].field_at(0)?.name?;
                format!(".{}", self.program.strings[name])
            }
            members => members,
        };
        let base = self.rvalue(offset.base, depth)?;
        Some(match (element, base.strip_prefix('&'), members.strip_prefix('.')) {
            (Some(index), place, _) => format!("{}[{index}]{members}", place.unwrap_or(&base)),
            (None, Some(place), _) => format!("{place}{members}"),
            (None, None, Some(members)) => format!("{base}->{members}"),
            (None, None, None) => format!("{base}[0]{members}"),
        })
    }

    /// The `.field` and `[index]` steps from the start of `layout` down to `offset`.
    fn members(
        &self,
        mut layout: LayoutId,
        mut offset: u64,
        size: Option<u64>,
        mut indices: &[(Operand, i64)],
        depth: usize,
    ) -> Option<String> {
        let layouts = &self.program.layouts;
        let mut text = String::new();
        while offset > 0 || !indices.is_empty() || size.is_some_and(|s| s < layouts[layout].size) {
            let Some((member, inner)) = layouts.descend(layout, offset) else { break };
            if let Shape::Array { .. } = layouts[layout].shape {
                let index = match indices.split_off_first() {
                    Some(&(index, _)) => self.rvalue(index, depth).unwrap_or_else(|| "…".into()),
                    None => (offset / layouts[member].size.max(1)).to_string(),
                };
                text += &format!("[{index}]");
            } else if let Some(name) = layouts[layout].field_at(offset)?.name {
                text += &format!(".{}", self.program.strings[name]);
            }
            (layout, offset) = (member, inner);
        }
        Some(text)
    }
}
