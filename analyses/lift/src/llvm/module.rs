//! Parsing a module, and what is asked of it as a whole.

use std::ffi::{CStr, CString, c_char, c_void};
use std::iter::successors;
use std::ptr::null_mut;

use llvm_sys::analysis::{LLVMVerifierFailureAction, LLVMVerifyModule};
use llvm_sys::bit_reader::LLVMGetBitcodeModuleInContext2;
use llvm_sys::core::*;
use llvm_sys::debuginfo::{
    LLVMCreateDIBuilder, LLVMDIBuilderCreateExpression, LLVMDisposeDIBuilder,
};
use llvm_sys::error::{LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use llvm_sys::ir_reader::LLVMParseIRInContext2;
use llvm_sys::prelude::*;
use llvm_sys::target::*;
use llvm_sys::transforms::pass_builder::*;

use super::{FromRaw, Type, Value};

pub struct Module {
    pub(super) context: LLVMContextRef,
    pub(super) empty_expression: LLVMMetadataRef,
    pub(super) raw: LLVMModuleRef,
}

/// Without a handler, LLVM ends the process on an error. The error also comes back as a message.
extern "C" fn ignore_diagnostic(_: LLVMDiagnosticInfoRef, _: *mut c_void) {}

/// # Safety
///
/// `message` is null, or came from LLVM and is not used again.
pub(super) unsafe fn take_message(message: *mut c_char) -> String {
    if message.is_null() {
        return String::new();
    }
    // SAFETY: LLVM's messages end in a zero byte, and are ours to dispose of.
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeMessage(message);
        text
    }
}

pub(super) fn attribute_kind(name: &str) -> u32 {
    // SAFETY: the name is passed with its length.
    unsafe { LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()) }
}

pub(super) fn run_pipeline(
    pipeline: &str,
    run: impl FnOnce(*const c_char, LLVMPassBuilderOptionsRef) -> LLVMErrorRef,
) -> Result<(), String> {
    let pipeline = CString::new(pipeline).expect("a pipeline is plain text");
    // SAFETY: the options and the error are disposed of once.
    unsafe {
        let options = LLVMCreatePassBuilderOptions();
        let error = run(pipeline.as_ptr(), options);
        LLVMDisposePassBuilderOptions(options);
        if error.is_null() {
            return Ok(());
        }
        let message = LLVMGetErrorMessage(error);
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeErrorMessage(message);
        Err(text)
    }
}

impl Module {
    /// `read` is given the context and a copy of the bytes, and sets the module unless it fails.
    fn read(
        bytes: &[u8],
        read: impl FnOnce(LLVMContextRef, LLVMMemoryBufferRef, &mut LLVMModuleRef) -> Result<(), String>,
    ) -> Result<Self, String> {
        // SAFETY: the buffer is a copy of `bytes`. `Drop` frees the context, and the module with it.
        unsafe {
            let mut module = Self {
                context: LLVMContextCreate(),
                empty_expression: null_mut(),
                raw: null_mut(),
            };
            LLVMContextSetDiagnosticHandler(module.context, Some(ignore_diagnostic), null_mut());
            let start = bytes.as_ptr().cast();
            let buffer =
                LLVMCreateMemoryBufferWithMemoryRangeCopy(start, bytes.len(), c"".as_ptr());
            read(module.context, buffer, &mut module.raw)?;
            let builder = LLVMCreateDIBuilder(module.raw);
            module.empty_expression = LLVMDIBuilderCreateExpression(builder, null_mut(), 0);
            LLVMDisposeDIBuilder(builder);
            Ok(module)
        }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        // SAFETY: this parser leaves the buffer to the caller, and reads the whole module before it returns.
        Self::read(bytes, |context, buffer, module| unsafe {
            let mut message = null_mut();
            let failed = LLVMParseIRInContext2(context, buffer, module, &mut message);
            LLVMDisposeMemoryBuffer(buffer);
            if failed == 0 { Ok(()) } else { Err(take_message(message)) }
        })
    }

    /// Reads all of some bitcode but the bodies of its functions. A function has no block and no
    /// subprogram until [`Self::read_bodies`], though it is no declaration.
    pub fn open(bytes: &[u8]) -> Option<Self> {
        // SAFETY: the module takes the buffer. If there is no module, the buffer is only leaked.
        let open = |context, buffer, module: &mut _| unsafe {
            let failed = LLVMGetBitcodeModuleInContext2(context, buffer, module);
            if failed == 0 { Ok(()) } else { Err(String::new()) }
        };
        Self::read(bytes, open).ok()
    }

    /// The C API has no call for this, but the old pass manager reads a body before it runs its passes on that.
    pub fn read_bodies(&self, functions: &[Value<'_>]) {
        // SAFETY: the functions are of this module, and the manager is disposed of once.
        unsafe {
            let manager = LLVMCreateFunctionPassManagerForModule(self.raw);
            functions
                .iter()
                .for_each(|function| _ = LLVMRunFunctionPassManager(manager, function.0));
            LLVMDisposePassManager(manager);
        }
    }

    pub fn verify(&self) -> Result<(), String> {
        let mut message = null_mut();
        let action = LLVMVerifierFailureAction::LLVMReturnStatusAction;
        // SAFETY: the module is live, and the message is taken once.
        let (failed, message) =
            unsafe { (LLVMVerifyModule(self.raw, action, &mut message), take_message(message)) };
        if failed == 0 { Ok(()) } else { Err(message) }
    }

    /// Lets passes change the function, which at -O0 they skip, and says whether it may be inlined.
    pub fn allow_passes(&self, function: Value<'_>, inlines: bool) {
        let [optnone, never, always] = ["optnone", "noinline", "alwaysinline"].map(attribute_kind);
        let index = llvm_sys::LLVMAttributeFunctionIndex;
        // SAFETY: the function is of this module, and `noinline` takes no value.
        unsafe {
            for kind in [optnone, if inlines { never } else { always }] {
                LLVMRemoveEnumAttributeAtIndex(function.0, index, kind);
            }
            if !inlines {
                LLVMAddAttributeAtIndex(
                    function.0,
                    index,
                    LLVMCreateEnumAttribute(self.context, never, 0),
                );
            }
        }
    }

    /// Otherwise passes remove a branch that is sure to go through a null pointer.
    pub fn keep_null_accesses(&self, function: Value<'_>) {
        // SAFETY: the function is of this module, and the attribute takes no value.
        unsafe {
            let attribute =
                LLVMCreateEnumAttribute(self.context, attribute_kind("null_pointer_is_valid"), 0);
            LLVMAddAttributeAtIndex(function.0, llvm_sys::LLVMAttributeFunctionIndex, attribute);
        }
    }

    /// Passes delete values, so call it before taking any handle that is kept.
    pub fn run_passes(&self, pipeline: &str) -> Result<(), String> {
        // SAFETY: the module is live.
        run_pipeline(pipeline, |text, options| unsafe {
            LLVMRunPasses(self.raw, text, null_mut(), options)
        })
    }

    /// The passes are those of functions, and delete none.
    pub fn run_passes_on(&self, functions: &[Value<'_>], pipeline: &str) -> Result<(), String> {
        functions.iter().try_for_each(|function| {
            // SAFETY: the function is live, and has its body.
            run_pipeline(pipeline, |text, options| unsafe {
                LLVMRunPassesOnFunction(function.0, text, null_mut(), options)
            })
        })
    }

    fn data_layout(&self) -> LLVMTargetDataRef {
        // SAFETY: the module is live, and owns the result.
        unsafe { LLVMGetModuleDataLayout(self.raw) }
    }

    pub fn pointer_bits(&self) -> u32 {
        // SAFETY: the data layout lives as long as the module.
        unsafe { LLVMPointerSize(self.data_layout()) * 8 }
    }

    pub fn byte_type(&self) -> Type<'_> {
        // SAFETY: the context is live.
        Type::from_raw(unsafe { LLVMInt8TypeInContext(self.context) })
    }

    /// The distance between two array elements of this type. Zero for a type that has no size.
    pub fn size_of(&self, ty: Type<'_>) -> u64 {
        if !ty.has_fixed_size() {
            return 0;
        }
        // SAFETY: the type has a size.
        unsafe { LLVMABISizeOfType(self.data_layout(), ty.0) }
    }

    /// `ty` is a struct with a field of that index.
    pub fn field_offset(&self, ty: Type<'_>, index: u32) -> u64 {
        if !ty.has_fixed_size() {
            return 0;
        }
        // SAFETY: the struct has a size, and the caller took the index from it.
        unsafe { LLVMOffsetOfElement(self.data_layout(), ty.0, index) }
    }

    fn list(
        &self,
        first: unsafe extern "C" fn(LLVMModuleRef) -> LLVMValueRef,
        next: unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef,
    ) -> impl Iterator<Item = Value<'_>> {
        // SAFETY: the module is live.
        let first = Option::<Value>::from_raw(unsafe { first(self.raw) });
        // SAFETY: `next` walks the list that `first` starts.
        successors(first, move |value| Option::from_raw(unsafe { next(value.0) }))
    }

    pub fn functions(&self) -> impl Iterator<Item = Value<'_>> {
        self.list(LLVMGetFirstFunction, LLVMGetNextFunction)
    }

    pub fn defined_functions(&self) -> impl Iterator<Item = Value<'_>> {
        self.functions().filter(|function| !function.is_declaration())
    }

    pub fn globals(&self) -> impl Iterator<Item = Value<'_>> {
        self.list(LLVMGetFirstGlobal, LLVMGetNextGlobal)
    }

    pub fn ifuncs(&self) -> impl Iterator<Item = Value<'_>> {
        self.list(LLVMGetFirstGlobalIFunc, LLVMGetNextGlobalIFunc)
    }

    pub fn aliases(&self) -> impl Iterator<Item = Value<'_>> {
        self.list(LLVMGetFirstGlobalAlias, LLVMGetNextGlobalAlias)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: no handle outlives the module, and the context owns it.
        unsafe { LLVMContextDispose(self.context) }
    }
}
