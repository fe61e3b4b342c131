//! Why a file cannot be used.

use std::io;
use std::path::{Path, PathBuf};

use canary_lift::LLVM_MAJOR;

/// What is wrong with one file.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("there is no such file or folder")]
    Missing,
    #[error("it cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("the file is empty")]
    Empty,
    #[error(
        "canary reads .c, .cpp, .rs, .bc and .ll files, objects, archives and executables with embedded bitcode, a compile_commands.json, or a project's folder"
    )]
    UnknownKind,
    #[error(
        "the folder has no record of a build and no compile_commands.json; run `canary build -- COMMAND` in it"
    )]
    NoDatabase,
    #[error("the folder has several builds; name one of {0}")]
    SeveralBuilds(String),
    #[error(
        "it is not a usable record of a build: {0}; to start anew, remove it and record a clean build"
    )]
    Record(String),
    #[error("it is a damaged object, archive or executable: {0}")]
    Binary(String),
    #[error(
        "it has no embedded bitcode; use `canary build`, or compile it with `clang -g -fembed-bitcode`"
    )]
    NoBitcode,
    #[error("it is not a compilation database: {0}")]
    Database(String),
    #[error("it is not a table of models: {0}")]
    Models(canary_models::Error),
    #[error("it does not compile:\n{0}")]
    DoesNotCompile(String),
    #[error("it needs clang, and {0}; install clang-22, or name a clang in CANARY_CLANG")]
    NoClang(String),
    #[error("it needs rustc, which does not run ({0}); install Rust, or name a rustc in RUSTC")]
    NoRustc(String),
    #[error(
        "rustc {release} writes LLVM {llvm}, and canary reads LLVM {LLVM_MAJOR} and older; use a newer \
         canary, or an older Rust: `rustup toolchain install 1.95`, and then set RUSTUP_TOOLCHAIN=1.95"
    )]
    RustcTooNew { release: String, llvm: u32 },
    #[error("the folder is a Cargo package; run `cargo canary` in it")]
    CargoPackage,
    #[error("{0}")]
    Cargo(String),
    #[error("{0}")]
    Base(String),
    #[error("{0}")]
    Config(String),
    #[error("it is not a file of `canary cover`: {0}")]
    Cover(String),
    #[error("it is not the report of a shard: {0}")]
    Shard(String),
    #[error("it is not a saved schedule: {0}")]
    Schedule(String),
    #[error("it is not a usable baseline: {0}")]
    Baseline(String),
    #[error("{0}")]
    Lift(String),
    #[error("its twin cannot be built: {0}")]
    Twin(String),
    #[error(
        "it was recorded by an earlier canary, without what linking needs; clean the build and run `canary build` again"
    )]
    OldRecord,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", crate::paths::for_display(path))]
pub struct Failure {
    pub path: PathBuf,
    pub cause: Cause,
}

impl Cause {
    pub fn at(self, path: &Path) -> Failure {
        Failure { path: path.to_owned(), cause: self }
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound {
            Self::Missing
        } else {
            Self::Unreadable(error)
        }
    }
}
