//! Whether the files that a compilation read are as they were, without running the preprocessor.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use dashmap::DashMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::files;
use crate::revision::Revision;

const SYSTEM_FOLDERS: [&str; 2] = ["/usr/local/include", "/usr/include"];
/// A header may have been named by up to this many of the last parts of its path.
const LONGEST_NAME: usize = 4;

#[derive(Default)]
struct Contents {
    digest: String,
    /// Those that it gives to `__has_include`, and those that it may have been included by.
    names: Vec<PathBuf>,
}

/// Each file and folder is read once in a run.
pub struct Headers<'a> {
    /// The revision whose files are read in place of today's.
    base: Option<&'a Revision>,
    started: SystemTime,
    contents: DashMap<OsString, Arc<Contents>, FxBuildHasher>,
    listings: DashMap<PathBuf, Arc<FxHashSet<OsString>>>,
}

/// The files of a rule for make, as clang's `-MD` writes it.
pub fn parse_rule(rule: &[u8]) -> Vec<PathBuf> {
    let (mut names, mut rest) = (vec![Vec::new()], rule);
    loop {
        let (byte, length) = match rest {
            [] => break,
            [b'\\', b'\n', ..] => (None, 2),
            [b'\\', byte @ (b' ' | b'#'), ..] | [b'$', byte @ b'$', ..] => (Some(*byte), 2),
            [b' ' | b'\n', ..] => (None, 1),
            [byte, ..] => (Some(*byte), 1),
        };
        match (byte, names.last_mut()) {
            (Some(byte), Some(name)) => name.push(byte),
            _ => names.push(Vec::new()),
        }
        rest = &rest[length..];
    }
    let names = names.into_iter().filter(|name| !name.is_empty() && !name.ends_with(b":"));
    names.map(|name| OsString::from_vec(name).into()).collect()
}

fn asked(text: &str) -> impl Iterator<Item = PathBuf> {
    let name = |after: &str| {
        let inside = after.trim_start_matches("_next").trim_start().strip_prefix('(')?.trim_start();
        Some(inside.strip_prefix(['<', '"'])?.split(['>', '"']).next()?.into())
    };
    text.split("__has_include").skip(1).filter_map(name)
}

/// `c.h`, `b/c.h` and so on, for `/a/b/c.h`.
fn last_parts(file: &Path) -> impl Iterator<Item = PathBuf> {
    let above = file.ancestors().skip(1).take(LONGEST_NAME);
    above.filter_map(|folder| Some(file.strip_prefix(folder).ok()?.to_owned()))
}

/// Both paths are absolute, and have no `.` or `..`.
fn name_in<'p>(folder: &Path, file: &'p Path) -> Option<&'p OsStr> {
    let (folder, file) = (folder.as_os_str().as_bytes(), file.as_os_str().as_bytes());
    let rest = file.strip_prefix(folder.strip_suffix(b"/").unwrap_or(folder))?;
    rest.strip_prefix(b"/").map(OsStr::from_bytes)
}

fn is_of_system(file: &Path) -> bool {
    name_in(Path::new("/usr"), file).is_some()
}

impl<'a> Headers<'a> {
    pub fn new(base: Option<&'a Revision>) -> Self {
        Self {
            base,
            started: SystemTime::now(),
            contents: DashMap::default(),
            listings: DashMap::new(),
        }
    }

    /// The file that has the contents of this one.
    fn holder(&self, file: &Path) -> PathBuf {
        self.base.map_or_else(|| file.to_owned(), |base| base.as_it_was(file))
    }

    fn contents(&self, file: &Path) -> Arc<Contents> {
        let known = self.contents.get(file.as_os_str()).map(|known| known.clone());
        known.unwrap_or_else(|| {
            let read = |bytes: Vec<u8>| Contents {
                names: asked(&String::from_utf8_lossy(&bytes)).chain(last_parts(file)).collect(),
                digest: files::digest(bytes),
            };
            let held = self.holder(file);
            let bytes =
                held.is_file().then(|| files::read(&held, files::LARGEST_TEXT).ok()).flatten();
            self.contents
                .entry(file.into())
                .insert(Arc::new(bytes.map(read).unwrap_or_default()))
                .clone()
        })
    }

    fn listing(&self, folder: &Path) -> Arc<FxHashSet<OsString>> {
        let list = || {
            fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name())
                .collect()
        };
        self.listings.entry(folder.to_owned()).or_insert_with(|| Arc::new(list())).clone()
    }

    /// The digests of the files, and every other file that one of their names would find in the
    /// `searched` folders or beside them. A new one of those may now be included in their place.
    pub fn state(
        &self,
        files: &[PathBuf],
        searched: &[PathBuf],
    ) -> Option<(Vec<String>, BTreeSet<PathBuf>)> {
        let contents: Vec<_> = files.iter().map(|file| self.contents(file)).collect();
        if contents.iter().any(|each| each.digest.is_empty()) {
            return None;
        }
        // Paths are compared as their bytes, which is many times as fast as by their components.
        let mut names = FxHashSet::from_iter(
            contents.iter().flat_map(|each| &each.names).map(|name| name.as_os_str()),
        );
        for file in files {
            names.extend(searched.iter().filter_map(|folder| name_in(folder, file)));
        }
        let beside =
            files.iter().filter(|file| !is_of_system(file)).filter_map(|file| file.parent());
        let folders =
            searched.iter().map(AsRef::as_ref).chain(beside).chain(SYSTEM_FOLDERS.map(Path::new));
        let folders = FxHashSet::from_iter(folders.map(Path::as_os_str));
        let read = FxHashSet::from_iter(files.iter().map(|file| file.as_os_str()));
        let with_start = |name| Some((Path::new(name).iter().next()?, name));
        let (names, mut rivals) =
            (Vec::from_iter(names.into_iter().filter_map(with_start)), BTreeSet::new());
        for folder in folders.into_iter().map(Path::new) {
            let listing = self.listing(folder);
            let listed =
                names.iter().filter(|&&(first, _)| first == ".." || listing.contains(first));
            let paths = listed.map(|(_, name)| folder.join(name));
            rivals.extend(paths.filter(|path| !read.contains(path.as_os_str()) && path.is_file()));
        }
        Some((contents.iter().map(|each| each.digest.clone()).collect(), rivals))
    }

    /// Whether none has changed during this run, so that the compiler has read what was digested.
    pub fn are_settled(&self, files: &[PathBuf]) -> bool {
        let changed = |metadata: fs::Metadata| {
            UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32)
        };
        files.iter().all(|file| {
            fs::metadata(self.holder(file)).is_ok_and(|metadata| changed(metadata) < self.started)
        })
    }
}
