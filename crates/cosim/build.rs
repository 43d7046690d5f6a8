//! Builds `src/fmu/host.c` as a program, which the crate embeds.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/fmu/host.c");
    let compiler = cc::Build::new().opt_level(1).debug(false).get_compiler();
    // The host loads shared libraries, so it must not be static even if tryst is.
    let flags = compiler.args().iter().filter(|flag| *flag != "-static");
    let program = Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("fmu-host");
    let mut command = Command::new(compiler.path());
    command.args(flags).arg("src/fmu/host.c").arg("-o").arg(program);
    // Some FMUs use the maths library without naming it.
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        command.args(["-Wl,--no-as-needed", "-lm", "-ldl"]);
    }
    assert!(command.status().is_ok_and(|status| status.success()), "{command:?} failed");
}
