//! Reads a script's arguments, with errors that say what was wanted. `what` names the argument in the error.

use std::ffi::c_int;

use anyhow::{Error, Result, anyhow};

use super::stack::Stack;

impl<'a> Stack<'a> {
    #[inline]
    pub fn text(self, index: c_int, what: &str) -> Result<&'a str> {
        self.as_str(index).ok_or_else(|| self.mistyped(index, what, "a string"))
    }

    /// A number, or a time with a unit such as "3 ms".
    #[inline(always)]
    pub fn number(self, index: c_int, what: &str) -> Result<f64> {
        match self.as_float(index) {
            Some(number) => Ok(number),
            None => self.time_with_unit(index, what),
        }
    }

    #[inline(never)]
    fn time_with_unit(self, index: c_int, what: &str) -> Result<f64> {
        let time = self.as_str(index).and_then(|text| self.heap().time_unit.get().read(text));
        time.ok_or_else(|| self.mistyped(index, what, "a number"))
    }

    pub fn number_or(self, index: c_int, what: &str, default: f64) -> Result<f64> {
        if self.is_absent(index) { Ok(default) } else { self.number(index, what) }
    }

    pub fn integer(self, index: c_int, what: &str) -> Result<i64> {
        self.as_integer(index).ok_or_else(|| self.mistyped(index, what, "a whole number"))
    }

    /// Whether the value is true, or `None` if it is nil.
    pub fn flag(self, index: c_int) -> Option<bool> {
        (!self.is_absent(index)).then(|| self.is_true(index))
    }

    /// What `read` makes of the value, or `None` if it is nil.
    pub fn optional<T>(self, index: c_int, read: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        if self.is_absent(index) { Ok(None) } else { read().map(Some) }
    }

    #[cold]
    pub fn mistyped(self, index: c_int, what: &str, wanted: &str) -> Error {
        match self.as_float(index) {
            Some(number) => anyhow!("{what} must be {wanted}, not {number}"),
            None if self.is_absent(index) => anyhow!("{what} must be {wanted}, not nil"),
            None => anyhow!("{what} must be {wanted}, not a {}", self.type_name(index)),
        }
    }
}
