//! Turns a unit into a program: from the cache, or else by a compiler and a worker.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use canary_ir::{Linkage, Program};
use canary_lift::Origin;
use canary_models::{Library, Models, STAND_INS};

use super::clang::Clang;
use super::rustc::Rustc;
use super::units::{Language, Source, Unit};
use super::worker::Workers;
use super::{Cause, Failure, flags, safety};
use crate::cache::headers::{self, Headers};
use crate::cache::{Cache, Key, LIFTER};
use crate::{files, paths};

/// How many lists of headers are kept for one command, as branches of a project may differ in them.
const MOST_LISTS: usize = 4;
/// Stands for the root of the repository in keys and lists, so that checkouts share their entries.
const ROOT: &str = "\0";

pub struct Lifter<'a> {
    pub stand_ins: Program,
    /// How many units did not come from the cache.
    pub misses: AtomicUsize,
    workers: Workers,
    /// Of the names of models, only those of C++ and Rust change how a unit is lifted.
    names: Key,
    clang: Option<(Clang, String)>,
    rustc: Option<Rustc>,
    extra: &'a [OsString],
    cache: &'a Cache,
    headers: Headers,
    root: PathBuf,
}

impl<'a> Lifter<'a> {
    pub fn new(
        units: &[Unit],
        extra: &'a [OsString],
        models: &Models,
        cache: &'a Cache,
    ) -> Result<Self, Failure> {
        let first = |is_wanted: fn(&Unit) -> bool| {
            units.iter().find(|unit| is_wanted(unit)).map(Unit::path)
        };
        let clang = first(|unit| matches!(unit, Unit::Source(_)))
            .map(|path| Clang::find().map_err(|cause| cause.at(path)))
            .transpose()?;
        let rustc = first(|unit| matches!(unit, Unit::Rust(_)))
            .map(|path| Rustc::find().map_err(|cause| cause.at(path)))
            .transpose()?;
        // The stand-ins come first, since the lifter renames what they replace.
        let mut workers = Workers::default();
        let stand_ins = workers
            .lift(STAND_INS, Origin::StandIns)
            .map_err(|cause| cause.at(Path::new("canary")))?;
        let offered = stand_ins
            .symbols
            .values()
            .iter()
            .filter(|symbol| symbol.is_defined() && symbol.linkage != Linkage::Internal);
        let unknown = Library::get().unknown.iter().map(String::as_str);
        workers.known = offered
            .map(|symbol| symbol.name.as_str())
            .chain(models.names())
            .chain(unknown)
            .map(str::to_owned)
            .collect();
        let is_foreign = |name: &&String| {
            name.contains("::") || name.starts_with("_Z") || name.starts_with("_R")
        };
        let identify = |clang: Clang| {
            let identity = if cache.is_on() { clang.identity() } else { String::new() };
            (clang, identity)
        };
        Ok(Self {
            names: Key::of(&BTreeSet::from_iter(workers.known.iter().filter(is_foreign))),
            clang: clang.map(identify),
            misses: AtomicUsize::new(0),
            headers: Headers::new(),
            root: paths::repository_root(),
            stand_ins,
            workers,
            rustc,
            extra,
            cache,
        })
    }

    pub fn lift(&self, unit: &Unit) -> Result<Program, Cause> {
        let read = |path| files::read(path, files::LARGEST_BINARY);
        let mut program = match (unit, &self.clang, &self.rustc) {
            (Unit::Source(source), Some((clang, identity)), _) => {
                self.source(source, clang, identity)
            }
            (Unit::Rust(root), _, Some(rustc)) => {
                self.bitcode(&rustc.compile(root, self.extra)?, Origin::Compiler)
            }
            (Unit::Embedded { bitcode, .. }, ..) => self.bitcode(bitcode, Origin::File),
            (Unit::Crate { bitcode, .. }, ..) => self.bitcode(&read(bitcode)?, Origin::Compiler),
            _ => self.bitcode(&read(unit.path())?, Origin::File),
        }?;
        safety::mark(&mut program);
        super::initialisers::mark(&mut program);
        Ok(program)
    }

    fn anew(&self, bytes: &[u8], origin: Origin) -> Result<Program, Cause> {
        self.misses.fetch_add(1, Ordering::Relaxed);
        self.workers.lift(bytes, origin)
    }

    fn bitcode(&self, bytes: &[u8], origin: Origin) -> Result<Program, Cause> {
        if !self.cache.is_on() {
            return self.anew(bytes, origin);
        }
        let key = Key::of(&("bitcode", LIFTER, self.names.text(), origin, files::digest(bytes)));
        match self.cache.get(&key) {
            Some(known) => Ok(known),
            None => self.anew(bytes, origin).inspect(|program| self.cache.put(&key, program)),
        }
    }

    fn portable(&self, text: impl AsRef<Path>) -> String {
        let text = format!("{}/", text.as_ref().display());
        let mut text = text.replace(&format!("{}/", self.root.display()), &format!("{ROOT}/"));
        text.pop();
        text
    }

    /// The key of a command leads to lists of the files that it has read. The key of the program is
    /// made of that one and of what those files hold.
    fn source(&self, source: &Source, clang: &Clang, identity: &str) -> Result<Program, Cause> {
        let extra = self.extra.iter().map(|word| word.to_string_lossy().into_owned());
        let words: Vec<String> = source.flags.iter().cloned().chain(extra).collect();
        // These read files that clang does not list.
        let is_opaque = |word: &String| {
            ["@", "-fmodule", "-fplugin", "-include-pch", "--config"]
                .iter()
                .any(|start| word.starts_with(start))
        };
        if !self.cache.is_on() || words.iter().any(is_opaque) {
            return self.anew(&clang.compile(source, self.extra)?, Origin::Compiler);
        }
        let names = (source.language == Language::Cpp).then_some(self.names.text());
        let places = [&source.folder, &source.path].map(|path| self.portable(path));
        let flags = Vec::from_iter(words.iter().map(|word| self.portable(word)));
        let command = Key::of(&("command", LIFTER, names, identity, places, flags));
        let searched: Vec<_> = flags::include_folders(&words)
            .map(|folder| paths::absolute(&source.folder.join(folder)))
            .collect();
        let key_of = |list: &Vec<String>| {
            let (digests, rivals) = self.headers.state(&self.files(list), &searched)?;
            let rivals = BTreeSet::from_iter(rivals.iter().map(|path| self.portable(path)));
            Some(Key::of(&(command.text(), list, digests, rivals)))
        };
        let mut lists: Vec<Vec<String>> = self.cache.get(&command).unwrap_or_default();
        if let Some((root, mut program)) =
            lists.iter().find_map(|list| self.cache.get::<(String, Program)>(&key_of(list)?))
        {
            program
                .strings
                .values_mut()
                .iter_mut()
                .for_each(|text| paths::relocate(text, Path::new(&root), &self.root));
            return Ok(program);
        }

        let rule = tempfile::NamedTempFile::new()?;
        let extra = [
            self.extra,
            &["-MD".into(), "-MF".into(), rule.path().into(), "-MT".into(), "unit".into()],
        ]
        .concat();
        let program = self.anew(&clang.compile(source, &extra)?, Origin::Compiler)?;
        let read = headers::parse_rule(&fs::read(rule.path()).unwrap_or_default());
        let list = Vec::from_iter(
            read.iter().map(|file| self.portable(paths::absolute(&source.folder.join(file)))),
        );
        if let Some(key) = key_of(&list)
            .filter(|_| !list.is_empty() && self.headers.are_settled(&self.files(&list)))
        {
            self.cache.put(&key, &(self.root.to_string_lossy(), &program));
            lists.retain(|other| *other != list);
            lists.insert(0, list);
            lists.truncate(MOST_LISTS);
            self.cache.put(&command, &lists);
        }
        Ok(program)
    }

    fn files(&self, list: &[String]) -> Vec<PathBuf> {
        list.iter().map(|file| file.replace(ROOT, &self.root.to_string_lossy()).into()).collect()
    }
}
