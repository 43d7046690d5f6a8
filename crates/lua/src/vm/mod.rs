//! A deterministic Lua state behind a safe interface. It knows nothing of actors or of the kernel.
//!
//! Lua's C interface has three dangers, and this module removes each:
//!
//! - It trusts indexes, types and free slots. [`stack::Stack`] checks them, and panics on a mistake.
//! - Its collector frees strings and threads that Rust may have borrowed. The collector is paused, and no Lua
//!   code can be run, for as long as a `Stack` exists.
//! - It raises errors and yields by `longjmp`, which skips Rust's destructors. No method of `Stack` does either. A
//!   Rust function returns a [`native::Exit`] instead, and the jump happens after its frame is gone.

pub mod anchor;
mod arguments;
mod copy_in;
mod copy_out;
pub mod heap;
mod index;
mod internals;
pub mod lazy;
pub mod native;
mod patches;
pub mod rank;
pub mod running;
pub mod snapshot;
pub mod stack;
pub mod state;
#[cfg(test)]
mod tests;
pub mod thread;
mod traversal;
