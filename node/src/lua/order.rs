//! `next`, and so `pairs`, in an order that depends on a table's keys alone.

use std::cmp::Ordering;
use std::ffi::c_int;

use anyhow::Result;
use mlua_sys::*;

use super::heap::{self, Heap};
use super::stack::Stack;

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

const TABLE: c_int = 1;
const KEY: c_int = 2;
/// An upvalue with weak keys: for each table being traversed, a list of the keys still to come.
const TRAVERSALS: c_int = lua_upvalueindex(1);
const TRAVERSAL: c_int = 3;
/// A traversal also holds the key that it gave last, and how many are left.
const LAST_KEY: i64 = 0;
const KEYS_LEFT: i64 = -1;

pub unsafe fn next(stack: Stack) -> Result<c_int> {
    if !stack.is_table(TABLE) {
        return Err(stack.mistyped(TABLE, "what `pairs` or `next` goes through", "a table"));
    }
    lua_settop(*stack, KEY);
    if stack.is_absent(KEY) {
        lua_pushnil(*stack);
        set_traversal(stack);
        return Ok(if entry_at(stack, 0) || entry_at(stack, 1) { 2 } else { first(stack) });
    }
    if let Rank::Natural(int) = rank(stack, KEY)
        && int.checked_add(1).is_some_and(|following| entry_at(stack, following))
    {
        return Ok(2);
    }
    if !resume_traversal(stack) {
        // Another actor can cut into the traversal of a library, so this must use up no serial numbers.
        let serial = &Heap::of(*stack).serial;
        let first_unused = serial.get();
        begin_traversal(stack);
        serial.set(first_unused);
    }
    lua_rawgeti(*stack, TRAVERSAL, KEYS_LEFT);
    for position in (1..=lua_tointeger(*stack, -1)).rev() {
        lua_settop(*stack, TRAVERSAL);
        lua_rawgeti(*stack, TRAVERSAL, position);
        lua_pushvalue(*stack, -1);
        if lua_rawget(*stack, TABLE) != LUA_TNIL {
            lua_pushvalue(*stack, -2);
            lua_rawseti(*stack, TRAVERSAL, LAST_KEY);
            lua_pushinteger(*stack, position - 1);
            lua_rawseti(*stack, TRAVERSAL, KEYS_LEFT);
            return Ok(2);
        }
    }
    lua_pushnil(*stack);
    set_traversal(stack);
    lua_pushnil(*stack);
    Ok(1)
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

unsafe fn first(stack: Stack) -> c_int {
    let mut least = None;
    lua_pushnil(*stack);
    while lua_next(*stack, TABLE) != 0 {
        lua_pop(*stack, 1);
        let rank = rank(stack, -1);
        if least.is_none_or(|least| rank < least) {
            least = Some(rank);
            lua_copy(*stack, -1, KEY);
        }
    }
    lua_pushvalue(*stack, KEY);
    lua_rawget(*stack, TABLE);
    if least.is_some() { 2 } else { 1 }
}

/// Pops the table's new traversal, or nil.
unsafe fn set_traversal(stack: Stack) {
    lua_pushvalue(*stack, TABLE);
    lua_insert(*stack, -2);
    lua_rawset(*stack, TRAVERSALS);
}

unsafe fn resume_traversal(stack: Stack) -> bool {
    lua_pushvalue(*stack, TABLE);
    lua_rawget(*stack, TRAVERSALS) == LUA_TTABLE && {
        lua_rawgeti(*stack, TRAVERSAL, LAST_KEY);
        lua_rawequal(*stack, -1, KEY) != 0
    }
}

/// Lists the keys after the given one, last first.
unsafe fn begin_traversal(stack: Stack) {
    let (after, mut later) = (rank(stack, KEY), Vec::new());
    lua_settop(*stack, KEY);
    lua_newtable(*stack);
    lua_pushnil(*stack);
    while lua_next(*stack, TABLE) != 0 {
        let rank = rank(stack, -2);
        if rank > after {
            later.push((rank, later.len() as i64 + 1));
            lua_pushvalue(*stack, -2);
            lua_rawseti(*stack, TRAVERSAL, later.len() as i64);
        }
        lua_pop(*stack, 1);
    }
    later.sort_unstable_by(|(a, _), (b, _)| b.order(a));
    lua_createtable(*stack, later.len() as c_int, 2);
    for (position, &(_, found_at)) in (1..).zip(&later) {
        lua_rawgeti(*stack, TRAVERSAL, found_at);
        lua_rawseti(*stack, -2, position);
    }
    lua_replace(*stack, TRAVERSAL);
    lua_pushinteger(*stack, later.len() as i64);
    lua_rawseti(*stack, TRAVERSAL, KEYS_LEFT);
    lua_pushvalue(*stack, TRAVERSAL);
    set_traversal(stack);
}
