//! Nested tables in which every item knows its key and its line, so that a mistake can point at it.
//!
//! [`Item::parse`] reads them from TOML, and an importer makes them with an [`ItemMaker`].

pub(crate) mod layout;
mod maker;
mod toml;

use std::fmt;

use tryst_common::mistake::{self, Location};
use tryst_common::value::Value;

pub use self::maker::ItemMaker;
use crate::source::{Loaded, Mistake};

/// What messages call the outermost table.
const ROOT_KEY: &str = "the model";

/// A value, a list or a table, with the key and the line that it was written at.
#[derive(Clone)]
pub struct Item {
    /// Its key in the table around it. An item of a list has the list's key.
    pub key: String,
    /// Where it is written. For a string of several lines, this is where the text begins.
    pub at: Location,
    /// What it holds.
    pub data: Data,
}

/// What an [`Item`] holds.
#[derive(Clone)]
pub enum Data {
    /// A string, a number or a boolean.
    Plain(Value),
    /// The items of a list.
    List(Vec<Item>),
    /// The entries of a table, in the order of the file.
    Table(Vec<Item>),
}

impl Item {
    /// A mistake at this item's line.
    pub fn mistake(&self, message: impl fmt::Display) -> Mistake {
        Mistake::at(&self.at, message)
    }

    /// The mistake that this item is not what is `wanted`, such as "a string".
    pub fn expected(&self, wanted: &str) -> Mistake {
        let found = match &self.data {
            Data::Plain(value) => format!("{:.60}", value.to_string()),
            Data::List(_) => "a list".to_owned(),
            Data::Table(_) => "a table".to_owned(),
        };
        self.mistake(format!("`{}` must be {wanted}, not {found}", self.key))
    }

    /// The value, unless the item is a list or a table.
    pub fn plain(&self) -> Option<&Value> {
        if let Data::Plain(value) = &self.data { Some(value) } else { None }
    }

    /// The item as a string.
    pub fn text(&self) -> Loaded<&str> {
        self.plain().and_then(Value::as_str).ok_or_else(|| self.expected("a string"))
    }

    pub(crate) fn flag(&self) -> Loaded<bool> {
        self.plain().and_then(Value::as_bool).ok_or_else(|| self.expected("true or false"))
    }

    /// The meaning of a string that must be one of `words`, in any letter case.
    pub fn word<T: Copy>(&self, words: &[(&str, T)]) -> Loaded<T> {
        let word = self.text()?;
        if let Some(&(_, meaning)) = words.iter().find(|(known, _)| known.eq_ignore_ascii_case(word)) {
            return Ok(meaning);
        }
        let hint = mistake::hint(word, words.iter().map(|(known, _)| *known));
        Err(self.mistake(format!("unknown {} `{word}`; {hint}", self.key)))
    }

    /// The entries of a table.
    pub(crate) fn entries(&self) -> Loaded<&[Item]> {
        if let Data::Table(entries) = &self.data { Ok(entries) } else { Err(self.expected("a table")) }
    }

    pub(crate) fn list(&self) -> Loaded<&[Item]> {
        if let Data::List(items) = &self.data { Ok(items) } else { Err(self.expected("a list")) }
    }

    /// The tables of a list that is written `[[key]]`.
    pub(crate) fn tables(&self) -> Loaded<&[Item]> {
        self.list().map_err(|_| self.expected(&format!("written [[{}]]", self.key)))
    }

    /// A table's entry for each of `keys`, in that order. Any other key is a mistake, which calls the table
    /// `place`.
    pub fn fields<const N: usize>(&self, place: &str, keys: [&str; N]) -> Loaded<[Option<&Item>; N]> {
        let mut found = [None; N];
        for entry in self.entries()? {
            let Some(position) = keys.iter().position(|key| *key == entry.key) else {
                let hint = mistake::hint(&entry.key, keys);
                return Err(entry.mistake(format!("unknown key `{}` in {place}; {hint}", entry.key)));
            };
            found[position] = Some(entry);
        }
        Ok(found)
    }

    /// Says that the item, and all inside it, is written `at` another place.
    pub(crate) fn move_to(&mut self, at: &Location) {
        self.at = at.clone();
        if let Data::List(items) | Data::Table(items) = &mut self.data {
            items.iter_mut().for_each(|item| item.move_to(at));
        }
    }

    /// Puts another item in this one's place. Tables keep the entries that the other lacks, down to a `depth`.
    pub(crate) fn merge(&mut self, other: Self, depth: usize) {
        match (&mut self.data, other.data) {
            (Data::Table(entries), Data::Table(others)) if depth > 0 => {
                for other in others {
                    match entries.iter_mut().find(|entry| entry.key == other.key) {
                        Some(entry) => entry.merge(other, depth - 1),
                        None => entries.push(other),
                    }
                }
            }
            (_, data) => *self = Self { data, ..other },
        }
    }
}

/// The entries of a table that may be left out.
pub(crate) fn entries(table: Option<&Item>) -> Loaded<&[Item]> {
    table.map_or(Ok(&[]), Item::entries)
}

/// The items of a list that may be left out.
pub(crate) fn items(list: Option<&Item>) -> Loaded<&[Item]> {
    list.map_or(Ok(&[]), Item::list)
}

/// A boolean that is false if it is left out.
pub(crate) fn flag(item: Option<&Item>) -> Loaded<bool> {
    item.map_or(Ok(false), Item::flag)
}
