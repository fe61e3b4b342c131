//! The file of `canary cover`. `docs/cover.md` describes it.

use std::collections::BTreeSet;
use std::path::Path;

use canary_checkers::Entry;
use canary_checkers::cover::{Set, nodes};
use serde::{Deserialize, Serialize};

use crate::input::{Cause, Failure};
use crate::{files, text};

pub const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct File {
    pub version: u32,
    pub program: Entry,
    pub paths: Vec<String>,
    pub compiler_arguments: Vec<String>,
    pub sources: BTreeSet<Source>,
    pub threads: u8,
    pub complete: bool,
    /// Why it is not complete.
    pub gaps: Vec<String>,
    /// The faults that its schedules have.
    pub faults: Vec<String>,
    #[serde(flatten)]
    pub set: Set,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Source {
    /// Without its folders.
    pub name: String,
    pub digest: String,
}

impl Source {
    /// Another encoding or other line ends give the same digest.
    pub fn of(path: &str) -> Option<Self> {
        let text = text::decode(&files::read_named(Path::new(path))?);
        let lines = text::lines(text.trim_end().as_bytes());
        Some(Self {
            name: path.rsplit('/').next()?.to_owned(),
            digest: files::digest(lines.join(&b'\n')),
        })
    }
}

impl File {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let text = text::read(path).map_err(|error| Cause::from(error).at(path))?;
        let file = files::parse_versioned::<Self>(&text, VERSION)
            .and_then(|file| nodes(&file.set).map(drop).map(|()| file));
        file.map_err(|why| Cause::Cover(why).at(path))
    }

    /// JSON, with a line for each step.
    pub fn text(&self) -> String {
        let mut text = String::new();
        lay_out(&serde_json::to_value(self).expect("its keys are texts"), 0, &mut text);
        text + "\n"
    }
}

fn lay_out(value: &serde_json::Value, depth: usize, text: &mut String) {
    use serde_json::Value::{Array, Object};
    let members: Vec<_> = match value {
        Array(items) => items.iter().map(|item| (String::new(), item)).collect(),
        Object(fields) => fields
            .iter()
            .map(|(name, field)| (format!("{}: ", serde_json::json!(name)), field))
            .collect(),
        _ => Vec::new(),
    };
    let has_objects = |member: &serde_json::Value| {
        member.is_object() || member.get(0).is_some_and(|item| item.is_object() || item.is_array())
    };
    if !members.iter().any(|member| has_objects(member.1)) {
        return *text += &value.to_string();
    }
    let [open, close] = if value.is_array() { ['[', ']'] } else { ['{', '}'] };
    for (index, (name, member)) in members.into_iter().enumerate() {
        *text +=
            &format!("{}\n{}{name}", if index == 0 { open } else { ',' }, " ".repeat(depth + 1));
        lay_out(member, depth + 1, text);
    }
    *text += &format!("\n{}{close}", " ".repeat(depth));
}
