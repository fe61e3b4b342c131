//! `canary.toml`. A flag on the command line wins over its key.

use std::path::{Path, PathBuf};

use canary_checkers::{Budgets, Confidence};
use ignore::gitignore::GitignoreBuilder;
use serde::Deserialize;

use crate::cli::{self, Input};
use crate::excluded::Excluded;
use crate::input::{Cause, Failure};
use crate::{paths, text};

const NAME: &str = "canary.toml";
const KEYS: [&str; 8] = [
    "rules",
    "min-confidence",
    "exclude",
    "entries",
    "concurrent",
    "models",
    "baseline",
    "budgets",
];
const BUDGETS: [&str; 11] = [
    "whole-steps",
    "slice-steps",
    "seed",
    "rounds",
    "episode-steps",
    "episodes",
    "solver",
    "splits",
    "runs",
    "run-steps",
    "confirm-steps",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct File {
    rules: Vec<String>,
    min_confidence: Option<String>,
    exclude: Vec<String>,
    entries: Vec<String>,
    concurrent: Vec<Vec<String>>,
    models: Vec<PathBuf>,
    baseline: Option<PathBuf>,
    budgets: Budgets,
}

/// The nearest one at or above the folder, within its git checkout.
pub fn find(folder: &Path) -> Option<PathBuf> {
    for folder in paths::absolute(folder).ancestors() {
        if folder.join(NAME).symlink_metadata().is_ok() {
            return Some(folder.join(NAME));
        }
        if folder.join(".git").exists() {
            break;
        }
    }
    None
}

/// Fills in what the command line has left open. `project` is the folder that is checked.
pub fn apply(input: &mut Input, project: &Path) -> Result<(), Failure> {
    let found = input.config.clone().or_else(|| find(project)).or_else(|| find(Path::new(".")));
    if let Some(path) = found.map(|path| paths::absolute(&path)) {
        let text = text::read_settings(&path).map_err(|error| Cause::from(error).at(&path))?;
        let applied = parse(&text).and_then(|file| file.fill(input, &path.with_file_name("")));
        applied.map_err(|why| Cause::Config(why).at(&path))?;
        input.config = Some(path);
    }
    input.budgets.whole_steps = input.whole_steps.unwrap_or(input.budgets.whole_steps);
    Ok(())
}

fn parse(text: &str) -> Result<File, String> {
    let describe = |error: toml::de::Error| error.to_string().trim_end().to_owned();
    let table: toml::Table = text.parse().map_err(describe)?;
    for key in table.keys() {
        match BUDGETS.contains(&key.as_str()) {
            true => return Err(format!("`{key}` belongs under [budgets]")),
            false => vet("key", key, &KEYS)?,
        }
    }
    for key in
        table.get("budgets").and_then(toml::Value::as_table).iter().flat_map(|each| each.keys())
    {
        match KEYS.contains(&key.as_str()) {
            true => return Err(format!("`{key}` belongs above [budgets]")),
            false => vet("budget", key, &BUDGETS)?,
        }
    }
    toml::from_str(text).map_err(describe)
}

fn vet(kind: &str, name: &str, known: &[&str]) -> Result<(), String> {
    match known.contains(&name) {
        true => Ok(()),
        false => Err(format!("`{name}` is no {kind}; {}", crate::wording::suggestion(name, known))),
    }
}

impl File {
    fn fill(self, input: &mut Input, folder: &Path) -> Result<(), String> {
        self.rules.iter().try_for_each(|rule| vet("rule", rule, &cli::rule_names()))?;
        if input.rules.is_empty() {
            input.rules = self.rules;
        }
        if let Some(name) = &self.min_confidence {
            vet("level of confidence", name, &Confidence::ALL.map(Confidence::name))?;
            input.min_confidence = input.min_confidence.or(Confidence::named(name));
        }
        if input.entries.is_empty() && input.concurrent.is_empty() {
            input.entries = self.entries;
            input.concurrent = self.concurrent.iter().map(|names| names.join(",")).collect();
        }
        // A later model replaces an earlier one.
        input.models.splice(..0, self.models.iter().map(|path| folder.join(path)));
        let mut patterns = GitignoreBuilder::new(folder);
        for pattern in &self.exclude {
            let anchored = pattern.strip_prefix("./").map(|rest| format!("/{rest}"));
            let added = patterns.add_line(None, anchored.as_ref().unwrap_or(pattern));
            added.map_err(|error| format!("in `exclude`: {error}"))?;
        }
        let matcher = Some(patterns.build().map_err(|error| error.to_string())?);
        input.excluded = Excluded { matcher, patterns: self.exclude };
        input.configured_baseline = self.baseline.map(|path| folder.join(path));
        input.budgets = self.budgets;
        Ok(())
    }
}
