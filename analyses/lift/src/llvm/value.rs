//! Values, blocks and types.

use std::ffi::CStr;
use std::iter::successors;

use llvm_sys::LLVMAtomicOrdering;
use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::module::attribute_kind;
use super::{FromRaw, Linkage, Opcode, Predicate, TypeKind, UpdateOp, ValueKind};
use super::{copy_bytes, getters, handle, text};

unsafe extern "C" {
    /// As `llvm-c/Core.h` declares it. `llvm-sys` 221.1 passes the size by value.
    fn LLVMGetRawDataValues(constant: LLVMValueRef, size: *mut usize) -> *const std::ffi::c_char;
}

handle!(Value, LLVMValueRef);
handle!(Block, LLVMBasicBlockRef);
handle!(Type, LLVMTypeRef);

/// Any value.
impl<'m> Value<'m> {
    getters! {
        kind() -> ValueKind = LLVMGetValueKind;
        ty() -> Type<'m> = LLVMTypeOf;
    }

    pub fn users(self) -> impl Iterator<Item = Value<'m>> {
        let live = |each: LLVMUseRef| (!each.is_null()).then_some(each);
        // SAFETY: the value is live, and the walk ends before a null use.
        let first = live(unsafe { LLVMGetFirstUse(self.0) });
        // SAFETY: as above.
        let uses = successors(first, move |&each| live(unsafe { LLVMGetNextUse(each) }));
        // SAFETY: as above.
        uses.map(|each| Value::from_raw(unsafe { LLVMGetUser(each) }))
    }

    pub fn name(self) -> String {
        let mut length = 0;
        // SAFETY: LLVM gives the name with its length.
        text(unsafe { copy_bytes(LLVMGetValueName2(self.0, &mut length), length) })
    }

    /// The constant integer, if this is one of at most 64 bits.
    pub fn integer(self) -> Option<u64> {
        let small = self.kind() == ValueKind::LLVMConstantIntValueKind
            && self.ty().kind() == TypeKind::LLVMIntegerTypeKind
            && self.ty().integer_bits() <= 64;
        // SAFETY: the kind and the width were checked.
        small.then(|| unsafe { LLVMConstIntGetZExtValue(self.0) })
    }

    /// The same for one of at most 128 bits, extended with its sign. LLVM's C interface gives that only as text.
    pub fn wide_integer(self) -> Option<u128> {
        let fits = self.kind() == ValueKind::LLVMConstantIntValueKind
            && self.ty().kind() == TypeKind::LLVMIntegerTypeKind
            && self.ty().integer_bits() <= 128;
        let printed = fits.then(|| self.printed())?;
        printed.split_once(' ')?.1.parse().ok().map(i128::cast_unsigned)
    }

    pub fn printed(self) -> String {
        // SAFETY: the text ends in a zero byte, and is copied before it is disposed of.
        unsafe {
            let message = LLVMPrintValueToString(self.0);
            let printed = CStr::from_ptr(message).to_string_lossy().into_owned();
            LLVMDisposeMessage(message);
            printed
        }
    }

    /// The bits of a constant `float` or `double`.
    pub fn float_bits(self) -> Option<u64> {
        let is_constant = self.kind() == ValueKind::LLVMConstantFPValueKind;
        // SAFETY: the kind was checked, and the flag outlives the call.
        let number = is_constant.then(|| unsafe { LLVMConstRealGetDouble(self.0, &mut 0) })?;
        match self.ty().kind() {
            TypeKind::LLVMFloatTypeKind => Some((number as f32).to_bits().into()),
            TypeKind::LLVMDoubleTypeKind => Some(number.to_bits()),
            _ => None,
        }
    }

    pub fn float_predicate(self) -> Option<llvm_sys::LLVMRealPredicate> {
        // SAFETY: the opcode is checked.
        (self.opcode() == Some(Opcode::LLVMFCmp)).then(|| unsafe { LLVMGetFCmpPredicate(self.0) })
    }

    pub fn signed_integer(self) -> Option<i64> {
        // SAFETY: `integer` checks the kind and the width.
        self.integer().map(|_| unsafe { LLVMConstIntGetSExtValue(self.0) })
    }

    /// The opcode of an instruction or of a constant expression.
    pub fn opcode(self) -> Option<Opcode> {
        match self.kind() {
            ValueKind::LLVMInstructionValueKind => {
                // SAFETY: the kind was checked.
                Some(unsafe { LLVMGetInstructionOpcode(self.0) })
            }
            // SAFETY: the kind was checked.
            ValueKind::LLVMConstantExprValueKind => Some(unsafe { LLVMGetConstOpcode(self.0) }),
            _ => None,
        }
    }
}

/// Constants and global symbols.
impl<'m> Value<'m> {
    getters! {
        is_null() -> bool = LLVMIsNull;
        /// Of a constant struct, array or vector.
        element(index: u32) -> Option<Value<'m>> = LLVMGetAggregateElement;
        linkage() -> Linkage = LLVMGetLinkage;
        visibility() -> llvm_sys::LLVMVisibility = LLVMGetVisibility;
        is_declaration() -> bool = LLVMIsDeclaration;
        /// What a function or a global variable holds.
        value_type() -> Type<'m> = LLVMGlobalGetValueType;
        initializer() -> Option<Value<'m>> = LLVMGetInitializer;
        is_constant_global() -> bool = LLVMIsGlobalConstant;
        is_thread_local() -> bool = LLVMIsThreadLocal;
        aliasee() -> Value<'m> = LLVMAliasGetAliasee;
        resolver() -> Value<'m> = LLVMGetGlobalIFuncResolver;
        parameter_count() -> u32 = LLVMCountParams;
        parameter(index: u32) -> Value<'m> = LLVMGetParam;
        entry_block() -> Block<'m> = LLVMGetEntryBasicBlock;
    }

    /// The bytes of a constant data array or vector.
    pub fn raw_data(self) -> Vec<u8> {
        let mut length = 0;
        // SAFETY: LLVM gives the data with its length.
        unsafe { copy_bytes(LLVMGetRawDataValues(self.0, &mut length), length) }
    }

    fn attribute(self, index: u32, name: &str) -> Option<LLVMAttributeRef> {
        // SAFETY: this is a function, and LLVM gives null for an index or a kind that it lacks.
        let found = unsafe { LLVMGetEnumAttributeAtIndex(self.0, index, attribute_kind(name)) };
        (!found.is_null()).then_some(found)
    }

    /// Of a function.
    pub fn has_attribute(self, name: &str) -> bool {
        self.attribute(llvm_sys::LLVMAttributeFunctionIndex, name).is_some()
    }

    /// Of a function. Its `memory` attribute has two bits for each kind of place, of which the higher is for writing.
    pub fn writes_no_memory(self) -> bool {
        let found = self.attribute(llvm_sys::LLVMAttributeFunctionIndex, "memory");
        // SAFETY: the attribute is not null, and carries a number.
        found.is_some_and(|found| unsafe { LLVMGetEnumAttributeValue(found) } & 0xaaaa_aaaa == 0)
    }

    /// The text of inline assembly, and its constraints.
    pub fn assembly(self) -> (String, String) {
        let [mut length, mut other_length] = [0; 2];
        // SAFETY: this is inline assembly, and LLVM gives each string with its length.
        unsafe {
            let code = LLVMGetInlineAsmAsmString(self.0, &mut length);
            let constraints = LLVMGetInlineAsmConstraintString(self.0, &mut other_length);
            (text(copy_bytes(code, length)), text(copy_bytes(constraints, other_length)))
        }
    }

    /// The number that an attribute of a function's parameter carries, or zero if it is a flag.
    pub fn parameter_attribute(self, index: u32, name: &str) -> Option<u64> {
        // SAFETY: the attribute is not null. Parameters are numbered from 1.
        self.attribute(index + 1, name).map(|found| unsafe { LLVMGetEnumAttributeValue(found) })
    }

    /// The type that `byval` or `sret` carries.
    pub fn parameter_type(self, index: u32, name: &str) -> Option<Type<'m>> {
        // SAFETY: the attribute is not null, and these always carry a type.
        self.attribute(index + 1, name)
            .map(|found| Type::from_raw(unsafe { LLVMGetTypeAttributeValue(found) }))
    }
}

/// Instructions, and constant expressions where they have the same part.
impl<'m> Value<'m> {
    getters! {
            operand(index: u32) -> Value<'m> = LLVMGetOperand;
            predicate() -> Predicate = LLVMGetICmpPredicate;
            update_op() -> UpdateOp = LLVMGetAtomicRMWBinOp;
            allocated_type() -> Type<'m> = LLVMGetAllocatedType;
            indexed_type() -> Type<'m> = LLVMGetGEPSourceElementType;
            callee() -> Value<'m> = LLVMGetCalledValue;
            argument_count() -> u32 = LLVMGetNumArgOperands;
            incoming_count() -> u32 = LLVMCountIncoming;
            incoming_value(index: u32) -> Value<'m> = LLVMGetIncomingValue;
            incoming_block(index: u32) -> Block<'m> = LLVMGetIncomingBlock;
            successor_count() -> u32 = LLVMGetNumSuccessors;
            successor(index: u32) -> Block<'m> = LLVMGetSuccessor;
            /// Of a switch, by the index of the successor.
            case_value(index: u32) -> Value<'m> = LLVMGetSwitchCaseValue;
            /// Of a conditional branch.
            condition() -> Value<'m> = LLVMGetCondition;
            next_instruction() -> Option<Value<'m>> = LLVMGetNextInstruction;
            previous_instruction() -> Option<Value<'m>> = LLVMGetPreviousInstruction;
            /// Of a load or a store.
            is_volatile() -> bool = LLVMGetVolatile;
            /// Of an atomic instruction.
            is_single_threaded() -> bool = LLVMIsAtomicSingleThread;
    /// Of a `cmpxchg`.
    is_weak() -> bool = LLVMGetWeak;
    failure_ordering() -> LLVMAtomicOrdering = LLVMGetCmpXchgFailureOrdering;
    /// Of an instruction.
    block() -> Block<'m> = LLVMGetInstructionParent;
            /// Of a call, and not of an invoke.
            tail_call_kind() -> llvm_sys::LLVMTailCallKind = LLVMGetTailCallKind;
        }

    pub fn operand_count(self) -> u32 {
        // SAFETY: instructions and constant expressions have operands.
        unsafe { LLVMGetNumOperands(self.0) }.try_into().unwrap_or(0)
    }

    /// Of a call. It is 1 where the call does not say.
    pub fn argument_alignment(self, index: u32) -> u64 {
        // SAFETY: arguments are numbered from 1, and the attribute is read only if it is there.
        unsafe {
            let found = LLVMGetCallSiteEnumAttribute(self.0, index + 1, attribute_kind("align"));
            if found.is_null() { 1 } else { LLVMGetEnumAttributeValue(found) }
        }
    }

    /// What an argument of inline assembly points at, if the assembly takes it as memory.
    pub fn argument_element(self, index: u32) -> Option<Type<'m>> {
        // SAFETY: arguments are numbered from 1, and the attribute carries a type if it is there.
        unsafe {
            let found =
                LLVMGetCallSiteEnumAttribute(self.0, index + 1, attribute_kind("elementtype"));
            (!found.is_null()).then(|| Type::from_raw(LLVMGetTypeAttributeValue(found)))
        }
    }

    /// Of a load, a store, an atomic update or a fence. That of an exchange is for its success.
    pub fn ordering(self) -> LLVMAtomicOrdering {
        // SAFETY: each of these instructions has the ordering that it is asked for.
        unsafe {
            match self.opcode() {
                Some(Opcode::LLVMAtomicCmpXchg) => LLVMGetCmpXchgSuccessOrdering(self.0),
                _ => LLVMGetOrdering(self.0),
            }
        }
    }

    /// The lanes that a `shufflevector` picks. Where any will do, it is the first.
    pub fn shuffle_mask(self) -> Vec<u32> {
        // SAFETY: this is such an instruction, and each index is within its mask.
        let pick = |index| unsafe { LLVMGetMaskValue(self.0, index) }.try_into().unwrap_or(0);
        (0..self.ty().vector_length()).map(pick).collect()
    }

    /// The path of an `extractvalue` or an `insertvalue`.
    pub fn indices(self) -> Vec<u32> {
        // SAFETY: these instructions have at least one index.
        unsafe {
            std::slice::from_raw_parts(LLVMGetIndices(self.0), LLVMGetNumIndices(self.0) as usize)
        }
        .to_vec()
    }
}

impl<'m> Block<'m> {
    getters! {
        first_instruction() -> Option<Value<'m>> = LLVMGetFirstInstruction;
        terminator() -> Value<'m> = LLVMGetBasicBlockTerminator;
        next_block() -> Option<Block<'m>> = LLVMGetNextBasicBlock;
    }

    pub fn instructions(self) -> impl Iterator<Item = Value<'m>> {
        successors(self.first_instruction(), |instruction| instruction.next_instruction())
    }
}

impl<'m> Type<'m> {
    getters! {
        kind() -> TypeKind = LLVMGetTypeKind;
        is_sized() -> bool = LLVMTypeIsSized;
        integer_bits() -> u32 = LLVMGetIntTypeWidth;
        field_count() -> u32 = LLVMCountStructElementTypes;
        field(index: u32) -> Type<'m> = LLVMStructGetTypeAtIndex;
        /// Of an array or a vector.
        element() -> Type<'m> = LLVMGetElementType;
        array_length() -> u64 = LLVMGetArrayLength2;
        vector_length() -> u32 = LLVMGetVectorSize;
        return_type() -> Type<'m> = LLVMGetReturnType;
        is_variadic() -> bool = LLVMIsFunctionVarArg;
        /// Of a pointer.
        address_space() -> u32 = LLVMGetPointerAddressSpace;
    }

    pub fn has_fixed_size(self) -> bool {
        let scalable = |ty: Self| ty.kind() == TypeKind::LLVMScalableVectorTypeKind;
        // A struct holds scalable vectors in all its fields or in none.
        let is_struct = self.kind() == TypeKind::LLVMStructTypeKind;
        self.is_sized()
            && !scalable(self)
            && !(is_struct && self.field_count() > 0 && scalable(self.field(0)))
    }

    /// Of a struct.
    pub fn struct_name(self) -> Option<String> {
        // SAFETY: the name is null for a literal struct, and otherwise ends in a zero byte.
        unsafe {
            let name = LLVMGetStructName(self.0);
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }
}
