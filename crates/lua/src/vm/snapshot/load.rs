//! Makes a snapshot's objects anew: first each one empty, and then with the values that lead to the others.

use std::ffi::c_int;
use std::mem::transmute;
use std::sync::Arc;

use anyhow::{Result, ensure};
use mlua_sys::{lua_CFunction, lua_KFunction, lua_newthread, lua_newuserdatauv, lua_pushcclosure};

use super::catalogue::upvalues_of;
use super::raw::*;
use super::{Frame, MATCHER_DEPTH, MATCHER_STRINGS, Object, Prototype, Slot, Snapshot, Surroundings, Thread};
use crate::vm::heap::{SHOWN_BITS, first_serial_of};
use crate::vm::internals::{FLOAT_TAG, INTEGER_TAG, TaggedValue};
use crate::vm::stack::Stack;

impl Snapshot {
    /// Pushes the values that [`Self::take`] took. Their objects become those of `owner`.
    ///
    /// # Safety
    /// The snapshot must be as `take` made it, for an actor with the same script, modules and parameters. Like Lua's
    /// bytecode, a forged one can do anything.
    pub unsafe fn push(&self, stack: Stack, surroundings: Surroundings, owner: u32) -> Result<()> {
        ensure!(
            self.build == surroundings.catalogue.build,
            "its scripts were saved by another build of tryst"
        );
        let owner_bits = first_serial_of(owner) >> SHOWN_BITS << SHOWN_BITS;
        let mut load =
            Load { stack, surroundings, owner_bits, made: vec![TaggedValue::default(); self.objects.len()] };
        // SAFETY: the caller vouches for the snapshot. The collector is paused while a `Stack` exists, so it sees the
        // new objects only once they are complete.
        unsafe {
            for (position, object) in self.objects.iter().enumerate() {
                load.make(position, object);
            }
            for (position, object) in self.objects.iter().enumerate() {
                load.fill(position, object);
            }
            // A call needs its function on the stack, so the calls come last.
            for (made, object) in load.made.iter().zip(&self.objects) {
                if let Object::Thread(thread) = object {
                    add_frames(made.address(), thread);
                }
            }
            stack.make_room(self.roots.len() as c_int)?;
            for &root in &self.roots {
                tryst_push_raw(stack.lua(), &load.value(root));
            }
        }
        Ok(())
    }
}

struct Load<'a> {
    stack: Stack<'a>,
    surroundings: Surroundings<'a>,
    owner_bits: u64,
    /// By the position of each object in the snapshot.
    made: Vec<TaggedValue>,
}

impl Load<'_> {
    fn value(&mut self, slot: Slot) -> TaggedValue {
        let (tag, payload) = match slot {
            Slot::Nil => (0, 0),
            Slot::Bool(truth) => (if truth { TRUE } else { FALSE }, 0),
            Slot::Integer(integer) => (INTEGER_TAG, integer as u64),
            Slot::Float(float) => (FLOAT_TAG, float.to_bits()),
            Slot::Native(offset) => (BARE_FUNCTION, code_at(offset) as u64),
            Slot::Source(None) => (POINTER, 0),
            Slot::Source(Some((layer, position))) => {
                let params = self.surroundings.params[layer];
                self.stack.heap().lazy_sources.borrow_mut().insert(Arc::as_ptr(params), params.clone());
                (POINTER, self.surroundings.sources.inside(params).items[position].expose_provenance() as u64)
            }
            Slot::Own(position) => return self.made[position as usize],
            Slot::Script => return self.surroundings.script.function,
            Slot::Shared(position) => {
                let (tag, address) = self.surroundings.catalogue.objects.items[position as usize];
                return TaggedValue::object(tag, address);
            }
        };
        TaggedValue { payload, tag }
    }

    /// The next object that is made gets this serial number.
    fn number_next(&self, serial: u64) {
        self.stack.heap().next_serial.set(self.owner_bits | serial);
    }

    fn pop(&self) -> TaggedValue {
        let value = self.stack.as_tagged(-1);
        self.stack.pop(1);
        value
    }

    /// # Safety
    /// As for [`Snapshot::push`].
    unsafe fn make_native(&self, serial: u64, code: isize, upvalues: usize) -> TaggedValue {
        for _ in 0..upvalues {
            self.stack.push_nil();
        }
        self.number_next(serial);
        // SAFETY: the offset is that of a C function in this build, and its upvalues are on top.
        unsafe {
            lua_pushcclosure(
                self.stack.lua(),
                transmute::<usize, lua_CFunction>(code_at(code)),
                upvalues as c_int,
            )
        };
        self.pop()
    }

    /// Makes an object that leads to no other yet. An upvalue is made once it is known not to be open.
    ///
    /// # Safety
    /// As for [`Snapshot::push`].
    unsafe fn make(&mut self, position: usize, object: &Object) {
        let stack = self.stack;
        stack.reserve(1);
        // SAFETY: a slot is free, and the caller vouches for the snapshot.
        self.made[position] = unsafe {
            match object {
                Object::Upvalue(_) => return,
                Object::Text(bytes) => {
                    self.number_next(0);
                    stack.push_bytes(bytes);
                    self.pop()
                }
                Object::Table { serial, listed, entries, .. } => {
                    let is_listed = |entry: &&[Slot; 2]| matches!(entry[0], Slot::Integer(key) if (1..=i64::from(*listed)).contains(&key));
                    self.number_next(*serial);
                    stack.push_new_table(
                        *listed as usize,
                        entries.len() - entries.iter().filter(is_listed).count(),
                    );
                    self.pop()
                }
                Object::Function { serial, prototype, .. } => {
                    let prototype = match *prototype {
                        Prototype::Library(position) => {
                            self.surroundings.catalogue.code.prototypes.items[position as usize]
                        }
                        Prototype::Script(position) => {
                            self.surroundings.script.prototypes.items[position as usize]
                        }
                    };
                    self.number_next(*serial);
                    TaggedValue::object(LUA_FUNCTION, tryst_new_function(stack.lua(), prototype))
                }
                Object::Native { serial, code, upvalues } => self.make_native(*serial, *code, upvalues.len()),
                Object::Matcher { serial, code, .. } => self.make_native(*serial, *code, 3),
                Object::Thread(saved) => {
                    self.number_next(saved.serial);
                    let thread = lua_newthread(stack.lua()).cast();
                    tryst_set_thread_shape(thread, &saved.shape);
                    for &(slot, upvalue) in saved.open_upvalues.iter().rev() {
                        self.made[upvalue as usize] =
                            TaggedValue::object(UPVALUE, tryst_open_upvalue(thread, slot));
                    }
                    self.pop()
                }
            }
        };
    }

    fn upvalue(&mut self, position: usize) -> Address {
        if self.made[position].tag != UPVALUE {
            // SAFETY: the state is alive.
            self.made[position] =
                TaggedValue::object(UPVALUE, unsafe { tryst_new_upvalue(self.stack.lua()) });
        }
        self.made[position].address()
    }

    /// # Safety
    /// As for [`Snapshot::push`], and every object must have been through [`Self::make`].
    unsafe fn fill(&mut self, position: usize, object: &Object) {
        let address = self.made[position].address();
        // SAFETY: the object at this position was made of the same sort and size.
        unsafe {
            match object {
                Object::Text(_) => {}
                Object::Upvalue(slot) => {
                    store(tryst_upvalue_value(self.upvalue(position)), self.value(*slot))
                }
                Object::Table { metatable, had_guard, entries, .. } => {
                    for &[key, value] in entries {
                        tryst_set_entry(self.stack.lua(), address, &self.value(key), &self.value(value));
                    }
                    tryst_set_table_head(address, self.value(*metatable).address(), (*had_guard).into());
                }
                Object::Function { upvalues, .. } => {
                    for (own, &saved) in upvalues_of(address).iter_mut().zip(upvalues) {
                        *own = self.upvalue(saved as usize);
                    }
                }
                Object::Native { upvalues, .. } => {
                    self.store_all(tryst_native_upvalues(address, &mut 0, &mut None), upvalues);
                }
                Object::Matcher { strings, offsets, size, .. } => {
                    let upvalues = tryst_native_upvalues(address, &mut 0, &mut None);
                    self.store_all(upvalues, strings);
                    store(upvalues.add(2), self.make_matcher_state(*strings, offsets, *size));
                }
                Object::Thread(saved) => {
                    self.store_all(tryst_thread_shape(address, &mut ThreadShape::default()), &saved.stack)
                }
            }
        }
    }

    /// # Safety
    /// `first` must be the first of as many slots as there are values.
    unsafe fn store_all(&mut self, first: *mut TaggedValue, slots: &[Slot]) {
        for (position, &slot) in slots.iter().enumerate() {
            // SAFETY: the caller vouches for the slots.
            unsafe { store(first.add(position), self.value(slot)) };
        }
    }

    /// # Safety
    /// The arguments must be the parts of an [`Object::Matcher`].
    unsafe fn make_matcher_state(
        &mut self,
        strings: [Slot; 2],
        offsets: &[Option<usize>; 6],
        size: usize,
    ) -> TaggedValue {
        let stack = self.stack;
        stack.reserve(3);
        // SAFETY: three slots are free. The offsets lie within the strings, and the fields within the state's size.
        unsafe {
            for string in strings {
                tryst_push_raw(stack.lua(), &self.value(string));
            }
            let starts = [-2, -1].map(|index| stack.as_bytes(index).unwrap_or_default().as_ptr());
            let state = lua_newuserdatauv(stack.lua(), size, 0);
            state.cast::<u8>().write_bytes(0, size);
            for (position, offset) in offsets.iter().enumerate() {
                if let Some(offset) = offset {
                    state
                        .cast::<*const u8>()
                        .add(position)
                        .write(starts[MATCHER_STRINGS[position]].add(*offset));
                }
            }
            state.byte_add(MATCHER_DEPTH.0).cast::<c_int>().write(MATCHER_DEPTH.1);
        }
        let state = self.pop();
        stack.pop(2);
        state
    }
}

/// # Safety
/// `thread` must have been made from `saved`, and have its values on its stack.
unsafe fn add_frames(thread: Address, saved: &Thread) {
    // SAFETY: the frames and the slots are those of this thread, and an offset is that of a continuation in this build.
    unsafe {
        for (position, &Frame { numbers, continuation, outer_handler, context }) in
            saved.frames.iter().enumerate()
        {
            let continuation = continuation.map(|offset| transmute::<usize, lua_KFunction>(code_at(offset)));
            tryst_add_frame(
                thread,
                &FrameShape { numbers, continuation, outer_handler, context },
                (position == 0).into(),
            );
        }
        for &[slot, distance] in &saved.to_close {
            tryst_add_to_close(thread, slot, distance);
        }
    }
}
