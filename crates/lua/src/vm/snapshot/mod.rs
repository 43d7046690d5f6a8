//! Copies all that one actor holds out of a Lua state, and into another.
//!
//! A [`Snapshot`] has the actor's tables, functions, upvalues and threads, the calls under way included. What all actors
//! share is only named, by its place in the [`Catalogue`], and so is the code of Lua functions. A C function is named by
//! its address within the program, so only the same build can load a snapshot.

mod catalogue;
mod fingerprint;
mod liveness;
mod load;
mod raw;
mod save;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub use self::catalogue::{Catalogue, Code, Sources, Surroundings};
pub use self::liveness::Liveness;
use self::raw::ThreadShape;

/// The objects that some values lead to.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    /// Tells the builds of the program apart.
    build: u32,
    roots: Vec<Slot>,
    objects: Vec<Object>,
}

/// A value.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Slot {
    Nil,
    Bool(bool),
    Integer(i64),
    Float(f64),
    /// A position in [`Snapshot::objects`].
    Own(u32),
    /// A position among the catalogue's objects.
    Shared(u32),
    /// The function that is the actor's whole script.
    Script,
    /// A C function without upvalues.
    Native(isize),
    /// What a lazy table points to: one of the actor's two tables of parameters, and a position among those inside it.
    Source(Option<(usize, usize)>),
}

/// The code of a Lua function, as a position among that of the libraries or of the actor's script.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Prototype {
    Library(u32),
    Script(u32),
}

/// A serial number is the one that scripts see, without the bits of its owner.
#[derive(Serialize, Deserialize)]
enum Object {
    Text(ByteBuf),
    Table {
        serial: u64,
        metatable: Slot,
        had_guard: bool,
        listed: u32,
        entries: Vec<[Slot; 2]>,
    },
    Function {
        serial: u64,
        prototype: Prototype,
        upvalues: Vec<u32>,
    },
    Native {
        serial: u64,
        code: isize,
        upvalues: Vec<Slot>,
    },
    /// The iterator that `string.gmatch` returns. Its state begins with pointers into its two strings, which are given
    /// as offsets.
    Matcher {
        serial: u64,
        code: isize,
        strings: [Slot; 2],
        offsets: [Option<usize>; 6],
        size: usize,
    },
    /// If a thread lists it as open, its value is that of the thread's slot.
    Upvalue(Slot),
    Thread(Box<Thread>),
}

#[derive(Serialize, Deserialize)]
struct Thread {
    serial: u64,
    shape: ThreadShape,
    stack: Vec<Slot>,
    /// From the base of all calls to the innermost.
    frames: Vec<Frame>,
    /// Each open upvalue's slot, and its position among the objects.
    open_upvalues: Vec<(i32, u32)>,
    /// The slot of each variable that is to be closed, and its distance from the one before.
    to_close: Vec<[i32; 2]>,
}

#[derive(Serialize, Deserialize)]
struct Frame {
    numbers: [i32; 7],
    continuation: Option<isize>,
    outer_handler: isize,
    context: isize,
}

impl Frame {
    /// The slot of its function.
    fn function(&self) -> i32 {
        self.numbers[0]
    }

    /// For a Lua function: the position of its next instruction.
    fn instruction(&self) -> i32 {
        self.numbers[5]
    }
}

/// For each pointer at the start of the state of `string.gmatch`: whether it is into the text, or the pattern.
const MATCHER_STRINGS: [usize; 6] = [0, 1, 0, 0, 0, 1];
/// The offset in that state of the recursion that is left, and its value between two calls.
const MATCHER_DEPTH: (usize, i32) = (7 * size_of::<usize>(), 200);
