//! The functions of `internals.h` that Rust calls.

use std::ffi::{c_int, c_void};

use mlua_sys::{lua_Hook, lua_State};

/// A value as Lua keeps it.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct TaggedValue {
    payload: u64,
    pub tag: u8,
}

/// What `lua_topointer` gives for a table.
pub type TableAddress = *const c_void;

unsafe extern "C-unwind" {
    pub fn tryst_hook_soon(thread: *mut lua_State, hook: lua_Hook);
    /// Raises an error that takes no slot of the stack.
    pub fn tryst_break(thread: *mut lua_State) -> !;
    /// Whether its field `when` was ever assigned, even with nil.
    pub fn tryst_had_guard(table: TableAddress) -> c_int;
    pub fn tryst_is_indexed(table: TableAddress) -> c_int;
    pub fn tryst_set_indexed(table: TableAddress, is_indexed: c_int);
    /// How many entries it has room for, which is what a scan of it costs.
    pub fn tryst_slots(table: TableAddress) -> usize;
    pub fn tryst_copy_top(thread: *mut lua_State, copy: *mut TaggedValue);
    pub fn tryst_push_key(thread: *mut lua_State, table: TableAddress, key: *const TaggedValue) -> c_int;
    pub fn tryst_weigh_objects(
        thread: *mut lua_State,
        add: unsafe extern "C" fn(*mut c_void, *const c_void, usize),
        sums: *mut c_void,
    );
}
