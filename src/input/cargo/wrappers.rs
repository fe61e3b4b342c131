//! What cargo and build scripts run in place of the compilers.
//!
//! Each is a link to this program, which tells its part by the name that it was called by. The one
//! for rustc asks for bitcode too. Those for C and C++ come first on the path, run the real compiler
//! unchanged, and record what it was asked as a compilation database of one entry.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fs, io};

use sha2::{Digest, Sha256};

use crate::input::rustc;
use crate::input::units::Language;

const RUSTC: &str = "canary-rustc";
/// Followed by a variable's name, runs the compiler that the user's value of that variable names.
const FOR_VARIABLE: &str = "canary-cc-";
const COMPILERS: [&str; 6] = ["cc", "c++", "gcc", "g++", "clang", "clang++"];

/// The folder of the links. It is set only under `cargo canary`.
const LINKS: &str = "CANARY_WRAPPERS";

fn saved(variable: &str) -> String {
    format!("CANARY_REAL_{variable}")
}

/// The variables by which the `cc` crate chooses a compiler.
fn names_compiler(variable: &str) -> bool {
    let stem = variable.trim_start_matches("HOST_").trim_start_matches("TARGET_");
    let is_target = |rest: &str| rest.starts_with(|c: char| c.is_ascii_lowercase());
    ["CC", "CXX"].iter().any(|name| {
        stem.strip_prefix(name)
            .is_some_and(|rest| rest.is_empty() || rest.strip_prefix('_').is_some_and(is_target))
    })
}

pub fn install(folder: &Path, cargo: &mut Command) -> io::Result<()> {
    let (links, this) = (folder.join("wrappers"), env::current_exe()?);
    fs::create_dir_all(&links)?;
    let link = |name: &str| {
        let (link, fresh) = (links.join(name), links.join(format!(".{}", std::process::id())));
        // Another run may be using the link, so it is replaced in one step.
        symlink(&this, &fresh).and_then(|()| fs::rename(&fresh, &link)).map(|()| link)
    };
    for name in COMPILERS.iter().filter(|name| which::which(name).is_ok()) {
        link(name)?;
    }
    for (variable, value) in env::vars_os() {
        if let Some(variable) =
            variable.to_str().filter(|name| names_compiler(name) && !value.is_empty())
        {
            cargo
                .env(variable, link(&format!("{FOR_VARIABLE}{variable}"))?)
                .env(saved(variable), value);
        }
    }
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([links.clone()].into_iter().chain(env::split_paths(&path)))
        .map_err(io::Error::other)?;
    cargo.env("RUSTC_WRAPPER", link(RUSTC)?).env("PATH", path).env(LINKS, &links);
    Ok(())
}

/// Where the commands of the build script with that `OUT_DIR` are recorded.
pub fn records(output: &Path) -> PathBuf {
    output.with_file_name("canary")
}

/// Plays a compiler's part, and gives its exit code, if this program was called as one.
pub fn run() -> Option<u8> {
    let (links, mut words) = (PathBuf::from(env::var_os(LINKS)?), env::args_os());
    let name = Path::new(&words.next()?).file_name()?.to_str()?.to_owned();
    let status = match name.strip_prefix(FOR_VARIABLE) {
        Some(variable) => {
            let value = env::var(saved(variable)).ok()?;
            let whole = Path::new(&value).is_file();
            let command: Vec<OsString> = if whole {
                vec![value.into()]
            } else {
                value.split_whitespace().map(OsString::from).collect()
            };
            compile(&links, &command.into_iter().chain(words).collect::<Vec<_>>())
        }
        None if COMPILERS.contains(&name.as_str()) => {
            compile(&links, &[name.clone().into()].into_iter().chain(words).collect::<Vec<_>>())
        }
        None if name == RUSTC => compile_rust(&links, &words.collect::<Vec<_>>()),
        None => return None,
    };
    Some(match status {
        Ok(status) => status.code().map_or(crate::FAILURE, |code| code as u8),
        Err(error) => {
            crate::error::show(&format!("{name}: {error}"));
            crate::FAILURE
        }
    })
}

/// The command, on the path as it was without the links.
fn real(links: &Path, words: &[OsString]) -> io::Result<Command> {
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(env::split_paths(&path).filter(|folder| folder != links))
        .map_err(io::Error::other)?;
    let (program, arguments) =
        words.split_first().ok_or_else(|| io::Error::other("no compiler is named"))?;
    let mut command = Command::new(program);
    command.args(arguments).env("PATH", path);
    Ok(command)
}

fn compile_rust(links: &Path, words: &[OsString]) -> io::Result<ExitStatus> {
    let mut command = real(links, words)?;
    // Build scripts, macros and what they use are linked, and the programs' own crates only checked.
    let is_checked = words.iter().any(|word| word == "--emit=dep-info,metadata");
    if !is_checked || words.windows(2).any(|pair| pair == ["--crate-type", "proc-macro"]) {
        return command.status();
    }
    let scratch = tempfile::tempdir_in(links.with_file_name(""))?;
    command.arg("--emit=llvm-bc").args(rustc::flags(words, scratch.path())).status()
}

fn compile(links: &Path, words: &[OsString]) -> io::Result<ExitStatus> {
    let status = real(links, words)?.status()?;
    let is_compiling = status.success() && words.iter().any(|word| word == "-c");
    let Some(output) = env::var_os("OUT_DIR").filter(|_| is_compiling) else { return Ok(status) };
    let (folder, directory) = (records(Path::new(&output)), env::current_dir()?);
    let arguments: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    for file in
        words.iter().map(Path::new).filter(|file| Language::of(file).is_some() && file.is_file())
    {
        let entry = serde_json::json!([{ "directory": directory.to_string_lossy(), "file": file.to_string_lossy(), "arguments": arguments }]);
        // Compiling a file again replaces its record.
        let name = Sha256::digest(OsStr::new(&directory.join(file)).as_encoded_bytes());
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{name:x}.json")), entry.to_string())?;
    }
    Ok(status)
}
