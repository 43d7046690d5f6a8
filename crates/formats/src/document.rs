//! A TOML file as a tree in which every item knows its key and its line.

use std::fmt;

use toml::de::{DeTable, DeValue};
use toml::{Spanned, de};
use tryst_common::mistake::{self, Location};
use tryst_common::value::Value;

use super::source::{Loaded, Mistake, Source};

#[derive(Clone)]
pub struct Item {
    /// An item of a list has the list's key.
    pub key: String,
    /// For a string, where its text begins.
    pub at: Location,
    pub data: Data,
}

#[derive(Clone)]
pub enum Data {
    Plain(Value),
    List(Vec<Item>),
    Table(Vec<Item>),
}

impl Item {
    pub fn parse(source: &Source) -> Loaded<Self> {
        let root = DeTable::parse(&source.text).map_err(|error| syntax_mistake(source, &error))?;
        Self::convert(source, "the model", &Spanned::new(root.span(), DeValue::Table(root.into_inner())))
    }

    /// One value, such as `[1, 2]`.
    pub fn parse_value(key: &str, source: &Source) -> Option<Self> {
        Self::convert(source, key, &DeValue::parse(&source.text).ok()?).ok()
    }

    fn convert(source: &Source, key: &str, value: &Spanned<DeValue>) -> Loaded<Self> {
        let written = source.text.get(value.span()).unwrap_or_default();
        // TOML drops a line break that follows the opening quotes.
        let starts_below = ["'''", "\"\"\""]
            .iter()
            .filter_map(|quotes| written.strip_prefix(quotes))
            .any(|text| text.starts_with(['\r', '\n']));
        let at = source.line(source.locate(value.span().start).line + u32::from(starts_below));
        let too_large = || Mistake::at(&at, format!("`{key}` is too large a number"));
        let data = match value.get_ref() {
            DeValue::String(text) => Data::Plain((**text).into()),
            DeValue::Boolean(truth) => Data::Plain((*truth).into()),
            DeValue::Integer(int) => {
                Data::Plain(i64::from_str_radix(int.as_str(), int.radix()).map_err(|_| too_large())?.into())
            }
            DeValue::Float(float) => {
                Data::Plain(float.as_str().parse::<f64>().map_err(|_| too_large())?.into())
            }
            DeValue::Datetime(date) => Data::Plain(date.to_string().into()),
            DeValue::Array(items) => {
                Data::List(items.iter().map(|item| Self::convert(source, key, item)).collect::<Loaded<_>>()?)
            }
            DeValue::Table(table) => {
                let mut entries: Vec<_> = table.iter().collect();
                entries.sort_by_key(|(key, _)| key.span().start);
                let fields =
                    entries.into_iter().map(|(key, item)| Self::convert(source, key.get_ref(), item));
                Data::Table(fields.collect::<Loaded<_>>()?)
            }
        };
        Ok(Self { key: key.to_owned(), at, data })
    }

    pub fn to_toml(&self) -> toml::Value {
        match &self.data {
            Data::Plain(Value::Bool(truth)) => (*truth).into(),
            Data::Plain(Value::Int(int)) => (*int).into(),
            Data::Plain(Value::Float(float)) => (*float).into(),
            Data::Plain(text) => text.as_str().unwrap_or_default().into(),
            Data::List(items) => toml::Value::Array(items.iter().map(Self::to_toml).collect()),
            Data::Table(entries) => {
                toml::Value::Table(entries.iter().map(|entry| (entry.key.clone(), entry.to_toml())).collect())
            }
        }
    }

    pub fn mistake(&self, message: impl fmt::Display) -> Mistake {
        Mistake::at(&self.at, message)
    }

    pub fn expected(&self, wanted: &str) -> Mistake {
        let found = match &self.data {
            Data::Plain(value) => format!("{:.60}", value.to_string()),
            Data::List(_) => "a list".to_owned(),
            Data::Table(_) => "a table".to_owned(),
        };
        self.mistake(format!("`{}` must be {wanted}, not {found}", self.key))
    }

    pub fn plain(&self) -> Option<&Value> {
        if let Data::Plain(value) = &self.data { Some(value) } else { None }
    }

    pub fn text(&self) -> Loaded<&str> {
        self.plain().and_then(Value::as_str).ok_or_else(|| self.expected("a string"))
    }

    pub fn flag(&self) -> Loaded<bool> {
        self.plain().and_then(Value::as_bool).ok_or_else(|| self.expected("true or false"))
    }

    /// A string that is one of a few words, in any letter case.
    pub fn word<T: Copy>(&self, words: &[(&str, T)]) -> Loaded<T> {
        let word = self.text()?;
        let known = words.iter().find(|(known, _)| known.eq_ignore_ascii_case(word));
        let hint = || mistake::hint(word, words.iter().map(|(known, _)| *known));
        known
            .map(|&(_, meaning)| meaning)
            .ok_or_else(|| self.mistake(format!("unknown {} `{word}`; {}", self.key, hint())))
    }

    pub fn entries(&self) -> Loaded<&[Item]> {
        if let Data::Table(entries) = &self.data { Ok(entries) } else { Err(self.expected("a table")) }
    }

    pub fn list(&self) -> Loaded<&[Item]> {
        if let Data::List(items) = &self.data { Ok(items) } else { Err(self.expected("a list")) }
    }

    /// The tables of a `[[list]]`.
    pub fn tables(&self) -> Loaded<&[Item]> {
        let Data::List(items) = &self.data else {
            return Err(self.expected(&format!("written [[{}]]", self.key)));
        };
        Ok(items)
    }

    /// The entries with these keys, in that order. Any other key is a mistake.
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
}

/// The entries of a table that may be left out.
pub fn entries(table: Option<&Item>) -> Loaded<&[Item]> {
    table.map_or(Ok(&[]), Item::entries)
}

fn syntax_mistake(source: &Source, error: &de::Error) -> Mistake {
    let at = source.locate(error.span().map_or(0, |span| span.start));
    let line = source.text.lines().nth(at.line as usize - 1).unwrap_or_default();
    let line = line.split('\r').next().unwrap_or_default().trim();
    let hint = match line {
        _ if line.contains(['“', '”', '‘', '’']) => "; use straight quotes, not curly ones",
        _ if line.contains('\u{a0}') => "; replace its non-breaking space with a plain one",
        _ if !line.contains(['=', '[', ']', '\'', '"']) && !line.is_empty() => {
            "; start a comment or a title with `#`"
        }
        _ => "",
    };
    Mistake::at(&at, format!("{} in `{line:.80}`{hint}", error.message().trim()))
}
