//! Reads a compilation database, as clang's "JSON Compilation Database Format" describes it.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::units::{Language, Source};
use super::{Cause, Loaded, flags};
use crate::{paths, text};

/// Response files may name response files, and a cycle of them has to end.
const DEEPEST_RESPONSE_FILE: usize = 16;

/// A few of them that name each other several times would give words without end.
const MOST_WORDS: usize = 1_000_000;

/// Programs that run the compiler that follows them.
const LAUNCHERS: [&str; 6] = ["ccache", "sccache", "distcc", "icecc", "buildcache", "env"];

#[derive(Deserialize)]
#[serde(expecting = "an entry with `directory`, `file`, and `command` or `arguments`")]
struct Entry {
    #[serde(default)]
    directory: PathBuf,
    file: PathBuf,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

pub fn read(path: &Path, loaded: &mut Loaded) -> Result<Vec<Source>, Cause> {
    let entries: Vec<Entry> = serde_json::from_str(&text::read(path)?)
        .map_err(|error| Cause::Database(error.to_string()))?;
    if entries.is_empty() {
        return Err(Cause::Database("it has no entries".to_owned()));
    }
    let mut sources = Vec::new();
    for entry in entries {
        let folder = paths::absolute(&path.with_file_name("").join(&entry.directory));
        let file = paths::absolute(&folder.join(&entry.file));
        match words(entry, &folder) {
            Ok(words) => match source(&words, file.clone(), folder) {
                Some(source) => sources.push(source),
                None => loaded.skipped.push(file),
            },
            Err(why) => {
                let why = format!("its entry for {} {why}", paths::for_display(&file));
                loaded.failures.push(Cause::Database(why).at(path));
            }
        }
    }
    Ok(sources)
}

fn words(entry: Entry, folder: &Path) -> Result<Vec<String>, String> {
    let words = match (entry.arguments, entry.command) {
        (Some(arguments), _) => arguments,
        (None, Some(command)) => {
            shell_words::split(&command).map_err(|error| format!("has a {error}"))?
        }
        (None, None) => return Err("has neither `command` nor `arguments`".to_owned()),
    };
    expand(words, folder)
}

/// The words, with those of each response file in its place.
pub fn expand(words: Vec<String>, folder: &Path) -> Result<Vec<String>, String> {
    let mut expanded = Vec::new();
    expand_into(words, folder, DEEPEST_RESPONSE_FILE, &mut expanded)?;
    Ok(expanded.into_iter().flatten().collect())
}

fn expand_into(
    words: Vec<String>,
    folder: &Path,
    depth: usize,
    out: &mut Vec<Option<String>>,
) -> Result<(), String> {
    for word in words {
        if out.len() >= MOST_WORDS {
            return Err(format!("has more than canary's limit of {MOST_WORDS} words"));
        }
        let Some(name) = word.strip_prefix('@') else {
            out.push(Some(word));
            continue;
        };
        let failed = |why: String| format!("names the response file {name}, and {why}");
        let depth =
            depth.checked_sub(1).ok_or_else(|| failed("that includes itself".to_owned()))?;
        let text = text::read_settings(&folder.join(name))
            .map_err(|error| failed(Cause::from(error).to_string()))?;
        let inner = shell_words::split(&text.replace('\r', ""))
            .map_err(|e| failed(format!("that has a {e}")))?;
        // This counts the file itself.
        out.push(None);
        expand_into(inner, folder, depth, out)?;
    }
    Ok(())
}

fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// The compiler of a command, behind any launcher, and its arguments.
pub fn compiler(words: &[String]) -> (&str, &[String]) {
    let is_prefix = |word: &&String| LAUNCHERS.contains(&program(word)) || is_assignment(word);
    match &words[words.iter().take_while(is_prefix).count()..] {
        [compiler, arguments @ ..] if !compiler.starts_with('-') => (compiler, arguments),
        arguments => ("", arguments),
    }
}

/// `None` if the command compiles some other language.
pub fn source(words: &[String], path: PathBuf, folder: PathBuf) -> Option<Source> {
    let (compiler, arguments) = compiler(words);
    let arguments = &flags::shortened(arguments);
    let is_cpp = program(compiler).contains("++") || ["icpx", "icpc"].contains(&program(compiler));
    let language =
        match flags::language(arguments, |word| paths::absolute(&folder.join(word)) == path) {
            Some("c" | "cpp-output") => Language::C,
            Some("c++" | "c++-cpp-output" | "c++-module") => Language::Cpp,
            Some(_) => return None,
            None if is_cpp => Language::of(&path).and(Some(Language::Cpp))?,
            None => Language::of(&path)?,
        };
    // Of two targets or two levels of optimisation, the last counts.
    let (target, narrow): (Vec<_>, Vec<_>) = flags::target_of(program(compiler))
        .into_iter()
        .partition(|flag| flags::is_wide_target(flag));
    let implied = target.into_iter().chain(["-O0".to_owned()]);
    let flags = implied.chain(flags::keep_meaningful(arguments)).collect();
    Some(Source {
        path,
        folder,
        language,
        flags,
        dropped: [narrow, flags::lost(arguments)].concat(),
    })
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}
