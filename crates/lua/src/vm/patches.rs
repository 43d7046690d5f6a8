//! The Rust functions that `patches.h` puts in place of Lua's own. They know the layouts of Lua 5.4.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::null;

use mlua_sys::{LUA_TNIL, lua_State};

use super::heap::{self, Heap};
use super::internals::{TYPE_BITS, TaggedValue, step_collector};
use super::stack::Stack;

/// The start of Lua's `LexState`.
#[repr(C)]
struct Lexer {
    character: c_int,
    line: c_int,
    last_line: c_int,
}

unsafe extern "C-unwind" {
    fn luaH_getint(table: *mut c_void, key: i64) -> *const TaggedValue;
    fn luaT_gettm(metatable: *mut c_void, event: c_int, name: *mut c_void) -> *const TaggedValue;
    fn luaX_setinput(
        lua: *mut lua_State,
        lexer: *mut Lexer,
        input: *mut c_void,
        name: *mut c_void,
        first: c_int,
    );
}

thread_local! {
    /// The number of the next chunk's first line, so that code inside a model file has that file's lines.
    pub static FIRST_LINE: Cell<u32> = const { Cell::new(1) };
}

/// Starts the lexer at [`FIRST_LINE`].
///
/// # Safety
/// The arguments must be those that Lua's parser would give `luaX_setinput`.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn tryst_set_input(
    lua: *mut lua_State,
    lexer: *mut Lexer,
    input: *mut c_void,
    name: *mut c_void,
    first: c_int,
) {
    // SAFETY: the arguments are passed on unchanged, and this frame owns nothing if Lua raises an error.
    unsafe { luaX_setinput(lua, lexer, input, name, first) };
    // SAFETY: `Lexer` is the start of the parser's lexer, which was initialised just above.
    let lexer = unsafe { &mut *lexer };
    lexer.line = FIRST_LINE.get() as c_int;
    lexer.last_line = lexer.line;
}

/// `#t`. For a table with holes, Lua's answer depends on the table's layout, and so on addresses. This
/// one depends on the contents alone.
///
/// # Safety
/// `table` must be a live table.
#[unsafe(no_mangle)]
unsafe extern "C" fn tryst_border(table: *mut c_void) -> u64 {
    // SAFETY: the table is live, and for a missing key Lua points to a nil.
    let has = |key| c_int::from(unsafe { (*luaH_getint(table, key)).tag } & TYPE_BITS) != LUA_TNIL;
    let mut present = 0;
    let mut absent = 1;
    while has(absent) {
        if absent == i64::MAX {
            return absent as u64;
        }
        present = absent;
        absent = absent.saturating_mul(2);
    }
    while absent - present > 1 {
        let middle = present + (absent - present) / 2;
        if has(middle) {
            present = middle;
        } else {
            absent = middle;
        }
    }
    present as u64
}

/// Gives `tostring` and `%p` an object's serial number in place of its address.
///
/// # Safety
/// `lua` must be a thread that is running a C function.
#[unsafe(no_mangle)]
unsafe extern "C" fn tryst_identity(lua: *mut lua_State, index: c_int) -> *const c_void {
    // SAFETY: the innermost call is the C function of Lua's library that asks.
    let serial = unsafe { Stack::scope(lua, |stack| stack.serial(index)) };
    serial as *const c_void
}

/// Looks up `__gc` and `__mode`, but not in a metatable that a script has made. Both would show a script
/// when the collector runs, and that depends on which other actors share its node.
///
/// # Safety
/// The arguments must be those that Lua's collector would give `luaT_gettm`.
#[unsafe(no_mangle)]
unsafe extern "C" fn tryst_collector_method(
    metatable: *mut c_void,
    event: c_int,
    name: *mut c_void,
) -> *const TaggedValue {
    // SAFETY: a metatable is a table, whose address is the start of its block. The rest is passed on unchanged.
    unsafe { if heap::is_shared(metatable) { luaT_gettm(metatable, event, name) } else { null() } }
}

/// Takes a step of the collector, or puts it off if the collector is paused.
///
/// # Safety
/// Lua must be at a point at which it would call `luaC_step` on this thread.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn tryst_collector_step(lua: *mut lua_State) {
    // SAFETY: the thread is in use, so its state is open.
    let heap = unsafe { Heap::of(lua) };
    if !heap.put_off_step() {
        // SAFETY: Lua has asked for the step here, and no `Stack` holds anything that it could free.
        unsafe { step_collector(lua) };
    }
}

/// Defines the maths functions from the `libm` crate, which gives the same digits on every machine.
macro_rules! portable_maths {
    ($($symbol:ident = $function:ident($($argument:ident),*);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $symbol($($argument: f64),*) -> f64 {
            libm::$function($($argument),*)
        }
    )*};
}

portable_maths! {
    tryst_sin = sin(x);
    tryst_cos = cos(x);
    tryst_tan = tan(x);
    tryst_asin = asin(x);
    tryst_acos = acos(x);
    tryst_atan2 = atan2(y, x);
    tryst_sinh = sinh(x);
    tryst_cosh = cosh(x);
    tryst_tanh = tanh(x);
    tryst_exp = exp(x);
    tryst_log = log(x);
    tryst_log2 = log2(x);
    tryst_log10 = log10(x);
    tryst_pow = pow(x, y);
}
