//! The functions that scripts call. [`library`] lists them all.
//!
//! Most are Rust functions that take a `Stack` with the arguments on it, push their results and return the number
//! of those. One that may wait is an [`operation::Operation`]. The `.lua` files add what must call back into a
//! script, or is simpler to say in Lua.

mod channels;
mod choice;
#[allow(unsafe_code)]
pub mod coroutines;
mod draws;
mod fields;
mod globals;
pub mod library;
mod modal;
mod operation;
mod output;
mod proposal;
pub mod random;
mod resources;
mod tasks;
mod time;
mod topology;
