//! Turns a stack of instructions into the frames of the user's source.

use canary_ir::{
    Function, Location, LocationId, Op, Operand, Program, SymbolId, Terminator, ValueId,
};
use canary_models::CRATES_FOLDER;
use canary_pointers::points_to::Site;
use canary_threads::Analysis;

use crate::finding::Frame;

/// Code that is inlined from these is shown at the user's call of it.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/include/", "/usr/lib/", "/usr/local/include/"];

pub fn is_system_file(path: &str) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

pub fn frame_at(program: &Program, location: &Location) -> Frame {
    let strings = &program.strings;
    Frame {
        file: Some(strings[location.file].clone()),
        line: location.line,
        column: location.column,
        function: strings[location.function].clone(),
    }
}

/// What the compiler made up is shown at the nearest code that it did not.
fn location(
    program: &Program,
    body: &Function,
    value: ValueId,
    is_end: bool,
) -> Option<LocationId> {
    let locations = &program.locations;
    let returns = body
        .blocks
        .values()
        .iter()
        .filter(|block| is_end && matches!(block.terminator, Terminator::Return(_)));
    let own =
        body.insts[value].location.into_iter().chain(returns.filter_map(|block| block.location));
    let (earlier, later) = body.insts.values().split_at(value.0 as usize);
    let starts = later
        .iter()
        .filter(|inst| matches!(inst.op, Op::ScopeStart(slot) if slot == Operand::Value(value)));
    let nearby = starts.chain(earlier.iter().rev()).filter_map(|inst| inst.location);
    own.chain(nearby).chain(body.location).find(|&location| locations[location].line > 0)
}

/// The innermost first.
fn places<'a>(
    program: &'a Program,
    stack: &[(SymbolId, ValueId)],
) -> std::vec::IntoIter<&'a Location> {
    let own = stack
        .iter()
        .rev()
        .filter_map(|&(function, value)| program.function(function)?.insts[value].location);
    Vec::from_iter(own.flat_map(|at| program.inlining_chain(at))).into_iter()
}

fn is_users(at: &Location) -> bool {
    !at.is_library && !at.is_dependency
}

/// What the innermost of the user's Rust on the stack calls a method on.
pub fn receiver(program: &Program, stack: &[(SymbolId, ValueId)]) -> Option<String> {
    Some(program.strings[places(program, stack).find(|at| is_users(at))?.receiver?].clone())
}

pub fn sites(analysis: &Analysis<'_>, stack: &[Site]) -> Vec<(SymbolId, ValueId)> {
    stack
        .iter()
        .map(|site| (analysis.pointers.to.clones[site.clone].function, site.value))
        .collect()
}

pub fn frames(analysis: &Analysis<'_>, stack: &[Site], is_end: bool) -> Vec<Frame> {
    frames_of(analysis.program(), &sites(analysis, stack), is_end)
}

/// Such as `tokio::spawn`, whose own lines say nothing since it has another body.
fn is_users_call_of_stand_in(program: &Program, stack: &[(SymbolId, ValueId)]) -> bool {
    let mut places = places(program, stack);
    let mut inner = places.clone().take_while(|at| at.is_library);
    inner.any(|at| program.strings[at.file].starts_with(CRATES_FOLDER)) && places.any(is_users)
}

/// The frames of the stack, the innermost first, without those of system and standard libraries.
pub fn frames_of(program: &Program, stack: &[(SymbolId, ValueId)], is_end: bool) -> Vec<Frame> {
    let mut frames = Vec::new();
    let hides_dependencies = is_users_call_of_stand_in(program, stack);
    let is_system = |at: &Location| {
        at.is_library
            || (hides_dependencies && at.is_dependency)
            || is_system_file(&program.strings[at.file])
    };
    for &(function, value) in stack.iter().rev() {
        let body = program.function(function).expect("a stack is of functions with bodies");
        match location(program, body, value, is_end) {
            Some(found) => frames.extend(
                program.inlining_chain(found).map(|at| (is_system(at), frame_at(program, at))),
            ),
            None => {
                let function = program.name(function).to_owned();
                frames.push((body.is_library, Frame { file: None, line: 0, column: 0, function }));
            }
        }
    }
    if frames.iter().any(|frame| !frame.0) {
        frames.retain(|frame| !frame.0);
    }
    // Stand-ins, and the `main` that is made up for a library, have no source.
    if frames[0].1.file.is_some()
        || frames[0].0 && frames.iter().any(|frame| frame.1.file.is_some())
    {
        frames.retain(|frame| frame.1.file.is_some());
    }
    frames.into_iter().map(|frame| frame.1).collect()
}

/// The frames of a whole stack that lie within those which are `shown`.
pub fn within(mut whole: Vec<Frame>, shown: &[Frame]) -> Vec<Frame> {
    whole.truncate(whole.len().saturating_sub(shown.len()));
    whole
}
