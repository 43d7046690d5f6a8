//! Readers of parameters that are numbers.

use anyhow::{Result, ensure};
use tryst_node::api::{ParamError, Params};

/// Reads a finite number, 0 or more.
pub fn non_negative(params: &Params, name: &str) -> Result<Option<f64>> {
    let number = params.get::<f64>(name)?;
    ensure!(
        number.is_none_or(|number| number.is_finite() && number >= 0.0),
        ParamError::new(name, "it must be 0 or more")
    );
    Ok(number)
}

/// Reads a finite number above 0.
pub fn positive(params: &Params, name: &str) -> Result<Option<f64>> {
    let number = params.get::<f64>(name)?;
    ensure!(
        number.is_none_or(|number| number.is_finite() && number > 0.0),
        ParamError::new(name, "it must be above 0")
    );
    Ok(number)
}
