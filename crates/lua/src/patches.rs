//! What `patches.h` puts in place of Lua's own functions. These know the layout of Lua 5.4.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::null;

use mlua_sys::*;

use super::heap;
use super::internals::TaggedValue;

/// The start of the lexer's state.
#[repr(C)]
struct Lexer {
    character: c_int,
    line: c_int,
    last_line: c_int,
}

unsafe extern "C-unwind" {
    fn luaD_reallocstack(thread: *mut lua_State, slots: c_int, raises: c_int) -> c_int;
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

/// Lua's 40 slots are too few for a script's first use of a global, and it would double them. These fill 1 KiB.
pub unsafe fn size_new_stack(thread: *mut lua_State) {
    luaD_reallocstack(thread, 58, 0);
}

thread_local! {
    /// The number that the next chunk's first line gets, so that code in a model has the model's lines.
    pub static FIRST_LINE: Cell<u32> = const { Cell::new(1) };
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn tryst_set_input(
    lua: *mut lua_State,
    lexer: *mut Lexer,
    input: *mut c_void,
    name: *mut c_void,
    first: c_int,
) {
    luaX_setinput(lua, lexer, input, name, first);
    (*lexer).line = FIRST_LINE.get() as c_int;
    (*lexer).last_line = (*lexer).line;
}

/// `#t`. With holes Lua's answer depends on the table's layout, and so on addresses; this one
/// depends on the contents alone.
#[unsafe(no_mangle)]
unsafe extern "C" fn tryst_border(table: *mut c_void) -> u64 {
    let has = |key| c_int::from((*luaH_getint(table, key)).tag & 0x0f) != LUA_TNIL;
    let (mut present, mut absent) = (0, 1);
    while has(absent) {
        if absent == i64::MAX {
            return absent as u64;
        }
        (present, absent) = (absent, absent.saturating_mul(2));
    }
    while absent - present > 1 {
        let middle = present + (absent - present) / 2;
        *if has(middle) { &mut present } else { &mut absent } = middle;
    }
    present as u64
}

/// What `tostring` and `%p` show for an address.
#[unsafe(no_mangle)]
unsafe extern "C" fn tryst_identity(lua: *mut lua_State, index: c_int) -> *const c_void {
    heap::serial_of(lua, index) as *const c_void
}

/// Scripts' `__gc` and `__mode` are ignored: they would show the collector, which actors share.
#[unsafe(no_mangle)]
unsafe extern "C" fn tryst_collector_method(
    table: *mut c_void,
    event: c_int,
    name: *mut c_void,
) -> *const TaggedValue {
    if heap::is_shared(table) { luaT_gettm(table, event, name) } else { null() }
}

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
