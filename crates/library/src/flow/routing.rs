//! Kinds that join and split streams of values.

use anyhow::{Context, Result, ensure};
use tryst_node::api::{Actor, Choice, Kind, ParamError, Params, Policy, Random};

pub fn merge() -> Kind {
    async fn run(mut actor: Actor, (policy, is_atomic): (Policy, bool)) -> Result<()> {
        let input = actor.port("in")?;
        let out = actor.port("out")?;
        loop {
            actor.idle();
            let choice = Choice::new().policy(policy);
            // An atomic merge takes a value only once its receivers have committed to take that in turn.
            let choice = if is_atomic { choice.recv_reserving(input, out) } else { choice.recv(input) };
            if let Some(chosen) = actor.choose(choice).await? {
                actor.send(out, chosen.value).await?;
            }
        }
    }

    fn read(params: &Params) -> Result<(Policy, bool)> {
        Ok((params.own().get("policy")?.unwrap_or_default(), params.own().get("atomic")?.unwrap_or(false)))
    }

    Kind::configured("merge", read, run)
        .inputs(&["in"])
        .outputs(&["out"])
        .params(&["policy", "atomic"])
        .events(&[])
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

pub fn router() -> Kind {
    async fn run(mut actor: Actor, router: Router) -> Result<()> {
        let input = actor.port("in")?;
        let out = actor.port("out")?;
        let width = actor.width("out");
        let weights = router.thresholds.as_ref().map_or(width, Vec::len);
        ensure!(weights == width, "there are {weights} `weights` for the {width} channels of `out`");
        for turn in (0..width).cycle() {
            actor.idle();
            let value = actor.recv(input).await?;
            let channel = match router.route {
                Route::RoundRobin => turn,
                Route::Random => router.draw(actor.random(), width),
                Route::Value => {
                    let key = router.field.as_ref().map_or(Some(&value), |field| value.get(field));
                    let number = key.and_then(|key| key.as_int());
                    let number =
                        number.with_context(|| format!("cannot route {value}: it gives no whole number"))?;
                    number.rem_euclid(width as i64) as usize
                }
                Route::Ready => {
                    actor.choose(Choice::new().send(out, value)).await?;
                    continue;
                }
            };
            actor.send(out.channel(channel), value).await?;
        }
        Ok(())
    }

    let params = ["route", "weights", "field"];
    Kind::configured("router", Router::read, run)
        .inputs(&["in"])
        .outputs(&["out"])
        .params(&params)
        .events(&[])
        .about("Sends each value on one channel of its output.")
}
