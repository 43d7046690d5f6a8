//! Tables that are copied into Lua only as they are read, so that an actor pays only for the `params` that it uses.
//!
//! A *lazy table* is empty, and has a hidden metatable that answers from a Rust [`Table`]. Whatever could tell
//! the difference first calls [`complete`], which turns it into the plain table that it stands for.
//!
//! Indexes of tables and keys in this module count from the bottom of the stack.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use anyhow::{Result, bail};
use mlua_sys::*;
use tryst_common::value::{Key, Table, Value};

use super::copy_in::{SLOTS_PER_LEVEL, entries_for_lua};
use super::native::{Function, native};
use super::rank::Rank;
use super::stack::Stack;

/// A value that weighs no more is copied at once.
const LIGHT: usize = 2048;
/// A lazy table is completed once it has been read more often than its number of entries divided by this.
const ENTRIES_PER_READ: usize = 8;

// The keys of a hidden metatable. Scripts cannot make pointers, so one at `FRONT` shows that a metatable is hidden.

/// Points to the Rust table. It is null in the metatable of a complete `params`.
const FRONT: i64 = 1;
/// For `params`, points to the table that supplies the keys that the front one lacks.
const BEHIND: i64 = 2;
/// How often the lazy table has been read.
const READS: i64 = 3;
/// The inner tables that have been read, by key. The script may have changed them since.
const HANDED_OUT: i64 = 4;

/// The metatable of a complete `params` is remembered under this byte's address.
static COMPLETE_PARAMS: u8 = 0;

/// What a lazy table stands for.
#[derive(Clone, Copy)]
struct Source<'a> {
    front: &'a Table,
    behind: Option<&'a Table>,
}

impl<'a> Source<'a> {
    fn layers(self) -> impl Iterator<Item = &'a Table> {
        [self.front].into_iter().chain(self.behind)
    }

    fn entry_count(self) -> usize {
        self.layers().map(|table| table.list().len() + table.fields().len()).sum()
    }
}

/// Wraps those of Lua's functions that bypass metamethods, so that they complete a lazy table first.
///
/// # Safety
/// The shared globals `rawget`, `rawlen`, `rawset`, `setmetatable` and `getmetatable` must still be Lua's own.
pub(super) unsafe fn wrap_raw_functions(stack: Stack) {
    let wrappers: [(&str, lua_CFunction); 5] = [
        ("rawget", complete_and_call::<false>),
        ("rawlen", complete_and_call::<false>),
        ("rawset", complete_and_call::<false>),
        ("setmetatable", complete_and_call::<true>),
        ("getmetatable", get_metatable),
    ];
    stack.push_shared_globals();
    for (name, wrapper) in wrappers {
        stack.push_bytes(name);
        stack.push_copy(-1);
        stack.raw_get(-3);
        // SAFETY: the value on top is Lua's own function, which each wrapper needs as its upvalue.
        unsafe { lua_pushcclosure(stack.lua(), wrapper, 1) };
        stack.raw_set(-3);
    }
    stack.pop(1);
}

/// Completes the first argument, and the second if it is to become a metatable. Then it calls its upvalue.
///
/// # Safety
/// Only a thread of a `Vm` may call this, as a closure over a C function that uses no upvalue.
unsafe extern "C-unwind" fn complete_and_call<const SETS_METATABLE: bool>(lua: *mut lua_State) -> c_int {
    let complete_arguments = |stack: Stack| {
        let second = if SETS_METATABLE { complete(stack, 2) } else { Ok(()) };
        second.and_then(|()| complete(stack, 1)).map_err(|error| stack.push_error(error)).is_ok()
    };
    // SAFETY: the thread is running this C function. After a failure the error is on top. This frame owns nothing,
    // so Lua may jump over it, and the wrapped function finds the arguments where it expects them.
    unsafe {
        if !Stack::scope(lua, complete_arguments) {
            lua_error(lua);
        }
        lua_tocfunction(lua, lua_upvalueindex(1)).map_or(0, |wrapped| wrapped(lua))
    }
}

/// `getmetatable`, which gives nil for a hidden one.
///
/// # Safety
/// As for [`complete_and_call`].
unsafe extern "C-unwind" fn get_metatable(lua: *mut lua_State) -> c_int {
    let push_nil_if_hidden = |stack: Stack| {
        let is_hidden = hidden_pointer(stack, 1, FRONT).is_some();
        if is_hidden {
            stack.push_nil();
        }
        is_hidden
    };
    // SAFETY: the thread is running this C function, whose upvalue is as `complete_and_call` needs.
    unsafe { if Stack::scope(lua, push_nil_if_hidden) { 1 } else { complete_and_call::<false>(lua) } }
}

/// Chooses the `__index` that a `params` has once it is complete.
pub fn set_missing_parameter_handler(stack: Stack, handler: Function) {
    stack.push_new_table(0, 0);
    // SAFETY: the pointer is null.
    unsafe { set_hidden_pointer(stack, FRONT, None) };
    stack.push_closure(handler, 0);
    stack.raw_set_field(-2, "__index");
    stack.remember((&raw const COMPLETE_PARAMS).cast());
}

/// Pushes a table with the entries of `front`, and those of `behind` at other keys. While it is lazy, its
/// `__index` is `read`, which should call [`push_entry`].
pub fn push_params(stack: Stack, front: &Arc<Table>, behind: &Arc<Table>, read: Function) -> Result<()> {
    let weight = Value::Table(front.clone()).weight().saturating_add(Value::Table(behind.clone()).weight());
    if weight > LIGHT {
        let sources = [front, behind].map(|table| (Arc::as_ptr(table), table.clone()));
        stack.heap().lazy_sources.borrow_mut().extend(sources);
    }
    // SAFETY: the heap now keeps both tables, unless they are light.
    unsafe { push_table(stack, Source { front, behind: Some(behind) }, weight, read) }
}

/// Pushes a copy of a light source, or else a lazy table.
///
/// # Safety
/// Unless `weight` is at most [`LIGHT`], the source must be part of the heap's `lazy_sources`. `weight` must be at
/// least that of any value in the source.
unsafe fn push_table(stack: Stack, source: Source, weight: usize, read: Function) -> Result<()> {
    stack.make_room(SLOTS_PER_LEVEL)?;
    stack.push_new_table(0, 0);
    if weight <= LIGHT {
        // SAFETY: every value in a light source is light.
        return unsafe { fill(stack, stack.top(), source) };
    }
    stack.push_new_table(HANDED_OUT as usize, 3);
    for (key, layer) in [FRONT, BEHIND].into_iter().zip(source.layers()) {
        // SAFETY: the source is not light, so the heap keeps it.
        unsafe { set_hidden_pointer(stack, key, Some(layer)) };
    }
    for (name, method) in [("__index", read), ("__newindex", native!(write)), ("__len", native!(count))] {
        stack.push_closure(method, 0);
        stack.raw_set_field(-2, name);
    }
    stack.set_metatable(-2);
    Ok(())
}

/// # Safety
/// The value must be light, or part of the heap's `lazy_sources`.
unsafe fn push_value(stack: Stack, value: &Value) -> Result<()> {
    let weight = value.weight();
    match value {
        Value::Table(table) if weight > LIGHT => {
            // SAFETY: the table is not light, so the heap keeps it.
            unsafe { push_table(stack, Source { front: table, behind: None }, weight, native!(read)) }
        }
        // No script can change a string, so all actors share one copy of a long one.
        Value::Text(bytes) if weight > LIGHT => {
            if !stack.push_remembered(bytes.as_ptr().cast()) {
                stack.pop(1);
                stack.push_bytes(bytes);
                stack.push_copy(-1);
                stack.remember(bytes.as_ptr().cast());
            }
            Ok(())
        }
        _ => stack.push(value),
    }
}

/// Gives a table each entry of the source that it lacks, and the metatable that it has from then on.
///
/// # Safety
/// Each value in the source must be light, or part of the heap's `lazy_sources`.
unsafe fn fill(stack: Stack, table: c_int, source: Source) -> Result<()> {
    let top = stack.top();
    for (key, value) in source.layers().flat_map(entries_for_lua) {
        stack.push(&key)?;
        stack.push_copy(-1);
        if !stack.raw_get(table) {
            stack.pop(1);
            // SAFETY: the caller vouches for each value.
            unsafe { push_value(stack, value) }?;
            stack.raw_set(table);
        }
        stack.set_top(top);
    }
    if source.behind.is_some() {
        stack.push_remembered((&raw const COMPLETE_PARAMS).cast());
    } else {
        stack.push_nil();
    }
    stack.set_metatable(table);
    Ok(())
}

/// Stores a pointer in the table on top. No other code puts a pointer where a `Stack` can reach it.
///
/// # Safety
/// The target must be part of the heap's `lazy_sources`.
unsafe fn set_hidden_pointer(stack: Stack, key: i64, target: Option<&Table>) {
    let pointer = target.map_or(std::ptr::null(), std::ptr::from_ref);
    stack.reserve(1);
    // SAFETY: a slot is free.
    unsafe { lua_pushlightuserdata(stack.lua(), pointer.cast_mut().cast()) };
    stack.raw_set_at(-2, key);
}

#[inline]
fn hidden_pointer(stack: Stack, table: c_int, key: i64) -> Option<*mut c_void> {
    if !stack.push_metatable(table) {
        return None;
    }
    stack.raw_get_at(-1, key);
    let is_pointer = stack.type_at(-1) == LUA_TLIGHTUSERDATA;
    // SAFETY: a value was just pushed.
    let pointer = is_pointer.then(|| unsafe { lua_touserdata(stack.lua(), -1) });
    stack.pop(2);
    pointer
}

/// The source of a lazy table, which is part of the heap's `lazy_sources`. It is `None` for any other value.
#[inline]
fn source_of(stack: Stack<'_>, table: c_int) -> Option<Source<'_>> {
    // SAFETY: the pointer comes from `set_hidden_pointer`, so it is null or the heap keeps its target.
    let layer = |key| unsafe { hidden_pointer(stack, table, key)?.cast::<Table>().as_ref() };
    Some(Source { front: layer(FRONT)?, behind: layer(BEHIND) })
}

/// If the value is a lazy table, makes it a plain one. Call this before reading a script's table raw.
#[inline]
pub fn complete(stack: Stack, table: c_int) -> Result<()> {
    if hidden_pointer(stack, table, FRONT).is_none() { Ok(()) } else { complete_hidden(stack, table) }
}

#[cold]
fn complete_hidden(stack: Stack, table: c_int) -> Result<()> {
    let Some(source) = source_of(stack, table) else { return Ok(()) };
    stack.make_room(SLOTS_PER_LEVEL)?;
    let top = stack.top();
    stack.push_metatable(table);
    if stack.raw_get_at(-1, HANDED_OUT) {
        let mut handed_out = stack.entries(-1);
        while handed_out.push_next() {
            stack.raw_set(table);
        }
    }
    stack.set_top(top);
    // SAFETY: the source comes from `source_of`.
    unsafe { fill(stack, table, source) }
}

/// A table's raw length. A lazy table that stands for a list without holes stays lazy.
pub fn length(stack: Stack, table: c_int) -> Result<i64> {
    if let Some(Source { front, behind: None }) = source_of(stack, table) {
        let has_holes = matches!(front.fields().first(), Some((Key::Int(_), _)));
        if !has_holes {
            return Ok(front.list().len() as i64);
        }
    }
    complete(stack, table)?;
    Ok(stack.raw_length(table))
}

/// Pushes a table's raw value at a key, whether or not the table is lazy. It may leave other values below that.
pub fn push_entry(stack: Stack, table: c_int, key: c_int) -> Result<()> {
    if let Some(source) = source_of(stack, table) {
        stack.push_metatable(table);
        let metatable = stack.top();
        let is_read_often = count_read(stack, metatable) > source.entry_count() / ENTRIES_PER_READ;
        let found = if is_read_often { None } else { look_up(source, stack.rank(key)) };
        match found {
            // SAFETY: the value is part of a source from `source_of`.
            Some(inner @ Value::Table(_)) => return unsafe { hand_out(stack, metatable, key, inner) },
            // SAFETY: the value is nil, or part of a source from `source_of`.
            Some(value) => return unsafe { push_value(stack, value) },
            None => complete(stack, table)?,
        }
    }
    stack.push_copy(key);
    stack.raw_get(table);
    Ok(())
}

/// Adds one to the reads of a lazy table, and returns their number.
fn count_read(stack: Stack, metatable: c_int) -> usize {
    stack.raw_get_at(metatable, READS);
    let reads = stack.as_integer(-1).unwrap_or(0) + 1;
    stack.push_integer(reads);
    stack.raw_set_at(metatable, READS);
    reads as usize
}

/// The source's value at a key, which may be nil. It is `None` unless the key is an integer or a UTF-8 string.
fn look_up<'a>(source: Source<'a>, key: Rank) -> Option<&'a Value> {
    let found = match key {
        Rank::Natural(int) | Rank::Negative(int) => source.layers().find_map(|layer| layer.at(int)),
        Rank::Text(bytes) => {
            let name = str::from_utf8(bytes).ok()?;
            source.layers().find_map(|layer| layer.get(name))
        }
        _ => return None,
    };
    Some(found.unwrap_or(&Value::Nil))
}

/// Pushes an inner table, and the same one each time.
///
/// # Safety
/// `inner` must be part of the heap's `lazy_sources`.
unsafe fn hand_out(stack: Stack, metatable: c_int, key: c_int, inner: &Value) -> Result<()> {
    if !stack.raw_get_at(metatable, HANDED_OUT) {
        stack.push_new_table(0, 0);
        stack.push_copy(-1);
        stack.raw_set_at(metatable, HANDED_OUT);
    }
    let handed_out = stack.top();
    stack.push_copy(key);
    if !stack.raw_get(handed_out) {
        // SAFETY: the caller vouches for the value.
        unsafe { push_value(stack, inner) }?;
        stack.push_copy(key);
        stack.push_copy(-2);
        stack.raw_set(handed_out);
    }
    Ok(())
}

/// `__index` of a lazy table inside `params`.
fn read(stack: Stack) -> Result<c_int> {
    push_entry(stack, 1, 2)?;
    Ok(1)
}

/// `__newindex` of a lazy table.
fn write(stack: Stack) -> Result<c_int> {
    complete(stack, 1)?;
    if stack.is_absent(2) {
        bail!("table index is nil");
    } else if stack.as_float(2).is_some_and(f64::is_nan) {
        bail!("table index is NaN");
    }
    stack.raw_set(1);
    Ok(0)
}

/// `__len` of a lazy table.
fn count(stack: Stack) -> Result<c_int> {
    stack.push_integer(length(stack, 1)?);
    Ok(1)
}
