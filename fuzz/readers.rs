//! Gives libFuzzer's inputs to the target that `FUZZ_TARGET` names.
#![no_main]

#[path = "../tests/suite/fuzz/allocator.rs"]
mod allocator;
#[path = "../tests/suite/fuzz/messages.rs"]
mod messages;
#[path = "../tests/suite/network/parties.rs"]
mod parties;
#[path = "../tests/suite/fuzz/targets.rs"]
mod targets;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use targets::Target;

static TARGET: LazyLock<Target> =
    LazyLock::new(|| Target::named(&env::var("FUZZ_TARGET").expect("scripts/fuzz.sh sets FUZZ_TARGET")));

fn set_up() {
    // libFuzzer's hook aborts at any panic, but this target catches those of nodes. One that escapes still aborts.
    if TARGET.name == "messages" {
        drop(std::panic::take_hook());
    }
    let fuzz = Path::new(env!("CARGO_MANIFEST_DIR"));
    for (number, seed) in TARGET.seeds(&fuzz.join("..")).iter().enumerate() {
        fs::write(fuzz.join(format!("corpus/{}/seed-{number}", TARGET.name)), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: set_up(), |input: &[u8]| {
    TARGET.accepts(input);
});
