//! Kinds that compute, by the rules of Ptolemy II's expressions.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tryst_common::mistake;
use tryst_common::value::Table;
use tryst_node::api::{FromValue, Kind, ParamError, Params, Value};

use super::firing::{TypedFirings, firing_kind, no_settings};
use crate::expression::{Evaluation, Expression, Operator, Token, Type, round, to_floats};

pub fn kinds() -> Vec<Kind> {
    vec![
        firing_kind("scale", |params| Ok(params.get("factor")?.unwrap_or(1.into())), scale)
            .inputs(&["in"])
            .outputs(&["out?"])
            .params(&["factor"])
            .about("Multiplies each value by a factor."),
        firing_kind("add_subtract", no_settings, add_subtract)
            .inputs(&["plus?", "minus?"])
            .outputs(&["out?"])
            .params(&[])
            .about("Adds a value from each channel of `plus`, and subtracts one from each of `minus`."),
        firing_kind("multiply_divide", no_settings, multiply_divide)
            .inputs(&["multiply?", "divide?"])
            .outputs(&["out?"])
            .params(&[])
            .about("Multiplies by a value from each channel of `multiply`, and divides by one from each of `divide`."),
        firing_kind("round", rounding, round_to_int)
            .inputs(&["in"])
            .outputs(&["out?"])
            .params(&["function"])
            .about("Rounds each number to a whole one of 32 bits."),
        firing_kind("expression", Formula::read, formula)
            .params(&["expression", "inputs", "output", "values", "floats"])
            .about("Sends the value of an expression, in Ptolemy II's language, over its inputs."),
    ]
}

async fn scale(mut firings: TypedFirings, factor: Value) -> Result<()> {
    let factor = firings.types.token("factor", 0, factor);
    firings
        .for_ever(async |firings| {
            let input = firings.take_token("in").await?;
            firings.fire().await?;
            let product = if firings.is_absent(&input.value) {
                input
            } else {
                Operator::MULTIPLY.apply(&factor, &input)?
            };
            firings.send("out", product.value).await?;
            Ok(())
        })
        .await
}

/// Applies an operator from the left. Returns `None` if there are no operands.
pub fn fold(operator: Operator, operands: impl IntoIterator<Item = Token>) -> Result<Option<Token>> {
    let mut operands = operands.into_iter();
    let Some(first) = operands.next() else { return Ok(None) };
    operands.try_fold(first, |result, next| operator.apply(&result, &next)).map(Some)
}

async fn add_subtract(mut firings: TypedFirings, (): ()) -> Result<()> {
    let has_no_input =
        |firings: &TypedFirings| firings.actor.width("plus") + firings.actor.width("minus") == 0;
    firings
        .fire_until(has_no_input, async |firings| {
            let sum = fold(Operator::ADD, firings.take_present("plus").await?)?;
            let subtracted = firings.take_present("minus").await?;
            firings.fire().await?;
            let first = sum.or_else(|| subtracted.first().map(Token::zero));
            let result = fold(Operator::SUBTRACT, first.into_iter().chain(subtracted))?;
            firings.send("out", result.unwrap_or_default().value).await?;
            Ok(())
        })
        .await
}

/// As Ptolemy II does, this divides only once, by the product of the divisors. That matters for whole
/// numbers.
async fn multiply_divide(mut firings: TypedFirings, (): ()) -> Result<()> {
    let has_no_input =
        |firings: &TypedFirings| firings.actor.width("multiply") + firings.actor.width("divide") == 0;
    firings
        .fire_until(has_no_input, async |firings| {
            let product = fold(Operator::MULTIPLY, firings.take_present("multiply").await?)?;
            let divisor = fold(Operator::MULTIPLY, firings.take_present("divide").await?)?;
            firings.fire().await?;
            let one = || firings.types.token("multiply", 0, 1.into());
            let dividend = product.or_else(|| divisor.is_some().then(one));
            let result = fold(Operator::DIVIDE, dividend.into_iter().chain(divisor))?;
            firings.send("out", result.unwrap_or_default().value).await?;
            Ok(())
        })
        .await
}

/// Narrows a double to 32 bits.
pub type Rounding = fn(f64) -> i32;

/// Each narrows as Java's cast does: `round` goes by way of a long and loses its high bits, and the others stop at the
/// limits.
pub const ROUNDINGS: [(&str, Rounding); 4] = [
    ("round", |number| round(number) as i32),
    ("ceil", |number| libm::ceil(number) as i32),
    ("floor", |number| libm::floor(number) as i32),
    ("truncate", |number| number as i32),
];

fn rounding(params: &Params) -> Result<Rounding> {
    Ok(params.word("function", &ROUNDINGS)?.unwrap_or(ROUNDINGS[0].1))
}

async fn round_to_int(mut firings: TypedFirings, function: Rounding) -> Result<()> {
    firings
        .for_ever(async |firings| {
            let mut value = firings.take("in").await?;
            firings.fire().await?;
            if !firings.is_absent(&value) {
                let number = f64::from_value(&value)?;
                ensure!(!number.is_nan(), "NaN cannot be rounded");
                value = function(number).into();
            }
            firings.send("out", value).await?;
            Ok(())
        })
        .await
}

/// The settings of an `expression` actor.
struct Formula {
    expression: Expression,
    /// The inputs in the order in which they are read. By default that is all the actor's inputs.
    inputs: Option<Vec<String>>,
    output: String,
    /// Further variables for the expression, by name.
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
        if let Some(inputs) = &formula.inputs {
            formula.check_names(inputs)?;
        }
        Ok(formula)
    }

    /// Checks that every variable in the expression is defined.
    fn check_names(&self, inputs: &[String]) -> Result<()> {
        let values = self.values.named().map(|(name, _)| name);
        let known: Vec<_> =
            inputs.iter().map(String::as_str).chain(values).chain(["time", "iteration"]).collect();
        for (name, is_built_in) in self.expression.names() {
            if !is_built_in && !known.contains(&name) {
                let hint = mistake::hint(name, known);
                bail!(ParamError::new("expression", format!("`{name}` is not defined; {hint}")));
            }
        }
        Ok(())
    }

    /// Applies `floats` to a token that passes through a port.
    fn convert(&self, port: &String, token: Token) -> Token {
        if self.floats.contains(port) { Token::new(to_floats(&token.value), &Type::Any) } else { token }
    }
}

async fn formula(mut firings: TypedFirings, mut formula: Formula) -> Result<()> {
    let inputs = formula.inputs.take().unwrap_or_else(|| firings.actor.input_names());
    formula.check_names(&inputs)?;
    let types = firings.types.clone();
    let values = formula.values.named();
    let values: Vec<_> = values.map(|(name, value)| (name, types.token(name, 0, value.clone()))).collect();

    firings
        .repeat_until(
            |firings| firings.is_futile(),
            0,
            async |firings, iteration| {
                let mut taken = Vec::with_capacity(inputs.len());
                for port in &inputs {
                    taken.push(formula.convert(port, firings.take_token(port).await?));
                }
                firings.fire().await?;
                if taken.iter().any(|token| firings.is_absent(&token.value)) {
                    firings.send(&formula.output, Value::Nil).await?;
                    return Ok(true);
                }
                *iteration += 1;
                let now = firings.step(async |actor| Ok(actor.now())).await?;
                let lookup = |name: &str| {
                    let input = inputs.iter().position(|port| port == name).map(|position| &taken[position]);
                    let given = values.iter().find(|(known, _)| *known == name).map(|(_, token)| token);
                    match (name, input) {
                        (_, Some(token)) => Some(token.clone()),
                        ("time", _) => Some(Token::of(now)),
                        ("iteration", _) => Some(Token::of(Value::Int(*iteration))),
                        _ => given.cloned(),
                    }
                };
                let type_of = |name: &str| {
                    let token = lookup(name)?;
                    Some(types.of(name).cloned().unwrap_or(token.ty))
                };
                // Only loading has a budget for computation. In a run, just the limits on each value apply.
                let budget = &mut { usize::MAX };
                let is_typed = types.are_given();
                let result = Evaluation { lookup: &lookup, type_of: &type_of, is_typed, budget }
                    .evaluate(&formula.expression);
                let result = result.with_context(|| format!("in firing {iteration}"))?;
                firings.send(&formula.output, formula.convert(&formula.output, result).value).await?;

                Ok(true)
            },
        )
        .await
}
