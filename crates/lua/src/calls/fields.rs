//! Reads the tables of named options that several calls take, such as `{ recv = "in", when = ready }`.

use std::ffi::{CStr, c_int};

use anyhow::{Result, bail, ensure};
use tryst_common::choice::Policy;
use tryst_common::mistake;
use tryst_node::FromValue;

use crate::vm::lazy;
use crate::vm::rank::Rank;
use crate::vm::stack::Stack;

/// The slot that holds the branch of a choice while it is read.
pub const BRANCH: c_int = 2;

/// A table whose fields are on the stack.
pub struct Fields<const N: usize> {
    /// The slot of each key's value, which is nil if the table lacks the key.
    pub slots: [c_int; N],
    /// How many items the table lists beside its fields.
    pub length: i64,
}

/// Pushes a table's value for each of the keys, and refuses any other key. `what` names the table in errors.
pub fn spread<const N: usize>(stack: Stack, table: c_int, what: &str, keys: [&str; N]) -> Result<Fields<N>> {
    lazy::complete(stack, table)?;
    stack.make_room(N as c_int + 8)?;
    let first = stack.top() + 1;
    stack.set_top(stack.top() + N as c_int);
    let mut listed = 0;
    let mut length = 0;
    // The entries come in no fixed order, so the error names the least of the unknown keys.
    let mut unknown = None;
    let mut entries = stack.entries(table);
    while entries.push_next() {
        let key = stack.rank(-2);
        if let Some(position) = keys.iter().position(|known| key == Rank::Text(known.as_bytes())) {
            stack.copy(-1, first + position as c_int);
        } else if let Rank::Natural(position @ 1..) = key {
            listed += 1;
            length = length.max(position);
        } else if unknown.is_none_or(|least| key < least) {
            unknown = Some(key);
        }
        stack.pop(2);
    }
    if let Some(Rank::Text(key)) = unknown {
        let key = String::from_utf8_lossy(key);
        bail!("{what} has the unknown key `{key}`; {}", mistake::hint(&key, keys));
    }
    ensure!(
        unknown.is_none() && listed == length,
        "{what} must list its items from 1, with no nil among them"
    );
    Ok(Fields { slots: std::array::from_fn(|position| first + position as c_int), length })
}

/// Whether the guard of the [`BRANCH`] holds. A `when` that was given nil does not, as nil is false everywhere in Lua.
pub fn is_open(stack: Stack, when: c_int) -> bool {
    stack.flag(when).unwrap_or_else(|| !stack.had_guard(BRANCH))
}

pub fn read_policy(stack: Stack, slot: c_int) -> Result<Policy> {
    Ok(stack.optional(slot, || Policy::from_value(&stack.value(slot)?))?.unwrap_or_default())
}

/// A timeout or a deadline. `math.huge` counts as none.
pub fn read_time(stack: Stack, slot: c_int, what: &str) -> Result<Option<f64>> {
    Ok(stack.optional(slot, || stack.number(slot, what))?.filter(|&time| time != f64::INFINITY))
}

/// A whole number that a handle, such as a task or a resource, keeps in a field. `wanted` names such handles.
pub fn read_handle(stack: Stack, handle: c_int, field: &CStr, wanted: &str) -> Result<i64> {
    if stack.is_table(handle) {
        stack.raw_get_field(handle, field);
        let number = stack.as_integer(-1);
        stack.pop(1);
        if let Some(number) = number {
            return Ok(number);
        }
    }
    let found =
        if stack.is_absent(handle) { "nil".to_owned() } else { format!("a {}", stack.type_name(handle)) };
    bail!("expected {wanted}, not {found}; call its methods with `:`, not `.`")
}
