//! Reads `[requirements]`, the conditions that a run's figures must meet.

use tryst_common::timing::{Comparison, MISSED_DEADLINES, Requirement};
use tryst_common::value::Value;

use crate::build::builder::Builder;
use crate::document::Item;
use crate::source::Loaded;

impl Builder<'_> {
    pub fn add_requirement(&mut self, item: &Item) -> Loaded<()> {
        let name = item.key.clone();
        let (figure, comparison, limit) = match item.plain().and_then(Value::as_bool) {
            Some(false) if name == "deadlines" => return Ok(()),
            Some(true) if name == "deadlines" => (MISSED_DEADLINES.to_owned(), Comparison::AtMost, 0.0),
            _ => self.read_condition(item)?,
        };
        self.model.requirements.push(Requirement { name, figure, comparison, limit });
        Ok(())
    }

    fn read_condition(&mut self, item: &Item) -> Loaded<(String, Comparison, f64)> {
        let malformed = || item.expected("a condition such as \"brake.response.max <= 0.005\"");
        let text = item.text().map_err(|_| malformed())?.replace('≤', "<=").replace('≥', ">=");
        let (figure, rest) = text.split_at(text.find(['<', '>', '=']).ok_or_else(malformed)?);
        let split = |(sign, comparison)| Some((comparison, rest.strip_prefix(sign)?));
        let (comparison, limit) = Comparison::SIGNS.into_iter().find_map(split).ok_or_else(malformed)?;
        let figure = figure.trim();
        if !figure.starts_with(|c: char| c.is_alphanumeric() || c == '_')
            || figure.parse::<f64>().is_ok()
            || limit.contains(['<', '>'])
        {
            return Err(malformed());
        }
        if limit.contains(',') && !limit.contains('(') {
            return Err(item
                .mistake(format!("write the limit `{}` with a decimal point, and no comma", limit.trim())));
        }
        let limit = match self.model.unit().read(limit) {
            Some(time) => time,
            None => {
                let value = self.scope.evaluate(item, limit.trim(), &[])?;
                let number = value.as_float().filter(|number| number.is_finite());
                number.ok_or_else(|| {
                    item.mistake(format!(
                        "a limit must be a finite number, but `{}` is {value}",
                        limit.trim()
                    ))
                })?
            }
        };
        Ok((figure.to_owned(), comparison, limit))
    }
}
