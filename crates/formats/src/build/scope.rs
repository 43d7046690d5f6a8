//! Evaluates items that may be Lua expressions over the parameters in scope.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use tryst_common::mistake::{self, Location};
use tryst_common::model::Model;
use tryst_common::time_unit::TimeUnit;
use tryst_common::value::{Key, Table, Value};
use tryst_lua::Evaluator;

use crate::document::{Data, Item};
use crate::source::{Files, Loaded, Source};
use crate::table::{self, Rows};

/// Names that one expression sees beside the parameters, such as `i` or `index`.
pub type Variables<'a> = &'a [(&'a str, Value)];

/// The parameters that are visible at the point being read, and the files that values can come from.
pub struct Scope<'a> {
    pub evaluator: Evaluator,
    pub files: Files<'a>,
    /// The model's `time_unit`, if it has one.
    time_unit: Option<TimeUnit>,
    /// The CSV files that have been read as values, by path.
    tables: BTreeMap<String, Rows>,
    /// The times that each file gave with a unit.
    converted_times: BTreeMap<Location, Vec<f64>>,
}

/// The path in a value such as `{ csv = "arrivals.csv" }`.
fn csv_path(item: &Item) -> Option<&Item> {
    match &item.data {
        Data::Table(entries) if entries.len() == 1 && entries[0].key == "csv" => Some(&entries[0]),
        _ => None,
    }
}

impl<'a> Scope<'a> {
    pub fn new(files: Files<'a>) -> Self {
        let evaluator = Evaluator::default();
        Self { evaluator, files, time_unit: None, tables: BTreeMap::new(), converted_times: BTreeMap::new() }
    }

    pub fn set_time_unit(&mut self, unit: TimeUnit) {
        self.time_unit = Some(unit);
        self.evaluator.set_time_unit(unit);
    }

    /// Reads the CSV file whose path an item gives, from the folder of the item's own file.
    fn read_table(&mut self, path: &Item) -> Loaded<Value> {
        let folder = Path::new(&*path.at.file).parent().unwrap_or(Path::new(""));
        let name = folder.join(self.text(path)?).to_string_lossy().into_owned();
        if !self.tables.contains_key(&name) {
            let rows = table::read(&self.files.read(&name, &path.at)?, self.time_unit.unwrap_or_default())?;
            self.note_times(&rows);
            self.tables.insert(name.clone(), rows);
        }
        Ok(self.tables[&name].value.clone())
    }

    /// The line of a row, counted from 0, if the table is from a CSV file.
    pub fn locate_row(&self, table: &Value, row: usize) -> Option<&Location> {
        self.tables.values().find(|rows| rows.value == *table)?.lines.get(row)
    }

    /// Remembers the times of a file's rows for [`Self::warn_of_late_rows`].
    pub fn note_times(&mut self, rows: &Rows) {
        self.converted_times.insert(rows.header.clone(), rows.converted_times.clone());
    }

    /// A model that names no unit counts in seconds. If it is meant to count in minutes, say, most of a file whose times
    /// have a unit comes too late.
    pub fn warn_of_late_rows(&self, model: &mut Model) {
        let Some(stop_time) = model.stop_time.filter(|_| self.time_unit.is_none()) else { return };
        let stop_time = model.resolution.time(stop_time);
        for (header, times) in &self.converted_times {
            let late = times.iter().filter(|&&time| time > stop_time).count();
            if 2 * late > times.len() {
                model.warnings.insert(format!(
                    "{header}: {late} of the {} rows lie past the `stop_time`, since their times were converted to seconds; \
                     if the model counts in another unit, say so in [model], as in time_unit = \"min\"",
                    times.len()
                ));
            }
        }
    }

    /// Reads `[params]`, with the values of `--set` in place of the file's. Each parameter sees those above
    /// it.
    pub fn define_model_params(
        &mut self,
        params: &[Item],
        overrides: &[(String, String)],
        file: &Source,
    ) -> Loaded<Arc<Table>> {
        for (name, _) in overrides {
            if params.iter().all(|param| param.key != *name) {
                let hint = mistake::hint(name, params.iter().map(|param| param.key.as_str()));
                return Err(file.mistake(format!("cannot set `{name}`, which is not in [params]; {hint}")));
            }
        }
        let mut fields = Vec::new();
        for param in params {
            let given = match overrides.iter().rfind(|(name, _)| *name == param.key) {
                Some((_, text)) => {
                    [(Key::from(&*param.key), self.read_override(param, text)?)].into_iter().collect()
                }
                None => Table::default(),
            };
            fields.extend_from_slice(self.enter(std::slice::from_ref(param), &given)?.fields());
        }
        Ok(Arc::new(fields.into_iter().collect()))
    }

    /// Brings parameters into scope, each with its `given` value or else its default. Returns their values.
    pub fn enter(&mut self, params: &[Item], given: &Table) -> Loaded<Table> {
        let defined = params.iter().map(|param| {
            let value = match given.get(&param.key) {
                Some(value) => value.clone(),
                None => self.value(param, &[])?,
            };
            self.evaluator.define(&param.key, &value).map_err(|error| param.mistake(error))?;
            Ok((Key::from(&*param.key), value))
        });
        defined.collect()
    }

    /// Undoes [`Self::enter`] at the end of a composite: each name gets its `outer` value back.
    pub fn exit(&mut self, params: &[Item], outer: &Table) -> Loaded<()> {
        for param in params {
            let value = outer.get(&param.key).unwrap_or(&Value::Nil);
            self.evaluator.define(&param.key, value).map_err(|error| param.mistake(error))?;
        }
        Ok(())
    }

    /// Reads the text of a `--set` as TOML. It must be the same sort of value as the one that it replaces.
    fn read_override(&mut self, param: &Item, text: &str) -> Loaded<Value> {
        if let Some(path) = csv_path(param).filter(|_| !text.trim_start().starts_with(['[', '{', '='])) {
            return self
                .read_table(&Item { data: Data::Plain(text.trim_matches('"').into()), ..path.clone() });
        }
        // The file that is replaced need not exist.
        let old = if csv_path(param).is_some() { Table::default().into() } else { self.value(param, &[])? };
        let data = match Item::parse_value(&param.key, &Source::new(&param.at.file, text.trim().to_owned())) {
            Some(item) if old.as_str().is_none() || item.text().is_ok() => item.data,
            // A string needs no quotes, and a string parameter stays one even if the text looks like a
            // number.
            _ => Data::Plain(text.into()),
        };
        let new = self.value(&Item { data, ..param.clone() }, &[])?;
        let wanted = match old {
            Value::Int(_) | Value::Float(_) if new.as_float().is_none() => "a number, such as 1.5",
            Value::Bool(_) if new.as_bool().is_none() => "true or false",
            Value::Table(_) if new.as_str().is_some() => "a list or a table, such as [1, 2]",
            _ => return Ok(new),
        };
        Err(param.mistake(format!("cannot set `{}` to `{text}`; it must be {wanted}", param.key)))
    }

    /// Evaluates an expression that is written in `item`.
    pub fn evaluate(&mut self, item: &Item, expression: &str, variables: Variables) -> Loaded<Value> {
        self.evaluator.evaluate(expression, variables).map_err(|error| item.mistake(error))
    }

    /// Reads a parameter's value. A string that starts with `=` is an expression, and `==` stands for a plain
    /// `=`. A string such as `2ms` is a time, and `{ csv = PATH }` the rows of a file.
    pub fn value(&mut self, item: &Item, variables: Variables) -> Loaded<Value> {
        let value = match &item.data {
            Data::Plain(plain) => match plain.as_str().and_then(|text| text.strip_prefix('=')) {
                Some(text) if text.starts_with('=') => text.into(),
                Some(expression) => self.evaluate(item, expression, variables)?,
                None => {
                    let time = plain.as_str().and_then(|text| self.evaluator.time_unit().read(text));
                    time.map_or_else(|| plain.clone(), Value::Float)
                }
            },
            Data::List(items) => {
                Value::list(items.iter().map(|item| self.value(item, variables)).collect::<Loaded<Vec<_>>>()?)
            }
            Data::Table(entries) => match csv_path(item) {
                Some(path) => self.read_table(path)?,
                None => self.table(entries, variables)?.into(),
            },
        };
        value.check_limits().map_err(|error| item.mistake(error))?;
        Ok(value)
    }

    /// Reads each entry as [`Self::value`] does.
    pub fn table<'i>(
        &mut self,
        entries: impl IntoIterator<Item = &'i Item>,
        variables: Variables,
    ) -> Loaded<Table> {
        entries.into_iter().map(|entry| Ok((Key::from(&*entry.key), self.value(entry, variables)?))).collect()
    }

    /// Reads a string, or with `=` an expression that gives one.
    pub fn text(&mut self, item: &Item) -> Loaded<String> {
        self.value(item, &[])?.as_str().map(str::to_owned).ok_or_else(|| item.expected("a string"))
    }

    /// Reads a setting that is never text, so that any string in it is an expression, with or without `=`.
    ///
    /// `accept` converts the value. If it returns `None`, the mistake says that the setting must be `wanted`.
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
        accept(&value).ok_or_else(|| {
            let when = describe_variables(variables);
            item.mistake(format!("`{}` must be {wanted}, but `{text}` is {value}{when}", item.key))
        })
    }

    /// Reads a setting that is a whole number, 0 or more.
    pub fn whole(&mut self, item: &Item, variables: Variables) -> Loaded<u64> {
        self.setting(item, variables, "a whole number, 0 or more", |value| value.as_int()?.try_into().ok())
    }
}

/// Whether a parameter has an expression that mentions `index`, and so may differ among the actors of a
/// `count`.
pub fn mentions_index(item: &Item) -> bool {
    match &item.data {
        Data::Plain(value) => {
            value.as_str().is_some_and(|text| text.starts_with('=') && text.contains("index"))
        }
        Data::List(items) | Data::Table(items) => items.iter().any(mentions_index),
    }
}

/// An ending for a message, such as ` when i = 3`, which says in which repetition of a table the mistake
/// arose.
pub fn describe_variables(variables: Variables) -> String {
    let values: Vec<_> = variables.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    if values.is_empty() { String::new() } else { format!(" when {}", values.join(", ")) }
}
