//! Has rustc write bitcode that keeps the code as it was written.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use canary_lift::LLVM_MAJOR;

use super::Cause;

/// Level 2 gives lifetime markers, and instantiates the standard library's generic functions here
/// rather than linking to copies. With the passes off, and in an incremental build, in which rustc
/// inlines nothing itself, the code stays as it was written.
const FLAGS: &str = "-Copt-level=2 -Cno-prepopulate-passes -Ccodegen-units=1 -Cdebuginfo=2 \
                     -Cdebug-assertions=off -Csplit-debuginfo=off -Csymbol-mangling-version=v0";

/// Debug assertions also have rustc test each pointer and panic, which would hide the fault. So they
/// are off, and only the `cfg` that the user's code sees is set.
const DEBUG_CFG: &str = "--cfg=debug_assertions -Aexplicit_builtin_cfgs_in_flags";

/// The value that the last `-C name=value` gives, which is empty if it has none.
fn codegen_option<'a>(given: &'a [OsString], name: &str) -> Option<&'a str> {
    let options = given.iter().filter_map(|word| Some(word.to_str()?.trim_start_matches("-C")));
    options.rev().find_map(|option| Some(option.strip_prefix(name)?.trim_start_matches('=')))
}

/// What follows the flags that are `given`. `scratch` is a folder that is of no use afterwards.
pub fn flags(given: &[OsString], scratch: &Path) -> Vec<OsString> {
    let is_optimised = given.iter().any(|word| word == "-O")
        || codegen_option(given, "opt-level").is_some_and(|level| level != "0");
    let asserts = codegen_option(given, "debug-assertions")
        .map_or(!is_optimised, |value| !["n", "no", "off", "false"].contains(&value));
    let mut incremental = OsString::from("-Cincremental=");
    incremental.push(scratch);
    let debug = if asserts { DEBUG_CFG } else { "" };
    let own = FLAGS.split_whitespace().chain(debug.split_whitespace());
    own.map(OsString::from).chain([incremental]).collect()
}

pub struct Rustc {
    program: OsString,
    pub release: String,
    /// The target that it runs on.
    pub host: String,
}

impl Rustc {
    /// `RUSTC`, or else the one on the path, if canary can read what it writes.
    pub fn find() -> Result<Self, Cause> {
        let program =
            env::var_os("RUSTC").filter(|name| !name.is_empty()).unwrap_or_else(|| "rustc".into());
        let unusable =
            |why: &str| Cause::NoRustc(format!("{}: {}", program.display(), why.trim_end()));
        let output = Command::new(&program).arg("-vV").stdin(Stdio::null()).output();
        let output = output.map_err(|error| unusable(&error.to_string()))?;
        if !output.status.success() {
            return Err(unusable(&String::from_utf8_lossy(&output.stderr)));
        }
        let text = String::from_utf8_lossy(&output.stdout);
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
        let release = field("release: ").unwrap_or_default().to_owned();
        match field("LLVM version: ").and_then(|version| version.split('.').next()?.parse().ok()) {
            Some(llvm) if llvm > LLVM_MAJOR => Err(Cause::RustcTooNew { release, llvm }),
            _ => {
                Ok(Self { program, release, host: field("host: ").unwrap_or_default().to_owned() })
            }
        }
    }

    /// `scratch` is a folder that is of no use afterwards.
    pub fn command(&self, root: &Path, extra: &[OsString], scratch: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.args((!has(extra, "--edition")).then_some("--edition=2024"));
        command.args(
            (!has(extra, "--crate-name")).then(|| format!("--crate-name={}", crate_name(root))),
        );
        command.args(extra).args(flags(extra, scratch)).arg("--cap-lints=allow");
        command.arg(root).stdin(Stdio::null());
        command
    }

    /// A file without `main` is compiled as a library.
    pub fn compile(&self, root: &Path, extra: &[OsString]) -> Result<Vec<u8>, Cause> {
        let scratch = tempfile::tempdir()?;
        let bitcode = scratch.path().join("crate.bc");
        let run = |more: &[&str]| {
            let mut command = self.command(root, extra, scratch.path());
            crate::children::output(
                command.args(more).args(["--emit=llvm-bc", "-o"]).arg(&bitcode),
                Stdio::piped(),
            )
        };
        let mut output = run(&[])?;
        if String::from_utf8_lossy(&output.stderr).contains("[E0601]")
            && !has(extra, "--crate-type")
        {
            output = run(&["--crate-type=lib"])?;
        }
        match output.status.success() {
            true => Ok(fs::read(bitcode)?),
            false => Err(Cause::DoesNotCompile(
                String::from_utf8_lossy(&output.stderr).trim_end().to_owned(),
            )),
        }
    }
}

fn has(words: &[OsString], flag: &str) -> bool {
    words.iter().any(|word| word.to_string_lossy().starts_with(flag))
}

/// rustc refuses a file whose name is no identifier.
pub fn crate_name(root: &Path) -> String {
    root.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
