//! Gives the frames of a native run the names that the static findings have.
//!
//! A twin's debug information has only files, lines and symbols. The lifted unit has an instruction at
//! the same line and column, and that tells what the function is called and what it accesses.

use canary_ir::{Describer, Function, Inst, Location, Op, Program};
use canary_models::Library;
use canary_runtime::format::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Deed, Outline};
use crate::Frame;
use crate::frames::is_system_file;
use crate::tasks::Called;

#[derive(Default)]
struct Code<'a> {
    functions: Vec<&'a str>,
    /// The function of the user's that has its own code there.
    called: Option<Called<'a>>,
    instructions: Vec<(&'a Program, &'a Function, &'a Inst)>,
}

pub struct Names<'a> {
    /// By the line and the column, and then by the file.
    code: FxHashMap<(u32, u32), FxHashMap<&'a str, Code<'a>>>,
    /// From [`Outline::lock_wrappers`].
    wrappers: FxHashMap<(&'a str, u32), bool>,
}

/// What a deed is on. Each is `None` without debug information.
#[derive(Default)]
pub struct Subject {
    /// The memory or the lock, and the pointer through which it is reached.
    pub place: Option<String>,
    pub pointer: Option<String>,
}

fn is_own(frame: &Frame) -> bool {
    let is_library = |file: &String| is_system_file(file) || Library::get().has_file(file);
    frame.file.as_ref().is_some_and(|file| !is_library(file))
}

impl<'a> Names<'a> {
    pub fn new<'f>(
        units: &[&'a Program],
        outlines: &[&'a Outline],
        frames: impl Iterator<Item = &'f Frame>,
    ) -> Self {
        let wanted = FxHashSet::from_iter(frames.map(|frame| (frame.line, frame.column)));
        let mut found = FxHashMap::<_, FxHashMap<_, Code<'a>>>::default();
        if !wanted.is_empty() {
            for &unit in units.iter() {
                let is_wanted = |at: &&Location| wanted.contains(&(at.line, at.column));
                let file = |at: &Location| unit.strings[at.file].as_str();
                for at in unit.locations.values().iter().filter(is_wanted) {
                    let code =
                        found.entry((at.line, at.column)).or_default().entry(file(at)).or_default();
                    code.functions.push(&unit.strings[at.function]);
                }
                for (symbol, body) in unit.functions().filter(|(_, body)| !body.is_library) {
                    let own = body
                        .insts
                        .values()
                        .iter()
                        .filter_map(|inst| inst.location)
                        .chain(body.location);
                    let outermost = own.filter_map(|at| unit.inlining_chain(at).last());
                    for at in outermost.filter(is_wanted) {
                        let code = found
                            .entry((at.line, at.column))
                            .or_default()
                            .entry(file(at))
                            .or_default();
                        code.called = Some(Called { program: unit, name: unit.name(symbol), body });
                    }
                    for inst in body.insts.values() {
                        if let Some(at) =
                            inst.location.map(|at| &unit.locations[at]).filter(is_wanted)
                        {
                            let code = found
                                .entry((at.line, at.column))
                                .or_default()
                                .entry(file(at))
                                .or_default();
                            code.instructions.push((unit, body, inst));
                        }
                    }
                }
            }
        }
        let wrappers = outlines.iter().flat_map(|outline| &outline.lock_wrappers);
        let wrappers =
            wrappers.map(|(function, line, is_shared)| ((function.as_str(), *line), *is_shared));
        Self { code: found, wrappers: wrappers.collect() }
    }

    /// How many frames at the start of a [`Self::stack`] are in wrappers of a lock.
    pub fn hidden(&self, stack: &[Frame]) -> usize {
        let inside = stack[..stack.len() - 1]
            .iter()
            .map_while(|frame| self.wrappers.get(&(&frame.function[..], frame.line)));
        inside.zip(1..).filter(|each| *each.0).last().map_or(0, |each| each.1)
    }

    fn code(&self, frame: &Frame) -> Option<&Code<'a>> {
        self.code.get(&(frame.line, frame.column))?.get(frame.file.as_deref()?)
    }

    /// Without the frames of libraries, unless there are no others. Code that the compiler has made up
    /// is shown at its caller.
    pub fn stack(&self, frames: &[Frame]) -> Vec<Frame> {
        let rename = |frame: &Frame| {
            let known = self.code(frame).map_or(&[][..], |code| &code.functions);
            // One macro may define several functions at one place.
            let name = known.iter().find(|name| **name == frame.function).or(known.first());
            Frame {
                function: name.map_or(frame.function.as_str(), |name| name).to_owned(),
                ..frame.clone()
            }
        };
        let own = Vec::from_iter(
            frames.iter().filter(|frame| is_own(frame) && frame.line > 0).map(rename),
        );
        match (own.is_empty(), frames.is_empty()) {
            (false, _) => own,
            (_, false) => frames.to_vec(),
            _ => vec![Frame { file: None, line: 0, column: 0, function: "a library".to_owned() }],
        }
    }

    pub fn called(&self, frame: &Frame) -> Option<Called<'a>> {
        if is_own(frame) { self.code(frame)?.called } else { None }
    }

    pub fn own_function(&self, frame: &Frame) -> Option<String> {
        is_own(frame).then(|| self.stack(std::slice::from_ref(frame)).swap_remove(0).function)
    }

    pub fn subject(&self, deed: &Deed) -> Subject {
        let stack = self.stack(&deed.stack);
        let code = Some(&stack[self.hidden(&stack)])
            .filter(|frame| is_own(frame))
            .and_then(|frame| self.code(frame));
        let describe = |&(program, function, inst): &(&Program, &Function, &Inst)| {
            let describer = Describer { program, function };
            let (address, size) = match (deed.kind & OP_MASK, &inst.op) {
                (OP_READ, &Op::Load { address, .. }) => (address, inst.ty.bytes()),
                (OP_WRITE, &Op::Store { address, ty, .. }) => (address, ty.bytes()),
                (
                    OP_UPDATE,
                    &(Op::Update { address, .. } | Op::CompareExchange { address, .. }),
                ) => (address, u64::from(deed.kind >> SIZE_SHIFT)),
                (OP_READ, &Op::Copy { from: address, .. })
                | (OP_WRITE, &(Op::Copy { to: address, .. } | Op::Fill { to: address, .. })) => {
                    (address, u64::MAX)
                }
                (OP_SCOPE_END, &Op::ScopeEnd(variable)) => {
                    return Some(Subject { place: describer.object(variable), pointer: None });
                }
                (
                    op @ (OP_FREE | OP_LOCK | OP_UNLOCK | OP_DESTROY | OP_WAIT | OP_PASS),
                    Op::Call { arguments, .. },
                ) => {
                    let first = arguments.first()?.0;
                    let pointer = describer.pointer(first);
                    let place =
                        if op == OP_FREE { pointer.clone() } else { describer.object(first) };
                    return Some(Subject { place, pointer });
                }
                _ => return None,
            };
            Some(Subject {
                place: describer.place(address, size),
                pointer: describer.pointer(address),
            })
        };
        code.and_then(|code| code.instructions.iter().find_map(describe)).unwrap_or_default()
    }
}
