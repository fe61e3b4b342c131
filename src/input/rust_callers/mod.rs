//! Writes and compiles a crate that calls a library of Rust.
//!
//! Bitcode is not enough here: a generic function has none until it is called, and only rustc knows whether a type is `Sync`.
//! So each call is written on a line of its own, and those that rustc refuses are left out. What is left is safe code, and any
//! fault that it leads to is the library's.

mod api;
mod source;
mod values;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel};

use super::rustc::{self, Rustc};
use super::{Cause, Loaded, Unit, harness};
use api::Api;
use source::Source;

/// rustc reports the errors of names, of types and of borrows one kind at a time.
const MOST_TRIES: usize = 6;

pub struct Library {
    pub name: String,
    pub root: PathBuf,
    pub metadata: PathBuf,
    /// What rustc needs to find its dependencies.
    pub flags: Vec<OsString>,
}

/// For a file that is given by itself. Nothing is made if it has a `main`.
pub fn of_file(
    root: &Path,
    extra: &[OsString],
    folder: &Path,
    loaded: &mut Loaded,
) -> Option<Unit> {
    let api = Api::read(root);
    let (name, metadata) =
        (rustc::crate_name(root), folder.join(format!("lib{}.rmeta", rustc::crate_name(root))));
    if api.has_main || Source::new(&name, &api).is_empty() {
        return None;
    }
    let mut command = Rustc::find().ok()?.command(root, extra, folder);
    command.args(["--crate-type=lib", "--emit=metadata,llvm-bc", "--out-dir"]).arg(folder);
    // The file's own unit reports why it does not compile.
    if !crate::children::output(&mut command, Stdio::piped()).ok()?.status.success() {
        return None;
    }
    let mut shown = OsString::from("--remap-path-prefix=");
    shown.extend([folder.as_os_str(), "=/canary".as_ref()]);
    of_crate(&Library { name, root: root.to_owned(), metadata, flags: vec![shown] }, folder, loaded)
}

/// Leaves the source and the bitcode in the folder.
pub fn of_crate(library: &Library, folder: &Path, loaded: &mut Loaded) -> Option<Unit> {
    let api = Api::read(&library.root);
    let mut source = Source::new(&library.name, &api);
    let name = format!("callers_of_{}", library.name);
    match compile(&mut source, library, &folder.join(&name).with_extension("rs")) {
        Ok(unit) => {
            let assumptions = source
                .assumptions()
                .map(|(test, assumed)| (format!("{name}::{test}::"), harness::describe(&assumed)));
            loaded.assumptions.extend(assumptions);
            unit
        }
        Err(cause) => {
            loaded
                .warnings
                .push(format!("the life cycles of `{}` were not checked: {cause}", library.name));
            None
        }
    }
}

/// `None` if no call is left.
fn compile(source: &mut Source, library: &Library, root: &Path) -> Result<Option<Unit>, Cause> {
    let (bitcode, mut last_error) = (root.with_extension("bc"), String::new());
    let mut dependency = OsString::from(format!("--extern={}=", source::ALIAS));
    dependency.push(&library.metadata);
    for _ in 0..MOST_TRIES {
        if source.is_empty() {
            return Ok(None);
        }
        let (lines, scratch) = (source.lines(), tempfile::tempdir()?);
        fs::create_dir_all(root.with_file_name(""))?;
        fs::write(root, String::from_iter(lines.iter().flat_map(|line| [&line.0, "\n"])))?;
        let mut command = Rustc::find()?.command(root, &library.flags, scratch.path());
        command
            .args(["--test", "--error-format=json", "--emit=llvm-bc", "-o"])
            .arg(&bitcode)
            .arg(&dependency);
        let output = crate::children::output(&mut command, Stdio::piped())?;
        if output.status.success() {
            return Ok(Some(Unit::Crate { bitcode, root: root.to_owned() }));
        }
        let diagnostics = output
            .stderr
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<Diagnostic>(line).ok());
        for error in diagnostics
            .filter(|each| each.level == DiagnosticLevel::Error && !each.spans.is_empty())
        {
            let is_own = |file: &str| Path::new(file).file_name() == root.file_name();
            let spans =
                error.spans.iter().filter(|span| span.is_primary && is_own(&span.file_name));
            spans
                .filter_map(|span| lines.get(span.line_start - 1)?.1)
                .for_each(|part| source.refuse(part));
            last_error = error.message;
        }
    }
    Err(Cause::DoesNotCompile(last_error))
}
