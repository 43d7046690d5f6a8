//! Rust's declarations of `objects.h`, and the tags of Lua's values.

use std::ffi::{c_int, c_uint, c_void};

use mlua_sys::{lua_CFunction, lua_KFunction, lua_State};
use serde::{Deserialize, Serialize};

use crate::vm::internals::TaggedValue;

/// The address of a table, a function, an upvalue, a prototype or a call.
pub type Address = *mut c_void;

pub const FALSE: u8 = 1;
pub const TRUE: u8 = 17;
pub const POINTER: u8 = 2;
pub const BARE_FUNCTION: u8 = 22;
pub const SHORT_TEXT: u8 = 68;
pub const LONG_TEXT: u8 = 84;
pub const TABLE: u8 = 69;
pub const LUA_FUNCTION: u8 = 70;
pub const C_FUNCTION: u8 = 102;
pub const USERDATA: u8 = 71;
pub const THREAD: u8 = 72;
/// Lua has no value with this tag. It marks an upvalue among the objects to be visited.
pub const UPVALUE: u8 = 73;

impl TaggedValue {
    pub(super) fn object(tag: u8, address: Address) -> Self {
        Self { payload: address.expose_provenance() as u64, tag }
    }

    pub(super) fn address(self) -> Address {
        std::ptr::with_exposed_provenance_mut(self.payload as usize)
    }
}

/// Writes a value into a slot. The bytes after the tag are Lua's own, and stay as they are.
///
/// # Safety
/// `slot` must point to a live `TValue`.
pub unsafe fn store(slot: *mut TaggedValue, value: TaggedValue) {
    // SAFETY: the caller vouches for the slot.
    unsafe {
        (*slot).payload = value.payload;
        (*slot).tag = value.tag;
    }
}

/// Reads a slot. Lua leaves the payload of nil and of a boolean unset.
///
/// # Safety
/// `slot` must point to a live `TValue`.
pub unsafe fn fetch(slot: *const TaggedValue) -> TaggedValue {
    // SAFETY: the caller vouches for the slot, and the payload is read only if the tag says that there is one.
    unsafe {
        let tag = (*slot).tag;
        TaggedValue { payload: if tag & 0x0f > FALSE { (*slot).payload } else { 0 }, tag }
    }
}

/// How far a C function is from a fixed one. That is the same in every process of one build.
pub fn offset_of(code: usize) -> isize {
    code.wrapping_sub(origin()) as isize
}

pub fn code_at(offset: isize) -> usize {
    origin().wrapping_add_signed(offset)
}

fn origin() -> usize {
    tryst_push_raw as *const () as usize
}

#[repr(C)]
#[derive(Default, Serialize, Deserialize)]
pub struct ThreadShape {
    pub status: c_int,
    size: c_int,
    pub top: c_int,
    handler: isize,
}

#[repr(C)]
#[derive(Default)]
pub struct FrameShape {
    pub numbers: [c_int; 7],
    pub continuation: Option<lua_KFunction>,
    pub outer_handler: isize,
    pub context: isize,
}

unsafe extern "C" {
    /// It needs one free slot.
    pub fn tryst_push_raw(lua: *mut lua_State, value: *const TaggedValue);

    pub fn tryst_table_head(table: Address, metatable: *mut Address, listed: *mut c_uint);
    pub fn tryst_set_table_head(table: Address, metatable: Address, had_guard: c_int);
    pub fn tryst_set_entry(
        lua: *mut lua_State,
        table: Address,
        key: *const TaggedValue,
        value: *const TaggedValue,
    );

    pub fn tryst_prototype(function: Address) -> Address;
    /// Null if there is none at this position.
    pub fn tryst_inner_prototype(outer: Address, position: c_int) -> Address;
    pub fn tryst_upvalues(function: Address, count: *mut c_int) -> *mut Address;
    /// Its upvalues are null, and must be set before the collector runs.
    pub fn tryst_new_function(lua: *mut lua_State, prototype: Address) -> Address;
    pub fn tryst_native_upvalues(
        function: Address,
        count: *mut c_int,
        code: *mut Option<lua_CFunction>,
    ) -> *mut TaggedValue;
    pub fn tryst_upvalue_value(upvalue: Address) -> *mut TaggedValue;
    pub fn tryst_new_upvalue(lua: *mut lua_State) -> Address;

    /// These two give the thread's first slot.
    pub fn tryst_thread_shape(thread: Address, shape: *mut ThreadShape) -> *mut TaggedValue;
    pub fn tryst_set_thread_shape(thread: Address, shape: *const ThreadShape) -> *mut TaggedValue;
    pub fn tryst_next_frame(thread: Address, frame: Address, shape: *mut FrameShape) -> Address;
    pub fn tryst_add_frame(thread: Address, shape: *const FrameShape, is_base: c_int);
    pub fn tryst_next_open_upvalue(thread: Address, upvalue: Address, slot: *mut c_int) -> Address;
    pub fn tryst_open_upvalue(thread: Address, slot: c_int) -> Address;
    pub fn tryst_next_to_close(thread: Address, slot: c_int, distance: *mut c_int) -> c_int;
    pub fn tryst_add_to_close(thread: Address, slot: c_int, distance: c_int);
}
