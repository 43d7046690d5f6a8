//! The architecture library: resources that serve the events mapped to them, and tasks to load them.

mod resources;
mod tasks;

use anyhow::{Result, ensure};
use tryst_node::{Kind, ParamError, Params};

pub fn kinds() -> [Kind; 5] {
    [resources::processor(), resources::bus(), resources::memory(), tasks::periodic(), tasks::sporadic()]
}

/// A finite number, 0 or more.
fn amount(params: &Params, name: &str) -> Result<Option<f64>> {
    let amount = params.get::<f64>(name)?;
    ensure!(
        amount.is_none_or(|amount| amount.is_finite() && amount >= 0.0),
        ParamError::new(name, "it must be 0 or more")
    );
    Ok(amount)
}

fn positive(params: &Params, name: &str) -> Result<Option<f64>> {
    let amount = params.get::<f64>(name)?;
    ensure!(
        amount.is_none_or(|amount| amount.is_finite() && amount > 0.0),
        ParamError::new(name, "it must be above 0")
    );
    Ok(amount)
}
