//! Turns the frames of a trace into places in the source, by the twins' debug information.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use canary_checkers::Frame;
use canary_runtime::format::MODULE_SHIFT;

use super::traces::Process;

struct Module {
    /// `None` if the twin cannot be read.
    loader: Option<Loader>,
    known: HashMap<u64, Vec<Frame>>,
}

#[derive(Default)]
pub struct Symbols(HashMap<PathBuf, Module>);

fn frames_at(loader: &Loader, address: u64) -> Vec<Frame> {
    let (mut found, mut frames) = (loader.find_frames(address).ok(), Vec::new());
    while let Some(frame) = found.as_mut().and_then(|found| found.next().ok()?) {
        let symbol = frame.function.as_ref().and_then(|name| name.raw_name().ok());
        let at = frame.location.as_ref();
        frames.push(Frame {
            file: at.and_then(|at| at.file).map(|file| canary_lift::plain_path(Path::new(file))),
            line: at.and_then(|at| at.line).unwrap_or(0),
            column: at.and_then(|at| at.column).unwrap_or(0),
            function: canary_lift::function_name(symbol.as_deref().unwrap_or_default()),
        });
    }
    if frames.is_empty() {
        let function = loader.find_symbol(address).map(canary_lift::function_name);
        frames.extend(function.map(|function| Frame { file: None, line: 0, column: 0, function }));
    }
    frames
}

impl Symbols {
    /// The call before a return address, and then the calls that it is inlined into.
    pub fn frames(&mut self, process: &Process, frame: u64) -> &[Frame] {
        let path = process.modules.get((frame >> MODULE_SHIFT) as usize);
        let Some((path, offset)) = path.zip((frame % (1 << MODULE_SHIFT)).checked_sub(1)) else {
            return &[];
        };
        if !self.0.contains_key(path) {
            self.0.insert(
                path.clone(),
                Module { loader: Loader::new(path).ok(), known: HashMap::new() },
            );
        }
        let Module { loader, known } = self.0.get_mut(path).expect("it was just added");
        known.entry(offset).or_insert_with(|| {
            loader.as_ref().map_or_else(Vec::new, |each| frames_at(each, offset))
        })
    }

    /// The stack of a site, down to `depth` return addresses.
    pub fn stack(&mut self, process: &Process, site: u32, depth: usize) -> Vec<Frame> {
        let frames =
            process.trace.sites.get(site as usize).into_iter().flat_map(|site| site.frames);
        let frames = frames.take(depth).take_while(|&frame| frame != 0);
        frames.flat_map(|frame| self.frames(process, frame).to_vec()).collect()
    }
}
