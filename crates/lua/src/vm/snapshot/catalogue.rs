//! Lists what a snapshot only names: the objects and the code that actors share, and the tables of their parameters.
//! Every state of one build and one model gives the same lists.

use std::hash::Hash;
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::Arc;

use mlua_sys::LUA_REGISTRYINDEX;
use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::hash;
use tryst_common::value::{Table, Value};

use super::raw::{self, Address, C_FUNCTION, LUA_FUNCTION, TABLE};
use super::{Liveness, Slot};
use crate::vm::heap::header_of;
use crate::vm::internals::TaggedValue;
use crate::vm::stack::Stack;

/// A list in which an item's position can be looked up.
pub(super) struct Numbered<T> {
    pub items: Vec<T>,
    positions: FxHashMap<T, u32>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self { items: Vec::new(), positions: FxHashMap::default() }
    }
}

impl<T: Copy + Eq + Hash> Numbered<T> {
    /// Adds an item unless it is there, and gives its position.
    pub fn add(&mut self, item: T) -> u32 {
        *self.positions.entry(item).or_insert_with(|| {
            self.items.push(item);
            self.items.len() as u32 - 1
        })
    }

    pub fn position(&self, item: T) -> Option<u32> {
        self.positions.get(&item).copied()
    }
}

/// The code of some Lua functions, and of all the functions that are written inside those.
#[derive(Default)]
pub struct Code {
    /// For a script: the function that is all of it.
    pub(super) function: TaggedValue,
    pub(super) prototypes: Numbered<Address>,
}

impl Code {
    /// The code of the Lua function on top, which must stay alive for as long as the result is used.
    pub fn of_top(stack: Stack) -> Self {
        let mut code = Self { function: stack.as_tagged(-1), ..Self::default() };
        assert_eq!(code.function.tag, LUA_FUNCTION);
        // SAFETY: it is a Lua function on the stack.
        unsafe { code.add(code.function.address()) };
        code
    }

    /// # Safety
    /// `function` must be a live Lua function.
    unsafe fn add(&mut self, function: Address) {
        let mut next = self.prototypes.items.len();
        // SAFETY: the caller vouches for the function.
        self.prototypes.add(unsafe { raw::tryst_prototype(function) });
        while let Some(&outer) = self.prototypes.items.get(next) {
            next += 1;
            // SAFETY: the function keeps all these prototypes alive.
            let inner = (0..).map(|position| unsafe { raw::tryst_inner_prototype(outer, position) });
            for prototype in inner.take_while(|prototype| !prototype.is_null()) {
                self.prototypes.add(prototype);
            }
        }
    }
}

/// The objects of Lua's and tryst's libraries, and the model's modules. They never change, and are never collected.
pub struct Catalogue {
    /// Each object's tag and address, in the order of their serial numbers.
    pub(super) objects: Numbered<(u8, Address)>,
    pub(super) code: Code,
    /// The built-in globals by name, each with its value if all actors share that.
    pub(super) globals: FxHashMap<Box<[u8]>, Option<Slot>>,
    /// A hash of the addresses of their C functions.
    pub(super) build: u32,
}

impl Catalogue {
    /// Lists the objects that the state had made, and has kept, before the one with the serial number `end`.
    pub fn new(stack: Stack, end: u64) -> Self {
        stack.push_bytes("");
        stack.reserve(2);
        // SAFETY: two slots are free, and a string is on top.
        unsafe {
            assert_ne!(mlua_sys::lua_getmetatable(stack.lua(), -1), 0, "strings have a metatable");
            mlua_sys::lua_pushvalue(stack.lua(), LUA_REGISTRYINDEX);
        }
        let mut unvisited = vec![stack.as_tagged(-1), stack.as_tagged(-2)];
        stack.pop(3);
        let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
        while let Some(value) = unvisited.pop() {
            if matches!(value.tag, TABLE | LUA_FUNCTION | C_FUNCTION) {
                // SAFETY: a live object leads to it, and for these sorts its address is the start of its block.
                let serial = unsafe { header_of(value.address()) };
                if serial < end && seen.insert(serial) {
                    found.push((serial, value.tag, value.address()));
                    // SAFETY: it is alive.
                    unsafe { add_children(stack, value, &mut unvisited) };
                }
            }
        }
        found.sort_unstable();
        let mut catalogue = Self {
            objects: Numbered::default(),
            code: Code::default(),
            globals: FxHashMap::default(),
            build: 0,
        };
        let mut build = 0;
        for (_, tag, address) in found {
            catalogue.objects.add((tag, address));
            match tag {
                // SAFETY: it is a live Lua function.
                LUA_FUNCTION => unsafe { catalogue.code.add(address) },
                // SAFETY: it is a live C closure.
                C_FUNCTION => build = hash::absorb(build, unsafe { native_parts(address) }.0 as u64),
                _ => {}
            }
        }
        catalogue.build = hash::scramble(build) as u32;
        catalogue.list_globals(stack);
        catalogue
    }

    fn list_globals(&mut self, stack: Stack) {
        self.globals
            .extend(["_G", "params", "index", "name", "require"].map(|name| (name.as_bytes().into(), None)));
        stack.push_shared_globals();
        let mut entries = stack.entries(stack.top());
        while entries.push_next() {
            let value = stack.as_tagged(-1);
            let slot = match value.tag {
                raw::BARE_FUNCTION => Some(Slot::Native(raw::offset_of(value.payload as usize))),
                _ => self.objects.position((value.tag, value.address())).map(Slot::Shared),
            };
            self.globals.insert(stack.as_bytes(-2).unwrap_or_default().into(), slot);
            stack.pop(2);
        }
        stack.pop(1);
    }
}

/// # Safety
/// `value` must be a live table or closure of the stack's state.
unsafe fn add_children(stack: Stack, value: TaggedValue, children: &mut Vec<TaggedValue>) {
    // SAFETY: the caller vouches for the object, and its tag says of which sort it is.
    unsafe {
        match value.tag {
            TABLE => {
                children.push(metatable_and_list_size(value.address()).0);
                for_each_entry(stack, value, |entry| children.extend(entry));
            }
            LUA_FUNCTION => {
                let upvalues = upvalues_of(value.address()).iter();
                children.extend(upvalues.map(|&upvalue| raw::fetch(raw::tryst_upvalue_value(upvalue))));
            }
            _ => children.extend(native_parts(value.address()).1),
        }
    }
}

/// # Safety
/// `table` must be a live table.
pub(super) unsafe fn metatable_and_list_size(table: Address) -> (TaggedValue, u32) {
    let (mut metatable, mut listed) = (null_mut(), 0);
    // SAFETY: the caller vouches for the table.
    unsafe { raw::tryst_table_head(table, &mut metatable, &mut listed) };
    (if metatable.is_null() { TaggedValue::default() } else { TaggedValue::object(TABLE, metatable) }, listed)
}

/// # Safety
/// `table` must be a live table of the stack's state.
pub(super) unsafe fn for_each_entry(
    stack: Stack,
    table: TaggedValue,
    mut visit: impl FnMut([TaggedValue; 2]),
) {
    stack.reserve(1);
    // SAFETY: a slot is free, and the caller vouches for the table.
    unsafe { raw::tryst_push_raw(stack.lua(), &table) };
    let mut entries = stack.entries(stack.top());
    while entries.push_next() {
        visit([stack.as_tagged(-2), stack.as_tagged(-1)]);
        stack.pop(2);
    }
    stack.pop(1);
}

/// # Safety
/// `function` must be a Lua function that stays alive for `'a`, and to whose upvalues there is no other reference.
pub(super) unsafe fn upvalues_of<'a>(function: Address) -> &'a mut [Address] {
    let mut count = 0;
    // SAFETY: the caller vouches for the function, which has so many upvalues in a row.
    unsafe {
        let first = raw::tryst_upvalues(function, &mut count);
        std::slice::from_raw_parts_mut(first, count as usize)
    }
}

/// The offset of a C closure's code, and its upvalues.
///
/// # Safety
/// `function` must be a live C closure.
pub(super) unsafe fn native_parts(function: Address) -> (isize, Vec<TaggedValue>) {
    let (mut count, mut code) = (0, None);
    // SAFETY: the caller vouches for the closure, which has so many upvalues in a row.
    let upvalues = unsafe {
        let first = raw::tryst_native_upvalues(function, &mut count, &mut code);
        (0..count as usize).map(|position| raw::fetch(first.add(position))).collect()
    };
    (raw::offset_of(code.map_or(0, |code| code as usize)), upvalues)
}

/// For each table of parameters that a lazy table has pointed into: that table, and all those inside it.
#[derive(Default)]
pub struct Sources(FxHashMap<*const Table, (Arc<Table>, Rc<Numbered<*const Table>>)>);

impl Sources {
    pub(super) fn inside(&mut self, params: &Arc<Table>) -> Rc<Numbered<*const Table>> {
        let list = || {
            let (mut tables, mut unvisited) = (Numbered::default(), vec![&**params]);
            // Equal tables may be one in this process and several in another, so each is counted wherever it stands.
            while let Some(table) = unvisited.pop() {
                tables.positions.entry(std::ptr::from_ref(table)).or_insert(tables.items.len() as u32);
                tables.items.push(table);
                let values = table.list().iter().chain(table.fields().iter().map(|(_, value)| value));
                unvisited.extend(values.filter_map(Value::as_table));
            }
            (params.clone(), Rc::new(tables))
        };
        self.0.entry(Arc::as_ptr(params)).or_insert_with(list).1.clone()
    }
}

/// All that an actor's snapshot can name.
pub struct Surroundings<'a> {
    pub catalogue: &'a Catalogue,
    pub script: &'a Code,
    /// The actor's own parameters, and those of its group.
    pub params: [&'a Arc<Table>; 2],
    pub sources: &'a mut Sources,
    /// If it is there, a snapshot leaves out the variables that will not be read again.
    pub liveness: Option<&'a mut Liveness>,
}
