//! Keeps units, verdicts and Z3's answers between runs, each under a digest of all that it depends on.
//!
//! An entry is one file, which appears in one step and carries its own checksum. So runs may share
//! the cache, and whatever goes wrong with it only costs time.

pub mod headers;
pub mod lines;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Once;

use std::time::SystemTime;
use std::{env, io};

use canary_checkers::{Answer, AnswerCache};
use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::cli::Caching;
use crate::{error, files, paths};

/// Digests of the product's own sources. See `build.rs`.
pub const LIFTER: &str = env!("CANARY_LIFTER");
pub const ANALYSER: &str = env!("CANARY_ANALYSER");

/// Nothing outside this folder is ever removed.
const ENTRIES: &str = "entries-1";
const CHECKSUM_BYTES: usize = 32;

#[derive(Clone, Serialize)]
pub struct Key(String);

impl Key {
    pub fn of(parts: &impl Serialize) -> Self {
        Self(files::digest(postcard::to_stdvec(parts).expect("the parts are plain data")))
    }

    /// For a long list, whose pieces are digested in parallel.
    pub fn of_each(items: &[impl Serialize + Sync]) -> Self {
        const PIECES: usize = 256;
        let pieces = items.par_chunks(items.len().div_ceil(PIECES).max(1));
        Self::of(&Vec::from_par_iter(pieces.map(|piece| Self::of(&piece))))
    }

    pub fn text(&self) -> &str {
        &self.0
    }
}

pub struct Cache {
    /// `None` if it is turned off.
    pub folder: Option<PathBuf>,

    warned: Once,
}

fn default_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(named.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("canary"))
}

impl Cache {
    pub fn new(flags: &Caching) -> Self {
        let folder =
            if !flags.no_cache { flags.cache_dir.clone().or_else(default_folder) } else { None };
        Self::at(folder.map(|folder| paths::absolute(&folder)))
    }

    pub fn at(folder: Option<PathBuf>) -> Self {
        Self { folder, warned: Once::new() }
    }

    pub fn is_on(&self) -> bool {
        self.folder.is_some()
    }

    fn path(&self, key: &Key) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(ENTRIES).join(&key.0))
    }

    /// The checksum covers the key, so an entry under another's name is damaged too.
    fn checksum(key: &Key, packed: &[u8]) -> [u8; CHECKSUM_BYTES] {
        Sha256::new().chain_update(&key.0).chain_update(packed).finalize().into()
    }

    pub fn get<T: DeserializeOwned>(&self, key: &Key) -> Option<T> {
        let path = self.path(key)?;
        let bytes = files::read(&path, files::LARGEST_BINARY).ok()?;
        let (checksum, packed) = bytes.split_first_chunk()?;
        let bytes = (*checksum == Self::checksum(key, packed))
            .then(|| lz4_flex::decompress_size_prepended(packed).ok())??;
        // The time of a file says when it was last used.
        let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        postcard::from_bytes(&bytes).ok()
    }

    pub fn put(&self, key: &Key, value: &impl Serialize) {
        let Some(path) = self.path(key) else { return };
        let packed = lz4_flex::compress_prepend_size(
            &postcard::to_stdvec(value).expect("the value is plain data"),
        );
        let bytes = [&Self::checksum(key, &packed)[..], &packed].concat();
        let folder = path.with_file_name("");
        if let Err(cause) =
            files::make_private_folder(&folder).and_then(|()| files::replace(&path, &bytes))
        {
            self.warned.call_once(|| {
                error::warn(&format!("{}: the cache cannot be written: {cause}", folder.display()))
            });
        }
    }

    /// Removes what was used longest ago, until the rest fits.
    pub fn trim(&self, limit: u64) {
        if let Some(folder) = &self.folder {
            let _ = trim(&folder.join(ENTRIES), limit);
        }
    }
}

fn trim(folder: &Path, limit: u64) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| {
        if entry.file_name() == ".gitignore" {
            return None;
        }
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    };
    let mut entries: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(describe).collect();
    entries.sort();
    let mut total: u64 = entries.iter().map(|entry| entry.1).sum();
    for (_, size, path) in entries {
        if total <= limit {
            break;
        }
        // Another run may have removed it.
        let _ = fs::remove_file(path);
        total -= size;
    }
    Ok(())
}

fn query_key(script: &str, limit: u32) -> Key {
    Key::of(&("answer", ANALYSER, canary_checkers::z3_version(), limit, script))
}

impl AnswerCache for Cache {
    fn recall(&self, script: &str, limit: u32) -> Option<Answer> {
        self.get(&query_key(script, limit))
    }

    fn remember(&self, script: &str, limit: u32, answer: &Answer) {
        self.put(&query_key(script, limit), answer);
    }
}
