//! The kind `dataflow`: an actor whose firings take and give fixed numbers of tokens.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tryst_node::api::SteppedJob;
use tryst_node::api::{
    Actor, Distribution, FIRE_BEGIN, FIRE_END, FindNeighbour, FromValue, Kind, Link, Params, Port, Proposal,
    Step, Term, Terms, Value,
};

pub fn dataflow() -> Kind {
    Kind::configured_shared("dataflow", |params| Settings::read(&params.own()), run)
        .params(&["cost", "on", "priority"])
        .events(&[FIRE_BEGIN, FIRE_END])
        .has_rates()
        .saves_state()
        .links(processor_types)
        .about("Fires whenever its channels have the tokens and the room that their rates ask for.")
}

/// A duration for each phase of a cycle.
struct Phases(Vec<Distribution>);

impl FromValue for Phases {
    fn from_value(value: &Value) -> Result<Self> {
        let is_list = value.as_table().is_some_and(|table| !table.list().is_empty());
        if is_list {
            Vec::from_value(value).map(Self)
        } else {
            Ok(Self(vec![Distribution::from_value(value)?]))
        }
    }
}

struct Settings {
    cost: Option<Phases>,
    by_processor: Vec<(String, Phases)>,
    priority: Option<f64>,
}

impl Settings {
    fn read(params: &Params) -> Result<Self> {
        let mut by_processor = Vec::new();
        if let Some(on) = params.get::<Value>("on")? {
            let on = on.as_table().filter(|table| table.list().is_empty());
            for (name, cost) in on.context("`on` must be a table such as { big = 1, little = 3 }")?.named() {
                by_processor.push((
                    name.to_owned(),
                    Phases::from_value(cost).with_context(|| format!("`on.{name}`"))?,
                ));
            }
        }
        Ok(Self { cost: params.get("cost")?, by_processor, priority: params.get("priority")? })
    }

    fn draw_cost(&self, actor: &mut Actor, processor: Option<&str>, firing: u64) -> Result<f64> {
        let own = self.by_processor.iter().find(|(name, _)| Some(name.as_str()) == processor);
        let Some(Phases(phases)) = own.map(|(_, phases)| phases).or(self.cost.as_ref()) else {
            ensure!(self.by_processor.is_empty(), "it has no cost for where it is mapped; give it a `cost`");
            return Ok(0.0);
        };
        Ok(in_phase(phases, firing).draw(actor.random()))
    }

    fn beginning(&self, time: f64) -> Proposal<'static> {
        Proposal::from(FIRE_BEGIN)
            .figures(Terms::new().with(Term::Time, time).with(Term::Priority, self.priority))
    }

    async fn work(&self, actor: &mut Actor, is_mapped: bool, state: &mut Progress) -> Result<()> {
        let firing = state.firing;
        let draw_cost = |actor: &mut Actor, processor: Option<&str>| {
            if actor.is_resuming() { Ok(0.0) } else { self.draw_cost(actor, processor, firing) }
        };
        if !is_mapped {
            let time = draw_cost(actor, None)?;
            return actor.delay(time).await;
        } else if self.by_processor.is_empty() {
            let time = draw_cost(actor, None)?;
            return actor.run_job(self.beginning(time)).await.map(drop);
        }
        if state.job.is_none() {
            state.job = actor.begin_job(self.beginning(0.0)).await?.map(|job| (job, false));
        }
        if let Some((job, has_computed)) = &mut state.job {
            if !*has_computed {
                let time = draw_cost(actor, job.processor())?;
                job.step(actor, Step::Compute(time), None).await?;
                *has_computed = true;
            }
            job.clone().end(actor).await?;
        }
        state.job = None;
        Ok(())
    }
}

/// How far a dataflow actor has come.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// The number of the present firing, counted over all iterations.
    firing: u64,
    stage: Stage,
    /// The position of the input or the output that it is at, and how many values it has sent there.
    edge: usize,
    sent: u64,
    /// A job whose cost depends on its processor, and whether that cost has been spent.
    job: Option<(SteppedJob, bool)>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Stage {
    /// At the start of an iteration it may have to wait for the meter.
    #[default]
    Starting,
    Taking,
    Working,
    Giving,
    Reporting,
}

fn processor_types(params: &Params, _: FindNeighbour) -> Result<Vec<Link>> {
    Ok(Settings::read(&params.own())?
        .by_processor
        .into_iter()
        .map(|(name, _)| Link::ProcessorType(name))
        .collect())
}

fn in_phase<T>(phases: &[T], firing: u64) -> &T {
    &phases[(firing % phases.len() as u64) as usize]
}

/// One end of a channel.
struct Edge {
    channel: Port,
    /// The tokens that a firing takes or gives, by phase.
    rates: Vec<u64>,
    /// At an input: the tokens that have arrived and have not been taken.
    tokens: u64,
    /// The bytes in a token.
    size: f64,
    /// The other end is a dataflow actor too, so one value stands for all the tokens of a firing.
    is_batched: bool,
}

impl Edge {
    fn read_all(actor: &Actor, graph: &Params, key: &str) -> Result<Vec<Self>> {
        let read = |edge: &Value| {
            let edge = Params::of_table(edge, &["port", "channel", "rates", "tokens", "size", "is_batched"])?;
            Ok(Self {
                channel: actor
                    .port(&edge.require::<String>("port")?)?
                    .channel(edge.require::<u64>("channel")? as usize),
                rates: edge.require("rates")?,
                tokens: edge.require("tokens")?,
                size: edge.require("size")?,
                is_batched: edge.require("is_batched")?,
            })
        };
        graph.require::<Vec<Value>>(key)?.iter().map(read).collect()
    }

    async fn take(&mut self, actor: &mut Actor, firing: u64) -> Result<()> {
        let wanted = *in_phase(&self.rates, firing);
        while self.tokens < wanted {
            if !self.is_batched {
                actor.idle();
            }
            let value = actor.recv(self.channel).await?;
            let batch = value.get("tokens").and_then(Value::as_int).filter(|_| self.is_batched);
            self.tokens += batch.unwrap_or(1) as u64;
        }
        self.tokens -= wanted;
        Ok(())
    }

    async fn give(&self, actor: &mut Actor, firing: u64, sent: &mut u64) -> Result<()> {
        let tokens = *in_phase(&self.rates, firing);
        let (values, each) = if self.is_batched { (tokens.min(1), tokens) } else { (tokens, 1) };
        let value =
            Value::table([("tokens", Value::from(each as i64)), ("size", (each as f64 * self.size).into())]);
        while *sent < values {
            actor.send(self.channel, value.clone()).await?;
            *sent += 1;
        }
        *sent = 0;
        Ok(())
    }
}

async fn run(mut actor: Actor, settings: Rc<Settings>) -> Result<()> {
    let graph =
        actor.params().own().get::<Value>("dataflow")?.context("it cannot be created during a run")?;
    let graph =
        Params::of_table(&graph, &["inputs", "outputs", "firings", "lead", "to_meter", "from_meter"])?;
    let mut node = Node {
        inputs: Edge::read_all(&actor, &graph, "inputs")?,
        outputs: Edge::read_all(&actor, &graph, "outputs")?,
        firings: graph.require("firings")?,
        lead: graph.require("lead")?,
        to_meter: actor.port(&graph.require::<String>("to_meter")?)?,
        from_meter: actor.port(&graph.require::<String>("from_meter")?)?,
        is_mapped: actor.is_mapped(FIRE_BEGIN),
    };
    let (mut state, tokens): (Progress, Vec<u64>) = actor.restored()?.unwrap_or_default();
    for (input, tokens) in node.inputs.iter_mut().zip(tokens) {
        input.tokens = tokens;
    }
    while let Err(error) = node.fire(&mut actor, &settings, &mut state).await {
        actor.save(error, &(&state, node.inputs.iter().map(|input| input.tokens).collect::<Vec<_>>()))?;
    }
    Ok(())
}

/// An actor's place in its graph.
struct Node {
    inputs: Vec<Edge>,
    outputs: Vec<Edge>,
    /// The firings in one iteration.
    firings: u64,
    /// How many iterations it may be ahead of the meter.
    lead: u64,
    to_meter: Port,
    from_meter: Port,
    is_mapped: bool,
}

impl Node {
    async fn fire(&mut self, actor: &mut Actor, settings: &Settings, state: &mut Progress) -> Result<()> {
        loop {
            state.stage = match state.stage {
                Stage::Starting => {
                    // Unbounded buffers would let a source run ahead without end.
                    if state.firing / self.firings >= self.lead {
                        actor.idle();
                        actor.recv(self.from_meter).await?;
                    }
                    Stage::Taking
                }
                Stage::Taking => {
                    while let Some(input) = self.inputs.get_mut(state.edge) {
                        input.take(actor, state.firing).await?;
                        state.edge += 1;
                    }
                    state.edge = 0;
                    Stage::Working
                }
                Stage::Working => {
                    settings.work(actor, self.is_mapped, state).await?;
                    Stage::Giving
                }
                Stage::Giving => {
                    while let Some(output) = self.outputs.get(state.edge) {
                        output.give(actor, state.firing, &mut state.sent).await?;
                        state.edge += 1;
                    }
                    state.edge = 0;
                    state.firing += 1;
                    if state.firing.is_multiple_of(self.firings) { Stage::Reporting } else { Stage::Taking }
                }
                Stage::Reporting => {
                    actor.send(self.to_meter, self.is_mapped).await?;
                    Stage::Starting
                }
            };
        }
    }
}
