//! Lua's allocator, and the switch that pauses Lua's collector.
//!
//! The allocator keeps the cap on memory, and puts a *serial number* before each block. Each actor's tables,
//! functions and coroutines are numbered in the order made, and wherever a script could see an address it sees
//! that number. The number's high bits say which actor made the object.

use std::alloc::{Layout, alloc, dealloc, realloc};
use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use mlua_sys::{LUA_TFUNCTION, LUA_TTABLE, LUA_TTHREAD, lua_State};
use rustc_hash::FxHashMap;
use tryst_common::time_unit::TimeUnit;
use tryst_common::value::Table;

use super::index::Index;
use super::internals::{TableAddress, ThreadHead, tryst_weigh_objects};
use super::running::request_hook;

/// Where each actor's numbering begins. Lower numbers belong to the objects that all actors share.
pub const FIRST_OWN_SERIAL: u64 = 0x1000;
/// Scripts see only this many bits of a serial number. The bits above name the object's owner.
pub(super) const SHOWN_BITS: u32 = 40;
/// A larger string or table fails with "not enough memory", on every machine alike.
const LARGEST_BLOCK: usize = 2 << 30;
/// Over the cap, a larger block is refused. A smaller one is given, and the script stops at its next instruction.
const LARGEST_BLOCK_OVER_CAP: usize = 256 << 20;

/// What Rust keeps for one Lua state. Every thread of the state leads to it.
#[derive(Default)]
pub struct Heap {
    /// The serial number that the next object gets.
    pub next_serial: Cell<u64>,
    /// What an argument such as "3 ms" converts to. It is kept here since every call can reach the heap.
    pub time_unit: Cell<TimeUnit>,
    /// The size of all blocks, including garbage that is not yet collected.
    bytes: Cell<usize>,
    cap: usize,
    is_over_cap: Cell<bool>,
    is_collector_paused: Cell<bool>,
    /// Lua asked for a step of the collector during the pause.
    is_step_due: Cell<bool>,
    /// The instructions run so far by a call that has a limit on them.
    pub(super) instructions: Cell<c_int>,
    pub(super) indexes: RefCell<FxHashMap<TableAddress, Index>>,
    /// The tables to which lazy tables point. None is ever removed.
    pub(super) lazy_sources: RefCell<FxHashMap<*const Table, Arc<Table>>>,
}

/// The collector stays paused until this is dropped.
pub(super) struct Pause<'a> {
    heap: &'a Heap,
    was_paused: bool,
}

impl Drop for Pause<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.heap.is_collector_paused.set(self.was_paused);
    }
}

impl Heap {
    pub(super) fn new(cap: usize) -> Self {
        Self { next_serial: Cell::new(1), cap, ..Self::default() }
    }

    /// # Safety
    /// `lua` must be a thread of a `Vm` that outlives `'a`.
    #[inline(always)]
    pub(super) unsafe fn of<'a>(lua: *mut lua_State) -> &'a Self {
        // SAFETY: a `Vm` gives Lua its heap as the allocator's data, and drops the heap last.
        unsafe { &*(*(*lua.cast::<ThreadHead>()).global).allocator_data.cast() }
    }

    /// Whether the cap has ever been passed.
    #[inline]
    pub fn is_over_cap(&self) -> bool {
        self.is_over_cap.get()
    }

    /// Says whether so many bytes pass the cap, and if so stops the running script.
    #[inline]
    pub fn check_cap(&self, bytes: usize) -> bool {
        if bytes > self.cap {
            self.is_over_cap.set(true);
            request_hook();
        }
        bytes > self.cap
    }

    #[inline(always)]
    pub(super) fn pause_collector(&self) -> Pause<'_> {
        Pause { heap: self, was_paused: self.is_collector_paused.replace(true) }
    }

    /// If the collector is paused, notes that a step is due and returns true.
    pub(super) fn put_off_step(&self) -> bool {
        self.is_step_due.set(self.is_collector_paused.get());
        self.is_step_due.get()
    }

    /// Whether the caller should now take a step that was put off.
    #[inline(always)]
    pub(super) fn take_due_step(&self) -> bool {
        self.is_step_due.get() && !self.put_off_step()
    }

    /// Lua code could leave a thread in a state that a `Stack` does not expect, so none may run while one exists.
    #[inline(always)]
    pub(super) fn assert_no_stack(&self) {
        assert!(!self.is_collector_paused.get(), "Lua code cannot run while Rust holds a `Stack`");
    }
}

/// The first serial number of the objects that an owner makes.
pub fn first_serial_of(owner: u32) -> u64 {
    (u64::from(owner) + 1) << SHOWN_BITS | FIRST_OWN_SERIAL
}

/// The bytes that each owner's objects take, garbage included.
///
/// # Safety
/// `lua` must be a thread of a live `Vm`.
pub(super) unsafe fn bytes_by_owner(lua: *mut lua_State) -> Vec<(u32, usize)> {
    type Sums = FxHashMap<u64, usize>;

    /// # Safety
    /// `sums` must point to a `Sums` that nothing else uses, and `block` must be a live block.
    unsafe extern "C" fn add(sums: *mut c_void, block: *const c_void, bytes: usize) {
        // SAFETY: the caller vouches for both pointers.
        let (sums, header) = unsafe { (&mut *sums.cast::<Sums>(), header_of(block)) };
        *sums.entry(header >> SHOWN_BITS).or_default() += bytes;
    }

    let mut sums = Sums::default();
    // SAFETY: the state is live, and `add` gets `sums` and the blocks on the collector's list.
    unsafe { tryst_weigh_objects(lua, add, (&raw mut sums).cast()) };
    sums.into_iter().filter_map(|(owner, bytes)| Some((owner.checked_sub(1)? as u32, bytes))).collect()
}

/// The layout of a block and its header.
///
/// # Safety
/// `size` must be well below `isize::MAX`.
unsafe fn layout(size: usize) -> Layout {
    // SAFETY: the alignment is a type's own, and the size leaves room for rounding.
    unsafe { Layout::from_size_align_unchecked(size + size_of::<u64>(), align_of::<u64>()) }
}

/// Lua's `lua_Alloc`: frees, resizes or makes a block.
///
/// # Safety
/// `heap` must point to a live [`Heap`]. `block` must be null, or a live block from this function of size `old`.
pub(super) unsafe extern "C" fn allocate(
    heap: *mut c_void,
    block: *mut c_void,
    old: usize,
    size: usize,
) -> *mut c_void {
    // SAFETY: the caller vouches for the heap.
    let heap = unsafe { &*heap.cast::<Heap>() };
    let old_header = block.cast::<u64>().wrapping_sub(1).cast::<u8>();
    let other_bytes = heap.bytes.get() - if block.is_null() { 0 } else { old };
    if size == 0 {
        if !block.is_null() {
            // SAFETY: the block was allocated below, after its header and with this layout.
            unsafe { dealloc(old_header, layout(old)) };
            heap.bytes.set(other_bytes);
        }
        return null_mut();
    }
    let is_too_large =
        size > LARGEST_BLOCK || heap.check_cap(other_bytes + size) && size > LARGEST_BLOCK_OVER_CAP;
    // After a refusal Lua collects garbage and raises an error, and neither may happen under a `Stack`.
    if is_too_large && !heap.is_collector_paused.get() {
        return null_mut();
    }
    heap.bytes.set(other_bytes + size);
    // SAFETY: the size is at most `LARGEST_BLOCK`, or follows from that of data that is in memory already. An old
    // block was allocated here, after its header and with the layout for `old`.
    let header = unsafe {
        if block.is_null() {
            alloc(layout(size))
        } else {
            realloc(old_header, layout(old), layout(size).size())
        }
    };
    let header = header.cast::<u64>();
    if header.is_null() {
        // A script could catch an error, and the machine's memory would then steer the model.
        eprintln!("tryst: out of memory");
        // SAFETY: `_exit` ends the process without running anything of it.
        unsafe { libc::_exit(1) };
    }
    if block.is_null() {
        // For a new object, Lua passes its type in place of the old size.
        let is_numbered = matches!(old as c_int, LUA_TTABLE | LUA_TFUNCTION | LUA_TTHREAD);
        let serial = heap.next_serial.get();
        heap.next_serial.set(serial + u64::from(is_numbered));
        // SAFETY: the layout begins with room for an aligned `u64`.
        unsafe { header.write(serial) };
    }
    header.wrapping_add(1).cast()
}

/// # Safety
/// `block` must be a live block from [`allocate`].
pub(super) unsafe fn header_of(block: *const c_void) -> u64 {
    // SAFETY: `allocate` wrote a header just before the block.
    unsafe { *block.cast::<u64>().sub(1) }
}

/// An object's serial number as scripts see it.
///
/// # Safety
/// `block` must be a live block from [`allocate`].
pub(super) unsafe fn shown_serial(block: *const c_void) -> u64 {
    // SAFETY: the caller vouches for the block.
    let header = unsafe { header_of(block) };
    header % (1 << SHOWN_BITS)
}

/// Whether an object was made before any script ran.
///
/// # Safety
/// `block` must be a live block from [`allocate`].
pub(super) unsafe fn is_shared(block: *const c_void) -> bool {
    // SAFETY: the caller vouches for the block.
    unsafe { header_of(block) < FIRST_OWN_SERIAL }
}
