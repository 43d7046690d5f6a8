//! What the firing kinds share. In Ptolemy II an input converts what it takes, and under SR a value may be
//! absent.

use std::borrow::{Borrow, BorrowMut};
use std::ops::{Deref, DerefMut};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tryst_node::api::{Actor, FIRE_BEGIN, FIRE_END, Firings, Kind, ParamError, Params, Value};

use super::types::PortTypes;
use crate::expression::Token;

/// The limit on firings or values of an actor that has none.
pub const NO_LIMIT: u64 = u64::MAX;

/// Makes a kind that works in firings, which a mapping can put on a processor.
///
/// `read` gets the actor's own parameters, and `run` is its body, which waits only within
/// [`TypedFirings::repeat`]. Every such kind also takes `types` and
/// `absent`.
pub fn firing_kind<S: 'static, F>(
    name: &str,
    read: fn(&Params) -> Result<S>,
    run: fn(TypedFirings, S) -> F,
) -> Kind
where
    F: Future<Output = Result<()>> + 'static,
{
    let read = move |params: &Params| {
        let params = params.own();
        Ok((read(&params)?, PortTypes::read(&params)?, params.get("absent")?.unwrap_or(false)))
    };
    let body = move |actor: Actor, (settings, types, has_absence)| async move {
        ensure!(
            !actor.is_on_platform(),
            "a built-in kind cannot be on a Ptides platform; write a script with `fire`"
        );
        run(TypedFirings { firings: Firings::new(actor), types, has_absence }, settings).await
    };
    Kind::configured(name, read, body)
        .events(&[FIRE_BEGIN, FIRE_END])
        .params(&["types", "absent"])
        .saves_state()
}

/// The `read` of a kind that has no parameters of its own.
pub fn no_settings(_: &Params) -> Result<()> {
    Ok(())
}

/// Reads a whole number that must be 1 or more.
pub fn at_least_one(params: &Params, name: &str, default: u64) -> Result<u64> {
    let number = params.get(name)?.unwrap_or(default);
    ensure!(number > 0, ParamError::new(name, "it must be at least 1"));
    Ok(number)
}

/// [`Firings`] whose `take` methods convert each value to the type of its port.
pub struct TypedFirings {
    firings: Firings,
    pub types: PortTypes,
    /// Whether nil stands for a value that is absent in a tick, as it does under SR.
    pub has_absence: bool,
}

impl TypedFirings {
    /// Calls `round` until that gives `false`, so that a checkpoint can hold the actor. See [`Firings::repeat`].
    pub async fn repeat<S: Clone + Serialize + DeserializeOwned>(
        &mut self,
        state: S,
        round: impl AsyncFnMut(&mut Self, &mut S) -> Result<bool>,
    ) -> Result<()> {
        Firings::repeat(self, state, round).await
    }

    /// As [`Self::repeat`], for an actor that keeps nothing between its firings, and never ends.
    pub async fn for_ever(&mut self, mut round: impl AsyncFnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.repeat((), async |firings, ()| round(firings).await.map(|()| true)).await
    }

    /// As [`Self::repeat`], but asks `is_over` before each firing, since channels can go while the model runs.
    pub async fn repeat_until<S: Clone + Serialize + DeserializeOwned>(
        &mut self,
        is_over: impl Fn(&Self) -> bool,
        state: S,
        mut round: impl AsyncFnMut(&mut Self, &mut S) -> Result<bool>,
    ) -> Result<()> {
        self.repeat(state, async |firings, state| {
            let answer = is_over(firings);
            Ok(!firings.note(answer)? && round(firings, state).await?)
        })
        .await
    }

    /// As [`Self::repeat_until`], for an actor that keeps nothing between its firings.
    pub async fn fire_until(
        &mut self,
        is_over: impl Fn(&Self) -> bool,
        mut round: impl AsyncFnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.repeat_until(is_over, (), async |firings, ()| round(firings).await.map(|()| true)).await
    }

    pub fn is_absent(&self, value: &Value) -> bool {
        self.has_absence && value.is_nil()
    }

    /// Takes a value, and keeps its type for arithmetic.
    pub async fn take_token(&mut self, port: &str) -> Result<Token> {
        let value = self.firings.take(port).await?;
        Ok(self.types.token(port, 0, value))
    }

    /// Takes a value from each of a port's channels in order, and returns those that are not absent.
    pub async fn take_present(&mut self, port: &str) -> Result<Vec<Token>> {
        let values = self.firings.take_each(port).await?.into_iter().enumerate();
        let present = values.filter(|(_, value)| !self.is_absent(value));
        Ok(present.map(|(channel, value)| self.types.token(port, channel, value)).collect())
    }

    pub async fn take(&mut self, port: &str) -> Result<Value> {
        self.take_token(port).await.map(|token| token.value)
    }

    /// Takes a value from one channel of a port.
    pub async fn take_from(&mut self, port: &str, channel: usize) -> Result<Value> {
        let value = self.firings.take_from(port, channel).await?;
        Ok(self.types.token(port, channel, value).value)
    }

    /// Does what [`Self::take_present`] does, and drops the types.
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

impl Borrow<Firings> for TypedFirings {
    fn borrow(&self) -> &Firings {
        self
    }
}

impl BorrowMut<Firings> for TypedFirings {
    fn borrow_mut(&mut self) -> &mut Firings {
        self
    }
}
