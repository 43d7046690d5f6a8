//! A source that plays given values at given times.

use std::rc::Rc;

use anyhow::{Context, Result};
use tryst_node::api::{Actor, Kind, Params, Port, Value};

/// A kind may read no file, so the model's loader turns the parameter `file` into `rows`.
pub fn player() -> Kind {
    fn read(params: &Params) -> Result<Vec<(f64, Value)>> {
        let rows = params.own().get::<Vec<Value>>("rows")?.context("give it a `file` of times and values")?;
        let row = |row: &Value| {
            let pair = row.as_table()?;
            Some((pair.at(1)?.as_float()?, pair.at(2).cloned().unwrap_or_default()))
        };
        rows.iter().map(row).collect::<Option<_>>().context("each of `rows` must be [time, value]")
    }

    async fn play(
        actor: &mut Actor,
        rows: &[(f64, Value)],
        out: Port,
        (sent, is_sending): &mut (usize, bool),
    ) -> Result<()> {
        while let Some((time, value)) = rows.get(*sent) {
            if !*is_sending {
                let ticks_left = actor.to_ticks(*time)?.saturating_sub(actor.tick());
                actor.delay(actor.to_duration(ticks_left)).await?;
                *is_sending = true;
            }
            actor.send(out, value.clone()).await?;
            *is_sending = false;
            *sent += 1;
        }
        Ok(())
    }

    let run = |mut actor: Actor, rows: Rc<Vec<(f64, Value)>>| async move {
        let out = actor.port("out")?;
        let mut state = actor.restored()?.unwrap_or_default();
        while let Err(error) = play(&mut actor, &rows, out, &mut state).await {
            actor.save(error, &state)?;
        }
        Ok(())
    };

    Kind::configured_shared("player", read, run)
        .reads_rows()
        .outputs(&["out"])
        .params(&["file", "rows"])
        .events(&[])
        .saves_state()
        .about("Sends the values of a CSV file, each at its time.")
}
