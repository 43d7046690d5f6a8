//! What an actor of Ptolemy II's library can do in a firing, whichever director fires it.

use anyhow::{Context, Result};
use tryst_node::api::Value;

use crate::domains::time::{Resolution, Time};
use crate::expression::{Token, Type};

/// The ports, the parameters and the director of one actor. A port that its class lacks has no channels.
pub trait Io {
    fn width(&self, port: &str) -> usize;
    /// Whether anything gives to an input.
    fn is_fed(&self, port: &str) -> bool;
    /// The names of the inputs, or else of the outputs.
    fn port_names(&self, are_inputs: bool) -> Vec<String>;
    fn port_type(&self, port: &str) -> Type;
    /// Whether it is settled that a channel is present or absent. Only SR and state machines leave that open.
    fn is_known(&self, port: &str, channel: usize) -> bool;
    fn has_several(&mut self, port: &str, channel: usize, count: usize) -> Result<bool>;
    /// Takes the next token, if there is one. Under PN it waits for one.
    fn take(&mut self, port: &str, channel: usize) -> Result<Option<Token>>;
    /// Whether an input keeps a queue, from which each `take` gets another token.
    fn has_queue(&self) -> bool;
    /// Gives a token on one channel. `None` says that the channel is absent.
    fn give(&mut self, port: &str, channel: usize, token: Option<Token>) -> Result<()>;
    /// Makes an output absent, and takes back the tokens that wait at its far ends.
    fn clear(&mut self, port: &str) -> Result<()>;

    /// A parameter's value, or `None` if it is blank.
    fn optional(&self, parameter: &str) -> Option<Token>;
    /// Sets a parameter from the port of its name, and says whether that had a token.
    fn update(&mut self, parameter: &str) -> Result<bool>;
    /// Forgets what the ports have set the parameters to.
    fn reset_parameters(&mut self) -> Result<()>;
    /// Evaluates the actor's formula over a token from each input.
    fn compute(&mut self, iteration: i64) -> Result<Token>;
    /// The parameter that a SetVariable sets.
    fn target(&self) -> Option<Token>;
    /// Sets it, either at once or between two iterations of the whole model.
    fn set_target(&mut self, token: Token, is_delayed: bool) -> Result<()>;

    fn resolution(&self) -> Resolution;
    fn now(&self) -> Time;
    /// The time of the outermost director.
    fn global_now(&self) -> Time;
    /// `None` if the director does not count microsteps.
    fn microstep(&self) -> Option<u32>;
    /// Asks to be fired, and gives the time that the director offers.
    fn ask_to_fire(&mut self, time: Time) -> Result<Time>;
    /// Has the director end with this iteration.
    fn finish(&mut self);
    fn seed(&mut self) -> i64;
    fn record(&mut self, port: &str, channel: usize, value: Value);
}

impl dyn Io + '_ {
    pub fn has(&mut self, port: &str, channel: usize) -> Result<bool> {
        self.has_several(port, channel, 1)
    }

    /// Whether some channel is known to have a token.
    pub fn has_any(&mut self, port: &str) -> Result<bool> {
        for channel in 0..self.width(port) {
            if self.is_known(port, channel) && self.has(port, channel)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn has_all(&mut self, port: &str) -> Result<bool> {
        for channel in 0..self.width(port) {
            if !self.has(port, channel)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Takes a token that must be there.
    pub fn get(&mut self, port: &str, channel: usize) -> Result<Token> {
        self.take(port, channel)?.with_context(|| format!("it has no token on `{port}`"))
    }

    pub fn get_several(&mut self, port: &str, count: usize) -> Result<Vec<Token>> {
        self.has_several(port, 0, count)?;
        (0..count).map(|_| self.get(port, 0)).collect()
    }

    /// Takes a token from each channel that has one.
    pub fn take_each(&mut self, port: &str) -> Result<Vec<Token>> {
        (0..self.width(port)).filter_map(|channel| self.take(port, channel).transpose()).collect()
    }

    /// Takes all the tokens that wait on one channel.
    pub fn take_all(&mut self, port: &str, channel: usize) -> Result<Vec<Token>> {
        let most = if self.has_queue() { usize::MAX } else { 1 };
        std::iter::from_fn(|| self.take(port, channel).transpose()).take(most).collect()
    }

    /// Takes a token from each channel that has one, and says whether any was `true`.
    pub fn take_any_true(&mut self, port: &str) -> Result<bool> {
        Ok(self.take_each(port)?.iter().any(is_true))
    }

    /// Gives a token on `output`.
    pub fn send(&mut self, token: Token) -> Result<()> {
        self.give("output", 0, Some(token))
    }

    pub fn parameter(&self, name: &str) -> Result<Token> {
        self.optional(name).with_context(|| format!("its `{name}` has no value"))
    }

    pub fn number(&self, name: &str) -> Result<f64> {
        let number = self.parameter(name)?.value.as_float().filter(|number| !number.is_nan());
        number.with_context(|| format!("its `{name}` must be a number"))
    }

    /// A number that is not negative.
    pub fn duration(&self, name: &str) -> Result<f64> {
        Some(self.number(name)?)
            .filter(|&seconds| seconds >= 0.0)
            .with_context(|| format!("its `{name}` is negative"))
    }

    pub fn whole(&self, name: &str) -> Result<i64> {
        self.parameter(name)?.value.as_int().with_context(|| format!("its `{name}` must be a whole number"))
    }

    /// A whole number from 1 to a million.
    pub fn count(&self, name: &str) -> Result<usize> {
        let count = Some(self.whole(name)?).filter(|count| (1..=1_000_000).contains(count));
        count.map(|count| count as usize).with_context(|| format!("its `{name}` must be from 1 to 1000000"))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        self.parameter(name)?.value.as_bool().with_context(|| format!("its `{name}` must be a boolean"))
    }

    /// The length of a parameter that is an array.
    pub fn length(&self, name: &str) -> Result<usize> {
        let length = self.parameter(name)?.value.as_table().map(|array| array.list().len());
        length.with_context(|| format!("its `{name}` must be an array"))
    }

    pub fn item(&self, name: &str, position: usize) -> Result<Token> {
        let array = self.parameter(name)?;
        let item = array.value.as_table().and_then(|items| items.list().get(position));
        let item = item.with_context(|| format!("its `{name}` has no item {position}"))?;
        Ok(Token::new(item.clone(), &array.ty.item()))
    }

    /// The time that is so many seconds from now.
    pub fn after(&self, seconds: f64) -> Time {
        self.resolution().after(self.now(), seconds)
    }

    /// Asks to be fired at a time, and fails if the director cannot do that.
    pub fn fire_at(&mut self, time: Time) -> Result<()> {
        let offered = self.ask_to_fire(time)?;
        let [time_asked, time_offered] = [time, offered].map(|time| self.resolution().seconds(time));
        anyhow::ensure!(
            offered == time,
            "it must fire at {time_asked:?}, but its director offers {time_offered:?}"
        );
        Ok(())
    }

    /// Asks for another firing at the next microstep.
    pub fn fire_again(&mut self) -> Result<()> {
        self.fire_at(self.now())
    }
}

pub fn is_true(token: &Token) -> bool {
    token.value == true.into()
}

/// The methods that a director calls. Under SR `fire` may be called several times in a tick, so only `postfire` should
/// move the actor on.
pub trait Behaviour {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        Ok(())
    }

    /// Whether it can fire.
    fn prefire(&mut self, _: &mut dyn Io) -> Result<bool> {
        Ok(true)
    }

    fn fire(&mut self, _: &mut dyn Io) -> Result<()> {
        Ok(())
    }

    /// Whether it may fire again.
    fn postfire(&mut self, _: &mut dyn Io) -> Result<bool> {
        Ok(true)
    }

    /// Another actor has set one of its parameters.
    fn notice(&mut self, _: &mut dyn Io, _parameter: &str) -> Result<()> {
        Ok(())
    }
}
