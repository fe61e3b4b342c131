//! The units of a program: sources to compile, and bitcode.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::flags::LinkOptions;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    C,
    Cpp,
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "c" | "i" => Some(Self::C),
            "cc" | "cpp" | "cxx" | "c++" | "C" | "ii" | "cppm" | "ixx" => Some(Self::Cpp),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub path: PathBuf,
    /// What the relative paths in `flags` start from.
    pub folder: PathBuf,
    pub language: Language,
    pub flags: Vec<String>,
    /// Those of the build that are left out, and may change what the source means.
    pub dropped: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Unit {
    Source(Source),
    /// The root of a Rust crate.
    Rust(PathBuf),
    /// LLVM bitcode or text.
    Ir(PathBuf),
    /// The bitcode that cargo's build has left, and the root of its crate.
    Crate {
        bitcode: PathBuf,
        root: PathBuf,
    },
    /// One module of an object, an archive or an executable.
    Embedded {
        path: PathBuf,
        bitcode: Arc<[u8]>,
    },
}

/// What a linker was given.
pub struct Executable<T> {
    pub objects: Vec<T>,
    /// Each is linked only if it defines something that is needed.
    pub archived: Vec<T>,
    /// The executable and its shared libraries, if the build has said what they are.
    pub parts: Vec<Part<T>>,
}

pub struct Part<T> {
    pub units: Vec<T>,
    pub options: LinkOptions,
}

impl Unit {
    pub fn source(&self) -> Option<&Source> {
        if let Self::Source(source) = self { Some(source) } else { None }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Embedded { bitcode, .. } => bitcode.len() as u64,
            Self::Crate { bitcode: path, .. } => fs::metadata(path).map_or(0, |file| file.len()),
            _ => fs::metadata(self.path()).map_or(0, |file| file.len()),
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Source(Source { path, .. })
            | Self::Rust(path)
            | Self::Ir(path)
            | Self::Embedded { path, .. }
            | Self::Crate { root: path, .. } => path,
        }
    }
}
