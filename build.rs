//! Compiles the library that `canary build` loads into each process of a build.

use std::env;
use std::path::PathBuf;

const SOURCE: &str = "src/capture/preload.c";
const SUBCOMMAND: &str = "record-step";

fn main() {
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
