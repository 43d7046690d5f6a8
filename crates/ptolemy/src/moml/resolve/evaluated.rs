//! The value of an expression, together with how it depends on the model's parameters.

use std::collections::BTreeSet;

use tryst_common::value::Value;

use crate::expression::{Token, Type};
use crate::moml::read::tree::ElementId;

#[derive(Clone, Default)]
pub struct Evaluated {
    pub value: Value,
    pub ty: Type,
    /// A Lua expression that computes the value from `depends_on`. It is `None` if the value is a constant.
    pub lua: Option<String>,
    /// The model's parameters that the value depends on, of those that are kept in `[params]`.
    pub depends_on: BTreeSet<ElementId>,
    /// The line of a parameter that went into the value. It is `None` if only the defaults of classes did.
    pub line: Option<u32>,
}

impl Evaluated {
    pub fn constant(value: impl Into<Value>) -> Self {
        let Token { value, ty } = Token::of(value);
        Self { value, ty, ..Self::default() }
    }

    pub fn token(&self) -> Token {
        Token { value: self.value.clone(), ty: self.ty.clone() }
    }
}
