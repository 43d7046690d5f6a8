//! A binary with a kind that calls a pure C function:
//! `cargo run -p checksum -- run examples/checksum/model.toml --nodes 2`

use tryst::{Actor, Kind, Kinds, Result, Value, bail};

unsafe extern "C" {
    fn fletcher16(bytes: *const u8, length: usize) -> u16;
}

/// Records the checksum of each frame that it receives, and takes a unit of time for each byte.
async fn checksum(mut actor: Actor) -> Result<()> {
    loop {
        actor.idle();
        let Value::Text(frame) = actor.recv("in").await? else { bail!("a frame must be a string") };
        // SAFETY: the function reads only `length` bytes from the pointer, and keeps neither.
        let sum = unsafe { fletcher16(frame.as_ptr(), frame.len()) };
        actor.delay(frame.len() as f64).await?;
        actor.record("sum", format!("{sum:04x}")).await?;
    }
}

fn main() -> std::process::ExitCode {
    tryst::main(Kinds::builtin().with(Kind::new("checksum", checksum).inputs(&["in"])))
}
