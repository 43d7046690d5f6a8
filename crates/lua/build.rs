//! Builds Lua with `src/vm/patches.h`, which replaces whatever in it could differ from run to run.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=src/vm/patches.h");
    println!("cargo::rerun-if-changed=src/vm/internals.h");
    println!("cargo::rerun-if-changed=src/vm/objects.h");
    println!("cargo::rerun-if-changed=src/vm/liveness.h");
    println!("cargo::rerun-if-env-changed=CFLAGS");
    // A fused multiply-add rounds differently, and only some processors have one.
    let flags = "-Isrc/vm -DLUA_USER_H=<patches.h> -ffp-contract=off";
    // SAFETY: the build script has one thread. `lua_src` takes flags in no other way.
    unsafe { env::set_var("CFLAGS", format!("{} {flags}", env::var("CFLAGS").unwrap_or_default())) };
    // In a debug build, `lua_src` makes Lua assert that its C interface is used correctly.
    lua_src::Build::new().build(lua_src::Lua54).print_cargo_metadata();
}
