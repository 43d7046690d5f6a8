//! Kinds that compute, by the rules of Ptolemy's expressions.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tryst_common::mistake;
use tryst_common::value::{Table, Value};

use super::{firing, no_settings};
use crate::api::Firings;
use crate::expression::{Evaluation, Expression, Operator, to_floats};
use crate::{Kind, ParamError, Params};

pub fn kinds() -> Vec<Kind> {
    let sum = |firings, ()| fold(firings, [("plus", Operator::ADD), ("minus", Operator::SUBTRACT)], 0);
    let product =
        |firings, ()| fold(firings, [("multiply", Operator::MULTIPLY), ("divide", Operator::DIVIDE)], 1);
    vec![
        firing("scale", |params| Ok(params.get("factor")?.unwrap_or(1.into())), scale)
            .inputs(&["in"])
            .outputs(&["out?"])
            .params(&["factor"])
            .about("Multiplies each value by a factor."),
        firing("add_subtract", no_settings, sum)
            .inputs(&["plus?", "minus?"])
            .outputs(&["out?"])
            .params(&[])
            .about("Adds a value from each channel of `plus`, and subtracts one from each of `minus`."),
        firing("multiply_divide", no_settings, product)
            .inputs(&["multiply?", "divide?"])
            .outputs(&["out?"])
            .params(&[])
            .about("Multiplies by a value from each channel of `multiply`, and divides by one from each of `divide`."),
        firing("expression", Formula::read, formula)
            .params(&["expression", "inputs", "output", "values", "floats"])
            .about("Sends the value of an expression, in Ptolemy II's language, over its inputs."),
    ]
}

async fn scale(mut firings: Firings, factor: Value) -> Result<()> {
    loop {
        let value = firings.take("in").await?;
        firings.fire().await?;
        firings.send("out", Operator::MULTIPLY.apply(&factor, &value)?).await?;
    }
}

async fn fold(mut firings: Firings, ports: [(&str, Operator); 2], neutral: i64) -> Result<()> {
    let [(direct, combine), (inverse, undo)] = ports;
    while firings.actor.width(direct) + firings.actor.width(inverse) > 0 {
        let mut operands = firings.take_each(direct).await?.into_iter();
        let first = operands.next().unwrap_or(neutral.into());
        let result = operands.try_fold(first, |result, next| combine.apply(&result, &next))?;
        let result = firings
            .take_each(inverse)
            .await?
            .iter()
            .try_fold(result, |result, next| undo.apply(&result, next))?;
        firings.fire().await?;
        firings.send("out", result).await?;
    }
    Ok(())
}

struct Formula {
    expression: Expression,
    inputs: Option<Vec<String>>,
    output: String,
    values: Arc<Table>,
    /// The ports whose whole numbers become floats.
    floats: Vec<String>,
}

impl Formula {
    fn read(params: &Params) -> Result<Self> {
        let expression = Expression::parse(&params.require::<String>("expression")?);
        let formula = Self {
            expression: expression.map_err(|error| ParamError::new("expression", format!("{error:#}")))?,
            inputs: params.get("inputs")?,
            output: params.get("output")?.unwrap_or_else(|| "out".to_owned()),
            values: match params.get("values")? {
                None => Arc::default(),
                Some(Value::Table(values)) => values,
                Some(other) => bail!(ParamError::new("values", format!("expected a table, not {other}"))),
            },
            floats: params.get("floats")?.unwrap_or_default(),
        };
        formula.inputs.iter().try_for_each(|inputs| formula.check_names(inputs))?;
        Ok(formula)
    }

    fn check_names(&self, inputs: &[String]) -> Result<()> {
        let values = self.values.named().map(|(name, _)| name);
        let known: Vec<_> =
            inputs.iter().map(String::as_str).chain(values).chain(["time", "iteration"]).collect();
        match self.expression.names().iter().find(|(name, is_built_in)| !is_built_in && !known.contains(name))
        {
            Some((name, _)) => {
                bail!(ParamError::new(
                    "expression",
                    format!("`{name}` is not defined; {}", mistake::hint(name, known))
                ))
            }
            None => Ok(()),
        }
    }

    fn convert(&self, port: &String, value: Value) -> Value {
        if self.floats.contains(port) { to_floats(&value) } else { value }
    }
}

async fn formula(mut firings: Firings, mut formula: Formula) -> Result<()> {
    let inputs = formula.inputs.take().unwrap_or_else(|| firings.actor.input_names());
    formula.check_names(&inputs)?;
    for iteration in (1..).take(if firings.is_futile() { 0 } else { usize::MAX }) {
        let mut taken = Vec::with_capacity(inputs.len());
        for port in &inputs {
            taken.push(formula.convert(port, firings.take(port).await?));
        }
        firings.fire().await?;
        let lookup = |name: &str| match (name, inputs.iter().position(|port| port == name)) {
            (_, Some(position)) => Some(taken[position].clone()),
            ("time", _) => Some(firings.actor.now().into()),
            ("iteration", _) => Some(Value::Int(iteration)),
            _ => formula.values.get(name).cloned(),
        };
        let value = Evaluation { lookup: &lookup, budget: &mut { usize::MAX } }.of(&formula.expression);
        let value = value.with_context(|| format!("in firing {iteration}"))?;
        firings.send(&formula.output, formula.convert(&formula.output, value)).await?;
    }
    Ok(())
}
