//! The lines that have changed since the base of `--diff`, and which of them most likely caused a finding.
//!
//! The cause need not be a step of the finding. Replacing a join by a detach changes none:
//!
//! ```diff
//! -    pthread_join(pool->workers[i], NULL);
//! +    pthread_detach(pool->workers[i]);
//! ```
//!
//! So each change gets points for how near it is to the steps, for the names that it shares with them, and for
//! touching how threads wait or memory ends. The points only choose the line at which a finding is shown.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use canary_checkers::{Finding, Frame, Step};
use canary_ir::Program;

use super::Sources;
use crate::revision::{Hunk, Revision};

/// What names of calls that order threads or end memory have in them.
const TELLING: [&str; 22] = [
    "join",
    "detach",
    "lock",
    "wait",
    "signal",
    "broadcast",
    "notify",
    "post",
    "sync",
    "atomic",
    "mutex",
    "guard",
    "free",
    "delete",
    "destroy",
    "drop",
    "release",
    "unref",
    "retain",
    "clone",
    "shared",
    "null",
];
/// Code this many lines from a change is taken to be of its function.
const NEARBY: u32 = 3;

/// The hunks of each changed file, by its path from the root.
pub struct Changes {
    pub revision: Revision,
    files: BTreeMap<PathBuf, Vec<Hunk>>,
}

/// The line without its comment.
fn code(line: &str) -> &str {
    let end = ["//", "/*"].iter().filter_map(|start| line.find(start)).min();
    if line.trim_start().starts_with("* ") { "" } else { line[..end.unwrap_or(line.len())].trim() }
}

fn words<'a>(lines: impl IntoIterator<Item = &'a String>) -> HashSet<&'a str> {
    let split = |line: &'a String| code(line).split(|c: char| !c.is_alphanumeric() && c != '_');
    lines.into_iter().flat_map(split).filter(|word| word.len() > 1).collect()
}

fn is_telling(word: &str) -> bool {
    let word = word.to_lowercase().replace("block", "");
    TELLING.iter().any(|part| word.contains(part))
}

impl Hunk {
    /// Where code was only removed, the lines on both sides count as changed.
    fn lines(&self) -> std::ops::Range<u32> {
        match self.added.len() as u32 {
            0 if !words(&self.removed).is_empty() => (self.line - 1).max(1)..self.line + 1,
            count => self.line..self.line + count,
        }
    }
}

impl Changes {
    pub fn new(revision: Revision) -> Self {
        Self {
            files: revision.hunks().map(|(name, hunks)| (name.to_owned(), hunks)).collect(),
            revision,
        }
    }

    fn hunks(&self, file: &str) -> &[Hunk] {
        self.revision
            .name_of(Path::new(file))
            .and_then(|name| self.files.get(&name))
            .map_or(&[], Vec::as_slice)
    }

    /// Whether the frame is at a changed line.
    pub fn has(&self, frame: &Frame) -> bool {
        frame
            .file
            .iter()
            .flat_map(|file| self.hunks(file))
            .any(|hunk| hunk.lines().contains(&frame.line))
    }

    /// Whether a changed line holds a step, or a call that leads to one of the two ends.
    pub fn touch(&self, pair: &Finding) -> bool {
        let calls = [pair.source(), pair.sink()].into_iter().flat_map(Step::frames);
        pair.steps.iter().map(Step::frame).chain(calls).any(|frame| self.has(frame))
    }

    /// One frame for each line of the program at or next to a change.
    pub fn code_in(&self, program: &Program) -> Vec<Frame> {
        let (mut files, mut frames) = (HashMap::new(), BTreeMap::new());
        for at in program.locations.values().iter().filter(|at| !at.is_library) {
            let hunks =
                files.entry(at.file).or_insert_with(|| self.hunks(&program.strings[at.file]));
            let is_near =
                |hunk: &Hunk| at.line + NEARBY >= hunk.line && at.line < hunk.lines().end + NEARBY;
            if hunks.iter().any(is_near) {
                let [file, function] = [at.file, at.function].map(|name| &program.strings[name]);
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

    /// The changed line that most likely caused the finding. `code` is from [`Self::code_in`].
    pub fn blame(&self, pair: &Finding, code: &[&Frame], sources: &Sources) -> Option<Frame> {
        let ends = [pair.sink(), pair.source()];
        // Each frame of the finding, with the points for a change at its line.
        let weighted = (ends.iter().map(|end| (end.frame(), 8)))
            .chain(pair.steps.iter().rev().map(|step| (step.frame(), 6)))
            .chain(ends.iter().flat_map(|end| end.frames()).map(|frame| (frame, 5)))
            .chain(pair.steps.iter().flat_map(Step::frames).map(|frame| (frame, 3)));
        let (mut own, mut reached) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        let name = |frame: &Frame| self.revision.name_of(Path::new(frame.file.as_ref()?));
        weighted.for_each(|each| own.entry(name(each.0)).or_default().push(each));
        code.iter().for_each(|&frame| reached.entry(name(frame)).or_default().push(frame));
        let texts = Vec::from_iter(pair.steps.iter().filter_map(|step| sources.line(step.frame())));
        let names = words(&texts);

        let mut best: Option<(usize, Frame)> = None;
        for (file, hunks) in &self.files {
            let key = Some(file.clone());
            let suspect = Suspect {
                file: self.revision.root.join(file),
                frames: own.get(&key).map_or(&[], Vec::as_slice),
                code: reached.get(&key).map_or(&[], Vec::as_slice),
                names: &names,
            };
            for (points, frame) in hunks.iter().flat_map(|hunk| suspect.lines(hunk)) {
                if best.as_ref().is_none_or(|best| points > best.0) {
                    best = Some((points, frame));
                }
            }
        }
        best.map(|best| best.1)
    }
}

/// A changed file, and what a finding has to do with it.
struct Suspect<'a> {
    file: PathBuf,
    /// Those of the finding that are in it, each with its points.
    frames: &'a [(&'a Frame, usize)],
    code: &'a [&'a Frame],
    /// The words of the lines of all steps.
    names: &'a HashSet<&'a str>,
}

impl Suspect<'_> {
    /// Each line of the hunk, with its points.
    fn lines(&self, hunk: &Hunk) -> Vec<(usize, Frame)> {
        let (old, new) = (words(&hunk.removed), words(&hunk.added));
        let has_lost = old.difference(&new).any(|word| is_telling(word));
        let is_source = crate::input::Language::of(&self.file).is_some()
            || self
                .file
                .extension()
                .is_some_and(|end| ["h", "hh", "hpp", "rs"].iter().any(|own| end == *own));
        let judge = |line: u32| {
            let text = line.checked_sub(hunk.line).and_then(|index| hunk.added.get(index as usize));
            let own = words(text);
            let at = self.frames.iter().find(|each| each.0.line == line);
            let near = self.code.iter().filter(|frame| frame.line.abs_diff(line) <= NEARBY);
            let nearest = near.min_by_key(|frame| frame.line.abs_diff(line));
            let function = at.map(|at| at.0).or(nearest.copied()).map(|frame| &frame.function);
            let is_on_stack = self.frames.iter().any(|each| Some(&each.0.function) == function);
            let has_gained = own.difference(&old).any(|word| is_telling(word));
            let shared = own.union(&old).filter(|word| self.names.contains(*word)).count();
            let is_same =
                text.is_some_and(|text| hunk.removed.iter().any(|old| code(old) == code(text)));
            let is_code = !(is_same || own.is_empty() && old.is_empty());
            let points = 20 * usize::from(is_code && (is_source || function.is_some()))
                + 10 * usize::from(function.is_some())
                + 12 * usize::from(has_lost)
                + usize::from(has_gained) * if at.is_some() { 8 } else { 3 }
                + at.map_or(0, |at| at.1)
                + 2 * usize::from(is_on_stack)
                + shared.min(3);
            let function = function.cloned().unwrap_or_default();
            let frame = Frame {
                file: Some(self.file.to_string_lossy().into_owned()),
                line,
                column: 0,
                function,
            };
            (points, at.map_or(frame, |at| at.0.clone()))
        };
        hunk.lines().map(judge).collect()
    }
}
