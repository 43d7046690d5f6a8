//! A figure that changes at given times, such as a rate of arrivals or the staff on a shift.

use anyhow::{Result, bail, ensure};
use tryst_common::mistake;
use tryst_common::time::Resolution;
use tryst_common::value::{Table, Value};

use super::actor::Actor;
use super::params::{ParamError, Params};
use crate::kernel::resources::Steps;

/// What the column of times may be called.
const TIME_COLUMNS: [&str; 6] = ["time", "t", "timestamp", "from", "start", "period"];

/// Figures that each hold from their time until the next, and that may repeat. Before the first, the figure is 0.
#[derive(Clone, Debug)]
pub struct Timetable {
    /// Times and figures, sorted by time.
    rows: Vec<(f64, f64)>,
    period: Option<f64>,
    /// The timetable's time at model time 0.
    phase: f64,
}

impl Timetable {
    /// The parameters that go with a timetable.
    pub const PARAMS: [&str; 3] = ["repeat_every", "phase", "column"];

    /// Reads the actor's own parameter `name`, if it is set, and the [`Self::PARAMS`]. A row is `[time, figure]` or a table.
    /// `figure` is the usual name of the column of figures, and `check` says what is wrong with one.
    pub fn read(
        params: &Params,
        name: &str,
        figure: &str,
        check: impl Fn(f64) -> Result<(), &'static str>,
    ) -> Result<Option<Self>> {
        let params = params.own();
        let Some(given) = params.get::<Vec<Value>>(name)? else {
            for stray in Self::PARAMS {
                ensure!(
                    params.get::<Value>(stray)?.is_none(),
                    ParamError::new(stray, format!("it needs `{name}`"))
                );
            }
            return Ok(None);
        };
        ensure!(!given.is_empty(), ParamError::new(name, "it has no rows"));
        let period = params.get::<f64>("repeat_every")?;
        let is_positive = |time: f64| time > 0.0 && time.is_finite();
        ensure!(period.is_none_or(is_positive), ParamError::new("repeat_every", "it must be above 0"));
        let phase = params.get("phase")?.unwrap_or(0.0);
        ensure!(phase == 0.0 || is_positive(phase), ParamError::new("phase", "it must be 0 or more"));

        let wanted = params.get::<String>("column")?.map(|column| column.to_lowercase());
        let columns =
            Columns::find(&given, figure, wanted).map_err(|problem| ParamError::new(name, problem))?;
        let mut rows: Vec<(f64, f64)> = Vec::new();
        let mut has_wrapped = false;
        for (position, row) in given.iter().enumerate() {
            let refuse = |problem: String| ParamError::in_row(name, position, problem);
            let (time, value) = columns.read(row, figure).map_err(refuse)?;
            check(value).map_err(|problem| refuse(format!("has the {figure} {value}; {problem}")))?;
            if !(0.0..period.unwrap_or(f64::INFINITY)).contains(&time) {
                bail!(refuse(format!(
                    "has the time {time}; it must be 0 or more, and below any `repeat_every`"
                )));
            }
            // A table that repeats may begin anywhere, such as at 6:00, and so pass midnight once.
            let falls = rows.last().is_some_and(|last| time <= last.0);
            if (falls && (period.is_none() || has_wrapped)) || ((falls || has_wrapped) && time >= rows[0].0) {
                let hint = "sort the rows, and if they pass midnight, set `repeat_every`";
                bail!(refuse(format!("has the time {time}, which is out of order; {hint}")));
            }
            has_wrapped |= falls;
            rows.push((time, value));
        }
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(Some(Self { rows, period, phase }))
    }

    pub(crate) fn in_ticks(&self, resolution: Resolution) -> Result<Steps> {
        let ticks = |time| resolution.ticks(time, 0);
        let rows =
            self.rows.iter().map(|&(time, figure)| Ok((ticks(time)?, figure))).collect::<Result<_>>()?;
        let period = self.period.map(ticks).transpose()?;
        ensure!(
            period != Some(0),
            "`repeat_every` is shorter than a tick; set a finer `resolution` in [model]"
        );
        Ok(Steps::new(rows, period, ticks(self.phase)?))
    }
}

impl Actor {
    /// A timetable in the model's ticks.
    pub fn steps_of(&self, timetable: &Timetable) -> Result<Steps> {
        timetable.in_ticks(self.with_kernel(|kernel, _| kernel.model().resolution))
    }
}

/// Where a row has its time and its figure.
enum Columns {
    Listed,
    Named { time: String, figure: String },
}

impl Columns {
    fn find(rows: &[Value], usual: &str, wanted: Option<String>) -> Result<Self, String> {
        let mut names: Vec<_> =
            rows.iter().filter_map(Value::as_table).flat_map(Table::named).map(|field| field.0).collect();
        names.sort_unstable();
        names.dedup();
        if names.is_empty() {
            return Ok(Self::Listed);
        }
        let Some(time) = TIME_COLUMNS.into_iter().find(|name| names.contains(name)) else {
            return Err(
                "it has no column of times; head that `time`, with any unit in brackets, as in `time (h)`"
                    .into(),
            );
        };
        let is_numeric =
            |name: &str| rows.iter().any(|row| row.get(name).and_then(Value::as_float).is_some());
        names.retain(|&name| name != time && !["to", "end", "until"].contains(&name) && is_numeric(name));
        let figure = match (&wanted, &names[..]) {
            (Some(wanted), _) if names.contains(&&**wanted) => wanted,
            (Some(wanted), _) => {
                return Err(format!("it has no column `{wanted}`; {}", mistake::hint(wanted, names)));
            }
            (None, [only]) => *only,
            (None, []) => return Err(format!("it has no column of numbers, such as `{usual}`")),
            (None, _) if names.contains(&usual) => usual,
            (None, _) => return Err(format!("say with `column` which to use: {}", mistake::list(names))),
        };
        Ok(Self::Named { time: time.to_owned(), figure: figure.to_owned() })
    }

    fn read(&self, row: &Value, what: &str) -> Result<(f64, f64), String> {
        let (time, figure) = match (self, row.as_table()) {
            (Self::Listed, Some(pair)) if pair.list().len() == 2 => (pair.at(1), pair.at(2)),
            (Self::Listed, _) => return Err(format!("is {row}; write it as [time, {what}]")),
            (Self::Named { time, figure }, _) => (row.get(time), row.get(figure)),
        };
        let number = |cell: Option<&Value>, what: &str| match cell {
            Some(cell) => cell.as_float().ok_or_else(|| format!("has {cell} as its {what}; write a number")),
            None => Err(format!("has no {what}; fill it in, or delete the row")),
        };
        Ok((number(time, "time")?, number(figure, what)?))
    }
}
