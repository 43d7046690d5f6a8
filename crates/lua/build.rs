//! Builds Lua with `src/patches.h`, which closes the ways in which it differs from run to run.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=src/patches.h");
    println!("cargo::rerun-if-changed=src/internals.h");
    println!("cargo::rerun-if-env-changed=CFLAGS");
    // A fused multiply-add rounds differently, and only some processors have one.
    let flags = "-Isrc -DLUA_USER_H=<patches.h> -ffp-contract=off";
    // SAFETY: the build script has one thread. `lua_src` takes flags in no other way.
    unsafe { env::set_var("CFLAGS", format!("{} {flags}", env::var("CFLAGS").unwrap_or_default())) };
    // In a debug build, `lua_src` has Lua assert that its API is used rightly.
    lua_src::Build::new().build(lua_src::Lua54).print_cargo_metadata();
}
