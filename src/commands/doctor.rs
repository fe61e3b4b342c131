//! `canary doctor`. Each check does the thing itself, on a sample.

use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::{env, fs};

use crate::cli::Input;
use crate::error::Error;
use crate::input::clang::Clang;
use crate::input::rustc::Rustc;
use crate::input::{self, Cause};
use crate::{config, paths};

const C: &str = include_str!("../../examples/logger.c");
const CPP: &str = "#include <thread>
int main() { int *p = new int; std::thread t([p] { *p = 1; }); delete p; t.join(); }";
const RUST: &str = "struct P(*mut u8); unsafe impl Send for P {}
fn main() { let p = Box::into_raw(Box::new(0)); let q = P(p);
let t = std::thread::spawn(move || unsafe { *{ q }.0 = 1 }); drop(unsafe { Box::from_raw(p) }); t.join().unwrap() }";

/// What was found, or what is wrong.
type Verdict = Result<String, String>;

pub fn run() -> Result<u8, Error> {
    let clang = Clang::find().map(|clang| clang.path().display().to_string());
    let clang = clang.map_err(|cause| cause.to_string());
    let rustc = Rustc::find().map(|rustc| format!("rustc {}", rustc.release));
    let is_cargo = Path::new("Cargo.toml").is_file();
    // A language that the project does not use is no problem.
    let checks = [
        ("C", !is_cargo, clang.clone().and_then(|found| finds_bug("a.c", C, found))),
        ("C++", false, clang.clone().and_then(|found| finds_bug("a.cpp", CPP, found))),
        (
            "Rust",
            is_cargo,
            rustc
                .map_err(|cause| cause.to_string())
                .and_then(|found| finds_bug("a.rs", RUST, found)),
        ),
        ("canary build", !is_cargo, records(clang.as_deref().unwrap_or("cc"))),
        (
            "--diff",
            false,
            which::which("git")
                .map(|git| git.display().to_string())
                .map_err(|_| "git is not on the PATH".to_owned()),
        ),
        ("configuration", true, configuration()),
        ("project", false, project()),
    ];
    let version = env!("CARGO_PKG_VERSION");
    let mut text =
        format!("canary {version}, which reads LLVM {} and older\n", canary_lift::LLVM_MAJOR);
    for (name, is_needed, verdict) in &checks {
        let (state, detail) = match verdict {
            Ok(found) => ("ok", found),
            Err(why) => (if *is_needed { "error" } else { "warning" }, why),
        };
        text += &format!("{state:>9}  {name}: {}\n", detail.trim_end());
    }
    super::print(&crate::wording::printable(&text))?;
    let has_error = checks.iter().any(|(_, is_needed, verdict)| *is_needed && verdict.is_err());
    Ok(if has_error { crate::FAILURE } else { 0 })
}

fn on_sample(name: &str, text: &str, arguments: &[&str]) -> Result<Output, String> {
    let run = || {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join(name), text)?;
        fs::write(folder.path().join("canary.toml"), "")?;
        let mut canary = Command::new(env::current_exe()?);
        canary.args(arguments).arg(name).current_dir(&folder).stdin(Stdio::null()).output()
    };
    run().map_err(|error| format!("a sample cannot be tried: {error}"))
}

fn finds_bug(name: &str, text: &str, compiler: String) -> Verdict {
    let output = on_sample(name, text, &["check", "--no-cache"])?;
    match output.status.code() {
        Some(1) => Ok(format!("a sample's bug is found, with {compiler}")),
        Some(0) => {
            Err(format!("a sample's bug is missed: canary does not know the library of {compiler}"))
        }
        _ => Err(format!("a sample fails: {}", String::from_utf8_lossy(&output.stderr))),
    }
}

fn records(fallback: &str) -> Verdict {
    let compiler = if which::which("cc").is_ok() { "cc" } else { fallback };
    let output = on_sample("a.c", C, &["build", "--", compiler, "-c"])?;
    match output.status.success() {
        true => Ok(format!("a run of {compiler} is recorded")),
        false => {
            Err(String::from_utf8_lossy(&output.stderr).trim_start_matches("error: ").to_owned())
        }
    }
}

fn configuration() -> Verdict {
    let mut input = Input::default();
    let applied = config::apply(&mut input, Path::new("."));
    applied
        .and_then(|()| input::load_models(&input.models))
        .map_err(|failure| failure.to_string())?;
    Ok(input.config.map_or("there is no canary.toml".to_owned(), |path| paths::for_display(&path)))
}

fn project() -> Verdict {
    match input::description(&paths::absolute(Path::new("."))) {
        Ok(path) if path.ends_with(crate::capture::record::PATH) => {
            let record = input::recorded::open(&path).map_err(|failure| failure.to_string())?;
            record.warning().map_or(Ok(paths::for_display(&path)), Err)
        }
        Ok(path) => Ok(paths::for_display(&path)),
        Err(Cause::CargoPackage) => Ok("Cargo.toml, for `cargo canary`".to_owned()),
        Err(cause) => Err(cause.to_string()),
    }
}
