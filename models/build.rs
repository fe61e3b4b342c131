//! Compiles the stand-ins to bitcode, so that canary needs no clang to check bitcode or Rust.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// The warnings are for whoever edits the stand-ins. A newer clang's must not fail a user's build.
const FLAGS: &str =
    "-std=gnu11 -c -emit-llvm -O1 -Xclang -disable-llvm-passes -ffreestanding -fexceptions -Wall";

fn main() {
    println!("cargo::rerun-if-changed=stand-ins");
    let output = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("stand-ins.bc");
    let target = format!("--target={}", env::var("TARGET").expect("cargo sets it"));
    let chosen = env::var_os("CANARY_CLANG").filter(|name| !name.is_empty());
    let compile = |clang| {
        let mut command = Command::new(clang);
        command.args(FLAGS.split(' ')).arg(&target).arg("stand-ins/all.c").arg("-o").arg(&output);
        command.status().ok()
    };
    match chosen.into_iter().chain(["clang-22".into(), "clang".into()]).find_map(compile) {
        Some(status) if status.success() => {}
        Some(status) => println!("cargo::error=clang ended with {status} on the stand-ins"),
        None => println!(
            "cargo::error=building canary needs clang: install clang-22, or name a clang in CANARY_CLANG"
        ),
    }
}
