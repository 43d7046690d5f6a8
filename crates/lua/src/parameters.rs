//! An actor's `params`. Each actor has a copy of its own, but pays only for the parts that it reads.
//!
//! A heavy table begins as an empty *stand-in*, whose hidden metatable answers from the model. Whatever
//! could tell the difference first calls [`Stack::complete`], which makes it the plain table that it stands for.

use std::ffi::{CStr, c_int, c_void};
use std::sync::Arc;

use anyhow::{Result, bail};
use mlua_sys::*;
use tryst_common::mistake;
use tryst_common::model::Behaviour;
use tryst_common::value::{Key, Table, Value};

use super::order::{Rank, rank};
use super::runtime::Runtime;
use super::stack::{Stack, native};

/// What weighs no more is copied at once.
const LIGHT: usize = 2048;
/// A stand-in is completed once it has been read this share of as many times as it has entries.
const READS_FOR_COMPLETION: usize = 8;
/// Further parameters are not compared with a name that is missing.
const MOST_COMPARED: usize = 1000;

/// The slots of a hidden metatable. The first two point to tables of the model, which outlives the scripts.
/// No script can make such a pointer, so the first also shows that a metatable is hidden.
const FRONT: i64 = 1;
const BEHIND: i64 = 2;
const READS: i64 = 3;
/// The tables that have been read from the stand-in, by key. They may have been changed since.
const HANDED_OUT: i64 = 4;

/// Where the registry keeps the hidden metatable of a `params` that is complete.
const CHECKED: &CStr = c"checked parameters";

/// What a stand-in stands for. Only `params` itself has a table behind: the model's parameters.
#[derive(Clone, Copy)]
struct Source<'a> {
    front: &'a Table,
    behind: Option<&'a Table>,
}

impl<'a> Source<'a> {
    fn layers(self) -> impl DoubleEndedIterator<Item = &'a Table> {
        [self.front].into_iter().chain(self.behind)
    }

    fn entries(self) -> usize {
        self.layers().map(|table| table.list().len() + table.fields().len()).sum()
    }
}

/// Has Lua's functions that bypass metamethods complete a stand-in first.
pub unsafe fn install(lua: Stack) {
    let completing = completing as lua_CFunction;
    for (name, wrapper) in [
        (c"rawget", completing),
        (c"rawlen", completing),
        (c"rawset", completing),
        (c"setmetatable", set_metatable),
        (c"getmetatable", get_metatable),
    ] {
        lua_getglobal(*lua, name.as_ptr());
        lua_pushcclosure(*lua, wrapper, 1);
        lua_setglobal(*lua, name.as_ptr());
    }
    lua_newtable(*lua);
    lua_pushlightuserdata(*lua, std::ptr::null_mut());
    lua_rawseti(*lua, -2, FRONT);
    lua_pushcfunction(*lua, native!(read_missing));
    lua_setfield(*lua, -2, c"__index".as_ptr());
    lua_setfield(*lua, LUA_REGISTRYINDEX, CHECKED.as_ptr());
}

/// Its upvalue is Lua's own function.
unsafe extern "C-unwind" fn completing(thread: *mut lua_State) -> c_int {
    if let Err(error) = Stack(thread).complete(1) {
        Stack(thread).raise(error);
    }
    lua_tocfunction(thread, lua_upvalueindex(1)).map_or(0, |function| function(thread))
}

unsafe extern "C-unwind" fn set_metatable(thread: *mut lua_State) -> c_int {
    if let Err(error) = Stack(thread).complete(2) {
        Stack(thread).raise(error);
    }
    completing(thread)
}

unsafe extern "C-unwind" fn get_metatable(thread: *mut lua_State) -> c_int {
    if pointer_in_metatable(Stack(thread), 1, FRONT).is_none() {
        return completing(thread);
    }
    lua_pushnil(thread);
    1
}

/// Pushes `params`.
pub unsafe fn push(stack: Stack, own: &Arc<Table>, shared: &Arc<Table>) -> Result<()> {
    let weight = Value::Table(own.clone()).weight().saturating_add(Value::Table(shared.clone()).weight());
    push_table(stack, Source { front: own, behind: Some(shared) }, weight)
}

unsafe fn push_table(stack: Stack, source: Source, weight: usize) -> Result<()> {
    stack.make_room(8)?;
    lua_newtable(*stack);
    if weight <= LIGHT {
        return fill(stack, lua_gettop(*stack), source);
    }
    lua_createtable(*stack, HANDED_OUT as c_int, 3);
    for (slot, table) in [FRONT, BEHIND].into_iter().zip(source.layers()) {
        lua_pushlightuserdata(*stack, std::ptr::from_ref(table).cast_mut().cast());
        lua_rawseti(*stack, -2, slot);
    }
    for (name, method) in
        [(c"__index", native!(read)), (c"__newindex", native!(write)), (c"__len", native!(count))]
    {
        lua_pushcfunction(*stack, method);
        lua_setfield(*stack, -2, name.as_ptr());
    }
    lua_setmetatable(*stack, -2);
    Ok(())
}

unsafe fn push_value(stack: Stack, value: &Value) -> Result<()> {
    match value {
        _ if value.weight() <= LIGHT => stack.push(value)?,
        Value::Table(table) => push_table(stack, Source { front: table, behind: None }, value.weight())?,
        // Nobody can change a string, so all actors get the same one.
        Value::Text(bytes) if lua_rawgetp(*stack, LUA_REGISTRYINDEX, bytes.as_ptr().cast()) == LUA_TNIL => {
            lua_pop(*stack, 1);
            stack.push_bytes(bytes);
            lua_pushvalue(*stack, -1);
            lua_rawsetp(*stack, LUA_REGISTRYINDEX, bytes.as_ptr().cast());
        }
        _ => {}
    }
    Ok(())
}

/// Gives a table each entry that it lacks, and the metatable that it has from then on.
unsafe fn fill(stack: Stack, table: c_int, source: Source) -> Result<()> {
    let top = lua_gettop(*stack);
    let entries = source.layers().flat_map(Table::iter);
    // Rust can make a NaN key, which Lua cannot hold.
    for (key, value) in entries.filter(|(key, _)| !key.as_float().is_some_and(f64::is_nan)) {
        stack.push(&key)?;
        lua_pushvalue(*stack, -1);
        if lua_rawget(*stack, table) == LUA_TNIL {
            lua_pop(*stack, 1);
            push_value(stack, value)?;
            lua_rawset(*stack, table);
        }
        lua_settop(*stack, top);
    }
    match source.behind {
        Some(_) => _ = lua_getfield(*stack, LUA_REGISTRYINDEX, CHECKED.as_ptr()),
        None => lua_pushnil(*stack),
    }
    lua_setmetatable(*stack, table);
    Ok(())
}

#[inline]
unsafe fn pointer_in_metatable(stack: Stack, table: c_int, slot: i64) -> Option<*mut c_void> {
    if !stack.is_table(table) || lua_getmetatable(*stack, table) == 0 {
        return None;
    }
    let pointer = (lua_rawgeti(*stack, -1, slot) == LUA_TLIGHTUSERDATA).then(|| lua_touserdata(*stack, -1));
    lua_pop(*stack, 2);
    pointer
}

/// `None` unless it is a stand-in.
#[inline]
unsafe fn source_of<'a>(stack: Stack, table: c_int) -> Option<Source<'a>> {
    let layer = |slot| pointer_in_metatable(stack, table, slot)?.cast::<Table>().as_ref();
    Some(Source { front: layer(FRONT)?, behind: layer(BEHIND) })
}

impl Stack {
    /// Call this before reading a script's table raw. `table` counts from the bottom, and two slots must be free.
    #[inline]
    pub unsafe fn complete(self, table: c_int) -> Result<()> {
        source_of(self, table).map_or(Ok(()), |source| complete(self, table, source))
    }
}

#[cold]
unsafe fn complete(stack: Stack, table: c_int, source: Source) -> Result<()> {
    stack.make_room(8)?;
    let top = lua_gettop(*stack);
    lua_getmetatable(*stack, table);
    if lua_rawgeti(*stack, -1, HANDED_OUT) == LUA_TTABLE {
        lua_pushnil(*stack);
        while lua_next(*stack, -2) != 0 {
            lua_pushvalue(*stack, -2);
            lua_insert(*stack, -2);
            lua_rawset(*stack, table);
        }
    }
    lua_settop(*stack, top);
    fill(stack, table, source)
}

/// As `lua_rawlen`, but it leaves a stand-in for a plain list as it is.
pub unsafe fn length(stack: Stack, table: c_int) -> Result<i64> {
    let has_holes = |list: &Table| matches!(list.fields().first(), Some((Key::Int(_), _)));
    if let Some(Source { front, behind: None }) = source_of(stack, table).filter(|own| !has_holes(own.front))
    {
        return Ok(front.list().len() as i64);
    }
    stack.complete(table)?;
    Ok(lua_rawlen(*stack, table) as i64)
}

/// Pushes a table's own value at a key. Both count from the bottom of the stack.
pub unsafe fn push_entry(stack: Stack, table: c_int, key: c_int) -> Result<()> {
    let Some(source) = source_of(stack, table) else {
        lua_pushvalue(*stack, key);
        lua_rawget(*stack, table);
        return Ok(());
    };
    lua_getmetatable(*stack, table);
    let metatable = lua_gettop(*stack);
    lua_rawgeti(*stack, metatable, READS);
    let reads = lua_tointeger(*stack, -1) + 1;
    lua_pushinteger(*stack, reads);
    lua_rawseti(*stack, metatable, READS);
    let found = match rank(stack, key) {
        _ if reads as usize > source.entries() / READS_FOR_COMPLETION => None,
        Rank::Natural(int) | Rank::Negative(int) => Some(source.layers().find_map(|layer| layer.at(int))),
        Rank::Text(bytes) => {
            str::from_utf8(bytes).ok().map(|name| source.layers().find_map(|layer| layer.get(name)))
        }
        _ => None,
    };
    match found {
        Some(Some(inner @ Value::Table(_))) => hand_out(stack, metatable, key, inner),
        Some(value) => push_value(stack, value.unwrap_or(&Value::Nil)),
        None => complete(stack, table, source).and_then(|()| push_entry(stack, table, key)),
    }
}

/// Pushes an inner table, and the same one each time.
unsafe fn hand_out(stack: Stack, metatable: c_int, key: c_int, inner: &Value) -> Result<()> {
    if lua_rawgeti(*stack, metatable, HANDED_OUT) == LUA_TNIL {
        lua_newtable(*stack);
        lua_pushvalue(*stack, -1);
        lua_rawseti(*stack, metatable, HANDED_OUT);
    }
    let handed_out = lua_gettop(*stack);
    lua_pushvalue(*stack, key);
    if lua_rawget(*stack, handed_out) == LUA_TNIL {
        push_value(stack, inner)?;
        lua_pushvalue(*stack, key);
        lua_pushvalue(*stack, -2);
        lua_rawset(*stack, handed_out);
    }
    Ok(())
}

/// The three metamethods of a stand-in.
unsafe fn read(stack: Stack) -> Result<c_int> {
    let is_params = source_of(stack, 1).is_some_and(|source| source.behind.is_some());
    push_entry(stack, 1, 2)?;
    if is_params && stack.is_absent(-1) { read_missing(stack) } else { Ok(1) }
}

unsafe fn write(stack: Stack) -> Result<c_int> {
    stack.complete(1)?;
    if stack.is_absent(2) || lua_rawequal(*stack, 2, 2) == 0 {
        bail!("table index is {}", if stack.is_absent(2) { "nil" } else { "NaN" });
    }
    lua_rawset(*stack, 1);
    Ok(0)
}

unsafe fn count(stack: Stack) -> Result<c_int> {
    lua_pushinteger(*stack, length(stack, 1)?);
    Ok(1)
}

/// A parameter that is not there is nil, so that it can have a default, unless its name looks misspelt.
unsafe fn read_missing(stack: Stack) -> Result<c_int> {
    let Some(name) = stack.bytes(2).and_then(|bytes| str::from_utf8(bytes).ok()) else { return Ok(0) };
    let (kernel, pid) = Runtime::of(stack).kernel();
    let (model, actor) = (kernel.model(), kernel.actor_of(pid));
    let (own, group) = (&model.traits_of(actor).params, model.group_of(actor));
    let mut known = own.named().chain(group.shared.named()).take(MOST_COMPARED);
    let Some((meant, _)) = known.find(|(known, _)| mistake::is_slip(name, known)) else { return Ok(0) };
    let Behaviour::Script(script) = &group.behaviour else { return Ok(0) };
    // A name that is computed was not mistyped, and one that is known has been set to nil by the script.
    let is_typed = model.modules.values().chain([script]).any(|script| script.source.contains(name));
    if is_typed && own.get(name).or(group.shared.get(name)).is_none() {
        bail!(
            "there is no parameter `{name}`; did you mean `{meant}`? If it may be left out, read it with rawget(params, \"{name}\")"
        );
    }
    Ok(0)
}
