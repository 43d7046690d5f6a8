//! Reads the name of a type. Ptolemy II writes one as an expression, so this interprets a syntax tree.

use anyhow::{Result, bail};

use super::syntax::Expression;
use super::types::{NAMES, Type};

impl Type {
    /// Reads a type as Ptolemy II writes it, such as `double`, `arrayType(int)` or `{x = string}`.
    pub fn parse(text: &str) -> Result<Self> {
        match Expression::parse(text).ok().as_ref().and_then(Self::named_by) {
            Some(named) => named.bounded(),
            None => bail!("the type `{text:.40}` is not supported by tryst"),
        }
    }

    /// A sample value also names its type, so `0.0` means `double` and `{int}` an array of ints.
    fn named_by(expression: &Expression) -> Option<Self> {
        match expression {
            Expression::Name(name) => {
                NAMES.into_iter().find(|(known, _)| known == name).map(|(_, named)| named)
            }
            Expression::Literal(sample) => Some(sample.ty.clone()),
            Expression::Call(name, arguments) if name == "arrayType" => {
                Self::named_by(arguments.first()?).map(Self::array)
            }
            Expression::Array(items) => {
                let items = items.iter().map(Self::named_by).collect::<Option<Vec<_>>>()?;
                Some(Self::array(Self::common(&items)))
            }
            Expression::Record(fields) => {
                let fields = fields.iter().map(|(name, field)| Some((&**name, Self::named_by(field)?)));
                fields.collect::<Option<Vec<_>>>().map(Self::record)
            }
            _ => None,
        }
    }
}
