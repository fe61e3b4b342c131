//! Compiles the runtime to one object, with the constants and the sizes that `src/` declares.

#[allow(dead_code, reason = "only the tables are read here")]
#[path = "src/format.rs"]
mod format;
#[allow(dead_code, reason = "only the sizes are read here")]
#[path = "src/order.rs"]
mod order;

use std::env;
use std::path::PathBuf;

const FLAGS: &str = "-std=gnu11 -c -O2 -fPIE -fno-omit-frame-pointer -fno-strict-aliasing \
                     -fexceptions -fno-builtin-malloc -U_FORTIFY_SOURCE -Wno-missing-field-initializers";

fn main() {
    println!("cargo::rerun-if-changed=c");
    let output = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("runtime.o");
    let mut command = cc::Build::new().debug(false).get_compiler().to_command();
    for (name, value) in format::CONSTANTS {
        command.arg(format!("-D{name}={value}u"));
    }
    for (name, size) in format::SIZES.iter().chain(order::SIZES) {
        command.arg(format!("-DSIZE_OF_{name}={size}"));
    }
    match command.args(FLAGS.split_whitespace()).args(["c/all.c", "-o"]).arg(output).status() {
        Ok(status) if status.success() => {}
        Ok(status) => println!("cargo::error=the C compiler ended with {status} on the runtime"),
        Err(error) => println!("cargo::error=the C compiler does not start: {error}"),
    }
}
