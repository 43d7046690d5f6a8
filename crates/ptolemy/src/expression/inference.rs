//! Finds the type of an expression without evaluating it.

use anyhow::{Context, Result, ensure};

use super::functions::{self, constant};
use super::syntax::Expression;
use super::types::Type;

impl Expression {
    /// `type_of` gives the types of variables. If one is still [`Type::Unknown`], the result may be unknown
    /// too.
    pub fn infer(&self, type_of: &dyn Fn(&str) -> Option<Type>) -> Result<Type> {
        let all = |parts: &[Self]| parts.iter().map(|part| part.infer(type_of)).collect::<Result<Vec<_>>>();
        match self {
            Self::Literal(token) => Ok(token.ty.clone()),
            Self::Name(name) => type_of(name)
                .or_else(|| constant(name).map(|token| token.ty))
                .with_context(|| format!("`{name}` is not defined")),
            Self::Unary(_, operand) => operand.infer(type_of),
            Self::Chain(first, rest) => {
                rest.iter().try_fold(first.infer(type_of)?, |left, (operator, right)| {
                    operator.result_type(&left, &right.infer(type_of)?)
                })
            }
            Self::If(parts) => {
                let parts = all(&**parts)?;
                let is_boolean = [Type::Boolean, Type::Unknown, Type::Any].contains(&parts[0]);
                ensure!(is_boolean, "`?` needs a boolean, not the type {}", parts[0]);
                Ok(parts[1].join(&parts[2]))
            }
            Self::Array(items) => Type::array(Type::common(&all(items)?)).bounded(),
            Self::Record(fields) => {
                let fields = fields.iter().map(|(name, field)| Ok((&**name, field.infer(type_of)?)));
                Type::record(fields.collect::<Result<Vec<_>>>()?).bounded()
            }
            Self::Call(name, arguments) => match (type_of(name), &all(arguments)?[..]) {
                (Some(array @ (Type::Array(_) | Type::Unknown | Type::Any)), [_]) => Ok(array.item()),
                (_, arguments) if arguments.contains(&Type::Unknown) => Ok(Type::Unknown),
                (_, arguments) => functions::result_type(name, arguments)?.bounded(),
            },
            Self::Method(name, arguments) => match all(arguments)? {
                arguments if arguments.contains(&Type::Unknown) => Ok(Type::Unknown),
                arguments => functions::method_result_type(name, &arguments),
            },
        }
    }
}
