//! Copies a [`Value`] into Lua. Local and remote values both come this way, so a script cannot tell them apart.

use std::ffi::c_int;

use anyhow::Result;
use tryst_common::value::{Table, Value};

use super::stack::Stack;

/// The slots for one level of a nested table: the table, a key, a value, and some to work in. Room for the
/// deepest value at once would multiply the size of every actor's stack.
pub const SLOTS_PER_LEVEL: c_int = 8;

/// The entries of a table that Lua can hold. Rust can also make a key that is NaN.
pub fn entries_for_lua(table: &Table) -> impl Iterator<Item = (Value, &Value)> {
    table.iter().filter(|(key, _)| !key.as_float().is_some_and(f64::is_nan))
}

impl Stack<'_> {
    /// Pushes a copy of a value. It fails only if the stack is full.
    #[inline]
    pub fn push(self, value: &Value) -> Result<()> {
        match value {
            Value::Nil => self.push_nil(),
            Value::Bool(truth) => self.push_bool(*truth),
            Value::Int(int) => self.push_integer(*int),
            Value::Float(float) => self.push_float(*float),
            Value::Text(bytes) => self.push_bytes(bytes),
            Value::Table(table) => return self.push_table(table),
        }
        Ok(())
    }

    fn push_table(self, table: &Table) -> Result<()> {
        self.make_room(SLOTS_PER_LEVEL)?;
        self.push_new_table(table.list().len(), table.fields().len());
        for (key, value) in entries_for_lua(table) {
            self.push(&key)?;
            self.push(value)?;
            self.raw_set(-3);
        }
        Ok(())
    }
}
