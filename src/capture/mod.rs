//! Records what a build compiles and links, without changing it.
//!
//! `preload.c` hands each compiler and linker to this program, which runs it as it was asked to and
//! then writes a *step*. The steps are merged into the *record* once the build has ended. Objects are
//! known by their contents, so it does not matter how a build moves, archives or unpacks them.

mod command;
mod merge;
pub mod record;
pub mod step;

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use tempfile::TempDir;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
const LIBRARY_NAME: &str = "preload.so";
const SUBCOMMAND: &str = env!("CANARY_STEP_SUBCOMMAND");
const VARIABLE: &str = "LD_PRELOAD";

/// A folder with the library in it, which lasts as long as the command that it is loaded into.
pub struct Preload(TempDir);

impl Preload {
    pub fn new() -> io::Result<Self> {
        // The loader splits its variable at spaces and colons, and has no way to quote them.
        let is_usable = |folder: &PathBuf| !folder.to_string_lossy().contains([' ', ':']);
        let parent = Some(crate::paths::absolute(&env::temp_dir())).filter(is_usable);
        let folder = TempDir::with_prefix_in("canary-", parent.unwrap_or_else(|| "/tmp".into()))?;
        fs::write(folder.path().join(LIBRARY_NAME), LIBRARY)?;
        Ok(Self(folder))
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn load_into(&self, command: &mut Command) {
        let mut value = env::var_os(VARIABLE).unwrap_or_default();
        value.push(if value.is_empty() { "" } else { ":" });
        value.push(self.folder().join(LIBRARY_NAME));
        command.env(VARIABLE, value);
    }

    /// Records a build. Without a folder for the steps, those of each build script of cargo's go
    /// beside its output.
    pub fn install(build: &mut Command, steps: Option<&Path>) -> io::Result<Self> {
        let preload = Self::new()?;
        symlink(env::current_exe()?, preload.folder().join("canary"))?;
        if let Some(steps) = steps {
            symlink(steps, preload.folder().join("steps"))?;
        }
        preload.load_into(build);
        Ok(preload)
    }

    /// Has the library start `twin` wherever `program` is started.
    pub fn replace(&self, program: &Path, twin: &Path) -> io::Result<()> {
        let program = crate::paths::real(program);
        let link = self.folder().join("twins").join(program.strip_prefix("/").unwrap_or(&program));
        fs::create_dir_all(link.with_file_name(""))?;
        symlink(twin, link)
    }
}

/// Where the steps of the build script with that `OUT_DIR` go.
pub fn steps_of_script(output: &Path) -> PathBuf {
    output.with_file_name("canary-steps")
}

/// Runs a tool and records it, if the library has handed this process one. Gives the exit code.
pub fn run_tool() -> Option<u8> {
    let mut words = env::args_os().skip(1);
    words.next().filter(|first| first == SUBCOMMAND)?;
    let (library, program) = (PathBuf::from(words.next()?), words.next()?);
    let words: Vec<OsString> = words.collect();
    // The kernel has run this path, so it is not to be looked up.
    let mut tool = Command::new(Path::new(".").join(&program));
    tool.arg0(words.first()?).args(&words[1..]);
    let preloaded = env::var(VARIABLE).unwrap_or_default();
    let others: Vec<_> =
        preloaded.split([' ', ':']).filter(|each| Path::new(each) != library).collect();
    match others.concat().is_empty() {
        true => tool.env_remove(VARIABLE),
        false => tool.env(VARIABLE, others.join(":")),
    };
    let folder = fs::read_link(library.with_file_name("steps"))
        .ok()
        .or_else(|| Some(steps_of_script(Path::new(&env::var_os("OUT_DIR")?))));
    let name = program.display();
    Some(match tool.status() {
        Ok(status) if status.success() => {
            if let Some(Err(error)) = folder.map(|folder| step::write(&folder, &words)) {
                crate::error::warn(&format!("canary cannot record this run of {name}: {error}"));
            }
            0
        }
        // As a shell reports it.
        Ok(status) => status.code().or(status.signal().map(|signal| 128 + signal))? as u8,
        Err(error) => {
            crate::error::show(&format!("{name} does not start: {error}"));
            crate::FAILURE
        }
    })
}
