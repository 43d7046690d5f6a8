//! Random arrivals at a rate that follows a timetable: a Poisson process that is not homogeneous.

use anyhow::{Result, ensure};
use tryst_node::api::{Actor, Log, ParamError, Params, Port, Timetable, Value};

/// A source's `rates`.
pub struct Rates {
    timetable: Timetable,
    /// The time for which a rate gives the mean number of arrivals.
    per: f64,
}

impl Rates {
    pub fn read(params: &Params) -> Result<Option<Self>> {
        let check = |rate: f64| {
            if (0.0..f64::INFINITY).contains(&rate) { Ok(()) } else { Err("it must be 0 or more") }
        };
        let per = params.get::<f64>("per")?;
        let Some(timetable) = Timetable::read(params, "rates", "rate", check)? else {
            ensure!(per.is_none(), ParamError::new("per", "it needs `rates`"));
            return Ok(None);
        };
        for other in ["period", "start"] {
            ensure!(
                params.get::<Value>(other)?.is_none(),
                ParamError::new(other, "it does not go with `rates`")
            );
        }
        let per = per.unwrap_or(1.0);
        ensure!(per > 0.0 && per.is_finite(), ParamError::new("per", "it must be above 0"));
        Ok(Some(Self { timetable, per }))
    }

    /// Sends up to `count` values. `value_of` makes each from its turn and its time of arrival.
    ///
    /// A send that blocks puts off no later arrival, or a receiver that is overloaded would thin its own load.
    pub async fn send_arrivals(
        &self,
        actor: &mut Actor,
        out: Port,
        count: u64,
        value_of: impl Fn(u64, f64) -> Value,
    ) -> Result<()> {
        let steps = actor.steps_of(&self.timetable)?;
        let mean_area = self.per / actor.to_duration(1);
        let round = async |actor: &mut Actor, log: &mut Log, (turn, arrival): &mut (u64, u64)| {
            let area = log.step(async { Ok(actor.random().exponential(mean_area)) }).await?;
            let Some(next) = steps.reaches(*arrival, area).filter(|_| *turn < count) else {
                return Ok(false);
            };
            let wait = actor.to_duration(next.saturating_sub(actor.tick()));
            log.step(async { actor.delay(wait).await }).await?;
            actor.send(out, value_of(*turn, actor.to_duration(next))).await?;
            *turn += 1;
            *arrival = next;
            Ok(true)
        };
        actor.repeat((0, actor.tick()), round).await
    }
}
