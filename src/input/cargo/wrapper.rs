//! What cargo runs in place of rustc: a link to this program, which asks rustc for bitcode too.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fs, io};

use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel};

use super::stand_ins;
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
    stand_ins::install(folder)?;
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
    // Build scripts, macros and what they use are linked, and the programs' own crates only checked.
    let is_checked = words.iter().any(|word| word == "--emit=dep-info,metadata");
    if !is_checked || words.windows(2).any(|pair| pair == ["--crate-type", "proc-macro"]) {
        return Command::new(compiler).args(words).status();
    }
    let folder = link.with_file_name("");
    let scratch = tempfile::tempdir_in(&folder)?;
    let to_bitcode = |words: &[OsString]| {
        let mut command = Command::new(&compiler);
        command.args(words).arg("--emit=llvm-bc").args(rustc::flags(words, scratch.path()));
        command
    };
    if let Some(call) = stand_ins::Call::recognise(&folder, words) {
        match call.on_copy() {
            Ok(words) => {
                let output = to_bitcode(&words).output()?;
                if output.status.success() {
                    // cargo reads there that the metadata is ready.
                    return io::stderr().write_all(&output.stderr).map(|()| output.status);
                }
                call.note_failure(&format!(
                    "they do not compile with it ({})",
                    first_error(&output.stderr)
                ))?
            }
            Err(reason) => call.note_failure(&reason)?,
        }
    }
    to_bitcode(words).status()
}

/// rustc writes one diagnostic on each line, as JSON.
fn first_error(errors: &[u8]) -> String {
    let lines = errors.split(|&byte| byte == b'\n');
    let mut all = lines.filter_map(|line| serde_json::from_slice::<Diagnostic>(line).ok());
    all.find(|each| each.level == DiagnosticLevel::Error)
        .map(|each| each.message)
        .unwrap_or_default()
}
