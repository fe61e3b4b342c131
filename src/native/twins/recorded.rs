//! The twins of a recorded build. Each link is made again by its own command, with other objects.
//!
//! A shared library of the project has a twin too, which the executable's twin loads by its path. The
//! project's archives stay on the command line behind the twin's objects, for their assembly.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use canary_runtime::LIBRARY_SUFFIX;

use super::{Builder, Twins, archive, job, run_tool};
use crate::capture::record::Artifact;
use crate::capture::record::{Compilation, Link, Recipe, Record};
use crate::input::{Cause, Unit, database};
use crate::paths;

/// Flags that would make the twin unfit, or that would write into the user's build.
const DROPPED: [&str; 6] = ["-s", "-S", "--strip-all", "--strip-debug", "-static", "-static-pie"];
const DROPPED_PREFIXES: [&str; 7] = [
    "-fsanitize",
    "-flto",
    "-Map",
    "--Map",
    "--dependency-file",
    "--whole-archive",
    "-whole-archive",
];
const DROPPED_WITH_VALUE: [&str; 6] = ["-Map", "--Map", "--dependency-file", "-MF", "-MT", "-MQ"];

struct Linker<'a> {
    builder: &'a Builder<'a>,
    record: &'a Record,
    /// What stands for each compilation.
    objects: HashMap<usize, PathBuf>,
    /// By the outputs of their links. `None` for one that has failed.
    libraries: HashMap<&'a Path, Option<PathBuf>>,
    twins: Twins,
}

/// The flags that change no meaning for `check`, and that linking needs.
fn linking_flags(compilation: &Compilation) -> Vec<OsString> {
    let is_kept = |word: &&String| word.starts_with("-fvisibility");
    let kept = compilation.arguments.iter().filter(is_kept).map(OsString::from);
    kept.chain(["-fPIC".into()]).collect()
}

pub fn build(
    builder: &Builder<'_>,
    record: &Record,
    is_wanted: impl Fn(&Path) -> bool,
) -> Result<Twins, Cause> {
    let executables = Vec::from_iter(record.executables().filter(|link| is_wanted(&link.output)));
    let links = Vec::from_iter(executables.iter().flat_map(|link| record.with_libraries(link)));
    let needed = links.iter().flat_map(|link| link.objects.iter().chain(&link.archived));
    let needed = BTreeMap::from_iter(needed.map(|&index| (index, &record.compilations[index])));
    let mut linker = Linker {
        builder,
        record,
        objects: HashMap::new(),
        libraries: HashMap::new(),
        twins: Twins::default(),
    };
    let (mut indices, mut units) = (Vec::new(), Vec::new());
    for (&index, each) in &needed {
        // What is not compiled anew is linked as it was built, or as a source where that was on the link's line.
        let is_linked_at_once = record.links.iter().any(|link| link.output == each.output);
        let built = if is_linked_at_once { &each.file } else { &each.output };
        linker.objects.extend(built.is_file().then(|| (index, built.clone())));
        if let Some(source) =
            database::source(&each.arguments, each.file.clone(), each.directory.clone())
        {
            indices.push(index);
            units.push((Unit::Source(source), linking_flags(each)));
        }
    }
    for (index, object) in indices.into_iter().zip(builder.objects(&units)) {
        match object {
            Ok(object) => _ = linker.objects.insert(index, object),
            Err(cause) => linker.twins.failures.push(cause.at(&needed[&index].file)),
        }
    }
    for (number, link) in executables.into_iter().enumerate() {
        let twin = builder.path("programs", number, &link.output);
        match linker
            .link(link, &twin)
            .and_then(|()| Ok(builder.preload.replace(&link.output, &twin)?))
        {
            Ok(()) => linker.twins.jobs.push(job(&link.output, twin)),
            Err(cause) => linker.twins.failures.push(cause.at(&link.output)),
        }
    }
    Ok(linker.twins)
}

/// The words that are kept of a command, or of one list after `-Wl,`.
fn kept<'w>(words: impl Iterator<Item = &'w str>) -> Vec<&'w str> {
    let (mut words, mut kept) = (words, Vec::new());
    while let Some(word) = words.next() {
        if DROPPED_WITH_VALUE.contains(&word) {
            words.next();
        } else if !DROPPED.contains(&word)
            && !DROPPED_PREFIXES.iter().any(|start| word.starts_with(start))
        {
            kept.push(word);
        }
    }
    kept
}

/// The recipe's arguments, without the shared libraries that `replaced` has.
fn arguments(link: &Link, recipe: &Recipe, replaced: &[&Path]) -> Vec<String> {
    let is_replaced = |word: &str| {
        let named = word.strip_prefix("-l").map(|name| format!("lib{name}.so"));
        replaced.iter().any(|library| match (&named, library.file_name()) {
            (Some(name), Some(file)) => file.to_string_lossy().starts_with(name),
            _ => paths::real(&recipe.directory.join(word)) == paths::real(library),
        })
    };
    let mut words = Vec::<String>::new();
    let mut rest = recipe.arguments.iter().skip(1);
    while let Some(word) = rest.next() {
        // All that is for the linker goes into lists, so that a flag is next to its value.
        let list = if word == "-Xlinker" {
            rest.next().map(String::as_str)
        } else {
            word.strip_prefix("-Wl,")
        };
        match (list, words.last_mut().filter(|last| last.starts_with("-Wl,"))) {
            (Some(list), Some(last)) => *last += &format!(",{list}"),
            (Some(list), None) => words.push(format!("-Wl,{list}")),
            (None, _) => words.push(word.clone()),
        }
    }
    let origin = link.output.with_file_name("");
    let tidy = |word: &str| match word
        .strip_prefix("-Wl,")
        .map(|list| kept(list.split(',')).join(","))
    {
        Some(list) if list.is_empty() => None,
        Some(list) => Some(format!("-Wl,{}", list.replace("$ORIGIN", &origin.to_string_lossy()))),
        None => (!is_replaced(word)).then(|| word.to_owned()),
    };
    kept(words.iter().map(String::as_str)).into_iter().filter_map(tidy).collect()
}

impl<'a> Linker<'a> {
    /// A library that cannot be linked is loaded as it was built.
    fn library(&mut self, output: &Path) -> Option<PathBuf> {
        let link = self
            .record
            .links
            .iter()
            .find(|link| link.output == output && link.kind == Artifact::Library)?;
        if !self.libraries.contains_key(output) {
            let mut twin =
                self.builder.path("libraries", self.libraries.len(), output).into_os_string();
            twin.push(LIBRARY_SUFFIX);
            // Libraries may need each other.
            self.libraries.insert(&link.output, None);
            match self.link(link, twin.as_ref()) {
                Ok(()) => _ = self.libraries.insert(&link.output, Some(twin.into())),
                Err(cause) => self.twins.failures.push(cause.at(output)),
            }
        }
        self.libraries[output].clone()
    }

    fn link(&mut self, link: &'a Link, twin: &Path) -> Result<(), Cause> {
        let recipe = link.recipe.as_ref().ok_or(Cause::OldRecord)?;
        let tool = recipe.arguments.first().ok_or(Cause::OldRecord)?;
        let libraries = link
            .libraries
            .iter()
            .filter_map(|output| Some((output.as_path(), self.library(output)?)));
        let (replaced, libraries): (Vec<_>, Vec<_>) = libraries.unzip();
        let objects = |indices: &[usize]| {
            Vec::from_iter(indices.iter().filter_map(|index| self.objects.get(index).cloned()))
        };
        fs::create_dir_all(twin.with_file_name(""))?;

        let mut command = Command::new(if tool.contains('/') {
            recipe.directory.join(tool)
        } else {
            tool.into()
        });
        command.current_dir(&recipe.directory);
        if link.kind == Artifact::Executable {
            command.arg(self.builder.runtime()?);
        }
        command.args(objects(&link.objects)).args(&recipe.objects);
        if !link.archived.is_empty() {
            let members = twin.with_file_name("members.a");
            archive(&members, &objects(&link.archived))?;
            command.arg(members);
        }
        command.args(libraries).args(arguments(link, recipe, &replaced));
        let is_driver = !tool.rsplit(['/', '-']).next().is_some_and(|name| name.starts_with("ld"));
        let own: &[&str] = match link.kind {
            // Its hooks are the executable's, and it is loaded by this very path.
            Artifact::Library => &["-z", "undefs", "-soname", &twin.to_string_lossy()],
            _ => &["-lpthread", "-ldl", "-lgcc_s"],
        };
        for word in own {
            command.args(is_driver.then_some("-Xlinker")).arg(word);
        }
        run_tool(command.arg("-o").arg(twin))
    }
}
