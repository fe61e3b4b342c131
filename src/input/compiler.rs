//! Compiles a source and makes something of its bitcode, unless the cache has that.
//!
//! The key of a command leads to lists of the files that it has read. The key of what is made is
//! made of that one and of what those files hold.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::clang::Clang;
use super::units::Source;
use super::{Base, Cause, flags};
use crate::cache::headers::{self, Headers};
use crate::cache::{Cache, Key, LIFTER};
use crate::paths;

/// How many lists of headers are kept for one command, as branches of a project may differ in them.
const MOST_LISTS: usize = 4;
/// Stands for the root of the repository in keys and lists, so that checkouts share their entries.
const ROOT: &str = "\0";

pub struct Compiler<'a> {
    pub clang: Clang,
    identity: String,
    cache: &'a Cache,
    headers: Headers<'a>,
    base: Option<&'a Base<'a>>,
    pub root: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Made<T> {
    pub value: T,
    /// That of the checkout in which it was made.
    pub root: String,
    /// The flags that clang could not take.
    pub refused: Vec<String>,
}

impl<'a> Compiler<'a> {
    /// With a `base`, each file is read as it was then.
    pub fn new(cache: &'a Cache, base: Option<&'a Base<'a>>) -> Result<Self, Cause> {
        let clang = Clang::find()?;
        let identity = if cache.is_on() { clang.identity() } else { String::new() };
        let headers = Headers::new(base.map(|base| base.revision));
        Ok(Self { clang, identity, cache, headers, base, root: paths::repository_root() })
    }

    fn portable(&self, text: impl AsRef<Path>) -> String {
        let text = format!("{}/", text.as_ref().display());
        let mut text = text.replace(&format!("{}/", self.root.display()), &format!("{ROOT}/"));
        text.pop();
        text
    }

    fn files(&self, list: &[String]) -> Vec<PathBuf> {
        let root = self.root.to_string_lossy();
        list.iter().map(|file| file.replace(ROOT, &root).into()).collect()
    }

    /// `purpose` is all else that `make` depends on.
    pub fn compile<T: Serialize + DeserializeOwned>(
        &self,
        source: &Source,
        extra: &[OsString],
        purpose: &impl Serialize,
        make: impl Fn(&[u8]) -> Result<T, Cause>,
    ) -> Result<Made<T>, Cause> {
        let build = |extra: &[OsString]| {
            let overlay = self
                .base
                .iter()
                .flat_map(|base| ["-ivfsoverlay".into(), base.overlay.path().into()]);
            let (bitcode, refused) = self
                .clang
                .compile(source, &Vec::from_iter(extra.iter().cloned().chain(overlay)))?;
            Ok(Made {
                value: make(&bitcode)?,
                root: self.root.to_string_lossy().into_owned(),
                refused,
            })
        };
        let more = extra.iter().map(|word| word.to_string_lossy().into_owned());
        let words: Vec<String> = source.flags.iter().cloned().chain(more).collect();
        // These read files that clang does not list.
        let is_opaque = |word: &String| {
            ["@", "-fmodule", "-fplugin", "-include-pch", "--config"]
                .iter()
                .any(|start| word.starts_with(start))
        };
        if !self.cache.is_on() || words.iter().any(is_opaque) {
            return if self.base.is_some() {
                Ok(self.listing(source, extra, build)?.0)
            } else {
                build(extra)
            };
        }
        let places = [&source.folder, &source.path].map(|path| self.portable(path));
        let flags = Vec::from_iter(words.iter().map(|word| self.portable(word)));
        let command = Key::of(&("command", LIFTER, purpose, &self.identity, places, flags));
        let searched: Vec<_> = flags::include_folders(&words)
            .map(|folder| paths::absolute(&source.folder.join(folder)))
            .collect();
        let key_of = |list: &Vec<String>| {
            let (digests, rivals) = self.headers.state(&self.files(list), &searched)?;
            let rivals = BTreeSet::from_iter(rivals.iter().map(|path| self.portable(path)));
            Some(Key::of(&(command.text(), list, digests, rivals)))
        };
        let mut lists: Vec<Vec<String>> = self.cache.get(&command).unwrap_or_default();
        if let Some(made) = lists.iter().find_map(|list| self.cache.get(&key_of(list)?)) {
            return Ok(made);
        }

        let (made, read) = self.listing(source, extra, build)?;
        let list = Vec::from_iter(read.iter().map(|file| self.portable(file)));
        if let Some(key) = key_of(&list)
            && !list.is_empty()
            && self.headers.are_settled(&self.files(&list))
        {
            self.cache.put(&key, &made);
            lists.retain(|other| *other != list);
            lists.insert(0, list);
            lists.truncate(MOST_LISTS);
            self.cache.put(&command, &lists);
        }
        Ok(made)
    }

    /// Builds, and gives the files that clang has read too.
    fn listing<T>(
        &self,
        source: &Source,
        extra: &[OsString],
        build: impl Fn(&[OsString]) -> Result<T, Cause>,
    ) -> Result<(T, Vec<PathBuf>), Cause> {
        let rule = tempfile::NamedTempFile::new()?;
        let lists_files =
            ["-MD".into(), "-MF".into(), rule.path().into(), "-MT".into(), "unit".into()];
        let run = |more: &[OsString]| {
            let made = build(&[extra, &lists_files, more].concat())?;
            let read = headers::parse_rule(&fs::read(rule.path()).unwrap_or_default());
            Ok((
                made,
                Vec::from_iter(read.iter().map(|file| paths::absolute(&source.folder.join(file)))),
            ))
        };
        let first: Result<_, Cause> = run(&[]);
        let (made, read) = first?;
        match self.base.map(|base| base.overlay_for(&read)).transpose()?.flatten() {
            Some(overlay) => run(&["-ivfsoverlay".into(), overlay.path().into()]),
            None => Ok((made, read)),
        }
    }
}
