//! Chooses the changed line that most likely caused a finding.
//!
//! The cause need not be a step of the finding. Replacing a join by a detach changes none:
//!
//! ```diff
//! -    pthread_join(pool->workers[i], NULL);
//! +    pthread_detach(pool->workers[i]);
//! ```
//!
//! So each changed line gets points for what speaks for it. They go by the look of the code, and so only choose where a
//! finding is shown, and never whether it is.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use canary_checkers::{Finding, Frame, Step};

use super::Sources;
use super::changes::{Changes, NEARBY, code};
use crate::input::Language;
use crate::revision::Hunk;

/// What the names of calls that order threads or end memory have in them.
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

/// The points of a line that changes more than a comment or a message, and of one whose code the program has.
const IS_CODE: usize = 20;
const IS_IN_PROGRAM: usize = 10;
/// A constant or a macro has no code of its own. It gets those if the finding's files use it, and more if they test it.
const IS_USED: usize = 13;
const IS_TESTED: usize = 3;
/// A name is gone from the hunk, as when a call is removed, and more if it is a telling one.
const LOSES_NAME: usize = 4;
const LOSES_TELLING_NAME: usize = 8;
/// A telling name is new. That counts twice at a frame of the finding.
const GAINS_TELLING_NAME: usize = 4;
/// The line is an end, another step, a call that leads to an end, or one that leads to another step.
const AT_FRAME: [usize; 4] = [8, 6, 6, 3];
const IN_FUNCTION_OF_FRAME: usize = 2;
/// It has one for each name that it shares with the steps, up to this many.
const MOST_SHARED_NAMES: usize = 3;

type Words = HashSet<String>;

fn words<'a>(lines: impl IntoIterator<Item = &'a String>) -> Words {
    let split = |line: &String| {
        Vec::from_iter(
            code(line).split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned),
        )
    };
    lines
        .into_iter()
        .flat_map(split)
        .filter(|word| word.len() > 1 && !word.starts_with(char::is_numeric))
        .collect()
}

fn is_telling(word: &str) -> bool {
    let word = word.to_lowercase().replace("block", "");
    TELLING.iter().any(|part| word.contains(part))
}

fn is_source(file: &Path) -> bool {
    Language::of(file).is_some()
        || file
            .extension()
            .is_some_and(|end| ["h", "hh", "hpp", "rs"].iter().any(|own| end == *own))
}

/// The words of a finding's code.
struct Vocabulary {
    of_steps: Words,
    /// Those of the lines of its files that have not changed, and of the conditions among them.
    of_files: Words,
    of_conditions: Words,
}

impl Vocabulary {
    fn new(pair: &Finding, changes: &Changes, sources: &Sources) -> Self {
        let (mut files, mut lines) = (BTreeSet::new(), Vec::new());
        for frame in
            pair.steps.iter().flat_map(Step::frames).filter(|frame| files.insert(&frame.file))
        {
            let hunks = changes.name(frame).and_then(|name| changes.files.get(&name));
            let is_kept =
                |line: &u32| hunks.into_iter().flatten().all(|hunk| !hunk.lines().contains(line));
            lines.extend(
                (1..)
                    .zip(sources.all_lines(frame))
                    .filter(|each| is_kept(&each.0))
                    .map(|each| each.1),
            );
        }
        let is_condition = |line: &&String| {
            ["if ", "if(", "while ", "while(", "for ", "for("]
                .iter()
                .any(|start| line.contains(start))
        };
        let steps = Vec::from_iter(pair.steps.iter().filter_map(|step| sources.line(step.frame())));
        Self {
            of_steps: words(&steps),
            of_files: words(&lines),
            of_conditions: words(lines.iter().filter(is_condition)),
        }
    }
}

/// A changed file, and what a finding has to do with it.
struct Suspect<'a> {
    file: PathBuf,
    /// Those of the finding that are in it, each with its points.
    frames: &'a [(&'a Frame, usize)],
    reached: &'a [&'a Frame],
    vocabulary: &'a Vocabulary,
}

/// `reached` is from [`Changes::code_in`].
pub fn blame(
    pair: &Finding,
    changes: &Changes,
    reached: &[&Frame],
    sources: &Sources,
) -> Option<Frame> {
    let ends = [pair.sink(), pair.source()];
    let weighted = (ends.iter().map(|end| (end.frame(), AT_FRAME[0])))
        .chain(pair.steps.iter().rev().map(|step| (step.frame(), AT_FRAME[1])))
        .chain(ends.iter().flat_map(|end| end.frames()).map(|frame| (frame, AT_FRAME[2])))
        .chain(pair.steps.iter().flat_map(Step::frames).map(|frame| (frame, AT_FRAME[3])));
    let (mut frames, mut by_file) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
    weighted.for_each(|each| frames.entry(changes.name(each.0)).or_default().push(each));
    reached.iter().for_each(|&frame| by_file.entry(changes.name(frame)).or_default().push(frame));
    let vocabulary = Vocabulary::new(pair, changes, sources);
    let judged = changes.files.iter().flat_map(|(file, hunks)| {
        let key = Some(file.clone());
        let suspect = Suspect {
            file: changes.revision.root.join(file),
            frames: frames.get(&key).map_or(&[], Vec::as_slice),
            reached: by_file.get(&key).map_or(&[], Vec::as_slice),
            vocabulary: &vocabulary,
        };
        hunks.iter().flat_map(move |hunk| suspect.lines(hunk))
    });
    judged.min_by_key(|each| std::cmp::Reverse(each.0)).map(|each| each.1)
}

impl Suspect<'_> {
    /// Each line of the hunk, with its points.
    fn lines(&self, hunk: &Hunk) -> Vec<(usize, Frame)> {
        let (old, old_code) =
            (words(&hunk.removed), Words::from_iter(hunk.removed.iter().map(|line| code(line))));
        let lost = &old - &words(&hunk.added);
        let (Vocabulary { of_steps, of_files, of_conditions }, loses_telling) =
            (self.vocabulary, lost.iter().any(|word| is_telling(word)));
        let judge = |line: u32| {
            let text = line.checked_sub(hunk.line).and_then(|index| hunk.added.get(index as usize));
            let (own, at) = (words(text), self.frames.iter().find(|each| each.0.line == line));
            let near = self.reached.iter().filter(|frame| frame.line.abs_diff(line) <= NEARBY);
            let nearest = near.min_by_key(|frame| frame.line.abs_diff(line));
            let function = at.map(|at| at.0).or(nearest.copied()).map(|frame| &frame.function);
            let is_new =
                !own.is_empty() && text.is_some_and(|text| !old_code.contains(&code(text)));
            let has_code =
                !lost.is_empty() || at.is_some() || nearest.is_some_and(|frame| frame.line == line);
            let is_definition = is_new && !has_code && is_source(&self.file);
            let gains_telling = own.difference(&old).any(|word| is_telling(word));
            let facts = [
                (
                    (is_new || !lost.is_empty()) && (is_source(&self.file) || function.is_some()),
                    IS_CODE,
                ),
                (has_code && function.is_some(), IS_IN_PROGRAM),
                (is_definition && !old.is_empty() && !own.is_disjoint(of_files), IS_USED),
                (is_definition && !old.is_empty() && !own.is_disjoint(of_conditions), IS_TESTED),
                (!lost.is_empty(), LOSES_NAME),
                (loses_telling, LOSES_TELLING_NAME),
                (gains_telling, GAINS_TELLING_NAME),
                (gains_telling && at.is_some(), GAINS_TELLING_NAME),
                (
                    self.frames.iter().any(|each| Some(&each.0.function) == function),
                    IN_FUNCTION_OF_FRAME,
                ),
            ];
            let shared = own
                .union(&old)
                .filter(|word| of_steps.contains(*word))
                .count()
                .min(MOST_SHARED_NAMES);
            let points = facts.iter().filter(|fact| fact.0).map(|fact| fact.1).sum::<usize>()
                + at.map_or(0, |at| at.1)
                + shared;
            let function =
                if is_definition { String::new() } else { function.cloned().unwrap_or_default() };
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
