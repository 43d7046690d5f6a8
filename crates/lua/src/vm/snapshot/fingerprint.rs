//! Sums up a snapshot, so that two which would go on alike have the same hash.
//!
//! Objects are numbered in the order in which a walk finds them, and the walk takes a table's entries in the order of
//! their keys. So neither addresses nor the layout of a table count. Serial numbers count only by their order, which
//! decides that of `pairs`.

use std::cmp::Ordering;

use tryst_common::fingerprint::Fingerprint;
use tryst_node::binding::{STEERED_SERIALS, Serial};

use super::{Catalogue, Frame, Object, Prototype, Slot, Snapshot, Thread};

const NOT_FOUND: u32 = u32::MAX;

struct Walk<'a> {
    snapshot: &'a Snapshot,
    print: &'a mut Fingerprint,
    serials: &'a mut Vec<Serial>,
    /// The positions of the objects that have been found, in order.
    found: Vec<u32>,
    /// By position: each object's place in `found`.
    places: Vec<u32>,
}

impl Snapshot {
    /// Its first root must be the actor's globals, of which the script has used so many that are built in. The
    /// kernel's serials that it holds go to `serials`, and not into the hash.
    pub fn fingerprint(
        &self,
        catalogue: &Catalogue,
        used_globals: u32,
        print: &mut Fingerprint,
        serials: &mut Vec<Serial>,
    ) {
        let places = vec![NOT_FOUND; self.objects.len()];
        let mut walk =
            Walk { snapshot: self, print, serials, found: Vec::with_capacity(places.len()), places };
        walk.slots(&self.roots);
        let mut next = 0;
        while let Some(&position) = walk.found.get(next) {
            match &self.objects[position as usize] {
                Object::Table { serial, metatable, listed, entries, .. } if next == 0 => {
                    // A built-in global is filled in at its first use, which changes nothing for the script.
                    let built_in =
                        |&[key, _]: &[Slot; 2]| self.text(key).and_then(|name| catalogue.globals.get(name));
                    let present = entries.iter().filter_map(built_in).count() as u32;
                    walk.print.number(used_globals.wrapping_sub(present));
                    let own = entries.iter().filter(|entry| built_in(entry) != Some(&Some(entry[1])));
                    walk.table(*serial, *metatable, *listed, own.collect());
                }
                object => walk.object(object),
            }
            next += 1;
        }
        print.close_ranks();
    }

    fn text(&self, slot: Slot) -> Option<&[u8]> {
        let Slot::Own(position) = slot else { return None };
        if let Object::Text(bytes) = &self.objects[position as usize] { Some(bytes) } else { None }
    }

    /// An order of keys that is the same in snapshots that are alike.
    fn compare_keys(&self, one: Slot, other: Slot) -> Ordering {
        let rank = |slot| match slot {
            Slot::Integer(integer) => (0, integer as u64),
            Slot::Float(float) => (1, float.to_bits()),
            Slot::Bool(truth) => (2, truth.into()),
            Slot::Shared(position) => (3, position.into()),
            Slot::Native(offset) => (4, offset as u64),
            Slot::Own(position) => match &self.objects[position as usize] {
                Object::Text(_) | Object::Upvalue(_) => (5, 0),
                Object::Thread(thread) => (6, thread.serial),
                Object::Table { serial, .. }
                | Object::Function { serial, .. }
                | Object::Native { serial, .. }
                | Object::Matcher { serial, .. } => (6, *serial),
            },
            Slot::Nil | Slot::Script | Slot::Source(_) => (7, 0),
        };
        rank(one).cmp(&rank(other)).then_with(|| self.text(one).cmp(&self.text(other)))
    }
}

impl Walk<'_> {
    fn tagged(&mut self, tag: u8, number: impl Into<u64>) {
        self.print.number(tag);
        self.print.number(number);
    }

    fn slots(&mut self, slots: &[Slot]) {
        self.print.size(slots.len());
        slots.iter().for_each(|&slot| self.slot(slot));
    }

    fn slot(&mut self, slot: Slot) {
        match slot {
            Slot::Nil => self.print.number(0u8),
            Slot::Bool(truth) => self.tagged(1, truth),
            Slot::Integer(integer) if STEERED_SERIALS.contains(&(integer as u64)) => {
                self.print.number(2u8);
                self.serials.push(integer as u64);
            }
            Slot::Integer(integer) => self.tagged(3, integer as u64),
            Slot::Float(float) => self.tagged(4, float.to_bits()),
            Slot::Shared(position) => self.tagged(5, position),
            Slot::Script => self.print.number(6u8),
            Slot::Native(offset) => self.tagged(7, offset as u64),
            Slot::Source(source) => {
                self.tagged(8, source.map_or(0, |(layer, position)| 1 + 2 * position + layer) as u64)
            }
            Slot::Own(position) => self.own(position),
        }
    }

    fn own(&mut self, position: u32) {
        // Equal strings may be one object or several.
        if let Some(text) = self.snapshot.text(Slot::Own(position)) {
            self.print.number(9u8);
            return self.print.text(text);
        }
        if self.places[position as usize] == NOT_FOUND {
            self.places[position as usize] = self.found.len() as u32;
            self.found.push(position);
        }
        self.tagged(10, self.places[position as usize]);
    }

    fn object(&mut self, object: &Object) {
        match object {
            Object::Text(_) => {}
            Object::Table { serial, metatable, listed, entries, .. } => {
                self.table(*serial, *metatable, *listed, entries.iter().collect());
            }
            Object::Function { serial, prototype, upvalues } => {
                self.print.ranked(*serial);
                match *prototype {
                    Prototype::Library(position) => self.tagged(1, position),
                    Prototype::Script(position) => self.tagged(2, position),
                }
                upvalues.iter().for_each(|&upvalue| self.own(upvalue));
            }
            Object::Native { serial, code, upvalues } => {
                self.print.ranked(*serial);
                self.tagged(3, *code as u64);
                self.slots(upvalues);
            }
            Object::Matcher { serial, strings, offsets, .. } => {
                self.print.ranked(*serial);
                self.print.number(4u8);
                self.slots(strings);
                offsets.iter().for_each(|offset| self.print.optional(offset.map(|offset| offset as u64)));
            }
            Object::Upvalue(value) => {
                self.print.number(5u8);
                self.slot(*value);
            }
            Object::Thread(thread) => self.thread(thread),
        }
    }

    fn table(&mut self, serial: u64, metatable: Slot, listed: u32, mut entries: Vec<&[Slot; 2]>) {
        entries.sort_unstable_by(|one, other| self.snapshot.compare_keys(one[0], other[0]));
        // The layout shows in the length of a list that has holes.
        let positions = entries
            .iter()
            .filter_map(|entry| if let Slot::Integer(key @ 1..) = entry[0] { Some(key) } else { None });
        let has_holes = positions.zip(1..).any(|(key, expected)| key != expected);
        self.print.ranked(serial);
        self.tagged(0, if has_holes { listed } else { 0 });
        self.slot(metatable);
        self.print.size(entries.len());
        entries.into_iter().flatten().for_each(|&slot| self.slot(slot));
    }

    fn thread(&mut self, Thread { serial, shape, stack, frames, open_upvalues, to_close }: &Thread) {
        self.print.ranked(*serial);
        self.tagged(6, shape.status as u32);
        self.slots(stack);
        self.print.size(frames.len());
        for Frame { numbers, continuation, outer_handler, context } in frames {
            // The second is only the room that the call has on the stack.
            numbers[..1].iter().chain(&numbers[2..]).for_each(|&number| self.print.number(number as u32));
            self.print.optional(continuation.map(|offset| offset as u64));
            self.print.number(*outer_handler as u64);
            self.print.number(*context as u64);
        }
        self.print.size(open_upvalues.len());
        for &(slot, upvalue) in open_upvalues {
            self.print.number(slot as u32);
            self.own(upvalue);
        }
        self.print.size(to_close.len());
        to_close.iter().flatten().for_each(|&number| self.print.number(number as u32));
    }
}
