//! Adding instructions to a module, and compiling it to an object.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::Once;

use llvm_sys::core::*;
use llvm_sys::debuginfo::LLVMInstructionGetDebugLoc;
use llvm_sys::prelude::*;
use llvm_sys::target::*;
use llvm_sys::target_machine::*;
use llvm_sys::transforms::pass_builder::{
    LLVMPassBuilderOptionsSetSLPVectorization, LLVMRunPasses,
};
use llvm_sys::{LLVMAttributeFunctionIndex, LLVMDiagnosticSeverity, LLVMIntPredicate};

use super::module::{attribute_kind, run_pipeline, take_message};
use super::{FromRaw, Module, TypeKind, Value, copy_bytes};

/// Each method adds its instructions before the one that the editor is at.
pub struct Editor<'m> {
    module: &'m Module,
    raw: LLVMBuilderRef,
}

impl<'m> Editor<'m> {
    pub fn new(module: &'m Module) -> Self {
        // SAFETY: the context is live, and `Drop` disposes of the builder.
        Self { module, raw: unsafe { LLVMCreateBuilderInContext(module.context) } }
    }

    /// What is added gets the source location of `like`. Both are instructions.
    pub fn go_before(&self, instruction: Value<'m>, like: Value<'m>) {
        // SAFETY: both are instructions of the module, and the location may be null.
        unsafe {
            LLVMPositionBuilderBefore(self.raw, instruction.0);
            LLVMSetCurrentDebugLocation2(self.raw, LLVMInstructionGetDebugLoc(like.0));
        }
    }

    fn word(&self) -> LLVMTypeRef {
        // SAFETY: the context is live.
        unsafe { LLVMInt64TypeInContext(self.module.context) }
    }

    pub fn number(&self, number: u64) -> Value<'m> {
        // SAFETY: the type is that of an integer.
        Value::from_raw(unsafe { LLVMConstInt(self.word(), number, 0) })
    }

    /// A pointer or an integer, in 64 bits.
    pub fn to_word(&self, value: Value<'m>) -> Option<Value<'m>> {
        // SAFETY: each cast gets the kind of value that it takes.
        Some(Value::from_raw(unsafe {
            match value.ty().kind() {
                TypeKind::LLVMPointerTypeKind => {
                    LLVMBuildPtrToInt(self.raw, value.0, self.word(), c"".as_ptr())
                }
                TypeKind::LLVMIntegerTypeKind => {
                    LLVMBuildIntCast2(self.raw, value.0, self.word(), 0, c"".as_ptr())
                }
                _ => return None,
            }
        }))
    }

    /// `word` has 64 bits.
    pub fn times(&self, word: Value<'m>, factor: u64) -> Value<'m> {
        // SAFETY: both operands are integers of 64 bits.
        Value::from_raw(unsafe {
            LLVMBuildMul(self.raw, word.0, self.number(factor).0, c"".as_ptr())
        })
    }

    /// 1 or 0 in 64 bits, by whether an integer is that number. `None` for any other value.
    pub fn equals(&self, value: Value<'m>, number: i64) -> Option<Value<'m>> {
        if value.ty().kind() != TypeKind::LLVMIntegerTypeKind {
            return None;
        }
        let mask = u64::MAX >> 64u32.saturating_sub(value.ty().integer_bits());
        // SAFETY: both operands are of one type of integer, which the constant fits.
        self.to_word(Value::from_raw(unsafe {
            let constant = LLVMConstInt(value.ty().0, number.cast_unsigned() & mask, 0);
            LLVMBuildICmp(self.raw, LLVMIntPredicate::LLVMIntEQ, value.0, constant, c"".as_ptr())
        }))
    }

    /// The pointer, or null if the integer is zero. `None` if that is no integer.
    pub fn unless_zero(&self, pointer: Value<'m>, number: Value<'m>) -> Option<Value<'m>> {
        // SAFETY: the number is an integer, and both sides of the choice are of the pointer's type.
        (number.ty().kind() == TypeKind::LLVMIntegerTypeKind).then(|| unsafe {
            let is_zero = LLVMBuildIsNull(self.raw, number.0, c"".as_ptr());
            let null = LLVMConstNull(pointer.ty().0);
            Value::from_raw(LLVMBuildSelect(self.raw, is_zero, null, pointer.0, c"".as_ptr()))
        })
    }

    /// Whether a `cmpxchg` has succeeded, in 64 bits.
    pub fn has_exchanged(&self, exchange: Value<'m>) -> Option<Value<'m>> {
        // SAFETY: the result of a `cmpxchg` is a pair.
        self.to_word(Value::from_raw(unsafe {
            LLVMBuildExtractValue(self.raw, exchange.0, 1, c"".as_ptr())
        }))
    }

    pub fn null(&self) -> Value<'m> {
        // SAFETY: the context is live.
        Value::from_raw(unsafe { LLVMConstNull(LLVMPointerTypeInContext(self.module.context, 0)) })
    }

    /// Calls `i64 name(ptr, i32, i64)`, whose result only some hooks set. No two such calls are merged, so each has its own address.
    pub fn call_hook(
        &self,
        name: &str,
        address: Value<'m>,
        kind: u32,
        word: Value<'m>,
    ) -> Value<'m> {
        let name = CString::new(name).expect("a hook's name is plain text");
        let context = self.module.context;
        // SAFETY: the arguments have the types of the signature: callers pass a pointer of address
        // space 0 and an integer of 64 bits. Neither attribute takes a value.
        unsafe {
            let kind = LLVMConstInt(LLVMInt32TypeInContext(context), kind.into(), 0);
            let mut arguments = [address.0, kind, word.0];
            let mut types = arguments.map(|argument| LLVMTypeOf(argument));
            let ty = LLVMFunctionType(self.word(), types.as_mut_ptr(), 3, 0);
            let mut hook = LLVMGetNamedFunction(self.module.raw, name.as_ptr());
            if hook.is_null() {
                hook = LLVMAddFunction(self.module.raw, name.as_ptr(), ty);
                for attribute in ["nounwind", "nomerge"].map(attribute_kind) {
                    let attribute = LLVMCreateEnumAttribute(context, attribute, 0);
                    LLVMAddAttributeAtIndex(hook, LLVMAttributeFunctionIndex, attribute);
                }
            }
            Value::from_raw(LLVMBuildCall2(
                self.raw,
                ty,
                hook,
                arguments.as_mut_ptr(),
                3,
                c"".as_ptr(),
            ))
        }
    }

    /// Puts an `alloca` of that many bytes in the place of another, whose handle is dead afterwards.
    pub fn resize(&self, variable: Value<'m>, bytes: u64) {
        self.go_before(variable, variable);
        // SAFETY: both are pointers of one address space, and the old one has no use left when it goes.
        unsafe {
            let ty = LLVMArrayType2(self.module.byte_type().0, bytes);
            let new = LLVMBuildAlloca(self.raw, ty, c"".as_ptr());
            LLVMSetAlignment(new, LLVMGetAlignment(variable.0));
            LLVMReplaceAllUsesWith(variable.0, new);
            LLVMInstructionEraseFromParent(variable.0);
        }
    }

    /// Makes the load read a new constant, unless the condition, which is known by then, is as wanted.
    pub fn load_only_if(&self, load: Value<'m>, condition: Value<'m>, wanted: bool) {
        let address = load.operand(0);
        self.go_before(load, load);
        // SAFETY: the constant has the type and the alignment of the load, and the address space of its address.
        unsafe {
            let (ty, space) = (load.ty().0, address.ty().address_space());
            let zero =
                LLVMAddGlobalInAddressSpace(self.module.raw, ty, c"canary.zero".as_ptr(), space);
            LLVMSetInitializer(zero, LLVMConstNull(ty));
            LLVMSetGlobalConstant(zero, 1);
            LLVMSetLinkage(zero, llvm_sys::LLVMLinkage::LLVMPrivateLinkage);
            LLVMSetAlignment(zero, LLVMGetAlignment(load.0));
            let [then, otherwise] = if wanted { [address.0, zero] } else { [zero, address.0] };
            let chosen = LLVMBuildSelect(self.raw, condition.0, then, otherwise, c"".as_ptr());
            LLVMSetOperand(load.0, 0, chosen);
        }
    }

    /// Of an `alloca`.
    pub fn align_at_least(&self, variable: Value<'m>, bytes: u32) {
        // SAFETY: an `alloca` has an alignment.
        unsafe { LLVMSetAlignment(variable.0, LLVMGetAlignment(variable.0).max(bytes)) }
    }

    /// Puts a function or a global variable in that section, unless the program has named one.
    pub fn set_section(&self, global: Value<'m>, section: &str) {
        let Ok(section) = CString::new(section) else { return };
        // SAFETY: the value is a global object, and LLVM copies the name. A name that it gives is
        // null or ends in a zero byte.
        unsafe {
            let own = LLVMGetSection(global.0);
            if own.is_null() || *own == 0 {
                LLVMSetSection(global.0, section.as_ptr());
            }
        }
    }

    pub fn set_attribute(&self, function: Value<'m>, key: &str, value: &str) {
        // SAFETY: the function is of this module, and both strings come with their lengths.
        unsafe {
            let attribute = LLVMCreateStringAttribute(
                self.module.context,
                key.as_ptr().cast(),
                key.len() as u32,
                value.as_ptr().cast(),
                value.len() as u32,
            );
            LLVMAddAttributeAtIndex(function.0, LLVMAttributeFunctionIndex, attribute);
        }
    }
}

impl Drop for Editor<'_> {
    fn drop(&mut self) {
        // SAFETY: the builder is disposed of once.
        unsafe { LLVMDisposeBuilder(self.raw) }
    }
}

/// An error in inline assembly comes only this way. `errors` is a `Vec<String>`.
extern "C" fn keep_error(diagnostic: LLVMDiagnosticInfoRef, errors: *mut c_void) {
    // SAFETY: the diagnostic is live during the call, and `compile` keeps the vector alive.
    unsafe {
        if LLVMGetDiagInfoSeverity(diagnostic) == LLVMDiagnosticSeverity::LLVMDSError {
            (*errors.cast::<Vec<String>>())
                .push(take_message(LLVMGetDiagInfoDescription(diagnostic)));
        }
    }
}

impl Module {
    /// A position-independent object for this machine, optimised as by `-O2` or not at all.
    pub fn compile(self, optimises: bool) -> Result<Vec<u8>, String> {
        static SET_UP: Once = Once::new();
        // SAFETY: these register the machine's own target, once.
        SET_UP.call_once(|| unsafe {
            LLVM_InitializeNativeTarget();
            LLVM_InitializeNativeAsmPrinter();
            LLVM_InitializeNativeAsmParser();
        });
        let (mut target, mut message, mut buffer) = (null_mut(), null_mut(), null_mut());
        let mut errors = Vec::<String>::new();
        // SAFETY: the module is live. The handler is taken off before `errors` moves, and the
        // machine, the buffer and the message are each disposed of once.
        unsafe {
            let triple = LLVMGetTarget(self.raw);
            if LLVMGetTargetFromTriple(triple, &mut target, &mut message) != 0 {
                return Err(take_message(message));
            }
            let machine = LLVMCreateTargetMachine(
                target,
                triple,
                c"".as_ptr(),
                c"".as_ptr(),
                if optimises {
                    LLVMCodeGenOptLevel::LLVMCodeGenLevelDefault
                } else {
                    LLVMCodeGenOptLevel::LLVMCodeGenLevelNone
                },
                LLVMRelocMode::LLVMRelocPIC,
                LLVMCodeModel::LLVMCodeModelDefault,
            );
            LLVMContextSetDiagnosticHandler(
                self.context,
                Some(keep_error),
                (&raw mut errors).cast(),
            );
            let optimise = |text, options| {
                LLVMPassBuilderOptionsSetSLPVectorization(options, 1);
                LLVMRunPasses(self.raw, text, machine, options)
            };
            let optimised = if optimises { run_pipeline("default<O2>", optimise) } else { Ok(()) };
            let kind = LLVMCodeGenFileType::LLVMObjectFile;
            let failed = LLVMTargetMachineEmitToMemoryBuffer(
                machine,
                self.raw,
                kind,
                &mut message,
                &mut buffer,
            );
            LLVMContextSetDiagnosticHandler(self.context, None, null_mut());
            LLVMDisposeTargetMachine(machine);
            if failed != 0 {
                return Err(take_message(message));
            }
            let object = copy_bytes(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
            LLVMDisposeMemoryBuffer(buffer);
            optimised.and(errors.into_iter().next().map_or(Ok(object), Err))
        }
    }
}
