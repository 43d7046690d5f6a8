//! Safe access to the values on a Lua stack.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::marker::PhantomData;

use anyhow::{Result, ensure};
use mlua_sys::*;

use super::heap::{self, Heap};
use super::internals::step_collector;
use super::internals::*;
use super::rank::Rank;
use super::thread::Thread;

/// The slots of a thread's innermost call, which is that of a Rust function or else the thread's base.
///
/// Indexes are Lua's: 1 is the lowest slot and -1 the top one, and an index above the top reads as nil. A method
/// panics if a negative index is below the lowest slot, or if it needs a table and finds none. None raises a
/// Lua error or calls a metamethod.
///
/// The collector is paused for `'a`, so a string that was read stays valid even after it is popped.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    lua: *mut lua_State,
    paused: PhantomData<&'a Heap>,
}

/// The scope, the size of the stack, and the checks that make the other methods safe.
impl<'a> Stack<'a> {
    /// Lends the thread's stack to `act` with the collector paused, and then lets the collector catch up.
    ///
    /// # Safety
    /// `lua` must be a thread of a `Vm`, and both must outlive this call. The thread must be running a C function,
    /// or have no call under way. The caller must not rely on any object that Lua cannot reach afterwards.
    #[inline(always)]
    pub unsafe fn scope<T>(lua: *mut lua_State, act: impl FnOnce(Stack) -> T) -> T {
        // SAFETY: the `Vm` outlives this call.
        let heap = unsafe { Heap::of(lua) };
        let pause = heap.pause_collector();
        let result = act(Stack { lua, paused: PhantomData });
        drop(pause);
        if heap.take_due_step() {
            std::hint::cold_path();
            // SAFETY: no `Stack` is left, and Lua itself collects during calls of its interface from here.
            unsafe { step_collector(lua) };
        }
        result
    }

    #[inline(always)]
    pub(super) fn lua(self) -> *mut lua_State {
        self.lua
    }

    #[inline]
    pub fn heap(self) -> &'a Heap {
        // SAFETY: the `Vm` outlives the scope.
        unsafe { Heap::of(self.lua) }
    }

    #[inline]
    pub fn thread(self) -> Thread<'a> {
        // SAFETY: the thread outlives the scope.
        unsafe { Thread::new(self.lua) }
    }

    /// The slot below index 1, the first free slot, and the end of the usable slots. Asking Lua for these would
    /// cost a call for each check.
    #[inline(always)]
    fn bounds(self) -> [*const TaggedValue; 3] {
        let thread = self.lua.cast::<ThreadHead>();
        // SAFETY: the thread is alive, and a thread always has an innermost frame.
        unsafe { [(*(*thread).frame).function, (*thread).top, (*(*thread).frame).limit] }
    }

    /// The number of values, which is also the index of the top one.
    #[inline(always)]
    pub fn top(self) -> c_int {
        let [base, top, _] = self.bounds();
        ((top.addr() - base.addr()) / size_of::<TaggedValue>()) as c_int - 1
    }

    /// The slot at an index, or `None` if that is above the top.
    #[inline(always)]
    fn slot(self, index: c_int) -> Option<*const TaggedValue> {
        let [base, top, _] = self.bounds();
        let distance = index.unsigned_abs() as usize;
        let is_inside =
            (distance as u64 * size_of::<TaggedValue>() as u64) < (top.addr() - base.addr()) as u64;
        if index > 0 {
            is_inside.then(|| base.wrapping_add(distance))
        } else {
            assert!(index < 0 && is_inside, "an index is below the Lua stack");
            Some(top.wrapping_sub(distance))
        }
    }

    #[inline(always)]
    fn tag(self, index: c_int) -> Option<u8> {
        // SAFETY: every slot between the base and the top holds a value.
        self.slot(index).map(|slot| unsafe { (*slot).tag })
    }

    /// One of the `LUA_T...` constants.
    #[inline(always)]
    pub(super) fn type_at(self, index: c_int) -> c_int {
        self.tag(index).map_or(LUA_TNONE, |tag| (tag & TYPE_BITS).into())
    }

    #[inline(always)]
    pub(super) fn assert_filled(self, index: c_int) {
        assert!(self.slot(index).is_some(), "an index is above the Lua stack");
    }

    #[inline(always)]
    pub(super) fn assert_table(self, index: c_int) {
        assert!(self.is_table(index), "a table was expected on the Lua stack");
    }

    /// Makes sure that so many values can be pushed. Lua gives each call 20 free slots, and code that needs more
    /// calls [`Self::make_room`] first, so that a full stack is a script's error and not a panic.
    #[inline(always)]
    pub(super) fn reserve(self, slots: usize) {
        let [_, top, limit] = self.bounds();
        if top.wrapping_add(slots) > limit {
            self.grow(slots as c_int);
        }
    }

    #[cold]
    #[inline(never)]
    fn grow(self, slots: c_int) {
        self.make_room(slots).expect("the Lua stack has room");
    }

    /// Makes room for so many more values.
    #[inline]
    pub fn make_room(self, slots: c_int) -> Result<()> {
        // SAFETY: the count is not negative, and `lua_checkstack` raises no error.
        ensure!(unsafe { lua_checkstack(self.lua, slots.max(0)) } != 0, "stack overflow");
        Ok(())
    }

    /// The same slot counted from the bottom, so that pushes do not change its meaning.
    #[inline(always)]
    pub fn absolute(self, index: c_int) -> c_int {
        if index > 0 {
            return index;
        }
        self.assert_filled(index);
        self.top() + 1 + index
    }

    /// Pops values or pushes nils, until there are so many.
    #[inline]
    pub fn set_top(self, top: c_int) {
        assert!(top >= 0);
        let [base, _, limit] = self.bounds();
        if base.wrapping_add(top as usize) >= limit {
            self.grow(top - self.top());
        }
        // SAFETY: there is room. Only Lua functions have to-be-closed slots, so no handler runs.
        unsafe { lua_settop(self.lua, top) };
    }

    #[inline]
    pub fn pop(self, count: c_int) {
        self.assert_filled(-count);
        assert!(count > 0);
        // SAFETY: there are so many values. Only Lua functions have to-be-closed slots, so no handler runs.
        unsafe { lua_pop(self.lua, count) };
    }

    /// Overwrites one slot with the value of another.
    #[inline]
    pub fn copy(self, from: c_int, to: c_int) {
        self.assert_filled(from);
        self.assert_filled(to);
        // SAFETY: both indexes are valid.
        unsafe { lua_copy(self.lua, from, to) };
    }

    /// Moves the top value down to an index, and shifts the values from there upwards.
    pub fn insert(self, index: c_int) {
        self.assert_filled(index);
        // SAFETY: the index is valid.
        unsafe { lua_insert(self.lua, index) };
    }
}

/// Reading values.
impl<'a> Stack<'a> {
    /// Whether it is nil, or above the top.
    #[inline]
    pub fn is_absent(self, index: c_int) -> bool {
        self.type_at(index) <= LUA_TNIL
    }

    #[inline]
    pub fn is_table(self, index: c_int) -> bool {
        self.type_at(index) == LUA_TTABLE
    }

    #[inline]
    pub fn is_function(self, index: c_int) -> bool {
        self.type_at(index) == LUA_TFUNCTION
    }

    /// Whether it is a number of Lua's integer subtype.
    #[inline]
    pub(super) fn is_integer(self, index: c_int) -> bool {
        self.tag(index) == Some(INTEGER_TAG)
    }

    /// Whether it would pass an `if`.
    #[inline]
    pub fn is_true(self, index: c_int) -> bool {
        // SAFETY: an index that is not absent is valid.
        !self.is_absent(index) && unsafe { lua_toboolean(self.lua, index) != 0 }
    }

    /// What Lua's `type` would say, or "no value".
    pub fn type_name(self, index: c_int) -> &'static str {
        // SAFETY: for each of its type constants Lua has a static C string.
        let name = unsafe { CStr::from_ptr(lua_typename(self.lua, self.type_at(index))) };
        name.to_str().unwrap_or_default()
    }

    /// Any number, but no string.
    #[inline(always)]
    pub fn as_float(self, index: c_int) -> Option<f64> {
        if self.type_at(index) == LUA_TNUMBER { self.as_tagged(index).float() } else { None }
    }

    /// An integer, or a float or a string that Lua converts to one exactly.
    #[inline]
    pub fn as_integer(self, index: c_int) -> Option<i64> {
        self.slot(index)?;
        let mut is_exact = 0;
        // SAFETY: the index is valid.
        let integer = unsafe { lua_tointegerx(self.lua, index, &mut is_exact) };
        (is_exact != 0).then_some(integer)
    }

    /// A string, but no number.
    #[inline]
    pub fn as_bytes(self, index: c_int) -> Option<&'a [u8]> {
        if self.type_at(index) != LUA_TSTRING {
            return None;
        }
        let mut length = 0;
        // SAFETY: the slot holds a string. Strings never change, and none is freed while the collector is paused.
        unsafe {
            let start = lua_tolstring(self.lua, index, &mut length);
            Some(std::slice::from_raw_parts(start.cast(), length))
        }
    }

    /// A string that is UTF-8.
    #[inline]
    pub fn as_str(self, index: c_int) -> Option<&'a str> {
        str::from_utf8(self.as_bytes(index)?).ok()
    }

    /// The address of a C function's code.
    pub fn as_code(self, index: c_int) -> Option<usize> {
        self.slot(index)?;
        // SAFETY: the index is valid.
        unsafe { lua_tocfunction(self.lua, index) }.map(|code| code as usize)
    }

    /// A copy of a slot's bits, which does not keep an object alive.
    #[inline(always)]
    pub(super) fn as_tagged(self, index: c_int) -> TaggedValue {
        let slot = self.slot(index).expect("the index is on the Lua stack");
        // SAFETY: every slot between the base and the top holds a value.
        unsafe { *slot }
    }

    /// Whether the value could use an argument, if it were called.
    pub fn takes_arguments(self, index: c_int) -> bool {
        if !self.is_function(index) {
            return true;
        }
        self.push_copy(index);
        // SAFETY: zero is valid for every field of `lua_Debug`, and ">u" pops the function just pushed.
        let function = unsafe {
            let mut function = std::mem::zeroed::<lua_Debug>();
            lua_getinfo(self.lua, c">u".as_ptr(), &mut function);
            function
        };
        function.nparams > 0 || function.isvararg != 0
    }

    /// A value's place in the order of keys.
    #[inline]
    pub fn rank(self, index: c_int) -> Rank<'a> {
        match self.type_at(index) {
            LUA_TNUMBER => match self.as_integer(index) {
                Some(int @ 0..) => Rank::Natural(int),
                Some(int) => Rank::Negative(int),
                None => Rank::Float(self.as_float(index).unwrap_or_default()),
            },
            LUA_TSTRING => Rank::Text(self.as_bytes(index).unwrap_or_default()),
            LUA_TBOOLEAN => Rank::Bool(self.is_true(index)),
            _ => Rank::Object(self.serial(index)),
        }
    }

    /// The serial number of a table, a function or a coroutine, and 0 for any other value.
    pub(super) fn serial(self, index: c_int) -> u64 {
        let block = match self.type_at(index) {
            // SAFETY: an index that holds an object is valid.
            LUA_TTABLE | LUA_TFUNCTION => unsafe { lua_topointer(self.lua, index) },
            // SAFETY: the slot holds a thread, whose block begins with its extra space.
            LUA_TTHREAD => unsafe { lua_getextraspace(lua_tothread(self.lua, index)) },
            _ => return 0,
        };
        // A C function without upvalues has no block, and Lua gives the address of its code.
        if self.is_function(index) && self.as_code(index) == Some(block.addr()) {
            self.push_copy(index);
            // SAFETY: the key is on top, and the registry is a table.
            unsafe { lua_rawget(self.lua, LUA_REGISTRYINDEX) };
            let serial = self.as_integer(-1).unwrap_or(0);
            self.pop(1);
            return serial as u64;
        }
        // SAFETY: the object is on the stack, and every other object is a block of the allocator.
        unsafe { heap::shown_serial(block) }
    }

    /// Pops a C function that has no block to hold a serial number, and keeps one for it in the registry.
    pub(super) fn number_bare_function(self) {
        assert!(self.is_function(-1));
        let serial = self.heap().next_serial.get();
        self.heap().next_serial.set(serial + 1);
        self.push_integer(serial as i64);
        // SAFETY: a function and a value are on top, and the registry is a table.
        unsafe { lua_rawset(self.lua, LUA_REGISTRYINDEX) };
    }
}

/// Pushing values. While the collector is paused the allocator refuses nothing, so Lua raises no error.
impl Stack<'_> {
    #[inline]
    pub fn push_nil(self) {
        self.reserve(1);
        // SAFETY: a slot is free.
        unsafe { lua_pushnil(self.lua) };
    }

    #[inline]
    pub fn push_bool(self, truth: bool) {
        self.reserve(1);
        // SAFETY: a slot is free.
        unsafe { lua_pushboolean(self.lua, truth.into()) };
    }

    #[inline]
    pub fn push_integer(self, integer: i64) {
        self.reserve(1);
        // SAFETY: a slot is free.
        unsafe { lua_pushinteger(self.lua, integer) };
    }

    #[inline]
    pub fn push_float(self, float: f64) {
        self.reserve(1);
        // SAFETY: a slot is free.
        unsafe { lua_pushnumber(self.lua, float) };
    }

    #[inline]
    pub fn push_bytes(self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.reserve(1);
        // SAFETY: a slot is free, and Lua copies the slice.
        unsafe { lua_pushlstring(self.lua, bytes.as_ptr().cast(), bytes.len()) };
    }

    /// Pushes a constant string. Lua caches these by address, which spares it the hashing.
    #[inline]
    pub fn push_name(self, name: &CStr) {
        self.reserve(1);
        // SAFETY: a slot is free, and Lua copies the C string.
        unsafe { lua_pushstring(self.lua, name.as_ptr()) };
    }

    #[inline]
    pub fn push_copy(self, index: c_int) {
        if self.slot(index).is_none() {
            return self.push_nil();
        }
        self.reserve(1);
        // SAFETY: the index is valid, and a slot is free.
        unsafe { lua_pushvalue(self.lua, index) };
    }

    /// Pushes an empty table with room for a list of one length, and for so many other fields.
    #[inline]
    pub fn push_new_table(self, listed: usize, fields: usize) {
        // Lua raises an error at 2^30 slots, and grows a table that is too small.
        let [listed, fields] = [listed, fields].map(|size| size.min(1 << 28) as c_int);
        self.reserve(1);
        // SAFETY: a slot is free, and the sizes are within Lua's limit.
        unsafe { lua_createtable(self.lua, listed, fields) };
    }

    /// Pushes Lua's own table of globals, which holds the libraries. Users' code sees only copies of it.
    pub fn push_shared_globals(self) {
        self.reserve(1);
        // SAFETY: a slot is free.
        unsafe { lua_pushglobaltable(self.lua) };
    }

    /// Pushes what [`Self::remember`] was given for this address, and says whether there was anything.
    pub(super) fn push_remembered(self, key: *const c_void) -> bool {
        self.reserve(1);
        // SAFETY: a slot is free, the registry is a table, and Lua does not follow the key.
        unsafe { lua_rawgetp(self.lua, LUA_REGISTRYINDEX, key) != LUA_TNIL }
    }

    /// Pops a value, and keeps it under an address for as long as the state lives.
    pub(super) fn remember(self, key: *const c_void) {
        self.assert_filled(-1);
        // SAFETY: the value is on top, the registry is a table, and Lua does not follow the key.
        unsafe { lua_rawsetp(self.lua, LUA_REGISTRYINDEX, key) };
    }
}

/// Tables, read and written without their metamethods.
impl<'a> Stack<'a> {
    /// Valid for `'a`, since tables never move.
    #[inline]
    pub(super) fn table_address(self, table: c_int) -> TableAddress {
        self.assert_table(table);
        // SAFETY: an index that holds a table is valid.
        unsafe { lua_topointer(self.lua, table) }
    }

    /// Replaces the key on top with its value in the table, and says whether that is other than nil.
    #[inline]
    pub fn raw_get(self, table: c_int) -> bool {
        self.assert_table(table);
        // SAFETY: the index holds a table, so the stack also has a top value.
        unsafe { lua_rawget(self.lua, table) != LUA_TNIL }
    }

    /// Pushes a table's value at an integer key, and says whether it is other than nil.
    #[inline]
    pub fn raw_get_at(self, table: c_int, key: i64) -> bool {
        self.assert_table(table);
        self.reserve(1);
        // SAFETY: the index holds a table, and a slot is free.
        unsafe { lua_rawgeti(self.lua, table, key) != LUA_TNIL }
    }

    /// Pushes a table's field, and says whether it is other than nil.
    #[inline]
    pub fn raw_get_field(self, table: c_int, name: &CStr) -> bool {
        let table = self.absolute(table);
        self.push_name(name);
        self.raw_get(table)
    }

    /// Pops a value and then its key, and stores them in the table. The key must be neither nil nor NaN.
    #[inline]
    pub fn raw_set(self, table: c_int) {
        self.assert_table(table);
        let is_nan = !self.is_integer(-2) && self.as_float(-2).is_some_and(f64::is_nan);
        assert!(!self.is_absent(-2) && !is_nan, "a Lua table cannot have this key");
        // SAFETY: the index holds a table, and the top two slots a value and a key that Lua accepts.
        unsafe { lua_rawset(self.lua, table) };
    }

    /// Pops a value, and stores it in the table at an integer key.
    #[inline]
    pub fn raw_set_at(self, table: c_int, key: i64) {
        self.assert_table(table);
        // SAFETY: the index holds a table, so the stack also has a top value.
        unsafe { lua_rawseti(self.lua, table, key) };
    }

    /// Pops a value, and stores it in a field of the table.
    pub fn raw_set_field(self, table: c_int, name: &str) {
        let table = self.absolute(table);
        self.push_bytes(name);
        self.insert(-2);
        self.raw_set(table);
    }

    pub fn raw_length(self, table: c_int) -> i64 {
        self.assert_table(table);
        // SAFETY: an index that holds a table is valid.
        unsafe { lua_rawlen(self.lua, table) as i64 }
    }

    /// If the value is a table that has a metatable, pushes that and returns true.
    #[inline]
    pub(super) fn push_metatable(self, table: c_int) -> bool {
        self.reserve(1);
        // SAFETY: an index that holds a table is valid, and a slot is free.
        self.is_table(table) && unsafe { lua_getmetatable(self.lua, table) != 0 }
    }

    /// Pops a table or nil, and makes it the table's metatable.
    pub fn set_metatable(self, table: c_int) {
        self.assert_table(table);
        assert!(self.is_table(-1) || self.is_absent(-1));
        // SAFETY: the index holds a table, and the top slot a table or nil.
        unsafe { lua_setmetatable(self.lua, table) };
    }

    /// Whether the table's field `when` was ever assigned, even with nil.
    pub fn had_guard(self, table: c_int) -> bool {
        // SAFETY: the address is that of a table on the stack.
        unsafe { tryst_had_guard(self.table_address(table)) != 0 }
    }

    /// Goes through a table in the order of its layout, which differs from run to run and must not show.
    #[inline]
    pub fn entries(self, table: c_int) -> Entries<'a> {
        Entries { stack: self, table: self.table_address(table), position: 0 }
    }

    /// The keys of a table that are UTF-8 strings, sorted.
    pub fn names(self, table: c_int) -> Vec<&'a str> {
        let mut names = Vec::new();
        let mut entries = self.entries(table);
        while entries.push_next() {
            names.extend(self.as_str(-2));
            self.pop(2);
        }
        names.sort_unstable();
        names
    }
}

/// A position in a table.
pub struct Entries<'a> {
    stack: Stack<'a>,
    table: TableAddress,
    position: c_uint,
}

impl Entries<'_> {
    /// Pushes the next key and then its value, or returns false at the end.
    #[inline]
    pub fn push_next(&mut self) -> bool {
        self.stack.reserve(2);
        // SAFETY: two slots are free, and the table is not freed while the collector is paused.
        unsafe { tryst_push_entry(self.stack.lua, self.table, &mut self.position) != 0 }
    }
}
