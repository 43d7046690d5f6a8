//! The parameter `types`, which tells an actor what Ptolemy II's ports would convert its values to.
//!
//! The importer writes it. An example is `{ in = "long -> string", plus = ["int", "double"] }`.

use anyhow::{Context, Result};
use tryst_node::api::{FromValue, ParamError, Params, Value};

use crate::expression::{Token, Type};

/// The types that a value is converted to, one after another.
type Conversions = Vec<Type>;

/// The conversions for each port or parameter that is listed: either one entry for all its channels, or one
/// for each.
///
/// Without the parameter, Ptolemy II's types do not apply, and every value is of [`Type::Any`].
#[derive(Clone)]
pub struct PortTypes(Option<Vec<(String, Vec<Conversions>)>>);

impl PortTypes {
    pub fn read(params: &Params) -> Result<Self> {
        let Some(table) = params.own().get::<Value>("types")? else { return Ok(Self(None)) };
        let entries =
            Self::entries(&table).map_err(|error| ParamError::new("types", format!("{error:#}")))?;
        Ok(Self(Some(entries)))
    }

    fn entries(table: &Value) -> Result<Vec<(String, Vec<Conversions>)>> {
        let table = table.as_table().filter(|table| table.list().is_empty()).context("expected a table")?;
        let conversions = |text: &Value| String::from_value(text)?.split("->").map(Type::parse).collect();
        let entries = table.named().map(|(name, entry)| {
            let texts = entry.as_table().map_or(std::slice::from_ref(entry), |list| list.list());
            Ok((name.to_owned(), texts.iter().map(conversions).collect::<Result<_>>()?))
        });
        entries.collect()
    }

    pub fn are_given(&self) -> bool {
        self.0.is_some()
    }

    fn conversions(&self, name: &str, channel: usize) -> &[Type] {
        let Some((_, channels)) = self.0.iter().flatten().find(|(known, _)| known == name) else {
            return &[];
        };
        channels.get(channel).or(channels.first()).map_or(&[], Vec::as_slice)
    }

    /// The type that a port or a parameter ends up with.
    pub fn of(&self, name: &str) -> Option<&Type> {
        self.conversions(name, 0).last()
    }

    /// Converts a value that came on a channel of the port `name`, or from the parameter `name`.
    pub fn token(&self, name: &str, channel: usize, value: Value) -> Token {
        let conversions = self.conversions(name, channel);
        let is_untyped = !self.are_given() || conversions.first() == Some(&Type::Any);
        let token = Token::new(value, if is_untyped { &Type::Any } else { &Type::General });
        conversions.iter().fold(token, Token::convert)
    }
}
