//! The `main` for functions that the user has named: it calls the entries in turn, and then starts one thread for
//! each function that callers may run at the same time.
//!
//! A library's functions work on one handle. That is the pointer which the last such entry returned,
//! or else an object of unknown contents, and it is passed as each function's first pointer. All
//! other arguments are unknown.

use canary_ir::{Function, Inst, Linkage, Op, Operand, Program, Type};

use crate::builder::Builder;

/// The linker's name for a function, and its body.
type Found<'a> = (&'a str, &'a Function);

/// The error is a name that no unit exports.
pub fn build(
    units: &[&Program],
    entries: &[String],
    concurrent: &[&str],
) -> Result<Program, String> {
    let entries: Vec<_> = entries.iter().map(|name| find(units, name)).collect::<Result<_, _>>()?;
    let threads: Vec<_> =
        concurrent.iter().map(|name| find(units, name)).collect::<Result<_, _>>()?;
    let mut builder = Builder::new();
    builder.define(("main", "caller"), 0, |main| {
        let object = main.object();
        let handle = entries
            .iter()
            .fold(object, |handle, &entry| call(main, entry, handle).unwrap_or(handle));
        for (number, (shown, &found)) in concurrent.iter().zip(&threads).enumerate() {
            let (entry, _) =
                main.define((&format!("canary.thread.{number}"), shown), 1, |thread| {
                    let shared = thread.emit(Op::Param(0), Type::Pointer);
                    call(thread, found, shared)
                });
            main.spawn(entry, handle);
        }
    });
    Ok(builder.unit)
}

fn find<'a>(units: &[&'a Program], name: &str) -> Result<Found<'a>, String> {
    let mut functions =
        units.iter().flat_map(|unit| unit.functions().map(|(id, body)| (&unit.symbols[id], body)));
    let found = functions.find(|(symbol, _)| {
        symbol.linkage != Linkage::Internal
            && name != "main"
            && (symbol.name == name || symbol.display_name() == name)
    });
    found.map(|(symbol, body)| (symbol.name.as_str(), body)).ok_or_else(|| name.to_owned())
}

/// Gives the result, if that is a pointer.
fn call(caller: &mut Builder, (name, callee): Found<'_>, handle: Operand) -> Option<Operand> {
    let mut handle = Some(handle);
    let argument = |parameter: &Inst| {
        let shared = handle.take_if(|_| parameter.ty == Type::Pointer);
        (shared.unwrap_or_else(|| caller.emit(Op::Unknown, parameter.ty)), parameter.ty)
    };
    let arguments =
        callee.insts.values()[..callee.parameters as usize].iter().map(argument).collect();
    let ty = if callee.returns == [Type::Pointer] { Type::Pointer } else { Type::Void };
    let result = caller.call(name, arguments, ty);
    (ty == Type::Pointer).then_some(result)
}
