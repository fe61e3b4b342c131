//! Compiles the library that `canary build` loads into each process of a build, tells the cache
//! which version of the product this is, and has the programs find LLVM and Z3 under any prefix.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

const SOURCE: &str = "src/capture/preload.c";
const SUBCOMMAND: &str = "record-step";

/// The code that a lifted unit depends on, and what a verdict and a shard depend on besides.
const LIFTER: [&str; 6] = [
    "analyses/ir/src",
    "analyses/lift/src",
    "models",
    "runtime/src",
    "src/input/clang.rs",
    "src/input/units.rs",
];
const ANALYSER: [&str; 11] = [
    "analyses/explore/src",
    "analyses/flow/src",
    "analyses/pointers/src",
    "analyses/slice/src",
    "analyses/solve/src",
    "analyses/threads/src",
    "checkers/src",
    "src/cache/lines.rs",
    "src/engine.rs",
    "src/results.rs",
    "src/scan/shards.rs",
];

fn main() {
    let mut hasher = DefaultHasher::new();
    env!("CARGO_PKG_VERSION").hash(&mut hasher);
    for (variable, paths) in [("CANARY_LIFTER", &LIFTER[..]), ("CANARY_ANALYSER", &ANALYSER)] {
        for path in paths {
            println!("cargo::rerun-if-changed={path}");
            add_files(Path::new(path), &mut hasher);
        }
        println!("cargo::rustc-env={variable}={:016x}", hasher.finish());
    }
    compile_library();
    add_library_folders();
}

/// The loader searches only the system's folders by itself.
fn add_library_folders() {
    let llvm = env::vars_os().find(|(name, _)| {
        name.to_str().is_some_and(|name| name.starts_with("DEP_LLVM") && name.ends_with("_LIBDIR"))
    });
    let z3 = pkg_config::Config::new().cargo_metadata(false).print_system_libs(false).probe("z3");
    let folders = (llvm.map(|variable| variable.1.into()).into_iter())
        .chain(z3.into_iter().flat_map(|library| library.link_paths))
        .chain(env::var_os("Z3_LIBRARY_PATH_OVERRIDE").map(PathBuf::from));
    for folder in folders {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{}", folder.display());
    }
}

fn add_files(path: &Path, hasher: &mut DefaultHasher) {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let mut inside: Vec<_> = entries.map(|entry| entry.path()).collect();
    inside.sort();
    inside.iter().for_each(|path| add_files(path, hasher));
    fs::read(path).ok().hash(hasher);
}

fn compile_library() {
    println!("cargo::rerun-if-changed={SOURCE}");
    println!("cargo::rustc-env=CANARY_STEP_SUBCOMMAND={SUBCOMMAND}");
    let output = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("preload.so");
    let mut build = cc::Build::new();
    build.debug(false).define("SUBCOMMAND", format!("{SUBCOMMAND:?}").as_str());
    let mut command = build.get_compiler().to_command();
    match command.args(["-shared", SOURCE, "-ldl", "-o"]).arg(output).status() {
        Ok(status) if status.success() => {}
        Ok(status) => println!("cargo::error=the C compiler ended with {status} on {SOURCE}"),
        Err(error) => println!("cargo::error=the C compiler does not start: {error}"),
    }
}
