//! The kind `period_meter`: it finds the steady period of the dataflow graphs in a model.
//!
//! With fixed costs, the times between the ends of an actor's iterations come to repeat in a cycle. The mean of
//! that cycle is the actor's period, and the slowest actor's is the graph's.

use std::collections::VecDeque;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_node::api::Port;
use tryst_node::api::{Actor, Kind, OpenAges, Params, Value};

/// The most iterations over which a cycle is looked for.
const LONGEST_WINDOW: usize = 512;
/// A cycle counts once it has been seen this often.
const REPEATS: usize = 4;
/// Rounding can move the end of an iteration by this many ticks.
const TOLERANCE: u64 = 2;
const FIRST_CHECK: u64 = 32;
/// A graph that does not become steady is measured until it has had so many iterations or firings.
const MOST_ITERATIONS: u64 = 8192;
const MOST_FIRINGS: u64 = 1_000_000;

pub fn period_meter() -> Kind {
    Kind::new("period_meter", run)
        .inputs(&["done"])
        .outputs(&["go"])
        .params(&["graphs", "stops"])
        .events(&[])
        .saves_state()
        .about("Measures the `period` of dataflow graphs. The loader adds it to a model that has one.")
}

/// One actor of a graph.
#[derive(Default, Serialize, Deserialize)]
struct Member {
    iterations: u64,
    /// When its latest iterations ended, in ticks.
    ends: VecDeque<u64>,
    is_mapped: bool,
}

impl Member {
    /// The mean of the cycle in which the later half of its iterations have ended, in ticks.
    fn period(&self) -> Option<f64> {
        let window = LONGEST_WINDOW.min(self.iterations as usize / 2);
        let ends: Vec<_> = self.ends.iter().skip(self.ends.len().checked_sub(window + 1)?).copied().collect();
        let repeats_after = |cycle: &usize| {
            let first = ends[*cycle] - ends[0];
            ends.windows(cycle + 1).all(|ends| (ends[*cycle] - ends[0]).abs_diff(first) <= TOLERANCE)
        };
        let cycle = (1..=window / REPEATS).find(repeats_after)?;
        let iterations = window - window % cycle;
        Some((ends[iterations] - ends[0]) as f64 / iterations as f64)
    }
}

/// Actors that channels join, and that so have one iteration.
#[derive(Serialize, Deserialize)]
struct Graph {
    name: String,
    /// The number of its first member's channel at the meter's ports. The others follow.
    first_channel: usize,
    members: Vec<Member>,
    firings: u64,
    lead: u64,
    /// How many iterations all members have ended.
    iterations: u64,
    /// For each iteration after those: how many members have ended it.
    arrivals: VecDeque<usize>,
    /// The time at which iteration 1, 2, 4, 8 and so on ended.
    milestones: Vec<u64>,
    last_end: u64,
    longest_iteration: u64,
    /// It is steady, or has been given up on.
    is_measured: bool,
}

impl Graph {
    /// Notes that a member has ended an iteration, and says whether it was the last to do so.
    fn note_end(&mut self, member: usize, now: u64, is_mapped: bool) -> bool {
        let member = &mut self.members[member];
        let ahead = (member.iterations - self.iterations) as usize;
        member.iterations += 1;
        member.is_mapped = is_mapped;
        if member.ends.len() > LONGEST_WINDOW {
            member.ends.pop_front();
        }
        member.ends.push_back(now);
        self.arrivals.resize(self.arrivals.len().max(ahead + 1), 0);
        self.arrivals[ahead] += 1;
        if self.arrivals[0] < self.members.len() {
            return false;
        }
        self.arrivals.pop_front();
        self.iterations += 1;
        self.longest_iteration = self.longest_iteration.max(now - self.last_end);
        self.last_end = now;
        if self.iterations.is_power_of_two() {
            self.milestones.push(now);
        }
        true
    }

    fn steady_period(&self) -> Option<f64> {
        let periods = self.members.iter().map(Member::period).collect::<Option<Vec<_>>>()?;
        let slowest = periods.iter().copied().fold(0.0, f64::max);
        // An actor that is still gaining on the others takes more of a shared processor than it will later.
        let are_in_step = periods.iter().all(|period| slowest - period <= TOLERANCE as f64);
        (are_in_step || self.members.iter().all(|member| !member.is_mapped)).then_some(slowest)
    }

    /// The mean period since the last milestone that is at most halfway through the run.
    fn mean_period(&self) -> Option<f64> {
        let start = self.milestones.len().checked_sub(2);
        let (iterations, time) = start.map_or((0, 0), |power| (1 << power, self.milestones[power]));
        (self.iterations > 0).then(|| (self.last_end - time) as f64 / (self.iterations - iterations) as f64)
    }

    /// The steady period, or else the mean one, in the model's unit.
    fn period(&self, actor: &Actor) -> Option<f64> {
        let ticks = self.steady_period().or(self.mean_period())?;
        // A whole number of ticks converts exactly.
        Some(actor.to_duration(ticks as u64) + ticks.fract() * actor.to_duration(1))
    }

    /// At the end of an iteration: says what has been found, if the measurement is now over.
    fn review(&mut self) -> Option<String> {
        let iterations = self.iterations;
        if self.is_measured || iterations < FIRST_CHECK || !iterations.is_power_of_two() {
            return None;
        }
        let is_past_start = iterations >= 2 * self.lead;
        let finding = if is_past_start && self.steady_period().is_some() {
            format!("is steady after {iterations} iterations")
        } else if is_past_start
            && (iterations >= MOST_ITERATIONS || iterations * self.firings >= MOST_FIRINGS)
        {
            format!("is not steady after {iterations} iterations, so it is the mean of their later half")
        } else {
            return None;
        };
        self.is_measured = true;
        Some(finding)
    }
}

struct Meter {
    actor: Actor,
    graphs: Vec<Graph>,
}

fn read_graphs(params: &Params) -> Result<Vec<Graph>> {
    let mut graphs = Vec::new();
    let mut first_channel = 0;
    for graph in params.require::<Vec<Value>>("graphs")? {
        let graph = Params::of_table(&graph, &["name", "actors", "firings", "lead"])?;
        let actors = graph.require::<u64>("actors")? as usize;
        graphs.push(Graph {
            name: graph.require("name")?,
            first_channel,
            members: (0..actors).map(|_| Member::default()).collect(),
            firings: graph.require("firings")?,
            lead: graph.require("lead")?,
            iterations: 0,
            arrivals: VecDeque::new(),
            milestones: Vec::new(),
            last_end: 0,
            longest_iteration: 0,
            is_measured: false,
        });
        first_channel += actors;
    }
    Ok(graphs)
}

async fn run(mut actor: Actor) -> Result<()> {
    let params = actor.params().own();
    let stops: bool = params.require("stops")?;
    let (done, go) = (actor.port("done")?, actor.port("go")?);
    let graphs = actor.restored()?.map_or_else(|| read_graphs(&params), Ok)?;
    let mut meter = Meter { graphs, actor };
    while let Err(error) = measure(&mut meter, stops, [done, go]).await {
        meter.actor.save(error, &meter.graphs)?;
    }
    Ok(())
}

async fn measure(Meter { actor, graphs }: &mut Meter, stops: bool, [done, go]: [Port; 2]) -> Result<()> {
    let has_several = graphs.len() > 1;
    loop {
        actor.idle();
        let (is_mapped, channel) = actor.recv_numbered(done).await?;
        let position = graphs.partition_point(|graph| graph.first_channel <= channel) - 1;
        let graph = &mut graphs[position];
        if !graph.note_end(channel - graph.first_channel, actor.tick(), is_mapped.as_bool() == Some(true)) {
            continue;
        }
        // The buffers are unbounded, so these sends wait only for an actor that has been removed.
        let _unsaved = actor.unsaved();
        for member in 0..graph.members.len() {
            actor.send(go.channel(graph.first_channel + member), ()).await?;
        }
        if stops && let Some(finding) = graph.review() {
            let whose =
                if has_several { format!(" of the graph around `{}`", graph.name) } else { String::new() };
            let period = graph.period(actor).unwrap_or(f64::NAN);
            actor.print(format!("the period{whose}, {period}, {finding}")).await?;
            if graphs.iter().all(|graph| graph.is_measured) {
                actor.stop().await?;
            }
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let Some(end) = self.actor.run_end() else { return };
        for graph in &self.graphs {
            let period = graph.period(&self.actor);
            let stalled_for = end.tick() - graph.last_end;
            let is_stalled = graph.iterations == 0 || stalled_for > graph.longest_iteration;
            let own_name = (self.graphs.len() > 1).then(|| format!("{}.period", graph.name));
            for name in own_name.iter().map(String::as_str).chain(["period"]) {
                let periods = self.actor.samples_handle(name);
                end.always_report(&periods);
                if let Some(period) = period {
                    end.add_repeated(&periods, period, 1);
                }
                if is_stalled {
                    end.add_open(&periods, OpenAges::aged(self.actor.to_duration(stalled_for)));
                }
            }
        }
    }
}
