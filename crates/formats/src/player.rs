//! The file of a `player`.

use tryst_common::time::seconds;
use tryst_common::value::{Key, Table, Value};

use super::builder::{Builder, LevelId};
use super::document::Item;
use super::sheet::Sheet;
use super::source::{Loaded, Mistake};

/// As in `1:30` or `0:01:30.5`.
fn clock_time(cell: &str) -> Option<f64> {
    let parts: Vec<f64> =
        cell.split(':').map(|part| part.replace(',', ".").parse().ok()).collect::<Option<_>>()?;
    match parts[..] {
        [hours, minutes] => Some(3600.0 * hours + 60.0 * minutes),
        [hours, minutes, seconds] => Some(3600.0 * hours + 60.0 * minutes + seconds),
        _ => None,
    }
}

impl Builder<'_> {
    /// Gives its parameters the `rows` of its `file`.
    pub fn read_rows(&mut self, level: LevelId, params: Table, actor: &Item) -> Loaded<Table> {
        let Some(file) = params.get("file") else { return Ok(params) };
        let file =
            file.as_str().ok_or_else(|| actor.mistake(format!("`file` must be a path, not {file}")))?;
        let path = self.levels[level].context.folder.join(file).to_string_lossy().into_owned();
        let sheet = Sheet::read(&self.files.read(&path, &actor.at)?, &["time", "t", "timestamp"])?;
        let others: Vec<_> = (0..sheet.columns.len())
            .filter(|&column| column != sheet.key && !sheet.columns[column].is_empty())
            .collect();
        let (mut rows, mut last) = (Vec::new(), 0.0);
        for (at, cells) in &sheet.rows {
            let cell = |column: usize| cells.get(column).map_or("", String::as_str);
            let text = cell(sheet.key);
            let time = match sheet.number(at, text)? {
                Some(number) => seconds(&format!("{number} {}", sheet.key_unit)).or(Some(number)),
                None => seconds(&text.replace(',', ".")).or_else(|| clock_time(text)),
            };
            last = time.filter(|time| (last..f64::INFINITY).contains(time)).ok_or_else(|| {
                let wanted = if time.is_some_and(f64::is_finite) {
                    "times start from 0 and never fall, so sort the rows"
                } else {
                    "write a number, `2.5ms` or `0:01:30`"
                };
                Mistake::at(at, format!("`{text}` cannot be this row's time; {wanted}"))
            })?;
            let value = |column| {
                Ok(match (cell(column), sheet.number(at, cell(column))?) {
                    ("", _) => Value::Nil,
                    (_, Some(number)) if number.is_finite() => {
                        Value::Float(number).as_int().map_or(number.into(), Value::Int)
                    }
                    (text, _) => text.to_lowercase().parse().map_or(text.into(), Value::Bool),
                })
            };
            let fields =
                others.iter().map(|&column| Ok((Key::from(&*sheet.columns[column]), value(column)?)));
            let value = if let [only] = others[..] {
                value(only)?
            } else {
                fields.collect::<Loaded<Table>>()?.into()
            };
            rows.push(Value::list([last.into(), value]));
        }
        Ok(Table::from_iter([(Key::from("rows"), Value::list(rows))]).over(&params))
    }
}
