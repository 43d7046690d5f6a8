//! What Ptolemy II's ports add to a firing: they convert what they take, and under SR a value may be absent.

use std::ops::{Deref, DerefMut};

use anyhow::{Context, Result};
use tryst_common::value::Value;
use tryst_node::{Firings, FromValue, ParamError, Params};

use crate::expression::{Token, Type};

/// The types that a value is converted to, one after another.
type Conversions = Vec<Type>;

/// The parameter `types`. Each port or parameter has one entry for all its channels, or one for each.
#[derive(Clone)]
pub struct Types(Option<Vec<(String, Vec<Conversions>)>>);

impl Types {
    pub fn read(params: &Params) -> Result<Self> {
        let entries = params.own().get::<Value>("types")?.map(|table| Self::entries(&table)).transpose();
        Ok(Self(entries.map_err(|error| ParamError::new("types", format!("{error:#}")))?))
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

    fn conversions(&self, name: &str, lane: usize) -> &[Type] {
        let lanes = self.0.iter().flatten().find(|(known, _)| known == name).map(|(_, lanes)| lanes);
        lanes.and_then(|lanes| lanes.get(lane).or(lanes.first())).map_or(&[], Vec::as_slice)
    }

    /// The type that a port or a parameter is given.
    pub fn of(&self, name: &str) -> Option<&Type> {
        self.conversions(name, 0).last()
    }

    pub fn token(&self, name: &str, lane: usize, value: Value) -> Token {
        let conversions = self.conversions(name, lane);
        let is_untyped = !self.are_given() || conversions.first() == Some(&Type::Any);
        let token = Token::new(value, if is_untyped { &Type::Any } else { &Type::General });
        conversions.iter().fold(token, Token::convert)
    }
}

/// Firings whose takes are converted.
pub(crate) struct TypedFirings {
    firings: Firings,
    pub types: Types,
    /// Nil stands for a value that is absent in a tick.
    pub has_absence: bool,
}

impl TypedFirings {
    pub fn new(firings: Firings, types: Types, has_absence: bool) -> Self {
        Self { firings, types, has_absence }
    }

    pub fn is_absent(&self, value: &Value) -> bool {
        self.has_absence && value.is_nil()
    }

    pub async fn take_token(&mut self, port: &str) -> Result<Token> {
        let value = self.firings.take(port).await?;
        Ok(self.types.token(port, 0, value))
    }

    /// A token from each of a port's channels that has one, in their order.
    pub async fn take_present(&mut self, port: &str) -> Result<Vec<Token>> {
        let values = self.firings.take_each(port).await?.into_iter().enumerate();
        let present = values.filter(|(_, value)| !self.is_absent(value));
        Ok(present.map(|(lane, value)| self.types.token(port, lane, value)).collect())
    }

    pub async fn take(&mut self, port: &str) -> Result<Value> {
        self.take_token(port).await.map(|token| token.value)
    }

    pub async fn take_lane(&mut self, port: &str, lane: usize) -> Result<Value> {
        let value = self.firings.take_lane(port, lane).await?;
        Ok(self.types.token(port, lane, value).value)
    }

    pub async fn take_each(&mut self, port: &str) -> Result<Vec<Value>> {
        Ok(self.take_present(port).await?.into_iter().map(|token| token.value).collect())
    }

    pub async fn take_several(&mut self, port: &str, count: u64) -> Result<Vec<Value>> {
        let values = self.firings.take_several(port, count).await?;
        Ok(values.into_iter().map(|value| self.types.token(port, 0, value).value).collect())
    }
}

impl Deref for TypedFirings {
    type Target = Firings;

    fn deref(&self) -> &Firings {
        &self.firings
    }
}

impl DerefMut for TypedFirings {
    fn deref_mut(&mut self) -> &mut Firings {
        &mut self.firings
    }
}
