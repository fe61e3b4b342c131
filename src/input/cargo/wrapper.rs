//! What cargo runs in place of rustc: a link to this program, which asks rustc for bitcode too.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fs, io};

use crate::input::rustc;

const NAME: &str = "canary-rustc";

/// Makes a link of that name to this program, and gives its path.
pub fn link_to_self(folder: &Path, name: &str) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    let (link, fresh) = (folder.join(name), folder.join(format!(".{}", std::process::id())));
    // Another run may be using the link, so it is replaced in one step.
    symlink(env::current_exe()?, &fresh)?;
    fs::rename(&fresh, &link)?;
    Ok(link)
}

pub fn install(folder: &Path, cargo: &mut Command) -> io::Result<()> {
    cargo.env("RUSTC_WRAPPER", link_to_self(folder, NAME)?);
    Ok(())
}

/// Runs rustc, and gives its exit code, if this program was called by the link's name.
pub fn run() -> Option<u8> {
    let mut words = env::args_os();
    let link = words.next().map(PathBuf::from).filter(|link| link.ends_with(NAME))?;
    Some(match compile(&link, words.next()?, &words.collect::<Vec<_>>()) {
        Ok(status) => status.code().map_or(crate::FAILURE, |code| code as u8),
        Err(error) => {
            crate::error::show(&format!("{NAME}: {error}"));
            crate::FAILURE
        }
    })
}

fn compile(link: &Path, compiler: OsString, words: &[OsString]) -> io::Result<ExitStatus> {
    let mut command = Command::new(compiler);
    command.args(words);
    // Build scripts, macros and what they use are linked, and the programs' own crates only checked.
    let is_checked = words.iter().any(|word| word == "--emit=dep-info,metadata");
    if !is_checked || words.windows(2).any(|pair| pair == ["--crate-type", "proc-macro"]) {
        return command.status();
    }
    let scratch = tempfile::tempdir_in(link.with_file_name(""))?;
    command.arg("--emit=llvm-bc").args(rustc::flags(words, scratch.path())).status()
}
