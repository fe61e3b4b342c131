//! Paths as users see them.

use std::path::{Component, Path, PathBuf};

/// The path from the root. A `..` is resolved through the file system, since what stands before it
/// may be a symbolic link. Other links are kept, so that reports name files as the user does.
pub fn absolute(path: &Path) -> PathBuf {
    let mut out = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).components() {
        if part != Component::ParentDir {
            out.push(part);
            continue;
        }
        if out.is_symlink() {
            out = out.canonicalize().unwrap_or(out);
        }
        out.pop();
    }
    out
}

/// The path without symbolic links, if the file is there.
pub fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| absolute(path))
}

/// The path from `base`, if it is under it, also by way of symbolic links.
pub fn relative(path: &Path, base: &Path) -> Option<PathBuf> {
    let direct = path.strip_prefix(base).ok().map(Path::to_owned);
    direct.or_else(|| {
        Some(path.canonicalize().ok()?.strip_prefix(base.canonicalize().ok()?).ok()?.to_owned())
    })
}

/// Relative to the working folder, where it is under it.
pub fn for_display(path: &Path) -> String {
    match relative(path, &absolute(Path::new("."))) {
        Some(inside) if inside.as_os_str().is_empty() => ".".to_owned(),
        inside => inside.as_deref().unwrap_or(path).to_string_lossy().into_owned(),
    }
}

/// The root of the git checkout that holds the working folder, or else that folder.
pub fn repository_root() -> PathBuf {
    let here = absolute(Path::new("."));
    here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here).to_owned()
}

/// Gives a file that is under one root the same place under another.
pub fn relocate(file: &mut String, old: &Path, new: &Path) {
    if let Ok(inside) = Path::new(file).strip_prefix(old) {
        *file = new.join(inside).to_string_lossy().into_owned();
    }
}
