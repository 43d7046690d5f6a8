//! Copies a Lua value out as a [`Value`], which can leave its actor.

use std::ffi::c_int;

use anyhow::{Result, bail};
use mlua_sys::{LUA_TBOOLEAN, LUA_TNIL, LUA_TNONE, LUA_TNUMBER, LUA_TSTRING, LUA_TTABLE};
use tryst_common::value::{ENTRY_WEIGHT, Key, Table, Value, check_limits};

use super::copy_in::SLOTS_PER_LEVEL;
use super::lazy;
use super::rank::Rank;
use super::stack::Stack;

impl Stack<'_> {
    /// A deep copy of a value. It fails if that holds a function or a coroutine, or is too large or too deep.
    #[inline(always)]
    pub fn value(self, index: c_int) -> Result<Value> {
        // The commonest value is spared the cost of the general, recursive way.
        if self.is_integer(index)
            && let Some(integer) = self.as_tagged(index).integer()
        {
            return Ok(Value::Int(integer));
        }
        self.read(self.absolute(index), 0, &mut 0)
    }

    /// `weight` sums all that has been read, so that a table that holds another many times stops early.
    fn read(self, index: c_int, depth: usize, weight: &mut usize) -> Result<Value> {
        *weight += ENTRY_WEIGHT;
        Ok(match self.type_at(index) {
            LUA_TNONE | LUA_TNIL => Value::Nil,
            LUA_TBOOLEAN => Value::Bool(self.is_true(index)),
            LUA_TNUMBER if self.is_integer(index) => Value::Int(self.as_integer(index).unwrap_or_default()),
            LUA_TNUMBER => Value::Float(self.as_float(index).unwrap_or_default()),
            LUA_TSTRING => {
                let bytes = self.as_bytes(index).unwrap_or_default();
                *weight += bytes.len();
                check_limits(*weight, depth)?;
                Value::Text(bytes.into())
            }
            LUA_TTABLE => self.read_table(index, depth + 1, weight)?.into(),
            _ => bail!(
                "a {} cannot leave its actor; values are nil, booleans, numbers, strings and tables of them",
                self.type_name(index)
            ),
        })
    }

    /// Visits the keys in order, so that of two faults in a table the same one is always reported.
    fn read_table(self, index: c_int, depth: usize, weight: &mut usize) -> Result<Table> {
        check_limits(*weight, depth)?;
        lazy::complete(self, index)?;
        self.make_room(SLOTS_PER_LEVEL)?;
        let top = self.top();
        let mut ranks = Vec::new();
        let mut unsorted = self.entries(index);
        while unsorted.push_next() {
            ranks.push(self.rank(-2));
            self.pop(2);
        }
        ranks.sort_unstable_by(Rank::order);
        let mut entries = Vec::new();
        for rank in ranks {
            let key = match rank {
                Rank::Natural(int) | Rank::Negative(int) => Key::Int(int),
                Rank::Float(float) => Key::Float(float),
                Rank::Text(bytes) => Key::Text(bytes.into()),
                Rank::Bool(truth) => Key::Bool(truth),
                Rank::Object(_) => {
                    bail!("a table's keys must be numbers, strings or booleans to leave its actor")
                }
            };
            let key_as_value = Value::from(key.clone());
            *weight += key_as_value.weight();
            self.push(&key_as_value)?;
            self.raw_get(index);
            entries.push((key, self.read(top + 1, depth, weight)?));
            self.set_top(top);
        }
        Ok(entries.into_iter().collect())
    }
}
