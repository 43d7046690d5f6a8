//! Tables in one canonical form, so that equal contents give equal bytes, text and hashes.

use std::cmp::Ordering;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ENTRY_WEIGHT, Value};

/// So few fields are searched one by one, since most names already differ in length.
const FEW_FIELDS: usize = 8;

/// A key of a [`Table`]. Keys sort by type, in the order here, and then by value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Key {
    /// A whole number.
    Int(i64),
    /// A floating-point number.
    Float(f64),
    /// A string, which may hold any bytes.
    Text(Arc<[u8]>),
    /// `true` or `false`.
    Bool(bool),
}

impl Key {
    fn order(&self, other: &Self) -> Ordering {
        let rank = |key: &Self| match key {
            Self::Int(_) => 0,
            Self::Float(_) => 1,
            Self::Text(_) => 2,
            Self::Bool(_) => 3,
        };
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => a.total_cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            _ => rank(self).cmp(&rank(other)),
        }
    }
}

impl From<i64> for Key {
    fn from(int: i64) -> Self {
        Self::Int(int)
    }
}

impl From<&str> for Key {
    fn from(text: &str) -> Self {
        Self::Text(text.as_bytes().into())
    }
}

impl From<Key> for Value {
    fn from(key: Key) -> Self {
        match key {
            Key::Int(int) => Self::Int(int),
            Key::Float(float) => Self::Float(float),
            Key::Text(bytes) => Self::Text(bytes),
            Key::Bool(truth) => Self::Bool(truth),
        }
    }
}

/// A table, as in Lua: a list at the keys 1, 2, 3 and so on, and fields at any other keys. No entry is nil.
///
/// Build one with [`Value::list`] or [`Value::table`], or collect it from pairs of a [`Key`] and a [`Value`].
/// Its entries always come in the same order, whichever order they were added in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    list: Vec<Value>,
    /// Sorted by key.
    fields: Vec<(Key, Value)>,
    /// The weight of all its keys and values.
    inner_weight: usize,
    /// How deeply the tables in it nest.
    inner_depth: usize,
}

impl Table {
    /// The values at the keys 1, 2, 3 and so on, up to the first gap.
    pub fn list(&self) -> &[Value] {
        &self.list
    }

    /// The entries that are not in the list, sorted by key.
    pub fn fields(&self) -> &[(Key, Value)] {
        &self.fields
    }

    /// The entries whose key is a string.
    pub fn named(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.fields.iter().filter_map(|(key, value)| match key {
            Key::Text(name) => Some((str::from_utf8(name).ok()?, value)),
            _ => None,
        })
    }

    /// The value at an integer key.
    pub fn at(&self, key: i64) -> Option<&Value> {
        let listed = usize::try_from(key).ok().and_then(|key| self.list.get(key.checked_sub(1)?));
        let found = || self.fields.binary_search_by(|(other, _)| other.order(&Key::Int(key))).ok();
        listed.or_else(|| Some(&self.fields[found()?].1))
    }

    /// The value of the field with this name.
    pub fn get(&self, field: &str) -> Option<&Value> {
        if self.fields.len() <= FEW_FIELDS {
            let is_it = |key: &Key| matches!(key, Key::Text(name) if **name == *field.as_bytes());
            return self.fields.iter().find(|(key, _)| is_it(key)).map(|(_, value)| value);
        }
        let found = self.fields.binary_search_by(|(key, _)| match key {
            Key::Text(name) => (**name).cmp(field.as_bytes()),
            Key::Bool(_) => Ordering::Greater,
            Key::Int(_) | Key::Float(_) => Ordering::Less,
        });
        found.ok().map(|position| &self.fields[position].1)
    }

    /// Every key with its value: the list, then the fields.
    pub fn iter(&self) -> impl Iterator<Item = (Value, &Value)> {
        let fields = self.fields.iter().map(|(key, value)| (key.clone().into(), value));
        (1..).map(Value::Int).zip(&self.list).chain(fields)
    }

    /// A table with this one's entries, and with those of `defaults` whose keys this one lacks.
    pub fn over(&self, defaults: &Self) -> Self {
        let listed = |table: &'_ Self| (1..).map(Key::Int).zip(table.list.clone());
        let entries = |table: &'_ Self| listed(table).chain(table.fields.clone());
        entries(self).chain(entries(defaults)).collect()
    }

    #[inline]
    pub(super) fn weight(&self) -> usize {
        self.inner_weight.saturating_add(ENTRY_WEIGHT)
    }

    #[inline]
    pub(super) fn depth(&self) -> usize {
        self.inner_depth.saturating_add(1)
    }
}

/// Of two entries with one key, the first stays.
impl FromIterator<(Key, Value)> for Table {
    fn from_iter<I: IntoIterator<Item = (Key, Value)>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().filter(|(_, value)| !value.is_nil()).collect();
        entries.sort_by(|(a, _), (b, _)| a.order(b));
        entries.dedup_by(|(a, _), (b, _)| a == b);
        let mut table = Self::default();
        entries.retain_mut(|(key, value)| {
            let key_weight = ENTRY_WEIGHT + if let Key::Text(name) = &key { name.len() } else { 0 };
            table.inner_weight = table.inner_weight.saturating_add(key_weight).saturating_add(value.weight());
            table.inner_depth = table.inner_depth.max(value.depth());
            let is_listed = *key == Key::Int(table.list.len() as i64 + 1);
            if is_listed {
                table.list.push(std::mem::take(value));
            }
            !is_listed
        });
        if !table.list.is_empty() {
            entries.shrink_to_fit();
        }
        table.fields = entries;
        table
    }
}
