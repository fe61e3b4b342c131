//! Builds a Cargo workspace to bitcode, in a folder of its own.
//!
//! Like clippy, canary runs `cargo check` and stands between cargo and rustc. So nothing is linked,
//! the user's flags stay in force, and cargo decides what is still fresh.

mod dependencies;
mod skipped;
mod stand_ins;
pub mod wrapper;

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cargo_metadata::{Artifact, Message, Metadata, MetadataCommand, TargetKind};
pub use dependencies::Dependencies;

use super::rust_callers::{self, Library};
use super::rustc::Rustc;
use super::units::Unit;
use super::{Base, Cause, Failure, Loaded, recorded};
use crate::capture::record::Record;
use crate::capture::{self, Preload, step};
use crate::cli::{Input, Selection};

/// cargo does not know of the flags that the wrapper adds, so a change to them needs a new folder.
const FOLDER: &str = "canary/2";

pub fn cargo(selection: &Selection) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    if let Some(folder) = &selection.folder {
        command.current_dir(folder);
    }
    command
}

/// Without entries, a library is checked by its tests and examples, and through the life cycles of its types.
pub fn build(
    selection: &Selection,
    input: &Input,
    loaded: &mut Loaded,
) -> Result<Vec<Unit>, Failure> {
    let manifest = selection.manifest_path.as_deref().unwrap_or(Path::new("Cargo.toml"));
    let has_entries = !input.entries.is_empty() || !input.concurrent.is_empty();
    let mut units = || {
        Rustc::find()?;
        let metadata = metadata(selection)?;
        loaded.dependencies = Dependencies::new(&metadata);
        let arguments = selection.arguments(has_entries);
        let mut built = check(selection, &metadata, &arguments)?;
        let is_library =
            !built.has_program && (!selection.names_targets() || selection.is_library_alone());
        if is_library && !has_entries {
            // The callers link to the library as it is without its tests.
            let more = match selection.names_targets() {
                true => selection.arguments(true),
                false => [arguments, vec!["--tests".into(), "--examples".into()]].concat(),
            };
            built.absorb(check(selection, &metadata, &more)?);
        }
        let has_callers =
            !input.is_native && (is_library || (selection.all_targets && !built.has_program));
        let folder = folder(selection, &metadata).join("callers");
        built.libraries.sort_by(|one, other| one.root.cmp(&other.root));
        if !has_callers {
            built.libraries.clear();
        }
        let callers = Vec::from_iter(std::mem::take(&mut built.libraries).into_iter().filter_map(
            |mut library| {
                library.flags.extend(
                    selection.target.iter().map(|target| format!("--target={target}").into()),
                );
                rust_callers::of_crate(&library, &folder, loaded)
            },
        ));
        let roots = Vec::from_iter(built.crates.iter().map(|each| each.0.as_path()));
        loaded.warnings.extend(skipped::warnings(&metadata, &roots, selection));
        Ok([built.units(loaded), callers].concat())
    };
    units().map_err(|cause: Cause| cause.at(manifest))
}

/// The same for the base of `--diff`. Its tree and its build are kept beside today's, and the tree is given too.
pub fn build_base(
    selection: &Selection,
    input: &Input,
    base: &Base<'_>,
    loaded: &mut Loaded,
) -> Result<(Vec<Unit>, PathBuf), Failure> {
    let manifest = selection.manifest_path.as_deref().unwrap_or(Path::new("Cargo.toml"));
    let metadata = metadata(selection).map_err(|cause| cause.at(manifest))?;
    let folder = folder(selection, &metadata).join("base");
    let tree = base.mirror(&folder).map_err(|cause| cause.at(manifest))?;
    let here = crate::paths::absolute(manifest);
    let nearest = here
        .ancestors()
        .skip(1)
        .map(|folder| folder.join("Cargo.toml"))
        .find(|file| file.is_file());
    let Some(manifest) = nearest.and_then(|file| base.in_mirror(&file, &tree)) else {
        return Ok((Vec::new(), tree));
    };
    if !manifest.starts_with(&tree) {
        return Err(Cause::Base("it is outside the repository".to_owned()).at(&manifest));
    }
    Ok((build(&selection.elsewhere(manifest, folder), input, loaded)?, tree))
}

/// Those of the workspace's members, if cargo can tell.
pub fn manifests(selection: &Selection) -> Vec<PathBuf> {
    let packages = metadata(selection).into_iter().flat_map(|metadata| metadata.packages);
    packages.map(|package| package.manifest_path.into()).collect()
}

pub fn metadata(selection: &Selection) -> Result<Metadata, Cause> {
    let mut command = cargo(selection);
    command
        .args(["metadata", "--format-version=1", "--no-deps"])
        .args(selection.manifest_arguments());
    let output = command.stdin(Stdio::null()).output().map_err(not_started)?;
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        return Err(Cause::Cargo(errors.trim().trim_start_matches("error: ").to_owned()));
    }
    MetadataCommand::parse(String::from_utf8_lossy(&output.stdout))
        .map_err(|error| Cause::Cargo(error.to_string()))
}

pub fn not_started(error: std::io::Error) -> Cause {
    Cause::Cargo(format!("cargo does not start: {error}"))
}

#[derive(Default)]
struct Built {
    /// The root and the bitcode of each crate.
    crates: Vec<(PathBuf, PathBuf)>,
    /// The folder of each build script's output.
    outputs: Vec<PathBuf>,
    warnings: BTreeSet<String>,
    has_program: bool,
    /// Those of the workspace's members.
    libraries: Vec<Library>,
}

fn folder(selection: &Selection, metadata: &Metadata) -> PathBuf {
    let target = selection.target_dir.as_deref().unwrap_or(metadata.target_directory.as_std_path());
    crate::paths::absolute(target).join(FOLDER)
}

fn check(
    selection: &Selection,
    metadata: &Metadata,
    arguments: &[OsString],
) -> Result<Built, Cause> {
    let (folder, mut command) = (folder(selection, metadata), cargo(selection));
    command
        .args(["check", "--message-format=json-render-diagnostics", "--target-dir"])
        .arg(&folder);
    command.args(arguments);
    let _preload = wrapper::install(&folder, &mut command)
        .and_then(|()| Preload::install(&mut command, None))
        .map_err(|error| Cause::Cargo(format!("{} cannot be set up: {error}", folder.display())))?;
    let output = crate::children::output(&mut command, Stdio::inherit()).map_err(not_started)?;
    if !output.status.success() {
        return Err(Cause::Cargo("cargo cannot build it, for the errors above".to_owned()));
    }
    let mut built = Built::default();
    for message in Message::parse_stream(&output.stdout[..]).flatten() {
        match message {
            Message::CompilerArtifact(artifact) => built.add(
                &artifact,
                &folder,
                metadata.workspace_members.contains(&artifact.package_id),
            ),
            Message::BuildScriptExecuted(script) => built.outputs.push(script.out_dir.into()),
            _ => {}
        }
    }
    Ok(built)
}

impl Built {
    fn add(&mut self, artifact: &Artifact, folder: &Path, is_member: bool) {
        // What is compiled in full runs during the build, and is no part of any program.
        let [metadata] = &artifact.filenames[..] else { return };
        let name =
            metadata.file_name().and_then(|name| name.strip_prefix("lib")?.strip_suffix(".rmeta"));
        let is_macro = artifact.target.is_kind(TargetKind::ProcMacro);
        if let Some(name) = name
            && !is_macro
        {
            self.warnings.extend(stand_ins::warning(folder, name));
            let bitcode = format!("{name}.bc");
            self.crates.push((
                artifact.target.src_path.clone().into(),
                metadata.as_std_path().with_file_name(bitcode),
            ));
            self.has_program |= artifact.target.is_kind(TargetKind::Bin);
            if is_member
                && !artifact.profile.test
                && (artifact.target.is_lib() || artifact.target.is_rlib())
            {
                let search = |path: PathBuf| {
                    [OsString::from("-Ldependency="), path.into()].into_iter().collect()
                };
                // With `--target`, the macros that it uses are in the folder of the host.
                let own = metadata.as_std_path().with_file_name("");
                let of_host = folder
                    .join(own.parent().and_then(Path::file_name).unwrap_or_default())
                    .join("deps");
                self.libraries.push(Library {
                    name: artifact.target.name.replace('-', "_"),
                    root: artifact.target.src_path.clone().into(),
                    metadata: metadata.clone().into(),
                    flags: vec![search(own), search(of_host)],
                });
            }
        }
    }

    /// Adds a second build of the same workspace.
    fn absorb(&mut self, other: Self) {
        self.crates.extend(other.crates);
        self.outputs.extend(other.outputs);
        self.warnings.extend(other.warnings);
        if self.libraries.is_empty() {
            self.libraries = other.libraries;
        }
    }

    /// cargo reports in the order in which jobs end.
    fn units(mut self, loaded: &mut Loaded) -> Vec<Unit> {
        loaded.warnings.extend(self.warnings);
        self.crates.sort();
        self.crates.dedup();
        self.outputs.sort();
        self.outputs.dedup();
        let mut units: Vec<_> =
            self.crates.into_iter().map(|(root, bitcode)| Unit::Crate { bitcode, root }).collect();
        for output in self.outputs {
            let mut record = Record::new(&output);
            record.absorb(step::read_all(&capture::steps_of_script(&output)));
            units.extend(recorded::sources(&record, loaded).into_iter().flatten());
        }
        units
    }
}
