//! `next` and `pairs`, in an order that depends on a table's keys alone.
//!
//! Each step finds the least key after the previous one: directly in a list, by a scan in a small table, and
//! through an [`Index`] in a large one. All three find the same key, so a script cannot tell which was used.

use std::ffi::c_int;
use std::ops::Bound;

use anyhow::Result;
use mlua_sys::*;

use super::heap::Heap;
use super::index::{Index, IndexKey};
use super::internals::*;
use super::lazy;
use super::native::{Function, native};
use super::rank::Rank;
use super::stack::Stack;

/// The slots of the arguments of `next`.
const TABLE: c_int = 1;
const KEY: c_int = 2;
/// A table with no more slots gets no index.
const MOST_SCANNED_SLOTS: usize = 8;

/// Replaces `next` and `pairs` among the shared globals.
pub fn install(stack: Stack) {
    stack.push_shared_globals();
    stack.push_numbered(native!(next));
    stack.push_copy(-1);
    stack.raw_set_field(-3, "next");
    // SAFETY: `pairs` checks its argument, and only passes on its upvalue.
    stack.push_closure(unsafe { Function::from_raw(pairs) }, 1);
    stack.raw_set_field(-2, "pairs");
    stack.pop(1);
}

/// Returns the least key after the given one, and its value.
fn next(stack: Stack) -> Result<c_int> {
    if !stack.is_table(TABLE) {
        return Err(stack.mistyped(TABLE, "what `pairs` or `next` goes through", "a table"));
    }
    stack.set_top(KEY);
    lazy::complete(stack, TABLE)?;
    let after = (!stack.is_absent(KEY)).then(|| stack.rank(KEY));
    let is_listed = match after {
        None => push_listed(stack, 0) || push_listed(stack, 1),
        Some(Rank::Natural(int)) => int.checked_add(1).is_some_and(|following| push_listed(stack, following)),
        Some(_) => false,
    };
    if is_listed {
        return Ok(2);
    }
    if !push_key_after(stack, after) {
        stack.push_nil();
        return Ok(1);
    }
    stack.push_copy(-1);
    stack.raw_get(TABLE);
    Ok(2)
}

/// If the table has an integer key, pushes that and its value, and returns true.
#[inline]
fn push_listed(stack: Stack, key: i64) -> bool {
    stack.push_integer(key);
    let is_there = stack.raw_get_at(TABLE, key);
    if !is_there {
        stack.pop(2);
    }
    is_there
}

/// If the table has a key after the given one, pushes the least and returns true.
fn push_key_after(stack: Stack, after: Option<Rank>) -> bool {
    let table = stack.table_address(TABLE);
    // SAFETY: the table is on the stack.
    let slots = unsafe { tryst_slots(table) };
    if slots <= MOST_SCANNED_SLOTS {
        return scan(stack, after);
    }
    // A plain list ends here and needs no index. Going through it has paid for one scan to find that out.
    let may_end_list = matches!(after, Some(Rank::Natural(int)) if int as usize >= slots / 4);
    // SAFETY: the table is on the stack.
    if may_end_list && unsafe { tryst_is_indexed(table) } == 0 && !scan(stack, after) {
        return false;
    }
    search_index(stack, after)
}

fn scan(stack: Stack, after: Option<Rank>) -> bool {
    stack.push_nil();
    let least_slot = stack.top();
    let mut least = None;
    let mut entries = stack.entries(TABLE);
    while entries.push_next() {
        let rank = stack.rank(-2);
        if after.is_none_or(|after| rank > after) && least.is_none_or(|least| rank < least) {
            least = Some(rank);
            stack.copy(-2, least_slot);
        }
        stack.pop(2);
    }
    least.is_some()
}

fn search_index(stack: Stack, after: Option<Rank>) -> bool {
    let top = stack.top();
    let mut indexes = stack.heap().indexes.borrow_mut();
    let Index { keys, unranked } =
        indexes.entry(stack.table_address(TABLE)).or_insert_with(|| make_index(stack));
    for value in unranked.drain(..) {
        // SAFETY: `tryst_index_key` puts no string among the unranked keys.
        if unsafe { push_if_key(stack, &value) } {
            keys.insert(index_key(stack, -1));
            stack.set_top(top);
        }
    }
    let after = after.map(|rank| IndexKey::new(rank, TaggedValue::default()));
    let later = (after.as_ref().map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
    while let Some(key) = keys.range::<IndexKey, _>(later).next() {
        let is_there = match key {
            IndexKey::Text(bytes) => {
                stack.push_bytes(bytes);
                is_top_a_key(stack)
            }
            // The script may have written 2.0, which a table keeps as 2.
            IndexKey::Other(Rank::Natural(int) | Rank::Negative(int), _) => {
                stack.push_integer(*int);
                is_top_a_key(stack)
            }
            IndexKey::Other(rank, value) => {
                // SAFETY: the value is one from `index_key`, which keeps strings as `Text`.
                let is_pushed = unsafe { push_if_key(stack, value) };
                // Another object may have come to the same address.
                is_pushed && stack.rank(-1) == *rank
            }
        };
        if is_there {
            return true;
        }
        stack.set_top(top);
        let removed = key.clone();
        keys.remove(&removed);
    }
    false
}

fn make_index(stack: Stack) -> Index {
    let mut keys = Vec::new();
    let mut entries = stack.entries(TABLE);
    while entries.push_next() {
        keys.push(index_key(stack, -2));
        stack.pop(2);
    }
    // SAFETY: the table is on the stack.
    unsafe { tryst_set_indexed(stack.table_address(TABLE), 1) };
    Index { keys: keys.into_iter().collect(), unranked: Vec::new() }
}

fn index_key(stack: Stack, slot: c_int) -> IndexKey {
    IndexKey::new(stack.rank(slot), stack.as_tagged(slot))
}

fn is_top_a_key(stack: Stack) -> bool {
    stack.push_copy(-1);
    let is_key = stack.raw_get(TABLE);
    stack.pop(1);
    is_key
}

/// If the table has this key, pushes it and returns true.
///
/// # Safety
/// `key` must be a copy of a Lua value other than a string. Lua would read a string, which may have been freed.
unsafe fn push_if_key(stack: Stack, key: &TaggedValue) -> bool {
    let table = stack.table_address(TABLE);
    stack.reserve(1);
    // SAFETY: the table is on the stack, a slot is free, and the caller vouches for the key.
    unsafe { tryst_push_key(stack.lua(), table, key) != 0 }
}

/// Called by `internals.h` when a table that has an index gains a key.
///
/// # Safety
/// The thread, the table and the key must be live. If the key is a string, `text` and `length` must be its bytes,
/// and otherwise `text` must be null.
#[unsafe(no_mangle)]
unsafe extern "C" fn tryst_index_key(
    lua: *mut lua_State,
    table: TableAddress,
    key: *const TaggedValue,
    text: *const u8,
    length: usize,
) {
    // SAFETY: the thread is live.
    let mut indexes = unsafe { Heap::of(lua) }.indexes.borrow_mut();
    let Index { keys, unranked } = indexes.get_mut(&table).expect("a table that is marked has an index");
    if text.is_null() {
        // SAFETY: the key is live.
        unranked.push(unsafe { *key });
    } else {
        // SAFETY: these are the bytes of a live string.
        keys.insert(IndexKey::Text(unsafe { std::slice::from_raw_parts(text, length) }.into()));
    }
    // SAFETY: the table is live.
    let slots = unsafe { tryst_slots(table) };
    // Most keys of such an index have left the table, and adding so many has paid for making a new one.
    if keys.len() + unranked.len() > 2 * slots {
        drop(indexes);
        // SAFETY: the thread and the table are live.
        unsafe { tryst_drop_index(lua, table) };
    }
}

/// Also called by `internals.h`, just before it frees a table that has an index.
///
/// # Safety
/// The thread and the table must be live.
#[unsafe(no_mangle)]
unsafe extern "C" fn tryst_drop_index(lua: *mut lua_State, table: TableAddress) {
    // SAFETY: the table is live.
    unsafe { tryst_set_indexed(table, 0) };
    // SAFETY: the thread is live.
    unsafe { Heap::of(lua) }.indexes.borrow_mut().remove(&table);
}

/// `pairs`, whose upvalue is [`next`].
///
/// # Safety
/// Only Lua may call this, as a C function.
unsafe extern "C-unwind" fn pairs(lua: *mut lua_State) -> c_int {
    extern "C-unwind" fn three_results(_: *mut lua_State, _: c_int, _: isize) -> c_int {
        3
    }
    // SAFETY: the argument is checked first, and at most three of the 20 free slots are used. This frame owns nothing,
    // so an error or a yield may jump over it.
    unsafe {
        luaL_checkany(lua, 1);
        if luaL_getmetafield(lua, 1, c"__pairs".as_ptr()) == LUA_TNIL {
            lua_pushvalue(lua, lua_upvalueindex(1));
            lua_pushvalue(lua, 1);
            lua_pushnil(lua);
        } else {
            lua_pushvalue(lua, 1);
            lua_callk(lua, 1, 3, 0, Some(three_results));
        }
    }
    3
}
