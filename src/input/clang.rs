//! Compiles a source file to bitcode, through a pipe.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;

use canary_lift::{LLVM_MAJOR, capability_macros};

use super::Cause;
use super::units::{Language, Source};
use crate::children;

const OLDEST_CLANG: u32 = 14;

/// `-O1` gives lifetime markers and the bodies of inline library functions, and with the passes
/// off the code stays as it was written. Warnings are off since newer clangs refuse, by default,
/// code that GCC and older clangs only warn about. Metadata on aliasing and the order of uses take time, and are not read.
const OWN_FLAGS: &str = "-c -emit-llvm -o - -g -O1 -Xclang -disable-llvm-passes -U_FORTIFY_SOURCE \
                         -fno-strict-aliasing -Xclang -no-emit-llvm-uselists \
                         -Wno-everything -fno-crash-diagnostics -fno-color-diagnostics -ferror-limit=3";

const NO_MODULES: &str = "canary does not build C++ modules; compile with `clang -g -fembed-bitcode`, and check the executable\n";

/// What clang reads from the environment.
const VARIABLES: [&str; 4] =
    ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS"];

pub struct Clang(PathBuf);

impl Clang {
    /// `CANARY_CLANG`, or else the newest clang on the path whose bitcode canary can read.
    pub fn find() -> Result<Self, Cause> {
        if let Some(chosen) = env::var_os("CANARY_CLANG").filter(|name| !name.is_empty()) {
            let why = || Cause::NoClang(format!("{} is not a program", chosen.to_string_lossy()));
            return which::which(&chosen).map(Self).map_err(|_| why());
        }
        let versioned = (OLDEST_CLANG..=LLVM_MAJOR).rev().map(|major| format!("clang-{major}"));
        let found = versioned.chain(["clang".to_owned()]).find_map(|name| which::which(name).ok());
        found.map(Self).ok_or_else(|| Cause::NoClang("there is none on the PATH".to_owned()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// From release 22 on, clang marks where a debugger should stop. That makes more locations, and canary reads no such mark.
    fn has_key_instructions(&self) -> bool {
        let major = self.0.to_str().and_then(|path| path.rsplit_once("/clang-")?.1.parse().ok());
        major.is_some_and(|major: u32| major >= 22)
    }

    /// Tells this compiler, and the GCC whose headers it reads, from any other.
    pub fn identity(&self) -> String {
        static IDENTITY: OnceLock<String> = OnceLock::new();
        IDENTITY.get_or_init(|| self.ask_identity()).clone()
    }

    fn ask_identity(&self) -> String {
        let said = Command::new(&self.0)
            .arg("-v")
            .stdin(Stdio::null())
            .output()
            .map(|output| output.stderr);
        let size = self.0.metadata().map(|metadata| metadata.len()).ok();
        format!(
            "{}{size:?}{:?}",
            String::from_utf8_lossy(&said.unwrap_or_default()),
            VARIABLES.map(env::var_os)
        )
    }

    /// Gives the bitcode, and the flags that clang could not take.
    pub fn compile(
        &self,
        source: &Source,
        extra: &[OsString],
    ) -> Result<(Vec<u8>, Vec<String>), Cause> {
        std::fs::metadata(&source.path)?;
        if !source.folder.is_dir() {
            let why = format!("the folder to compile it in, {}, is gone", source.folder.display());
            return Err(Cause::DoesNotCompile(why));
        }
        let (mut flags, mut macros) = (source.flags.clone(), Vec::from_iter(capability_macros()));
        loop {
            let output = self.run(source, &[&macros[..], &flags].concat(), extra)?;
            if output.status.success() {
                let refused =
                    source.flags.iter().filter(|flag| !flags.contains(flag) && !is_tuning(flag));
                return Ok((output.stdout, refused.cloned().collect()));
            }
            let (errors, before) = (String::from_utf8_lossy(&output.stderr), flags.len());
            flags.retain(|flag| !is_refused(flag, &errors));
            // The source uses the name of an attribute for something else.
            if errors.contains("canary_attribute") && !macros.is_empty() {
                macros.clear();
            } else if flags.len() == before {
                let why = if errors.is_empty() {
                    format!("clang ended with {}", output.status)
                } else {
                    errors.into()
                };
                let uses_modules = why.contains("error: module '")
                    || source.dropped.iter().any(|flag| flag.starts_with("-fmodule"));
                let limit = if uses_modules { NO_MODULES } else { "" };
                return Err(Cause::DoesNotCompile(format!("{limit}{}", why.trim_end())));
            }
        }
    }

    fn run(&self, source: &Source, flags: &[String], extra: &[OsString]) -> Result<Output, Cause> {
        let language: &[&str] = match source.language {
            Language::C => &["-x", "c"],
            // Otherwise falling off the end of a function is lifted as unreachable.
            Language::Cpp => &["-x", "c++", "-fno-strict-return"],
        };
        // Debug information names a header from `PWD`, and `..` leads out of a symbolic link's target.
        let climbs = source.folder.is_symlink() && flags.iter().any(|flag| flag.contains(".."));
        let folder =
            if climbs { crate::paths::real(&source.folder) } else { source.folder.clone() };
        let mut command = Command::new(&self.0);
        command.current_dir(&folder).env("PWD", &folder);
        let given = || {
            flags.iter().map(String::as_str).chain(extra.iter().filter_map(|word| word.to_str()))
        };
        let headers = given().any(|flag| flag == "-fopenmp").then(own_headers).transpose()?;
        let level = given().filter_map(|flag| flag.strip_prefix("-O")).next_back();
        command
            .args(language)
            .args(macros_of(level))
            .args(flags)
            .args(extra)
            .args(headers.iter().flat_map(|folder| ["-idirafter".as_ref(), folder.path()]))
            .args(self.has_key_instructions().then_some("-gno-key-instructions"))
            .args(OWN_FLAGS.split_whitespace())
            .arg(&source.path);
        // With huge pages for its heap, clang takes a twentieth less time. A glibc before 2.35 ignores this.
        if env::var_os("GLIBC_TUNABLES").is_none() {
            command.env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");
        }
        // Each of these makes clang write a file.
        command.env_remove("DEPENDENCIES_OUTPUT").env_remove("CC_PRINT_OPTIONS");
        children::output(&mut command, Stdio::piped()).map_err(|error| {
            Cause::NoClang(format!("{} does not start ({error})", self.0.display()))
        })
    }
}

/// The source is to see the build's level of optimisation, and not canary's.
fn macros_of(level: Option<&str>) -> &'static [&'static str] {
    match level {
        Some("0") => &["-U__OPTIMIZE__", "-D__NO_INLINE__"],
        Some("s" | "z") => &["-D__OPTIMIZE_SIZE__"],
        _ => &[],
    }
}

/// clang comes without `omp.h`, and cannot read GCC's.
fn own_headers() -> std::io::Result<tempfile::TempDir> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("omp.h"), canary_models::OPENMP_HEADER).map(|()| folder)
}

/// Whether the flag is only about the code for a processor. One that names a processor also defines macros.
fn is_tuning(flag: &str) -> bool {
    flag.starts_with("-O")
        || flag.starts_with("-m")
            && !["-march", "-mcpu", "-mabi"].iter().any(|start| flag.starts_with(start))
}

/// Whether clang's own errors, as opposed to those in a source, quote this option or its value.
fn is_refused(flag: &str, errors: &str) -> bool {
    // A cross compiler brings headers of its own, which clang may not find.
    if flag.starts_with("--target=") && errors.contains(".h' file not found") {
        return true;
    }
    let is_optional = ["-m", "-f", "-O", "-std=", "--std=", "--target="]
        .iter()
        .any(|prefix| flag.starts_with(prefix));
    let value = flag.split_once('=').map_or(flag, |(_, value)| value);
    let quotes =
        |line: &str| line.contains(&format!("'{flag}'")) || line.contains(&format!("'{value}'"));
    is_optional
        && errors
            .lines()
            .any(|line| (line.starts_with("clang") || line.starts_with("error:")) && quotes(line))
}
