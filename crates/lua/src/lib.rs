//! Lua scripts as processes. A node's scripts share one Lua state, each as a coroutine with its own
//! globals, and nothing that they can observe depends on which others share it.
//!
//! This uses Lua's C interface, which is unsafe throughout. Every `unsafe fn` here needs a live
//! state whose stack is as the function says. Lua raises errors and yields by `longjmp`, so only
//! frames that own nothing may do either; all others return a `Result`.
#![allow(unsafe_op_in_unsafe_fn)]

mod arithmetic;
mod calls;
mod coroutines;
mod evaluator;
mod failure;
mod firing;
mod heap;
mod index;
mod internals;
mod language;
mod nesting;
mod order;
mod parameters;
mod patches;
mod preemption;
mod process;
mod random;
mod requests;
mod runtime;
mod stack;
mod tasks;
mod topology;
mod values;
mod vm;

pub use evaluator::Evaluator;
pub use language::LUA;
