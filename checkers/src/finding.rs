//! What the search gives to the reports. They need nothing else of the program.

use canary_explore::Site;
use canary_slice::run::Recipe;
use serde::{Deserialize, Serialize, Serializer};

use crate::rules::Rule;
use crate::saved::{Saved, Schedule};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    /// The schedule hinges on a budget, an unknown callee, a forgotten value or code that was left out.
    Possible,
    /// The solver accepts the schedule, or the run of a slice has followed it, with no such doubt.
    Likely,
    /// The schedule was run into the fault.
    Confirmed,
}

impl Confidence {
    pub const ALL: [Self; 3] = [Self::Possible, Self::Likely, Self::Confirmed];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|level| level.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Possible => "possible",
            Self::Likely => "likely",
            Self::Confirmed => "confirmed",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// `None` without debug information.
    pub file: Option<String>,
    pub line: u32,
    /// In bytes, from 1. Zero is unknown.
    pub column: u32,
    pub function: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// An index into the finding's threads.
    pub thread: usize,
    /// What the thread does, as in "frees `queue`".
    pub action: String,
    /// The innermost frame first. There is at least one.
    pub stack: Vec<Frame>,
    /// The frames within the first of `stack`, which only pass its call on. The innermost first.
    pub wrappers: Vec<Frame>,
    /// Whether the fault cannot be understood without it. A short report leaves out others.
    pub is_essential: bool,
    /// The same stack in the program, the outermost first, for as long as that is at hand.
    #[serde(skip)]
    pub(crate) sites: Vec<Site>,
    #[serde(skip)]
    pub(crate) is_in_main_thread: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pair {
    pub source: Frame,
    pub sink: Frame,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub rule: &'static Rule,
    pub confidence: Confidence,
    pub message: String,
    pub hint: String,
    /// Why it is only possible.
    pub doubts: Vec<String>,
    /// What the run into the fault needs besides its schedule, and the usual inputs.
    #[serde(default)]
    pub inputs: Vec<String>,
    pub threads: Vec<String>,
    /// The schedule. The last step is the fault.
    pub steps: Vec<Step>,
    /// The step that frees the object, or at which the bad pointer arises.
    pub source: usize,
    /// Those with the same root cause, by their places. They have no others of their own.
    pub others: Vec<Finding>,
    /// The run that has met the fault.
    #[serde(default)]
    pub saved: Option<Box<Saved>>,
    /// The holds under which a native run has met it.
    #[serde(skip)]
    pub provoked: Option<Box<Schedule>>,
    /// How to run another version of the program into it. The cache keeps that, and the report of a shard does not.
    #[serde(serialize_with = "unless_text")]
    pub recipe: Option<Box<Recipe>>,
}

fn unless_text<S: Serializer>(
    recipe: &Option<Box<Recipe>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    if serializer.is_human_readable() {
        serializer.serialize_none()
    } else {
        recipe.serialize(serializer)
    }
}

impl Step {
    pub fn frame(&self) -> &Frame {
        &self.stack[0]
    }

    /// The whole stack, from the innermost wrapper.
    pub fn frames(&self) -> impl Iterator<Item = &Frame> + Clone {
        self.wrappers.iter().chain(&self.stack)
    }

    /// Shows the step so many calls further out.
    pub fn move_out(&mut self, calls: usize) {
        self.wrappers.extend(self.stack.drain(..calls.min(self.stack.len() - 1)));
    }
}

impl Finding {
    pub fn source(&self) -> &Step {
        &self.steps[self.source]
    }

    pub fn sink(&self) -> &Step {
        &self.steps[self.steps.len() - 1]
    }

    /// This one, and then the others.
    pub fn members(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.others)
    }

    /// The first of the members that are wanted, with the rest of those as its others.
    pub fn keep(mut self, is_wanted: impl FnMut(&Self) -> bool) -> Option<Self> {
        let others = std::mem::take(&mut self.others);
        let mut wanted = std::iter::once(self).chain(others).filter(is_wanted);
        let first = wanted.next()?;
        Some(Self { others: wanted.collect(), ..first })
    }

    /// With each pair of places once, in either order.
    pub fn without_copies(self) -> Self {
        let mut seen = Vec::new();
        let is_new = |each: &Self| {
            let (source, sink) = (each.source().frame().clone(), each.sink().frame().clone());
            let is_new = !seen.contains(&(sink.clone(), source.clone()))
                && !seen.contains(&(source.clone(), sink.clone()));
            seen.push((source, sink));
            is_new
        };
        self.keep(is_new).expect("the first is new")
    }

    /// Whether its indices are in range, which those of one from a file may not be.
    pub fn is_well_formed(&self) -> bool {
        let is_whole = |step: &Step| step.thread < self.threads.len() && !step.stack.is_empty();
        self.source < self.steps.len()
            && self.steps.iter().all(is_whole)
            && self.others.iter().all(Self::is_well_formed)
    }

    /// Visits each frame, also of the others.
    pub fn for_each_frame(&mut self, visit: &mut impl FnMut(&mut Frame)) {
        self.steps
            .iter_mut()
            .flat_map(|step| step.wrappers.iter_mut().chain(&mut step.stack))
            .for_each(&mut *visit);
        self.others.iter_mut().for_each(|other| other.for_each_frame(visit));
    }

    /// Visits all its wording, also that of the others.
    pub fn for_each_text(&mut self, visit: &mut impl FnMut(&mut String)) {
        let lists = [&mut self.doubts, &mut self.inputs, &mut self.threads].into_iter().flatten();
        let actions = self.steps.iter_mut().map(|step| &mut step.action);
        [&mut self.message, &mut self.hint]
            .into_iter()
            .chain(lists)
            .chain(actions)
            .for_each(&mut *visit);
        self.others.iter_mut().for_each(|other| other.for_each_text(visit));
    }

    /// Whether it is the bug of `other` again, at another line of the same function:
    ///
    /// ```c
    /// job->state = DONE;    // the first use after one `free`
    /// job->result = sum;    // the same bug, which a search may find too, or in its place
    /// ```
    ///
    /// Either end of a race or of a deadlock may be the one that differs.
    pub fn repeats(&self, other: &Self) -> bool {
        let is_near = |one: &Frame, other: &Frame| {
            (&one.file, &one.function) == (&other.file, &other.function)
        };
        let (own, other_pair) = (self.pair(), other.pair());
        let orders = |pair: Pair| {
            let reversed =
                (!self.rule.is_of_flow()).then(|| [pair.sink.clone(), pair.source.clone()]);
            [[pair.source, pair.sink]].into_iter().chain(reversed)
        };
        self.rule == other.rule
            && orders(own).any(|ours| {
                orders(other_pair.clone())
                    .any(|theirs| ours[0] == theirs[0] && is_near(&ours[1], &theirs[1]))
            })
    }

    pub fn pair(&self) -> Pair {
        Pair { source: self.source().frame().clone(), sink: self.sink().frame().clone() }
    }
}
