//! Lua's allocator. It numbers each actor's tables, functions and coroutines in the order made,
//! and that serial number stands in for the address wherever a script could see one. It also keeps
//! the cap on memory, and knows whose each object is.

use std::alloc::{Layout, alloc, dealloc, realloc};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use mlua_sys::*;
use rustc_hash::FxHashMap;
use tryst_node::kernel::Pid;

use super::index::Indexes;
use super::internals::tryst_weigh_objects;

/// Where each actor's numbering begins. Below it are the objects that all share.
pub const FIRST_OWN_SERIAL: u64 = 0x1000;
/// The bits of a serial number above these name the process that made the object. No script sees them.
const SHOWN_BITS: u32 = 40;
/// A larger string or table fails with "not enough memory" on every machine alike.
const LARGEST_BLOCK: usize = 2 << 30;
/// Only Lua's library asks for so much at once, and it can take a refusal. tryst's own calls cannot.
const REFUSABLE_BLOCK: usize = 256 << 20;

pub struct Heap {
    /// That of the next object.
    pub serial: Cell<u64>,
    /// Garbage counts, until it is collected.
    bytes: Cell<usize>,
    cap: usize,
    pub is_over_cap: Cell<bool>,
    pub indexes: Indexes,
}

pub fn first_serial_of(pid: Pid) -> u64 {
    (u64::from(pid) + 1) << SHOWN_BITS | FIRST_OWN_SERIAL
}

/// The bytes that each process's objects take, garbage included.
pub unsafe fn weigh_processes(lua: *mut lua_State) -> Vec<(Pid, usize)> {
    type Sums = FxHashMap<u64, usize>;
    unsafe extern "C" fn add(sums: *mut c_void, block: *const c_void, bytes: usize) {
        *(*sums.cast::<Sums>()).entry(header_of(block) >> SHOWN_BITS).or_default() += bytes;
    }
    let mut sums = Sums::default();
    tryst_weigh_objects(lua, add, (&raw mut sums).cast());
    sums.into_iter().filter_map(|(owner, bytes)| Some((owner.checked_sub(1)? as Pid, bytes))).collect()
}

impl Heap {
    pub fn new(cap: usize) -> Self {
        Self {
            serial: Cell::new(1),
            bytes: Cell::new(0),
            cap,
            is_over_cap: Cell::new(false),
            indexes: Indexes::default(),
        }
    }

    pub unsafe fn of<'a>(lua: *mut lua_State) -> &'a Self {
        let mut heap = null_mut();
        lua_getallocf(lua, &mut heap);
        &*heap.cast()
    }

    /// Says whether so many bytes pass the cap, and if so breaks into the running script.
    #[inline]
    pub unsafe fn check(&self, bytes: usize) -> bool {
        if bytes > self.cap {
            self.is_over_cap.set(true);
            super::preemption::hook_running();
        }
        bytes > self.cap
    }
}

/// With room for a serial number.
unsafe fn layout(size: usize) -> Layout {
    Layout::from_size_align_unchecked(size + size_of::<u64>(), align_of::<u64>())
}

/// `heap` points to a [`Heap`].
pub unsafe extern "C" fn allocate(
    heap: *mut c_void,
    block: *mut c_void,
    old: usize,
    size: usize,
) -> *mut c_void {
    let header = if block.is_null() { null_mut() } else { block.cast::<u64>().sub(1) };
    let heap = &*heap.cast::<Heap>();
    let others = heap.bytes.get() - if block.is_null() { 0 } else { old };
    if size == 0 && !block.is_null() {
        dealloc(header.cast(), layout(old));
        heap.bytes.set(others);
    }
    if size == 0 || size > LARGEST_BLOCK {
        return null_mut();
    }
    if heap.check(others + size) && size > REFUSABLE_BLOCK {
        return null_mut();
    }
    heap.bytes.set(others + size);
    let header = if block.is_null() {
        alloc(layout(size))
    } else {
        realloc(header.cast(), layout(old), layout(size).size())
    };
    let header = header.cast::<u64>();
    if header.is_null() {
        // A script could catch an error, and the machine's memory would then steer the model.
        eprintln!("tryst: out of memory");
        libc::_exit(1);
    }
    if block.is_null() {
        // For a new object Lua passes its type in place of the old size.
        let is_numbered = matches!(old as c_int, LUA_TTABLE | LUA_TFUNCTION | LUA_TTHREAD);
        *header = heap.serial.replace(heap.serial.get() + u64::from(is_numbered));
    }
    header.add(1).cast()
}

unsafe fn header_of(block: *const c_void) -> u64 {
    *block.cast::<u64>().sub(1)
}

unsafe fn serial_before(block: *const c_void) -> u64 {
    header_of(block) % (1 << SHOWN_BITS)
}

pub unsafe fn is_shared(table: *const c_void) -> bool {
    header_of(table) < FIRST_OWN_SERIAL
}

/// 0 for a value that has none.
pub unsafe fn serial_of(lua: *mut lua_State, index: c_int) -> u64 {
    match lua_type(lua, index) {
        LUA_TFUNCTION if is_bare_function(lua, index) => {
            lua_pushvalue(lua, index);
            lua_rawget(lua, LUA_REGISTRYINDEX);
            let serial = lua_tointeger(lua, -1);
            lua_pop(lua, 1);
            serial as u64
        }
        LUA_TTABLE | LUA_TFUNCTION => serial_before(lua_topointer(lua, index)),
        LUA_TTHREAD => serial_before(lua_getextraspace(lua_tothread(lua, index))),
        _ => 0,
    }
}

/// Pops a function that is not allocated, and keeps a serial number for it in the registry.
pub unsafe fn number_bare_function(lua: *mut lua_State) {
    let serial = &Heap::of(lua).serial;
    lua_pushinteger(lua, serial.replace(serial.get() + 1) as i64);
    lua_rawset(lua, LUA_REGISTRYINDEX);
}

/// A C function without upvalues is not allocated, so its pointer is the address of its code.
unsafe fn is_bare_function(lua: *mut lua_State, index: c_int) -> bool {
    lua_tocfunction(lua, index).is_some_and(|code| code as *const c_void == lua_topointer(lua, index))
}
