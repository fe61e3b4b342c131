//! What one run of a compiler or a linker reads and writes, by its arguments.

use std::path::{Path, PathBuf};

use crate::input::{Language, flags};
use crate::paths;

/// With one of these, no object is written.
const STOPS_EARLY: [&str; 6] = ["-E", "-S", "-M", "-MM", "-fsyntax-only", "-###"];
const HEADERS: [&str; 5] = ["h", "hh", "hpp", "hxx", "H"];

#[derive(Default)]
pub struct Invocation {
    pub sources: Vec<PathBuf>,
    /// Objects, archives and shared libraries, each with whether all of an archive is linked.
    pub inputs: Vec<(PathBuf, bool)>,
    pub output: Option<PathBuf>,
    pub links: bool,
    pub is_shared: bool,
    pub is_relocatable: bool,
}

impl Invocation {
    /// `arguments` follow the tool's name.
    pub fn parse(arguments: &[String], folder: &Path) -> Option<Self> {
        let arguments = &flags::shortened(arguments);
        if arguments
            .iter()
            .zip([&String::new()].into_iter().chain(arguments))
            .any(|(word, before)| STOPS_EARLY.contains(&word.as_str()) && before != "-Xlinker")
        {
            return None;
        }
        let words = flags::for_linker(arguments);
        let has = |flags: &[&str]| words.iter().any(|word| flags.contains(word));
        let mut found = Self {
            links: !has(&["-c"]),
            is_shared: has(&["-shared", "--shared", "-Bshareable"]),
            is_relocatable: has(&["-r", "--relocatable"]),
            ..Self::default()
        };
        let path = |word: &str| paths::absolute(&folder.join(word));
        let language = |word: &str| flags::language(arguments, |each| each == Path::new(word));
        let (mut is_static, mut is_whole) = (has(&["-static"]), false);
        let (mut rest, mut libraries, mut folders) =
            (words.iter().copied(), Vec::new(), Vec::new());
        while let Some(word) = rest.next() {
            let mut value =
                || Some(&word[2..]).filter(|joined| !joined.is_empty()).or_else(|| rest.next());
            match word.replacen("--", "-", 1).as_str() {
                "-whole-archive" => is_whole = true,
                "-no-whole-archive" => is_whole = false,
                "-Bstatic" => is_static = true,
                "-Bdynamic" => is_static = false,
                _ if word.starts_with("-o") => found.output = value().map(path),
                _ if word.starts_with("-L") => folders.extend(value().map(path)),
                _ if word.starts_with("-l") => {
                    libraries.push((found.inputs.len(), value()?, is_static, is_whole));
                }
                _ if flags::takes_value(word) => _ = rest.next(),
                _ if word.starts_with('-') || !path(word).is_file() => {}
                _ if found.is_source(Path::new(word), language(word)) => {
                    found.sources.push(path(word))
                }
                _ => found.inputs.push((path(word), is_whole)),
            }
        }
        // Every -L counts for every -l, wherever it stands.
        for (position, name, is_static, is_whole) in libraries.into_iter().rev() {
            if let Some(library) = find_library(name, &folders, is_static) {
                found.inputs.insert(position, (library, is_whole));
            }
        }
        Some(found)
    }

    fn is_source(&self, file: &Path, language: Option<&str>) -> bool {
        let extension = file.extension().and_then(|text| text.to_str()).unwrap_or_default();
        let is_header =
            HEADERS.contains(&extension) || language.is_some_and(|name| name.ends_with("-header"));
        !is_header
            && (!self.links
                || language.is_some()
                || Language::of(file).is_some()
                || ["s", "S"].contains(&extension))
    }
}

fn find_library(name: &str, folders: &[PathBuf], is_static: bool) -> Option<PathBuf> {
    let names = match name.strip_prefix(':') {
        Some(exact) => vec![exact.to_owned()],
        None if is_static => vec![format!("lib{name}.a")],
        None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
    };
    let candidates = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    candidates.into_iter().find(|path| path.is_file())
}
