//! The twins of Rust programs, on stable Rust.
//!
//! With `-Clinker-plugin-lto`, rustc leaves bitcode in its objects and libraries, for the linker to
//! compile. This program stands in as that linker: it compiles each module with hooks, and calls the
//! real one. The standard library's own code is compiled already, and gets hooks only where it is generic.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use canary_lift::twin::Own;
use canary_models::Models;
use cargo_metadata::Message;
use rayon::prelude::*;

use super::{Twins, archive, run_tool, write};
use crate::cache::LIFTER;
use crate::cli::Selection;
use crate::input::cargo::wrapper::link_to_self;
use crate::input::rustc::{self, Rustc};
use crate::input::{Cause, binaries, cargo, database};
use crate::native::Job;
use crate::{files, paths};

const WRAPPER: &str = "canary-twin-rustc";
const LINKER: &str = "canary-twin-linker";

fn flags(linker: &Path) -> [OsString; 4] {
    let mut named = OsString::from("-Clinker=");
    named.push(linker);
    [named, "-Clinker-plugin-lto".into(), "-Cstrip=none".into(), "-Cforce-frame-pointers".into()]
}

/// `objects` are those of the program's C and C++.
pub fn link_file(root: &Path, objects: &[&PathBuf], twin: &Path) -> Result<(), Cause> {
    let scratch = tempfile::tempdir()?;
    let mut command = Rustc::find()?.command(root, &[], scratch.path());
    command.args(flags(&link_to_self(scratch.path(), LINKER)?));
    for object in objects {
        command.arg(format!("-Clink-arg={}", object.display()));
    }
    run_tool(command.arg("-o").arg(twin))
}

/// The binaries and the tests. cargo decides what is still fresh, in a folder for this release of canary.
pub fn build_workspace(selection: &Selection) -> Result<Twins, Cause> {
    let metadata = cargo::metadata(selection)?;
    let target = selection.target_dir.as_deref().unwrap_or(metadata.target_directory.as_std_path());
    let release = files::digest([LIFTER.as_bytes(), canary_runtime::OBJECT].concat());
    let folder = paths::absolute(target).join(format!("canary/twins-{}", &release[..8]));
    link_to_self(&folder, LINKER)?;
    let mut command = cargo::cargo(selection);
    command.args(selection.build_command()).arg("--message-format=json-render-diagnostics");
    command.arg("--target-dir").arg(&folder).env("RUSTC_WRAPPER", link_to_self(&folder, WRAPPER)?);
    // With a target, cargo tells the program's crates from those that run during the build.
    if selection.target.is_none() {
        command.arg(format!("--target={}", Rustc::find()?.host));
    }
    let output =
        crate::children::output(&mut command, Stdio::inherit()).map_err(cargo::not_started)?;
    if !output.status.success() {
        return Err(Cause::Cargo("cargo cannot build its twins, for the errors above".to_owned()));
    }
    let mut twins = Twins::default();
    for message in Message::parse_stream(&output.stdout[..]).flatten() {
        let Message::CompilerArtifact(artifact) = message else { continue };
        let (Some(twin), name) = (artifact.executable, artifact.target.name) else { continue };
        let package = PathBuf::from(artifact.manifest_path.with_file_name(""));
        let is_test = artifact.profile.test;
        twins.jobs.push(Job {
            words: vec![twin.into()],
            program: Some(if is_test { format!("{name} (tests)") } else { name }),
            // As `cargo test` runs them, but one test at a time.
            environment: vec![
                ("CARGO_MANIFEST_DIR", package.clone().into()),
                ("RUST_TEST_THREADS", "1".into()),
            ],
            folder: is_test.then_some(package),
        });
    }
    twins.jobs.sort_by(|one, other| one.program.cmp(&other.program));
    Ok(twins)
}

/// Does the work of cargo's wrapper or of rustc's linker, and gives the exit code, if this program was
/// called by the name of one.
pub fn run_as_tool() -> Option<u8> {
    let mut words = env::args_os();
    let link = words
        .next()
        .map(PathBuf::from)
        .filter(|link| link.ends_with(WRAPPER) || link.ends_with(LINKER))?;
    let words = Vec::from_iter(words);
    let scratch = tempfile::tempdir_in(link.with_file_name("")).map_err(Cause::from);
    let status = scratch.and_then(|scratch| {
        let mut command = match link.ends_with(WRAPPER) {
            true => compiler(&link, &words, scratch.path()),
            false => linker(&words, scratch.path())?,
        };
        Ok(command.status()?)
    });
    Some(match status {
        Ok(status) => status.code().map_or(crate::FAILURE, |code| code as u8),
        Err(cause) => {
            crate::error::show(&cause);
            crate::FAILURE
        }
    })
}

/// The first of the words is rustc.
fn compiler(link: &Path, words: &[OsString], scratch: &Path) -> Command {
    let (program, words) = words
        .split_first()
        .map_or((Path::new("rustc"), words), |(first, rest)| (first.as_ref(), rest));
    let starts = |word: &OsString, start: &str| word.to_string_lossy().starts_with(start);
    let mut command = Command::new(program);
    command.args(words);
    if words.iter().any(|word| word == "--target")
        && words.iter().any(|word| starts(word, "--emit="))
    {
        command
            .args(rustc::flags(words, scratch))
            .args(flags(&link.with_file_name(LINKER)))
            .arg("-Clto=off");
    }
    command
}

fn linker(words: &[OsString], scratch: &Path) -> Result<Command, Cause> {
    let words = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let mut words = database::expand(words, Path::new(".")).map_err(Cause::Twin)?;
    words.retain(|word| !word.contains("-plugin-opt"));
    let models = Models::built_in();
    let replace = |(number, word): (usize, &String)| {
        let (path, own) = (Path::new(word), scratch.join(number.to_string()));
        match path.extension().and_then(|extension| extension.to_str()) {
            _ if !path.is_file() => Ok(word.into()),
            Some("o") => {
                Ok(object(&fs::read(path)?, &models, own.with_extension("o"))?.into_os_string())
            }
            Some("rlib") => Ok(library(path, &models, &own)?.into_os_string()),
            _ => Ok(word.into()),
        }
    };
    let replaced: Vec<OsString> =
        words.par_iter().enumerate().with_max_len(1).map(replace).collect::<Result<_, Cause>>()?;
    let mut command = Command::new("cc");
    if !words.iter().any(|word| word == "-shared") {
        command.arg(write(scratch.join("runtime.o"), canary_runtime::OBJECT)?);
    }
    command.args(replaced);
    Ok(command)
}

fn object(bytes: &[u8], models: &Models, path: PathBuf) -> Result<PathBuf, Cause> {
    if !binaries::is_bitcode(bytes) {
        return write(path, bytes);
    }
    let compiled = canary_lift::twin::compile(bytes, models, &Own::default());
    write(path, &compiled.map_err(|error| Cause::Twin(error.to_string()))?)
}

/// The archive is kept beside the library, since each test of a workspace links the same ones.
fn library(path: &Path, models: &Models, scratch: &Path) -> Result<PathBuf, Cause> {
    let (kept, modified) = (path.with_extension("twin.a"), |path: &Path| {
        fs::metadata(path).and_then(|file| file.modified()).ok()
    });
    if modified(&kept) > modified(path) {
        return Ok(kept);
    }
    let bytes = fs::read(path)?;
    let mut members = binaries::members(path, &bytes)?;
    members.retain(|(name, _)| name.ends_with(".o"));
    if !members.iter().any(|(_, bytes)| binaries::is_bitcode(bytes)) {
        return Ok(path.to_owned());
    }
    let objects = members
        .iter()
        .enumerate()
        .map(|(number, (_, bytes))| object(bytes, models, scratch.join(format!("{number}.o"))));
    let fresh = scratch.join("members.a");
    archive(&fresh, &objects.collect::<Result<Vec<_>, _>>()?)?;
    fs::rename(fresh, &kept)?;
    Ok(kept)
}
