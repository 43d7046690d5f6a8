//! Keeps the depth of the C stack from showing. Lua limits how deeply `pcall`s, metamethods and iterators
//! nest on it, and a yield empties it. Whether a call yields depends on who ran first, so the limit would too.
//! Therefore a script that nests deeply is made to yield, and only Lua's own stack sets a limit.

use std::cell::Cell;
use std::ffi::c_uint;

use super::preemption::{hook_running, running_thread};
use super::runtime::Runtime;

/// The C stack has room for these, and for [`FLATTENED_AT`] other calls.
pub const MOST_COROUTINES: u32 = 196;
const FLATTENED_AT: u32 = 100;

#[derive(Default)]
pub struct Nesting {
    /// Those of the running script that have resumed one another. A yield does not shorten this chain.
    pub coroutines: Cell<u32>,
    pub should_yield: Cell<bool>,
    /// It went too deep where it could not yield. No script can catch this, and so none can measure it.
    pub has_overflowed: Cell<bool>,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tryst_nest(depth: c_uint, deepest: c_uint) {
    // An expression never yields.
    let Some(thread) = running_thread() else { return };
    let nesting = &Runtime::of(thread).nesting;
    if depth >= FLATTENED_AT + nesting.coroutines.get() {
        if depth >= deepest { &nesting.has_overflowed } else { &nesting.should_yield }.set(true);
        hook_running();
    }
}
