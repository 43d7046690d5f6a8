//! `next`, and so `pairs`, in an order that depends on a table's keys alone.

use std::cmp::Ordering;
use std::ffi::c_int;

use anyhow::Result;
use mlua_sys::*;

use super::internals::{tryst_is_indexed, tryst_slots};
use super::stack::Stack;
use super::{heap, index};

/// A key's place in the order. Naturals come first so that a list needs no sorting.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Rank<'a> {
    Natural(i64),
    Negative(i64),
    Float(f64),
    Text(&'a [u8]),
    Bool(bool),
    Object(u64),
}

impl Rank<'_> {
    pub fn order(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).unwrap_or(Ordering::Equal)
    }
}

pub unsafe fn rank<'a>(stack: Stack, index: c_int) -> Rank<'a> {
    let mut whole = 0;
    match lua_type(*stack, index) {
        LUA_TNUMBER => match lua_tointegerx(*stack, index, &mut whole) {
            _ if whole == 0 => Rank::Float(lua_tonumber(*stack, index)),
            int @ 0.. => Rank::Natural(int),
            int => Rank::Negative(int),
        },
        LUA_TSTRING => Rank::Text(stack.bytes(index).unwrap_or_default()),
        LUA_TBOOLEAN => Rank::Bool(lua_toboolean(*stack, index) != 0),
        _ => Rank::Object(heap::serial_of(*stack, index)),
    }
}

pub const TABLE: c_int = 1;
const KEY: c_int = 2;
/// A table with no more slots is scanned at each step.
const SCANNED: usize = 8;

/// Gives the least key after the given one, and its value.
pub unsafe fn next(stack: Stack) -> Result<c_int> {
    if !stack.is_table(TABLE) {
        return Err(stack.mistyped(TABLE, "what `pairs` or `next` goes through", "a table"));
    }
    lua_settop(*stack, KEY);
    stack.complete(TABLE)?;
    let after = (!stack.is_absent(KEY)).then(|| rank(stack, KEY));
    let is_listed = match after {
        None => entry_at(stack, 0) || entry_at(stack, 1),
        Some(Rank::Natural(int)) => int.checked_add(1).is_some_and(|following| entry_at(stack, following)),
        Some(_) => false,
    };
    if is_listed {
        return Ok(2);
    } else if !push_key_after(stack, after) {
        lua_pushnil(*stack);
        return Ok(1);
    }
    lua_pushvalue(*stack, -1);
    lua_rawget(*stack, TABLE);
    Ok(2)
}

/// Pushes the key and its value, if it has one.
unsafe fn entry_at(stack: Stack, key: i64) -> bool {
    lua_pushinteger(*stack, key);
    let found = lua_rawgeti(*stack, TABLE, key) != LUA_TNIL;
    if !found {
        lua_settop(*stack, KEY);
    }
    found
}

/// The scan and the index find the same key, so it does not show which was used.
unsafe fn push_key_after(stack: Stack, after: Option<Rank>) -> bool {
    let table = lua_topointer(*stack, TABLE);
    let slots = tryst_slots(table);
    if slots <= SCANNED {
        return scan(stack, after);
    }
    // A plain list needs no index: going through it has paid for one scan.
    let may_end_list = matches!(after, Some(Rank::Natural(int)) if int as usize >= slots / 4);
    if may_end_list && tryst_is_indexed(table) == 0 && !scan(stack, after) {
        return false;
    }
    index::push_key_after(stack, after)
}

unsafe fn scan(stack: Stack, after: Option<Rank>) -> bool {
    let (found, mut least) = (lua_gettop(*stack) + 1, None);
    lua_settop(*stack, found + 1);
    while lua_next(*stack, TABLE) != 0 {
        lua_pop(*stack, 1);
        let rank = rank(stack, -1);
        if after.is_none_or(|after| rank > after) && least.is_none_or(|least| rank < least) {
            least = Some(rank);
            lua_copy(*stack, -1, found);
        }
    }
    least.is_some()
}

/// Its upvalue is `next`.
pub unsafe extern "C-unwind" fn pairs(thread: *mut lua_State) -> c_int {
    unsafe extern "C-unwind" fn three_results(_: *mut lua_State, _: c_int, _: isize) -> c_int {
        3
    }
    luaL_checkany(thread, 1);
    if luaL_getmetafield(thread, 1, c"__pairs".as_ptr()) == LUA_TNIL {
        lua_pushvalue(thread, lua_upvalueindex(1));
        lua_pushvalue(thread, 1);
        lua_pushnil(thread);
    } else {
        lua_pushvalue(thread, 1);
        lua_callk(thread, 1, 3, 0, Some(three_results));
    }
    3
}
