//! Reads the declared types of the exported functions from the debug information.

use canary_ir::{Declared, Linkage, Member, Record, RecordField, Signature, SymbolId, Type};
use canary_models::Library;

use crate::debug::{elements, file_path, function_name, operand, tag};
use crate::llvm::{Metadata, MetadataKind as Kind, Value};
use crate::unit::Unit;

/// Types are never nested this deep, unless damage has closed them into a cycle.
const DEEPEST_TYPE: usize = 32;

/// A type without its typedefs and qualifiers.
struct Plain<'m> {
    /// `None` is `void`.
    node: Option<Metadata<'m>>,
    /// The innermost typedef.
    alias: Option<Metadata<'m>>,
    is_const: bool,
}

impl Plain<'_> {
    fn tag(&self) -> Option<u16> {
        Some(self.node?.extent()?.0)
    }

    fn size(&self) -> u64 {
        self.node.and_then(Metadata::extent).map_or(0, |extent| extent.2)
    }

    fn is_struct(&self) -> bool {
        matches!(self.tag(), Some(tag::STRUCT | tag::CLASS))
    }

    fn is_pointer(&self) -> bool {
        matches!(self.tag(), Some(tag::POINTER | tag::REFERENCE | tag::RVALUE_REFERENCE))
    }
}

impl<'m> Unit<'m> {
    /// Leaves out what a caller outside the library cannot name: a static function, or a private method.
    pub fn add_signature(&mut self, source: Value<'m>, function: SymbolId) {
        let is_wanted = match self.program.symbols[function].linkage {
            Linkage::Strong => true,
            // An inline constructor may be the only way to make an argument.
            Linkage::Weak => {
                source.subprogram().and_then(|node| self.member(node)) == Some(Member::Constructor)
            }
            _ => false,
        };
        let signature = is_wanted.then(|| self.signature(source, function)).flatten();
        self.program.interface.signatures.extend(signature);
    }

    fn signature(&mut self, source: Value<'m>, function: SymbolId) -> Option<Signature> {
        let subprogram = source.subprogram()?;
        let class = self.plain(self.module.child(subprogram, operand::SCOPE_PARENT));
        if class.is_struct() && !self.is_public(subprogram, &class) {
            return None;
        }
        let ty = self.module.child(subprogram, operand::SUBPROGRAM_TYPE)?;
        let types =
            self.module.optional_children(self.module.child(ty, operand::SUBROUTINE_TYPES)?);
        // LLVM gives a list that holds only `void` as an empty one.
        let (&result, declared) = types.split_first().unwrap_or((&None, &[]));
        let mut parameters = Vec::new();
        if source.parameter_count() > 0 && source.parameter_type(0, "sret").is_some() {
            parameters.push(self.owned_by(result).map_or(Declared::Result, Declared::Owner));
        }
        let body = self.program.function(function)?;
        let lifted = &body.insts.values()[..body.parameters as usize];
        let lifted = Vec::from_iter(lifted.iter().map(|inst| inst.ty));
        // A last entry of `void` stands for `...`.
        for &node in declared.iter().flatten() {
            let (plain, index) = (self.plain(Some(node)), parameters.len());
            let is_by_value = plain.is_struct() || plain.tag() == Some(tag::UNION);
            let is_indirect = lifted.get(index) == Some(&Type::Pointer)
                && (plain.size() > 16
                    || source.parameter_attribute(index as u32, "noundef").is_some());
            match (is_by_value, is_indirect) {
                (true, true) => parameters.push(self.pointer_to(&plain)),
                (true, false) => {
                    parameters.resize(index + plain.size().div_ceil(8) as usize, Declared::Other)
                }
                _ => parameters.push(self.declared(Some(node))),
            }
        }
        // A static method takes no `this`.
        let this = parameters.iter().find(|each| !each.is_result()).and_then(Declared::struct_name);
        let takes_own_class = this.is_some() && this == self.struct_name(&class).as_deref();
        let member = if takes_own_class { self.member(subprogram) } else { None };
        let result = self.declared(result);
        (parameters.len() == lifted.len()).then_some(Signature {
            function,
            parameters,
            result,
            member,
        })
    }

    fn member(&self, subprogram: Metadata<'m>) -> Option<Member> {
        let class = self.plain(self.module.child(subprogram, operand::SCOPE_PARENT));
        if !class.is_struct() {
            return None;
        }
        let class = self.module.string(class.node?, operand::SCOPE_NAME)?;
        Some(match self.module.string(subprogram, operand::SCOPE_NAME)? {
            own if own.starts_with('~') => Member::Destructor,
            own if class.split('<').next() == Some(&own) => Member::Constructor,
            _ => Member::Method,
        })
    }

    /// Clang leaves out the access that is the default of a `class` or of a `struct`.
    fn is_public(&self, subprogram: Metadata<'m>, class: &Plain<'m>) -> bool {
        let declaration = self.module.child(subprogram, operand::SUBPROGRAM_DECLARATION);
        let flags = declaration.map(|node| self.module.flags(node)).unwrap_or_default();
        let is_hidden = flags.contains("DIFlagPrivate") || flags.contains("DIFlagProtected");
        flags.contains("DIFlagPublic") || (class.tag() == Some(tag::STRUCT) && !is_hidden)
    }

    fn plain(&self, node: Option<Metadata<'m>>) -> Plain<'m> {
        let mut plain = Plain { node, alias: None, is_const: false };
        for _ in 0..DEEPEST_TYPE {
            match plain.tag() {
                Some(tag::TYPEDEF) => plain.alias = plain.node,
                Some(tag::CONST) => plain.is_const = true,
                Some(tag::VOLATILE | tag::RESTRICT) => {}
                _ => break,
            }
            plain.node = self.base_of(&plain);
        }
        plain
    }

    fn base_of(&self, ty: &Plain<'m>) -> Option<Metadata<'m>> {
        self.module.child(ty.node?, operand::TYPE_BASE)
    }

    /// An unnamed struct takes the name of its typedef.
    fn struct_name(&self, ty: &Plain<'m>) -> Option<String> {
        ty.node.into_iter().chain(ty.alias).find_map(|node| function_name(self.module, node))
    }

    /// Also keeps the record of the struct that it leads to.
    fn declared(&mut self, node: Option<Metadata<'m>>) -> Declared {
        let plain = self.plain(node);
        if !plain.is_pointer() {
            return self.scalar_of(&plain);
        }
        let target = self.plain(self.base_of(&plain));
        if let Some(name) = self.handle_name(&plain, &target) {
            self.add_record(&name, &target, 0);
            return Declared::Struct { name, is_const: target.is_const };
        }
        let beyond = target.is_pointer().then(|| self.plain(self.base_of(&target)));
        match beyond.and_then(|beyond| self.handle_name(&target, &beyond)) {
            Some(name) => Declared::Slot(name),
            None => self.scalar_of(&plain),
        }
    }

    fn handle_name(&self, pointer: &Plain<'m>, target: &Plain<'m>) -> Option<String> {
        match target.node {
            None => function_name(self.module, pointer.alias.or(target.alias)?),
            Some(_) if target.is_struct() => self.struct_name(target),
            Some(_) => None,
        }
    }

    /// The struct that a smart pointer of the standard library points at.
    fn owned_by(&mut self, ty: Option<Metadata<'m>>) -> Option<String> {
        let pointer = self.plain(ty);
        if !pointer.is_struct() || !Library::get().is_owner(&self.struct_name(&pointer)?) {
            return None;
        }
        let arguments = self.module.child(pointer.node?, operand::TYPE_ARGUMENTS)?;
        let target =
            self.plain(self.module.child(self.module.child(arguments, 0)?, operand::ARGUMENT_TYPE));
        if !target.is_struct() {
            return None;
        }
        let name = self.struct_name(&target)?;
        self.add_record(&name, &target, 0);
        Some(name)
    }

    /// For a struct that the caller copies, and passes by its address.
    fn pointer_to(&mut self, target: &Plain<'m>) -> Declared {
        let Some(name) = self.struct_name(target) else { return Declared::Buffer };
        self.add_record(&name, target, 0);
        Declared::Struct { name, is_const: true }
    }

    /// A pointer to a struct is `Other` here.
    fn scalar_of(&self, ty: &Plain<'m>) -> Declared {
        if ty.is_pointer() {
            let target = self.plain(self.base_of(ty));
            return match target.node.map(Metadata::kind) {
                Some(Kind::LLVMDISubroutineTypeMetadataKind) => Declared::Callback,
                Some(_) if target.is_struct() => Declared::Other,
                Some(_) if !target.is_pointer() => Declared::Buffer,
                _ => Declared::Untyped,
            };
        }
        let name = || self.module.string(ty.node?, operand::SCOPE_NAME);
        let is_float =
            || name().is_some_and(|name| name.contains("float") || name.contains("double"));
        match ty.tag() {
            Some(tag::ENUM | tag::BASE) if !is_float() => Declared::Integer,
            _ => Declared::Other,
        }
    }

    fn add_record(&mut self, name: &str, ty: &Plain<'m>, depth: usize) {
        if depth >= DEEPEST_TYPE {
            return;
        }
        let Some(node) = ty.node else { return };
        let is_library = file_path(node).is_some_and(|path| Library::get().has_file(&path));
        // A class that another unit defines has a size here too, but no members.
        let is_defined = !elements(self.module, node).is_empty();
        if !(is_defined || is_library) || self.program.interface.records.contains_key(name) {
            return;
        }
        let mut record = Record {
            size: ty.size(),
            is_library,
            is_plain: ty.tag() == Some(tag::STRUCT),
            ..Record::default()
        };
        let is_first_base =
            |member: &Metadata<'m>| matches!(member.extent(), Some((tag::INHERITANCE, 0, _)));
        if let Some(base) = elements(self.module, node).into_iter().find(is_first_base) {
            let base = self.plain(self.module.child(base, operand::TYPE_BASE));
            record.base =
                self.struct_name(&base).inspect(|name| self.add_record(name, &base, depth + 1));
        }
        self.add_fields(&mut record.fields, node, 0, 0);
        self.program.interface.records.insert(name.to_owned(), record);
    }

    fn add_fields(
        &self,
        fields: &mut Vec<RecordField>,
        node: Metadata<'m>,
        start: u64,
        depth: usize,
    ) {
        for member in elements(self.module, node) {
            let Some((tag::MEMBER, offset, size @ 1..)) = member.extent() else { continue };
            let (ty, offset) =
                (self.plain(self.module.child(member, operand::TYPE_BASE)), start + offset);
            match ty.node {
                Some(inner) if ty.is_struct() && depth < DEEPEST_TYPE => {
                    self.add_fields(fields, inner, offset, depth + 1)
                }
                _ if size <= 8 && (size == ty.size() || ty.is_pointer()) => {
                    fields.push(RecordField { offset, size, declared: self.scalar_of(&ty) })
                }
                _ => {}
            }
        }
    }
}
