//! Reading files within limits, and writing them safely.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

/// In bytes. `docs/scans.md` states them.
pub const LARGEST_SETTINGS: u64 = 16 << 20;
pub const LARGEST_TEXT: u64 = 1 << 30;
pub const LARGEST_BINARY: u64 = 4 << 30;

/// A file past the limit is refused unread, and a pipe or a device once it has given that much.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut bytes = Vec::with_capacity(if size <= limit { size as usize } else { 0 });
    if size > limit || file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        let why = format!(
            "it is larger than canary's limit of {} for such a file",
            bytesize::ByteSize(limit)
        );
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
    }
    Ok(bytes)
}

/// A file that debug information or a build names. That can be a device or a pipe, which would never end.
pub fn read_named(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| read(path, LARGEST_BINARY).ok()).flatten()
}

/// 128 bits, in hexadecimal.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A reader sees the old file or the new, even if this process is killed. A symbolic link stays one.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = crate::paths::real(path);
    let existing = fs::metadata(&path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        return fs::write(path, bytes);
    }
    let mut builder = tempfile::Builder::new();
    let mut fresh =
        builder.permissions(Permissions::from_mode(0o666)).tempfile_in(path.with_file_name(""))?;
    fresh.write_all(bytes)?;
    if let Some(existing) = existing {
        fresh.as_file().set_permissions(existing.permissions())?;
    }
    fresh.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Makes a folder whose contents git ignores.
pub fn make_private_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let ignore = folder.join(".gitignore");
    if ignore.exists() { Ok(()) } else { fs::write(ignore, "*\n") }
}

/// The version is read first, since a later one may have any other fields.
pub fn parse_versioned<T: DeserializeOwned>(text: &str, newest: u32) -> Result<T, String> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with a `version`")]
    struct Versioned {
        version: u32,
    }
    match serde_json::from_str(text).map_err(|error| error.to_string())? {
        Versioned { version } if version > newest => Err(format!(
            "it has version {version}, and this canary reads version {newest}; use a newer canary"
        )),
        _ => serde_json::from_str(text).map_err(|error| error.to_string()),
    }
}
