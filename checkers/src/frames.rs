//! Turns a stack of instructions into the frames of the user's source.

use canary_flow::Analysis;
use canary_flow::points_to::Site;
use canary_ir::{Location, LocationId, Op, Operand, Terminator};

use crate::finding::Frame;

/// Code that is inlined from these is shown at the user's call of it.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/include/", "/usr/lib/", "/usr/local/include/"];

pub fn frame_at(analysis: &Analysis<'_>, location: &Location) -> Frame {
    let strings = &analysis.program().strings;
    Frame {
        file: Some(strings[location.file].clone()),
        line: location.line,
        column: location.column,
        function: strings[location.function].clone(),
    }
}

/// What the compiler made up is shown at the nearest code that it did not.
fn location(analysis: &Analysis<'_>, site: Site, is_end: bool) -> Option<LocationId> {
    let (body, locations) = (analysis.pointers.body(site.instance), &analysis.program().locations);
    let returns = body
        .blocks
        .values()
        .iter()
        .filter(|block| is_end && matches!(block.terminator, Terminator::Return(_)));
    let own = body.insts[site.value]
        .location
        .into_iter()
        .chain(returns.filter_map(|block| block.location));
    let (earlier, later) = body.insts.values().split_at(site.value.0 as usize);
    let starts = later.iter().filter(
        |inst| matches!(inst.op, Op::ScopeStart(slot) if slot == Operand::Value(site.value)),
    );
    let nearby = starts.chain(earlier.iter().rev()).filter_map(|inst| inst.location);
    own.chain(nearby).chain(body.location).find(|&location| locations[location].line > 0)
}

/// The frames of the stack, the innermost first, without those of system and standard libraries.
pub fn frames(analysis: &Analysis<'_>, stack: &[Site], is_end: bool) -> Vec<Frame> {
    let (program, mut frames) = (analysis.program(), Vec::new());
    let is_system = |at: &Location| {
        at.is_library
            || SYSTEM_FOLDERS.iter().any(|folder| program.strings[at.file].starts_with(folder))
    };
    for &site in stack.iter().rev() {
        match location(analysis, site, is_end) {
            Some(found) => frames.extend(
                program.inlining_chain(found).map(|at| (is_system(at), frame_at(analysis, at))),
            ),
            None => {
                let function = analysis.pointers.name(site.instance).to_owned();
                frames.push((
                    analysis.pointers.body(site.instance).is_library,
                    Frame { file: None, line: 0, column: 0, function },
                ));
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
