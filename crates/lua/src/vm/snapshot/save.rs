//! Walks from some values to all that they lead to.

use std::ptr::null_mut;

use anyhow::{Context, Result, bail};
use mlua_sys::{LUA_EXTRASPACE, lua_rawlen, lua_touserdata};
use serde_bytes::ByteBuf;

use super::catalogue::{Numbered, for_each_entry, metatable_and_list_size, native_parts, upvalues_of};
use super::raw::{self, *};
use super::{Frame, Liveness, MATCHER_STRINGS, Object, Prototype, Slot, Snapshot, Surroundings, Thread};
use crate::vm::heap::shown_serial;
use crate::vm::internals::{FLOAT_TAG, INTEGER_TAG, TaggedValue, tryst_had_guard};
use crate::vm::stack::Stack;

impl Snapshot {
    /// Takes all the values off the stack, and copies what they lead to. No thread among that may be running.
    pub fn take(stack: Stack, surroundings: Surroundings) -> Result<Self> {
        let roots: Vec<_> = (1..=stack.top()).map(|index| stack.as_tagged(index)).collect();
        stack.set_top(0);
        let build = surroundings.catalogue.build;
        let mut walk = Walk { stack, surroundings, found: Numbered::default() };
        let roots = walk.slots(roots)?;
        let mut objects = Vec::new();
        while let Some(&(tag, address)) = walk.found.items.get(objects.len()) {
            // SAFETY: a value on the stack led to the object, and the collector is paused while a `Stack` exists.
            objects.push(unsafe { walk.copy(TaggedValue::object(tag, address)) }?);
        }
        Ok(Self { build, roots, objects })
    }
}

struct Walk<'a> {
    stack: Stack<'a>,
    surroundings: Surroundings<'a>,
    /// The tag and the address of each of the actor's own objects.
    found: Numbered<(u8, Address)>,
}

impl<'a> Walk<'a> {
    fn slots(&mut self, values: impl IntoIterator<Item = TaggedValue>) -> Result<Vec<Slot>> {
        values.into_iter().map(|value| self.slot(value)).collect()
    }

    fn slot(&mut self, value: TaggedValue) -> Result<Slot> {
        let object = (value.tag, value.address());
        Ok(match value.tag {
            FALSE | TRUE => Slot::Bool(value.tag == TRUE),
            INTEGER_TAG => Slot::Integer(value.payload as i64),
            FLOAT_TAG => Slot::Float(f64::from_bits(value.payload)),
            BARE_FUNCTION => Slot::Native(offset_of(value.payload as usize)),
            POINTER => Slot::Source(self.source(value.address())?),
            LUA_FUNCTION if value.payload == self.surroundings.script.function.payload => Slot::Script,
            TABLE | LUA_FUNCTION | C_FUNCTION => match self.surroundings.catalogue.objects.position(object) {
                Some(position) => Slot::Shared(position),
                None => Slot::Own(self.found.add(object)),
            },
            SHORT_TEXT | LONG_TEXT | THREAD => Slot::Own(self.found.add(object)),
            // Beside nil, this is a userdata that one of Lua's functions has left in a slot that is no longer in use.
            _ => Slot::Nil,
        })
    }

    fn source(&mut self, pointer: Address) -> Result<Option<(usize, usize)>> {
        if pointer.is_null() {
            return Ok(None);
        }
        for (layer, params) in self.surroundings.params.into_iter().enumerate() {
            if let Some(position) =
                self.surroundings.sources.inside(params).position(pointer.cast_const().cast())
            {
                return Ok(Some((layer, position as usize)));
            }
        }
        bail!("a script has a table of parameters that are not its own")
    }

    /// Lends a value to `read`, on top of the stack.
    ///
    /// # Safety
    /// The value must be alive.
    unsafe fn with_top<T>(&self, value: TaggedValue, read: impl FnOnce(Stack<'a>) -> T) -> T {
        self.stack.reserve(1);
        // SAFETY: a slot is free, and the caller vouches for the value.
        unsafe { raw::tryst_push_raw(self.stack.lua(), &value) };
        let result = read(self.stack);
        self.stack.pop(1);
        result
    }

    /// # Safety
    /// The value must be a live object, or an upvalue with the tag [`UPVALUE`].
    unsafe fn copy(&mut self, value: TaggedValue) -> Result<Object> {
        let address = value.address();
        // SAFETY: the caller vouches for the object, and its tag says of which sort it is.
        unsafe {
            Ok(match value.tag {
                TABLE => self.copy_table(value)?,
                LUA_FUNCTION => Object::Function {
                    serial: shown_serial(address),
                    prototype: self.prototype(tryst_prototype(address))?,
                    upvalues: upvalues_of(address)
                        .iter()
                        .map(|&upvalue| self.found.add((UPVALUE, upvalue)))
                        .collect(),
                },
                C_FUNCTION => self.copy_native(address)?,
                UPVALUE => Object::Upvalue(self.slot(fetch(tryst_upvalue_value(address)))?),
                THREAD => Object::Thread(Box::new(self.copy_thread(address)?)),
                _ => Object::Text(
                    self.with_top(value, |stack| ByteBuf::from(stack.as_bytes(-1).unwrap_or_default())),
                ),
            })
        }
    }

    fn prototype(&self, address: Address) -> Result<Prototype> {
        let Surroundings { catalogue, script, .. } = self.surroundings;
        let of_script = script.prototypes.position(address).map(Prototype::Script);
        let found = of_script.or_else(|| catalogue.code.prototypes.position(address).map(Prototype::Library));
        found.context("a script has a function that is not part of it")
    }

    /// # Safety
    /// `table` must be a live table.
    unsafe fn copy_table(&mut self, table: TaggedValue) -> Result<Object> {
        let mut pairs = Vec::new();
        // SAFETY: the caller vouches for the table.
        let ((metatable, listed), serial, had_guard) = unsafe {
            for_each_entry(self.stack, table, |pair| pairs.push(pair));
            let address = table.address();
            (metatable_and_list_size(address), shown_serial(address), tryst_had_guard(address) != 0)
        };
        let entries = pairs
            .into_iter()
            .map(|[key, value]| Ok([self.slot(key)?, self.slot(value)?]))
            .collect::<Result<_>>()?;
        Ok(Object::Table { serial, metatable: self.slot(metatable)?, had_guard, listed, entries })
    }

    /// # Safety
    /// `function` must be a live C closure.
    unsafe fn copy_native(&mut self, function: Address) -> Result<Object> {
        // SAFETY: the caller vouches for the closure.
        let (serial, (code, upvalues)) = unsafe { (shown_serial(function), native_parts(function)) };
        let [text, pattern, state @ TaggedValue { tag: USERDATA, .. }] = upvalues[..] else {
            return Ok(Object::Native { serial, code, upvalues: self.slots(upvalues)? });
        };
        // SAFETY: the closure keeps its upvalues alive. Only `string.gmatch` makes one with a userdata, which begins
        // with these pointers.
        let (starts, pointers, size) = unsafe {
            let start = |string| {
                self.with_top(string, |stack| stack.as_bytes(-1).map_or(0, |bytes| bytes.as_ptr().addr()))
            };
            let (pointers, size) = self.with_top(state, |stack| {
                (lua_touserdata(stack.lua(), -1).cast::<[usize; 6]>().read(), lua_rawlen(stack.lua(), -1))
            });
            ([start(text), start(pattern)], pointers, size)
        };
        let offsets =
            std::array::from_fn(|position| pointers[position].checked_sub(starts[MATCHER_STRINGS[position]]));
        Ok(Object::Matcher { serial, code, strings: [self.slot(text)?, self.slot(pattern)?], offsets, size })
    }

    /// # Safety
    /// `thread` must be a live thread that is not running.
    unsafe fn copy_thread(&mut self, thread: Address) -> Result<Thread> {
        let mut shape = ThreadShape::default();
        // SAFETY: the caller vouches for the thread. Lua's collector too relies on every slot below its top, and the
        // thread's block begins with its extra space.
        let (serial, mut values) = unsafe {
            let first = tryst_thread_shape(thread, &mut shape);
            let values: Vec<_> = (0..shape.top as usize).map(|position| fetch(first.add(position))).collect();
            (shown_serial(thread.byte_sub(LUA_EXTRASPACE)), values)
        };
        let mut copy = Thread {
            serial,
            shape,
            stack: Vec::new(),
            frames: Vec::new(),
            open_upvalues: Vec::new(),
            to_close: Vec::new(),
        };
        // SAFETY: each call gets the thread, and what the call before it gave.
        unsafe {
            let mut shape = FrameShape::default();
            let mut frame = tryst_next_frame(thread, null_mut(), &mut shape);
            while !frame.is_null() {
                let FrameShape { numbers, continuation, outer_handler, context } = shape;
                let continuation = continuation.map(|code| offset_of(code as usize));
                copy.frames.push(Frame { numbers, continuation, outer_handler, context });
                frame = tryst_next_frame(thread, frame, &mut shape);
            }
            let mut slot = 0;
            let mut upvalue = tryst_next_open_upvalue(thread, null_mut(), &mut slot);
            while !upvalue.is_null() {
                copy.open_upvalues.push((slot, self.found.add((UPVALUE, upvalue))));
                upvalue = tryst_next_open_upvalue(thread, upvalue, &mut slot);
            }
            let mut distance = 0;
            let mut slot = tryst_next_to_close(thread, -1, &mut distance);
            while slot > 0 {
                copy.to_close.push([slot, distance]);
                slot = tryst_next_to_close(thread, slot, &mut distance);
            }
        }
        if let Some(liveness) = &mut self.surroundings.liveness {
            // SAFETY: the values and the frames are those of a live thread.
            unsafe { clear_dead(liveness, &copy, &mut values) };
        }
        copy.stack = self.slots(values)?;
        Ok(copy)
    }
}

/// Sets to nil the variables that a thread's calls will not read again.
///
/// # Safety
/// `values` must be the stack of the live thread that `copy` is of, and its functions those of scripts or libraries.
unsafe fn clear_dead(liveness: &mut Liveness, copy: &Thread, values: &mut [TaggedValue]) {
    let is_kept = |slot| {
        copy.open_upvalues.iter().any(|&(open, _)| open == slot)
            || copy.to_close.iter().any(|&[closed, _]| closed == slot)
    };
    for frame in &copy.frames {
        let (base, function) = (frame.function() + 1, values[frame.function() as usize]);
        if function.tag == LUA_FUNCTION {
            // SAFETY: the function is alive, and all code is compiled once and kept.
            let dead =
                unsafe { liveness.dead_registers(tryst_prototype(function.address()), frame.instruction()) };
            for slot in dead.iter().map(|register| base + register).filter(|&slot| !is_kept(slot)) {
                values.get_mut(slot as usize).map(std::mem::take);
            }
        }
    }
}
