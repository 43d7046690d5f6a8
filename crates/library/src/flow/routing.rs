//! Kinds that join and split streams of values.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tryst_node::api::{Actor, Choice, Kind, ParamError, Params, Policy, Port, Random, Value};

pub fn merge() -> Kind {
    async fn pass_on(
        actor: &mut Actor,
        is_sending: &mut bool,
        (policy, is_atomic): (Policy, bool),
        [input, out]: [Port; 2],
    ) -> Result<()> {
        loop {
            let mut value = Value::Nil;
            if !*is_sending {
                actor.idle();
                let choice = Choice::new().policy(policy);
                // An atomic merge takes a value only once its receivers have committed to take that in turn.
                let choice = if is_atomic { choice.recv_reserving(input, out) } else { choice.recv(input) };
                let Some(chosen) = actor.choose(choice).await? else { continue };
                value = chosen.value;
                *is_sending = true;
            }
            actor.send(out, value).await?;
            *is_sending = false;
        }
    }

    async fn run(mut actor: Actor, settings: (Policy, bool)) -> Result<()> {
        let ports = [actor.port("in")?, actor.port("out")?];
        let mut is_sending = actor.restored()?.unwrap_or(false);
        while let Err(error) = pass_on(&mut actor, &mut is_sending, settings, ports).await {
            actor.save(error, &is_sending)?;
        }
        Ok(())
    }

    fn read(params: &Params) -> Result<(Policy, bool)> {
        Ok((params.own().get("policy")?.unwrap_or_default(), params.own().get("atomic")?.unwrap_or(false)))
    }

    Kind::configured("merge", read, run)
        .inputs(&["in"])
        .outputs(&["out"])
        .params(&["policy", "atomic"])
        .events(&[])
        .saves_state()
        .about("Passes on values from any channel of its input.")
}

/// How a router picks a channel.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    RoundRobin,
    Random,
    /// Whichever can take the value first.
    Ready,
    /// By a whole number in the value, modulo the number of channels.
    Value,
}

struct Router {
    route: Route,
    /// Running totals of the weights.
    thresholds: Option<Vec<f64>>,
    /// The field that holds the number for [`Route::Value`], unless that is the value itself.
    field: Option<String>,
}

impl Router {
    fn read(params: &Params) -> Result<Self> {
        let params = params.own();
        let routes = [
            ("round-robin", Route::RoundRobin),
            ("random", Route::Random),
            ("ready", Route::Ready),
            ("value", Route::Value),
        ];
        let route = params.word("route", &routes)?.unwrap_or(Route::RoundRobin);
        let mut thresholds = params.get::<Vec<f64>>("weights")?;
        let field = params.get("field")?;
        ensure!(
            field.is_none() || route == Route::Value,
            ParamError::new("field", "it needs `route = \"value\"`")
        );
        if let Some(weights) = &mut thresholds {
            ensure!(route == Route::Random, ParamError::new("weights", "they need `route = \"random\"`"));
            let mut total = 0.0;
            for weight in weights {
                ensure!(
                    *weight >= 0.0 && weight.is_finite(),
                    ParamError::new("weights", "each must be 0 or more")
                );
                total += *weight;
                *weight = total;
            }
            ensure!(total > 0.0, ParamError::new("weights", "at least one must be above 0"));
        }
        Ok(Self { route, thresholds, field })
    }

    fn draw(&self, random: &mut Random, width: usize) -> usize {
        let Some(thresholds) = &self.thresholds else { return random.integer(0, width as i64 - 1) as usize };
        let point = random.uniform(0.0, thresholds[width - 1]);
        thresholds.partition_point(|&threshold| threshold <= point).min(width - 1)
    }
}

/// How far a router has come.
#[derive(Serialize, Deserialize)]
struct Routing {
    /// The channels that its output had at the start.
    width: usize,
    turn: usize,
    is_sending: bool,
}

impl Router {
    fn channel_for(&self, actor: &mut Actor, value: &Value, state: &Routing) -> Result<usize> {
        Ok(match self.route {
            Route::RoundRobin | Route::Ready => state.turn,
            Route::Random => self.draw(actor.random(), state.width),
            Route::Value => {
                let key = self.field.as_ref().map_or(Some(value), |field| value.get(field));
                let number = key.and_then(|key| key.as_int());
                let number =
                    number.with_context(|| format!("cannot route {value}: it gives no whole number"))?;
                number.rem_euclid(state.width as i64) as usize
            }
        })
    }

    async fn pass_on(&self, actor: &mut Actor, state: &mut Routing, [input, out]: [Port; 2]) -> Result<()> {
        while state.width > 0 {
            let (mut value, mut channel) = (Value::Nil, 0);
            if !state.is_sending {
                actor.idle();
                value = actor.recv(input).await?;
                channel = self.channel_for(actor, &value, state)?;
                state.is_sending = true;
            }
            if self.route == Route::Ready {
                actor.choose(Choice::new().send(out, value)).await?;
            } else {
                actor.send(out.channel(channel), value).await?;
            }
            state.is_sending = false;
            state.turn = (state.turn + 1) % state.width;
        }
        Ok(())
    }
}

pub fn router() -> Kind {
    async fn run(mut actor: Actor, router: Router) -> Result<()> {
        let ports = [actor.port("in")?, actor.port("out")?];
        let mut state =
            actor.restored()?.unwrap_or(Routing { width: actor.width("out"), turn: 0, is_sending: false });
        let width = state.width;
        let weights = router.thresholds.as_ref().map_or(width, Vec::len);
        ensure!(weights == width, "there are {weights} `weights` for the {width} channels of `out`");
        while let Err(error) = router.pass_on(&mut actor, &mut state, ports).await {
            actor.save(error, &state)?;
        }
        Ok(())
    }

    let params = ["route", "weights", "field"];
    Kind::configured("router", Router::read, run)
        .inputs(&["in"])
        .outputs(&["out"])
        .params(&params)
        .events(&[])
        .saves_state()
        .about("Sends each value on one channel of its output.")
}
