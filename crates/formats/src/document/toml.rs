//! Reads items from TOML, and writes them back.

use toml::de::{DeTable, DeValue};
use toml::{Spanned, de};
use tryst_common::value::Value;

use super::{Data, Item, ROOT_KEY};
use crate::source::{Loaded, Mistake, Source};

impl Item {
    /// Reads a TOML file as one table.
    pub fn parse(source: &Source) -> Loaded<Self> {
        let root = DeTable::parse(&source.text).map_err(|error| syntax_mistake(source, &error))?;
        Self::convert(source, ROOT_KEY, &Spanned::new(root.span(), DeValue::Table(root.into_inner())))
    }

    /// Reads a text that is one TOML value, such as `[1, 2]`.
    pub(crate) fn parse_value(key: &str, source: &Source) -> Option<Self> {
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

    pub(crate) fn to_toml(&self) -> toml::Value {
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
}

/// Quotes the faulty line, with a hint for the slips that come from pasting out of a word processor.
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
