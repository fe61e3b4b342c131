//! Runs git.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Gives its output, or else its complaint.
pub fn run(command: &mut Command) -> Result<Vec<u8>, String> {
    match command
        .stdin(Stdio::null())
        .output()
        .map_err(|error| format!("git does not start: {error}"))?
    {
        output if output.status.success() => Ok(output.stdout),
        output => Err(String::from_utf8_lossy(&output.stderr)
            .trim()
            .trim_start_matches("fatal: ")
            .to_owned()),
    }
}

pub fn git(folder: &Path, arguments: &[&str]) -> Result<Vec<u8>, String> {
    run(Command::new("git").current_dir(folder).args(arguments))
}

pub fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
