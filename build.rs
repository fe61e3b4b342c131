//! Compiles the library that `canary build` loads into each process of a build, and tells the cache
//! which version of the product this is.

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
const ANALYSER: [&str; 10] = [
    "analyses/explore/src",
    "analyses/flow/src",
    "analyses/pointers/src",
    "analyses/slice/src",
    "analyses/solve/src",
    "analyses/threads/src",
    "checkers/src",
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
