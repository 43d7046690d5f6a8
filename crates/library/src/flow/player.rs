//! A source that plays given values at given times.

use anyhow::{Context, Result};
use tryst_common::value::Value;
use tryst_node::{Actor, Kind, Params};

/// The loader turns its `file` into `rows`.
pub fn player() -> Kind {
    fn read(params: &Params) -> Result<Vec<(f64, Value)>> {
        let rows = params.own().get::<Vec<Value>>("rows")?.context("give it a `file` of times and values")?;
        let row = |row: &Value| {
            let pair = row.as_table()?;
            Some((pair.at(1)?.as_float()?, pair.at(2).cloned().unwrap_or_default()))
        };
        rows.iter().map(row).collect::<Option<_>>().context("each of `rows` must be [time, value]")
    }

    let run = |mut actor: Actor, rows: std::rc::Rc<Vec<(f64, Value)>>| async move {
        let out = actor.port("out")?;
        for (time, value) in rows.iter() {
            let left = i128::from(actor.ticks(*time)?) - i128::from(actor.ticks_now());
            actor.delay(actor.duration(left.max(0))).await?;
            actor.send(out, value.clone()).await?;
        }
        Ok(())
    };

    Kind::sharing("player", read, run)
        .outputs(&["out"])
        .params(&["file", "rows"])
        .events(&[])
        .about("Sends the values of a CSV file, each at its time.")
}
