//! Debug metadata. Its operands are positional and a wrong index crashes LLVM, so every method here
//! checks the kind or the count, and gives `None` for what is not there.

use std::ptr::null_mut;

use llvm_sys::LLVMDbgRecordKind;
use llvm_sys::core::*;
use llvm_sys::debuginfo::*;
use llvm_sys::prelude::*;

use super::{FromRaw, MetadataKind as Kind, Module, Value, copy_bytes, getters, handle, text};

handle!(Metadata, LLVMMetadataRef);

/// A source variable, and the value that it has or the memory that holds it.
pub struct Variable<'m> {
    pub declaration: Metadata<'m>,
    /// `None` where the value is gone, or is only a part of the variable.
    pub value: Option<Value<'m>>,
    pub is_address: bool,
}

impl<'m> Metadata<'m> {
    getters! {
        kind() -> Kind = LLVMGetMetadataKind;
    }

    fn is_type(self) -> bool {
        matches!(
            self.kind(),
            Kind::LLVMDIBasicTypeMetadataKind
                | Kind::LLVMDIDerivedTypeMetadataKind
                | Kind::LLVMDICompositeTypeMetadataKind
        )
    }

    /// The line, the column, the scope and the inlined call of a location.
    pub fn position(self) -> Option<(u32, u32, Self, Option<Self>)> {
        // SAFETY: the kind is checked first.
        matches!(self.kind(), Kind::LLVMDILocationMetadataKind).then(|| unsafe {
            (
                LLVMDILocationGetLine(self.0),
                LLVMDILocationGetColumn(self.0),
                Self::from_raw(LLVMDILocationGetScope(self.0)),
                Option::from_raw(LLVMDILocationGetInlinedAt(self.0)),
            )
        })
    }

    /// Where a function or a variable is declared.
    pub fn line(self) -> u32 {
        match self.kind() {
            // SAFETY: the kind was checked.
            Kind::LLVMDISubprogramMetadataKind => unsafe { LLVMDISubprogramGetLine(self.0) },
            // SAFETY: the kind was checked.
            Kind::LLVMDIGlobalVariableMetadataKind => unsafe { LLVMDIVariableGetLine(self.0) },
            _ => 0,
        }
    }

    /// The folder and the name of the file that holds a local scope, a struct or a global variable.
    pub fn file(self) -> Option<(String, String)> {
        // SAFETY: the kind is checked first, and both strings come with their length.
        unsafe {
            let file = match self.kind() {
                Kind::LLVMDISubprogramMetadataKind
                | Kind::LLVMDILexicalBlockMetadataKind
                | Kind::LLVMDILexicalBlockFileMetadataKind
                | Kind::LLVMDICompositeTypeMetadataKind => LLVMDIScopeGetFile(self.0),
                Kind::LLVMDIGlobalVariableMetadataKind => LLVMDIVariableGetFile(self.0),
                _ => return None,
            };
            let file = Option::<Self>::from_raw(file)?;
            let mut length = 0;
            let folder = copy_bytes(LLVMDIFileGetDirectory(file.0, &mut length), length as usize);
            let name = copy_bytes(LLVMDIFileGetFilename(file.0, &mut length), length as usize);
            Some((text(folder), text(name)))
        }
    }

    /// The DWARF tag, the offset and the size, in bytes, of a type.
    pub fn extent(self) -> Option<(u16, u64, u64)> {
        // SAFETY: the kind is checked first.
        self.is_type().then(|| unsafe {
            let (offset, size) =
                (LLVMDITypeGetOffsetInBits(self.0), LLVMDITypeGetSizeInBits(self.0));
            (LLVMGetDINodeTag(self.0), offset / 8, size / 8)
        })
    }
}

impl Module {
    fn operands(&self, node: Metadata<'_>) -> Vec<LLVMValueRef> {
        // SAFETY: the buffer has room for as many operands as the node has.
        unsafe {
            let value = LLVMMetadataAsValue(self.context, node.0);
            if LLVMIsAMDNode(value).is_null() {
                return Vec::new();
            }
            let mut operands = vec![null_mut(); LLVMGetMDNodeNumOperands(value) as usize];
            LLVMGetMDNodeOperands(value, operands.as_mut_ptr());
            operands
        }
    }

    fn as_node(&self, operand: LLVMValueRef) -> Option<Metadata<'_>> {
        // SAFETY: `LLVMIsAMDNode` accepts null, and the conversion gets only nodes.
        unsafe {
            (!LLVMIsAMDNode(operand).is_null())
                .then(|| Metadata::from_raw(LLVMValueAsMetadata(operand)))
        }
    }

    pub fn child(&self, node: Metadata<'_>, index: usize) -> Option<Metadata<'_>> {
        self.as_node(*self.operands(node).get(index)?)
    }

    pub fn children(&self, node: Metadata<'_>) -> Vec<Metadata<'_>> {
        self.operands(node).into_iter().filter_map(|operand| self.as_node(operand)).collect()
    }

    /// With `None` for a null entry, as `void` is in a function's type.
    pub fn optional_children(&self, node: Metadata<'_>) -> Vec<Option<Metadata<'_>>> {
        self.operands(node).into_iter().map(|operand| self.as_node(operand)).collect()
    }

    /// The `DIFlag`s of a function. LLVM's C interface gives them only as text.
    pub fn flags(&self, node: Metadata<'_>) -> String {
        // SAFETY: any node can be wrapped as a value.
        let printed =
            Value::from_raw(unsafe { LLVMMetadataAsValue(self.context, node.0) }).printed();
        printed.rsplit_once(", flags: ").map(|(_, flags)| flags.to_owned()).unwrap_or_default()
    }

    pub fn string(&self, node: Metadata<'_>, index: usize) -> Option<String> {
        let operand = Option::<Value>::from_raw(*self.operands(node).get(index)?)?;
        let mut length = 0;
        // SAFETY: the result is null for anything but a string, which comes with its length.
        let bytes = unsafe { copy_bytes(LLVMGetMDString(operand.0, &mut length), length as usize) };
        (!bytes.is_empty()).then(|| text(bytes))
    }

    /// The variables whose value changes just before `instruction`.
    pub fn variables_at<'m>(&'m self, instruction: Value<'m>) -> Vec<Variable<'m>> {
        let mut variables = Vec::new();
        // SAFETY: only records of variables are asked for their parts.
        unsafe {
            let mut record = LLVMGetFirstDbgRecord(instruction.0);
            while !record.is_null() {
                let kind = LLVMDbgRecordGetKind(record);
                if !matches!(kind, LLVMDbgRecordKind::LLVMDbgRecordLabel) {
                    let value = Option::<Value>::from_raw(LLVMDbgVariableRecordGetValue(record, 0));
                    let plain =
                        self.is_empty_expression(LLVMDbgVariableRecordGetExpression(record));
                    variables.push(Variable {
                        declaration: Metadata::from_raw(LLVMDbgVariableRecordGetVariable(record)),
                        value: if plain { value } else { None },
                        is_address: matches!(kind, LLVMDbgRecordKind::LLVMDbgRecordDeclare),
                    });
                }
                record = LLVMGetNextDbgRecord(record);
            }
        }
        variables
    }

    /// Expressions are uniqued, so the empty one can be told by its address.
    fn is_empty_expression(&self, expression: LLVMMetadataRef) -> bool {
        expression == self.empty_expression
    }
}

impl<'m> Value<'m> {
    getters! {
        /// Of an instruction.
        debug_location() -> Option<Metadata<'m>> = LLVMInstructionGetDebugLoc;
        /// Of a function.
        subprogram() -> Option<Metadata<'m>> = LLVMGetSubprogram;
    }

    /// The source variable of a global.
    pub fn global_variable(self) -> Option<Metadata<'m>> {
        // SAFETY: the entries are read within their count and disposed of once, and only a global
        // variable expression is asked for its variable.
        unsafe {
            let mut count = 0;
            let entries = LLVMGlobalCopyAllMetadata(self.0, &mut count);
            let expression = (0..count as u32)
                .map(|index| {
                    Metadata::from_raw(LLVMValueMetadataEntriesGetMetadata(entries, index))
                })
                .find(|node| {
                    matches!(node.kind(), Kind::LLVMDIGlobalVariableExpressionMetadataKind)
                });
            LLVMDisposeValueMetadataEntries(entries);
            Option::from_raw(LLVMDIGlobalVariableExpressionGetVariable(expression?.0))
        }
    }
}
