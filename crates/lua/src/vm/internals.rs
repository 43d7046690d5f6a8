//! Rust's declarations of Lua's private structures, and of the functions in `internals.h`.
//!
//! Each structure is only the start of Lua's own. `internals.h` checks the offsets when it is compiled.

use std::ffi::{c_int, c_uint, c_void};

use mlua_sys::{lua_Hook, lua_State};

/// Lua's `TValue`. A slot of a stack has the same size.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct TaggedValue {
    pub payload: u64,
    pub tag: u8,
}

impl TaggedValue {
    /// The value, if it is a number of Lua's integer subtype.
    #[inline(always)]
    pub fn integer(self) -> Option<i64> {
        (self.tag == INTEGER_TAG).then_some(self.payload as i64)
    }

    /// The value, if it is any number.
    #[inline(always)]
    pub fn float(self) -> Option<f64> {
        match self.tag {
            INTEGER_TAG => Some(self.payload as i64 as f64),
            FLOAT_TAG => Some(f64::from_bits(self.payload)),
            _ => None,
        }
    }
}

/// The bits of a tag that hold one of the `LUA_T...` constants.
pub const TYPE_BITS: u8 = 0x0f;
/// The whole tag of a number that is an integer.
pub const INTEGER_TAG: u8 = 3;
/// The whole tag of a number that is a float.
pub const FLOAT_TAG: u8 = 19;

/// The start of `lua_State`.
#[repr(C)]
pub struct ThreadHead {
    next_object: *const c_void,
    tag_and_mark: [u8; 2],
    pub status: u8,
    allows_hook: u8,
    frame_count: u16,
    /// The first free slot.
    pub top: *const TaggedValue,
    pub global: *const GlobalHead,
    /// The innermost call.
    pub frame: *const FrameHead,
}

/// The start of `CallInfo`.
#[repr(C)]
pub struct FrameHead {
    /// The slot of the called function, which is just below index 1.
    pub function: *const TaggedValue,
    /// The end of the slots that the call may use.
    pub limit: *const TaggedValue,
    /// Null in a thread that has no call under way.
    pub caller: *const FrameHead,
}

/// The start of `global_State`.
#[repr(C)]
pub struct GlobalHead {
    allocator: *const c_void,
    pub allocator_data: *const c_void,
}

/// What `lua_topointer` gives for a table.
pub type TableAddress = *const c_void;

unsafe extern "C-unwind" {
    /// Has `hook` called before the thread's next instruction. A signal handler may call this.
    pub fn tryst_hook_soon(thread: *mut lua_State, hook: lua_Hook);
    /// Raises an error that needs no stack slot, and that no message handler sees.
    pub fn tryst_abort(thread: *mut lua_State) -> !;
}

unsafe extern "C" {
    /// Whether the table's field `when` was ever assigned, even with nil.
    pub fn tryst_had_guard(table: TableAddress) -> c_int;
    /// How many results the innermost call is to give, or -1 for all that it has.
    pub fn tryst_wanted_results(thread: *mut lua_State) -> c_int;
    pub fn tryst_is_indexed(table: TableAddress) -> c_int;
    pub fn tryst_set_indexed(table: TableAddress, is_indexed: c_int);
    /// How many entries the table has room for, which is what a scan of it costs.
    pub fn tryst_slots(table: TableAddress) -> usize;
    /// Pushes the key and value of the first entry at `position` or later, and moves `position` past it.
    /// It needs two free slots, and returns 0 if there is no such entry.
    pub fn tryst_push_entry(thread: *mut lua_State, table: TableAddress, position: *mut c_uint) -> c_int;
    /// Pushes `key` if the table has it. The key must not be a string, but its object may have been collected.
    /// It needs one free slot.
    pub fn tryst_push_key(thread: *mut lua_State, table: TableAddress, key: *const TaggedValue) -> c_int;
    /// If the heap is too small for a cycle of the collector to begin, puts that off and returns 1.
    pub fn tryst_skips_cycle(thread: *mut lua_State) -> c_int;
    /// Calls `add` with `sums`, the start of each object's block, and about how many bytes the object owns.
    pub fn tryst_weigh_objects(
        thread: *mut lua_State,
        add: unsafe extern "C" fn(*mut c_void, *const c_void, usize),
        sums: *mut c_void,
    );
}

unsafe extern "C-unwind" {
    /// Lua's own step of the collector.
    pub fn luaC_step(thread: *mut lua_State);
    /// Lua's own function that resizes a stack. With `raises` 0 it raises no error.
    pub fn luaD_reallocstack(thread: *mut lua_State, slots: c_int, raises: c_int) -> c_int;
}

/// Takes a step of the collector, unless the heap is too small for that to pay.
///
/// # Safety
/// As for `luaC_step`.
pub(super) unsafe fn step_collector(lua: *mut lua_State) {
    // SAFETY: the caller vouches for the thread and for the moment.
    unsafe {
        if tryst_skips_cycle(lua) == 0 {
            luaC_step(lua);
        }
    }
}
