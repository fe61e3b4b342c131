//! The lines that have changed since the base of `--diff`.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};

use canary_checkers::{Finding, Frame, Step};
use canary_ir::Program;

use crate::revision::{Hunk, Revision};

/// Code this many lines from a change is taken to be of its function.
pub const NEARBY: u32 = 3;

pub struct Changes {
    pub revision: Revision,
    /// The hunks of each changed file, by its path from the root.
    pub files: BTreeMap<PathBuf, Vec<Hunk>>,
    /// Today's path of each file of the base that has changed. One that is gone has none.
    successors: HashMap<PathBuf, Option<PathBuf>>,
}

/// Where a frame of either version is, in terms that hold for both.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// A line that both have, by today's file and number. Without debug information, a function.
    Kept(PathBuf, u32),
    /// A line of that hunk of today's file.
    Edited(PathBuf, usize),
    /// One of a file that is gone.
    Removed,
}

impl Hunk {
    /// Where code was only removed, the lines on both sides count as changed.
    pub fn lines(&self) -> Range<u32> {
        match self.added.len() as u32 {
            0 if self.removed.iter().any(|line| code(line).contains(char::is_alphanumeric)) => {
                (self.line - 1).max(1)..self.line + 1
            }
            count => self.line..self.line + count,
        }
    }
}

/// The line without its comment, its spaces around, and what its strings hold.
pub fn code(line: &str) -> String {
    let line = Vec::from_iter(line.replace("\\\"", "").split('"').step_by(2).map(str::to_owned))
        .join("\"\"");
    let end = ["//", "/*"].iter().filter_map(|start| line.find(start)).min();
    if line.trim_start().starts_with("* ") {
        String::new()
    } else {
        line[..end.unwrap_or(line.len())].trim().to_owned()
    }
}

impl Changes {
    pub fn new(revision: Revision) -> Self {
        let files = revision
            .hunks()
            .filter_map(|(change, hunks)| Some((change.after.clone()?, hunks)))
            .collect();
        let successors = revision
            .changes
            .iter()
            .filter_map(|change| Some((change.before.clone()?, change.after.clone())))
            .collect();
        Self { files, successors, revision }
    }

    /// The path of the frame's file from the root, if it is in the repository.
    pub fn name(&self, frame: &Frame) -> Option<PathBuf> {
        self.revision.name_of(Path::new(frame.file.as_ref()?))
    }

    fn hunks(&self, name: Option<&PathBuf>) -> &[Hunk] {
        name.and_then(|name| self.files.get(name)).map_or(&[], Vec::as_slice)
    }

    fn name_or_path(&self, frame: &Frame) -> PathBuf {
        self.name(frame).unwrap_or_else(|| frame.file.as_ref().unwrap_or(&frame.function).into())
    }

    /// Of a frame of today's code.
    pub fn place(&self, frame: &Frame) -> Place {
        let file = self.name_or_path(frame);
        let has =
            |hunk: &Hunk| (hunk.line..hunk.line + hunk.added.len() as u32).contains(&frame.line);
        match self.hunks(Some(&file)).iter().position(has) {
            Some(index) => Place::Edited(file, index),
            None => Place::Kept(file, frame.line),
        }
    }

    /// Of a frame of the base.
    pub fn old_place(&self, frame: &Frame) -> Place {
        let file = self.name_or_path(frame);
        let Some(file) = self.successors.get(&file).cloned().unwrap_or(Some(file)) else {
            return Place::Removed;
        };
        let hunks = self.hunks(Some(&file));
        let Some(index) = hunks.iter().rposition(|hunk| hunk.old_line <= frame.line) else {
            return Place::Kept(file, frame.line);
        };
        let Hunk { line, old_line, removed, added } = &hunks[index];
        match (frame.line - old_line).checked_sub(removed.len() as u32) {
            Some(past) => Place::Kept(file, line + added.len() as u32 + past),
            None => Place::Edited(file, index),
        }
    }

    /// Whether a changed line holds a step, or a call that leads to one of the two ends.
    pub fn touch(&self, pair: &Finding) -> bool {
        let calls = [pair.source(), pair.sink()].into_iter().flat_map(Step::frames);
        let is_changed = |frame: &Frame| {
            self.hunks(self.name(frame).as_ref())
                .iter()
                .any(|hunk| hunk.lines().contains(&frame.line))
        };
        pair.steps.iter().map(Step::frame).chain(calls).any(is_changed)
    }

    /// One frame for each line of the program at or next to a change.
    pub fn code_in(&self, program: &Program) -> Vec<Frame> {
        let (mut files, mut frames) = (HashMap::new(), BTreeMap::new());
        for at in program.locations.values().iter().filter(|at| !at.is_library) {
            let [file, function] = [at.file, at.function].map(|name| &program.strings[name]);
            let hunks = files
                .entry(at.file)
                .or_insert_with(|| self.hunks(self.revision.name_of(Path::new(file)).as_ref()));
            if hunks
                .iter()
                .any(|hunk| at.line + NEARBY >= hunk.line && at.line < hunk.lines().end + NEARBY)
            {
                frames.entry((file, at.line)).or_insert(function);
            }
        }
        let frame = |((file, line), function): ((&String, u32), &String)| Frame {
            file: Some(file.clone()),
            line,
            column: 0,
            function: function.clone(),
        };
        frames.into_iter().map(frame).collect()
    }
}
