//! Keeps scripts from measuring the C stack.
//!
//! Lua limits how deeply `pcall`s, metamethods and iterators nest on the C stack, and a yield empties that stack.
//! Whether a call yields depends on which actor ran first, so the limit would too. Therefore a script that nests
//! deeply is made to yield, and only Lua's own stack sets a limit.

use std::cell::Cell;

use crate::vm::running::request_hook;

/// The C stack has room for so many nested coroutines, and for [`YIELD_DEPTH`] other calls.
pub const MOST_COROUTINES: u32 = 196;
/// At this depth a script is made to yield. `patches.h` reports no lesser one.
const YIELD_DEPTH: u32 = 100;

/// How deeply the running script nests.
#[derive(Default)]
pub struct Nesting {
    /// The length of the chain of coroutines that have resumed one another. A yield does not shorten it.
    pub coroutines: Cell<u32>,
    pub should_yield: Cell<bool>,
    /// The script went too deep where it could not yield. It cannot catch this, and so cannot measure the limit.
    pub has_overflowed: Cell<bool>,
}

impl Nesting {
    /// Stops the script if its C calls are too deep. At `limit`, Lua itself would raise an error.
    pub fn note_depth(&self, depth: u32, limit: u32) {
        if depth < YIELD_DEPTH + self.coroutines.get() {
            return;
        }
        if depth >= limit {
            self.has_overflowed.set(true);
        } else {
            self.should_yield.set(true);
        }
        request_hook();
    }
}
