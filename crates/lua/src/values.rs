//! Copies values out of Lua and into it. Local and remote values take this same path.

use std::ffi::c_int;

use anyhow::{Result, bail};
use mlua_sys::*;
use tryst_common::value::{ENTRY_WEIGHT, Key, Table, Value, check_limits};

use super::order;
use super::stack::Stack;

/// Enough for a table, a key and a value, and for the ranking of the key. Room for the deepest value at
/// once would multiply the size of every actor's stack.
const SLOTS_A_LEVEL: c_int = 8;

impl Stack {
    #[inline]
    pub unsafe fn value(self, index: c_int) -> Result<Value> {
        self.read(lua_absindex(*self, index), 0, &mut 0)
    }

    unsafe fn read(self, index: c_int, depth: usize, weight: &mut usize) -> Result<Value> {
        *weight += ENTRY_WEIGHT;
        Ok(match lua_type(*self, index) {
            LUA_TNONE | LUA_TNIL => Value::Nil,
            LUA_TBOOLEAN => Value::Bool(lua_toboolean(*self, index) != 0),
            LUA_TNUMBER if lua_isinteger(*self, index) != 0 => Value::Int(lua_tointeger(*self, index)),
            LUA_TNUMBER => Value::Float(lua_tonumber(*self, index)),
            LUA_TSTRING => {
                let bytes = self.bytes(index).unwrap_or_default();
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

    /// Visits keys in order, so that of two faults in a table the same one is always reported.
    unsafe fn read_table(self, index: c_int, depth: usize, weight: &mut usize) -> Result<Table> {
        check_limits(*weight, depth)?;
        self.complete(index)?;
        self.make_room(SLOTS_A_LEVEL)?;
        let top = lua_gettop(*self);
        let (mut entries, mut fields) = (Vec::new(), Vec::new());
        lua_pushnil(*self);
        while lua_next(*self, index) != 0 {
            fields.push(order::rank(self, top + 1));
            lua_settop(*self, top + 1);
        }
        fields.sort_unstable_by(order::Rank::order);
        for rank in fields {
            let key = match rank {
                order::Rank::Natural(int) | order::Rank::Negative(int) => Key::Int(int),
                order::Rank::Float(float) => Key::Float(float),
                order::Rank::Text(bytes) => Key::Text(bytes.into()),
                order::Rank::Bool(truth) => Key::Bool(truth),
                order::Rank::Object(_) => {
                    bail!("a table's keys must be numbers, strings or booleans to leave its actor")
                }
            };
            let as_value = Value::from(key.clone());
            *weight += as_value.weight();
            self.push(&as_value)?;
            lua_rawget(*self, index);
            entries.push((key, self.read(top + 1, depth, weight)?));
            lua_settop(*self, top);
        }
        Ok(entries.into_iter().collect())
    }

    #[inline]
    pub unsafe fn push(self, value: &Value) -> Result<()> {
        match value {
            Value::Nil => lua_pushnil(*self),
            Value::Bool(truth) => lua_pushboolean(*self, c_int::from(*truth)),
            Value::Int(int) => lua_pushinteger(*self, *int),
            Value::Float(float) => lua_pushnumber(*self, *float),
            Value::Text(bytes) => self.push_bytes(bytes),
            Value::Table(table) => return self.push_table(table),
        }
        Ok(())
    }

    unsafe fn push_table(self, table: &Table) -> Result<()> {
        self.make_room(SLOTS_A_LEVEL)?;
        lua_createtable(*self, table.list().len() as c_int, table.fields().len() as c_int);
        // Rust can make a NaN key, which Lua cannot hold.
        for (key, value) in table.iter().filter(|(key, _)| !key.as_float().is_some_and(f64::is_nan)) {
            self.push(&key)?;
            self.push(value)?;
            lua_rawset(*self, -3);
        }
        Ok(())
    }
}
