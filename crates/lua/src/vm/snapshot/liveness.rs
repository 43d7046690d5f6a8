//! Finds the local variables that a function will not read again once its present call returns.
//!
//! The explorer's snapshots leave them out. Otherwise the last message that an actor has handled would tell apart states
//! that go on alike.

use std::ffi::c_int;

use rustc_hash::{FxHashMap, FxHashSet};

use super::raw::Address;

// What `liveness.h` says an instruction does to a register.
const READS: c_int = 1;
const WRITES: c_int = 2;

unsafe extern "C" {
    fn tryst_registers_below_call(prototype: Address, position: c_int) -> c_int;
    fn tryst_following(prototype: Address, position: c_int, following: *mut [c_int; 2]);
    fn tryst_effect(prototype: Address, position: c_int, register: c_int) -> c_int;
}

/// The dead registers, by prototype and by the position of the next instruction.
#[derive(Default)]
pub struct Liveness(FxHashMap<(Address, c_int), Box<[c_int]>>);

impl Liveness {
    /// A register that a closure has captured, or that is to be closed, can be read in ways that this does not see.
    ///
    /// # Safety
    /// `prototype` must live as long as this does, and `position` must be that at which one of its calls goes on.
    pub(super) unsafe fn dead_registers(&mut self, prototype: Address, position: c_int) -> &[c_int] {
        self.0.entry((prototype, position)).or_insert_with(|| {
            // SAFETY: the caller vouches for both.
            let registers = 0..unsafe { tryst_registers_below_call(prototype, position) };
            // SAFETY: as above, and every function ends in a return, so an instruction follows the call.
            registers.filter(|&register| unsafe { !may_be_read(prototype, position, register) }).collect()
        })
    }
}

/// Whether any way on from an instruction reads a register before it writes that.
///
/// # Safety
/// `position` must be that of an instruction of a live prototype.
unsafe fn may_be_read(prototype: Address, position: c_int, register: c_int) -> bool {
    let (mut unvisited, mut seen) = (vec![position], FxHashSet::default());
    while let Some(position) = unvisited.pop() {
        let mut following = [-1; 2];
        // SAFETY: Lua's compiler lets no instruction lead out of its function.
        match unsafe { tryst_effect(prototype, position, register) } {
            READS => return true,
            WRITES => {}
            // SAFETY: as above.
            _ => unsafe { tryst_following(prototype, position, &mut following) },
        }
        unvisited.extend(following.into_iter().filter(|&next| next >= 0 && seen.insert(next)));
    }
    false
}
