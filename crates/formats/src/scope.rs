//! Parameters, and the expressions over them.

use std::sync::Arc;

use tryst_common::mistake;
use tryst_common::time::seconds;
use tryst_common::value::{Key, Table, Value};
use tryst_lua::Evaluator;

use super::document::{Data, Item};
use super::source::{Loaded, Mistake, Source};

/// Names that one expression sees beside the parameters, such as `i` or `index`.
pub type Variables<'a> = &'a [(&'a str, Value)];

#[derive(Default)]
pub struct Scope {
    pub evaluator: Evaluator,
}

impl Scope {
    /// Reads `[params]`. Each sees those above it.
    pub fn define(
        &mut self,
        params: &[Item],
        overrides: &[(String, String)],
        file: &Source,
    ) -> Loaded<Arc<Table>> {
        let names = params.iter().map(|param| param.key.as_str());
        if let Some((name, _)) = overrides.iter().find(|(name, _)| !names.clone().any(|known| known == name))
        {
            let message =
                format!("cannot set `{name}`, which is not in [params]; {}", mistake::hint(name, names));
            return Err(Mistake::at(&file.line(0), message));
        }
        let mut table = Vec::new();
        for param in params {
            let set = overrides
                .iter()
                .rfind(|(name, _)| *name == param.key)
                .map(|(_, text)| self.overridden(param, text));
            let given = set.transpose()?.map(|value| (Key::from(&*param.key), value)).into_iter().collect();
            table.extend_from_slice(self.enter(std::slice::from_ref(param), &given)?.fields());
        }
        Ok(Arc::new(table.into_iter().collect()))
    }

    /// Makes a composite's parameters known, each as `given` or else by its default.
    pub fn enter(&mut self, params: &[Item], given: &Table) -> Loaded<Table> {
        let defined = params.iter().map(|param| {
            let value = given.get(&param.key).cloned().map_or_else(|| self.value(param, &[]), Ok)?;
            self.evaluator.define(&param.key, &value).map_err(|error| param.mistake(error))?;
            Ok((Key::from(&*param.key), value))
        });
        defined.collect()
    }

    /// Gives those names back the meaning that they have outside the composite.
    pub fn leave(&mut self, params: &[Item], outer: &Table) -> Loaded<()> {
        params.iter().try_for_each(|param| {
            self.evaluator
                .define(&param.key, outer.get(&param.key).unwrap_or(&Value::Nil))
                .map_err(|error| param.mistake(error))
        })
    }

    /// A string, or with `=` an expression that gives one.
    pub fn text(&mut self, item: &Item) -> Loaded<String> {
        self.value(item, &[])?.as_str().map(str::to_owned).ok_or_else(|| item.expected("a string"))
    }

    /// The new value is read as TOML, and must be of the sort that it replaces.
    fn overridden(&mut self, param: &Item, text: &str) -> Loaded<Value> {
        let old = self.value(param, &[])?;
        let parsed = Item::parse_value(&param.key, &Source::new(&param.at.file, text.trim().to_owned()));
        let parsed = parsed.filter(|item| old.as_str().is_none() || item.text().is_ok());
        let data = parsed.map_or_else(|| Data::Plain(text.into()), |item| item.data);
        let new = self.value(&Item { data, ..param.clone() }, &[])?;
        let wanted = match old {
            Value::Int(_) | Value::Float(_) if new.as_float().is_none() => "a number, such as 1.5",
            Value::Bool(_) if new.as_bool().is_none() => "true or false",
            Value::Table(_) if new.as_str().is_some() => "a list or a table, such as [1, 2]",
            _ => return Ok(new),
        };
        Err(param.mistake(format!("cannot set `{}` to `{text}`; it must be {wanted}", param.key)))
    }

    pub fn evaluate(&mut self, item: &Item, expression: &str, variables: Variables) -> Loaded<Value> {
        self.evaluator.evaluate(expression, variables).map_err(|error| item.mistake(error))
    }

    /// A parameter's value. A string that starts with `=` is an expression, and `==` stands for a plain `=`.
    pub fn value(&mut self, item: &Item, variables: Variables) -> Loaded<Value> {
        let value = match &item.data {
            Data::Plain(plain) => match plain.as_str().and_then(|text| text.strip_prefix('=')) {
                Some(text) if text.starts_with('=') => text.into(),
                Some(expression) => self.evaluate(item, expression, variables)?,
                None => plain.as_str().and_then(seconds).map_or_else(|| plain.clone(), Value::Float),
            },
            Data::List(items) => {
                Value::list(items.iter().map(|item| self.value(item, variables)).collect::<Loaded<Vec<_>>>()?)
            }
            Data::Table(entries) => self.table(entries, variables)?.into(),
        };
        value.check_limits().map_err(|error| item.mistake(error))?;
        Ok(value)
    }

    pub fn table<'i>(
        &mut self,
        entries: impl IntoIterator<Item = &'i Item>,
        variables: Variables,
    ) -> Loaded<Table> {
        entries.into_iter().map(|entry| Ok((Key::from(&*entry.key), self.value(entry, variables)?))).collect()
    }

    /// Reads a setting in which any string is an expression. `accept` says whether it is what is `wanted`.
    pub fn setting<T>(
        &mut self,
        item: &Item,
        variables: Variables,
        wanted: &str,
        accept: impl FnOnce(&Value) -> Option<T>,
    ) -> Loaded<T> {
        let plain = item.plain().ok_or_else(|| item.expected(wanted))?;
        let Some(text) = plain.as_str() else { return accept(plain).ok_or_else(|| item.expected(wanted)) };
        let value = self.evaluate(item, text.strip_prefix('=').unwrap_or(text), variables)?;
        let refuse = || {
            item.mistake(format!(
                "`{}` must be {wanted}, but `{text}` is {value}{}",
                item.key,
                given(variables)
            ))
        };
        accept(&value).ok_or_else(refuse)
    }

    pub fn whole(&mut self, item: &Item, variables: Variables) -> Loaded<u64> {
        self.setting(item, variables, "a whole number, 0 or more", |value| value.as_int()?.try_into().ok())
    }
}

/// Whether it may differ among the actors of a `count`.
pub fn names_index(item: &Item) -> bool {
    match &item.data {
        Data::Plain(value) => {
            value.as_str().is_some_and(|text| text.starts_with('=') && text.contains("index"))
        }
        Data::List(items) | Data::Table(items) => items.iter().any(names_index),
    }
}

/// Says which repetition a mistake is in.
pub fn given(variables: Variables) -> String {
    let values: Vec<_> = variables.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    if values.is_empty() { String::new() } else { format!(" when {}", values.join(", ")) }
}
