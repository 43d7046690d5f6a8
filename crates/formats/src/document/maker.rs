//! Makes items for an importer, whose input is not TOML.

use tryst_common::time_unit::TimeUnit;
use tryst_common::value::Value;

use super::{Data, Item, ROOT_KEY};
use crate::source::Source;

/// Makes items that point at one line of an imported file. A mistake that is found in them later then names
/// that line.
#[derive(Clone, Copy)]
pub struct ItemMaker<'a> {
    file: &'a Source,
    line: u32,
}

impl<'a> ItemMaker<'a> {
    /// A maker for a line of `file`, counted from 1.
    pub fn new(file: &'a Source, line: u32) -> Self {
        Self { file, line }
    }

    /// The outermost table, whose entries are `model`, `params`, `actors` and so on.
    pub fn root(self, entries: impl IntoIterator<Item = Item>) -> Item {
        self.item(ROOT_KEY, Data::Table(entries.into_iter().collect()))
    }

    /// A string, a number or a boolean, exactly as it would be written in TOML.
    pub fn plain(self, key: &str, value: impl Into<Value>) -> Item {
        self.item(key, Data::Plain(value.into()))
    }

    /// A table, or `None` if it would be empty and so is better left out.
    pub fn table(self, key: &str, entries: Vec<Item>) -> Option<Item> {
        (!entries.is_empty()).then(|| self.item(key, Data::Table(entries)))
    }

    /// A list, or `None` if it would be empty and so is better left out.
    pub fn list(self, key: &str, items: Vec<Item>) -> Option<Item> {
        (!items.is_empty()).then(|| self.item(key, Data::List(items)))
    }

    /// A parameter that loads as exactly `value`.
    ///
    /// In a parameter, a string such as `=n` is an expression and one such as `2ms` is a duration. This
    /// escapes both.
    pub fn param(self, key: &str, value: &Value) -> Item {
        match (value.as_table(), value.as_str()) {
            (Some(table), _) if table.fields().is_empty() => {
                self.item(key, Data::List(table.list().iter().map(|item| self.param("", item)).collect()))
            }
            (Some(table), _) => {
                let mut entries: Vec<_> =
                    table.named().map(|(name, field)| self.param(name, field)).collect();
                // A reader then meets the short entries first, such as the one that says what a step does.
                entries.sort_by_key(|entry| entry.plain().is_none());
                self.item(key, Data::Table(entries))
            }
            (_, Some(text)) if text.starts_with('=') => self.plain(key, format!("={text}")),
            (_, Some(text)) if TimeUnit::SECOND.read(text).is_some() => self.plain(key, format!("={text:?}")),
            _ => self.plain(key, value.clone()),
        }
    }

    fn item(self, key: &str, data: Data) -> Item {
        Item { key: key.to_owned(), at: self.file.line(self.line), data }
    }
}
