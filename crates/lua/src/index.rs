//! The keys of a large table in order, so that `next` need not read them all.
//!
//! An index is only a cache. It is made when a table is first traversed, hears of each key that is added,
//! and drops a removed key when it comes across it.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::Bound;
use std::rc::Rc;

use mlua_sys::*;
use rustc_hash::FxHashMap;

use super::heap::Heap;
use super::internals::*;
use super::order::{Rank, TABLE, rank};
use super::stack::Stack;

pub type Indexes = RefCell<FxHashMap<TableAddress, Rc<RefCell<Index>>>>;

#[derive(Default)]
pub struct Index {
    keys: BTreeSet<Key>,
    /// New keys that are no strings. Ranking one needs the stack, which is not free during an assignment.
    unranked: Vec<TaggedValue>,
}

/// It keeps nothing from the collector, so a string is a copy and an object may be gone.
#[derive(Clone)]
enum Key {
    Text(Box<[u8]>),
    Other(Rank<'static>, TaggedValue),
}

impl Key {
    fn new(rank: Rank, value: TaggedValue) -> Self {
        let rank = match rank {
            Rank::Text(bytes) => return Self::Text(bytes.into()),
            Rank::Natural(int) => Rank::Natural(int),
            Rank::Negative(int) => Rank::Negative(int),
            Rank::Float(float) => Rank::Float(float),
            Rank::Bool(truth) => Rank::Bool(truth),
            Rank::Object(serial) => Rank::Object(serial),
        };
        Self::Other(rank, value)
    }

    unsafe fn on_top(stack: Stack) -> Self {
        let mut value = TaggedValue::default();
        tryst_copy_top(*stack, &mut value);
        Self::new(rank(stack, -1), value)
    }

    fn rank(&self) -> Rank<'_> {
        match self {
            Self::Text(bytes) => Rank::Text(bytes),
            Self::Other(rank, _) => *rank,
        }
    }

    /// Pushes the key, and says whether the table still has it.
    unsafe fn push(&self, stack: Stack, table: TableAddress) -> bool {
        match self {
            Self::Text(bytes) => stack.push_bytes(bytes),
            // The script may have written 2.0, which a table keeps as 2.
            Self::Other(Rank::Natural(int) | Rank::Negative(int), _) => lua_pushinteger(*stack, *int),
            // Another object may have come to the same address.
            Self::Other(own, value) => {
                return tryst_push_key(*stack, table, value) != 0 && rank(stack, -1) == *own;
            }
        }
        lua_pushvalue(*stack, -1);
        let is_there = lua_rawget(*stack, TABLE) != LUA_TNIL;
        lua_pop(*stack, 1);
        is_there
    }
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().order(&other.rank())
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Key {}

/// Pushes the least key after the given one of the table in slot [`TABLE`], if it has one.
pub unsafe fn push_key_after(stack: Stack, after: Option<Rank>) -> bool {
    let (table, top) = (lua_topointer(*stack, TABLE), lua_gettop(*stack));
    // The collector may drop other indexes meanwhile, so the map of them must not stay borrowed.
    let index = index_of(stack, table);
    let Index { keys, unranked } = &mut *index.borrow_mut();
    for value in unranked.drain(..) {
        if tryst_push_key(*stack, table, &value) != 0 {
            keys.insert(Key::on_top(stack));
            lua_settop(*stack, top);
        }
    }
    let after = after.map(|rank| Key::new(rank, TaggedValue::default()));
    let later = (after.as_ref().map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
    while let Some(key) = keys.range::<Key, _>(later).next() {
        if key.push(stack, table) {
            return true;
        }
        lua_settop(*stack, top);
        let removed = key.clone();
        keys.remove(&removed);
    }
    false
}

unsafe fn index_of(stack: Stack, table: TableAddress) -> Rc<RefCell<Index>> {
    let mut indexes = Heap::of(*stack).indexes.borrow_mut();
    let index = indexes.entry(table).or_insert_with(|| {
        let mut keys = Vec::new();
        lua_pushnil(*stack);
        while lua_next(*stack, TABLE) != 0 {
            lua_pop(*stack, 1);
            keys.push(Key::on_top(stack));
        }
        tryst_set_indexed(table, 1);
        Rc::new(RefCell::new(Index { keys: keys.into_iter().collect(), unranked: Vec::new() }))
    });
    index.clone()
}

/// A table that has an index gains a key. `text` is null unless that is a string.
#[unsafe(no_mangle)]
unsafe extern "C" fn tryst_index_key(
    lua: *mut lua_State,
    table: TableAddress,
    key: *const TaggedValue,
    text: *const u8,
    length: usize,
) {
    let index = Heap::of(lua).indexes.borrow()[&table].clone();
    let Index { keys, unranked } = &mut *index.borrow_mut();
    if text.is_null() {
        unranked.push(*key);
    } else {
        keys.insert(Key::Text(std::slice::from_raw_parts(text, length).into()));
    }
    // Most of its keys are then gone, and adding so many has paid for a new one.
    if keys.len() + unranked.len() > 2 * tryst_slots(table) {
        tryst_drop_index(lua, table);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tryst_drop_index(lua: *mut lua_State, table: TableAddress) {
    tryst_set_indexed(table, 0);
    Heap::of(lua).indexes.borrow_mut().remove(&table);
}
