//! Turns the channels of actors with token rates into dataflow graphs, and adds the meter of their period.
//!
//! Between two such actors a channel never fills. Its `capacity` becomes a channel the other way, whose tokens
//! are the free places. So a firing claims room for its outputs as it starts, and frees that of its inputs as it ends.

use rustc_hash::FxHashMap;
use tryst_common::mistake::Location;
use tryst_common::model::{ActorId, ChannelKind, ChannelSpec, PortRef, Side, UNBOUNDED};
use tryst_common::value::{Key, Value};

use crate::build::balance::{self, Component, Edge, Imbalance, MOST_FIRINGS};
use crate::build::builder::Builder;
use crate::build::notes::{ChannelNote, ChannelNotes};
use crate::source::{Loaded, Mistake};

const UNBOUNDED_BUFFER: ChannelKind = ChannelKind::Buffer { capacity: UNBOUNDED };
/// An actor's ports to and from the meter.
const TO_METER: &str = "(iterated)";
const FROM_METER: &str = "(go)";

/// What the two ends of a channel do in a firing.
#[derive(Clone, Copy)]
struct Flow<'a> {
    /// The sender's rates, and the receiver's.
    rates: [&'a [u64]; 2],
    tokens: u64,
    size: f64,
}

impl<'a> Flow<'a> {
    fn of(note: Option<&'a ChannelNote>) -> Self {
        let Some(note) = note else { return Self { rates: [&[1]; 2], tokens: 0, size: 1.0 } };
        let rates = [&note.produce, &note.consume].map(|rates| rates.as_deref().unwrap_or(&[1]));
        Self { rates, tokens: note.tokens, size: note.size.unwrap_or(1.0) }
    }
}

/// The actors with rates, and what each will be told of its channels.
#[derive(Default)]
struct Members {
    actors: Vec<ActorId>,
    positions: FxHashMap<ActorId, usize>,
    /// For each member, by [`Side`]: the description of each channel.
    ends: Vec<[Vec<Value>; 2]>,
    /// How many channels each port has so far.
    widths: FxHashMap<PortRef, u32>,
    /// For each member: how many of its outputs go over a bus.
    carried: Vec<u64>,
}

impl Builder<'_> {
    pub fn add_dataflow_graphs(&mut self, notes: &ChannelNotes) -> Loaded<()> {
        let mut members = self.find_members();
        if members.actors.is_empty() && notes.is_empty() {
            return Ok(());
        }
        let mut edges = Vec::new();
        let mut places = Vec::new();
        let mut is_closed = true;
        for position in 0..self.model.channels.len() {
            let channel = self.model.channels[position];
            let note = notes.get(&position);
            let ends = [channel.from, channel.to].map(|end| members.positions.get(&end.actor).copied());
            self.check_note(channel, note, ends)?;
            let flow = Flow::of(note);
            self.describe(&mut members, channel, flow);
            let [Some(from), Some(to)] = ends else {
                is_closed &= ends == [None; 2];
                continue;
            };
            let at = note.map_or(&self.model.group_of(channel.from.actor).declared, |note| &note.at).clone();
            self.add_room(&mut members, position, note, &at)?;
            members.carried[from] += u64::from(note.is_some_and(|note| note.via.is_some()));
            edges.push(Edge { actors: [from, to], rates: flow.rates });
            places.push(at);
        }
        let components = balance::solve(members.actors.len(), &edges).map_err(|imbalance| match imbalance {
            Imbalance::Inconsistent(edge) => Mistake::at(
                &places[edge],
                "this channel's rates disagree with those of another path between its actors, so the graph would run dry or overflow",
            ),
            Imbalance::TooManyFirings(edge) => {
                Mistake::at(&places[edge], format!("with this channel's rates, an iteration has more than {MOST_FIRINGS} firings"))
            }
        })?;
        self.add_meter(members, &components, is_closed)
    }

    fn find_members(&self) -> Members {
        let has_rates = |group| self.kind_of(group).is_some_and(|kind| kind.interface().has_rates);
        let groups: Vec<_> = (0..self.model.groups.len() as u32).map(has_rates).collect();
        if !groups.contains(&true) {
            return Members::default();
        }
        let actors = (0..).zip(&self.model.actors).filter(|(_, spec)| groups[spec.group as usize]);
        let actors: Vec<_> = actors.map(|(actor, _)| actor).collect();
        Members {
            positions: actors.iter().copied().zip(0..).collect(),
            ends: vec![Default::default(); actors.len()],
            carried: vec![0; actors.len()],
            actors,
            widths: FxHashMap::default(),
        }
    }

    /// Refuses rates for an actor that has none. `members` says which of the channel's ends have rates.
    fn check_note(
        &self,
        channel: ChannelSpec,
        note: Option<&ChannelNote>,
        members: [Option<usize>; 2],
    ) -> Loaded<()> {
        let Some(note) = note else { return Ok(()) };
        let refuse = |key: &str, end: PortRef| {
            Err(Mistake::at(
                &note.at,
                format!("`{key}` needs `{}` to be of the kind `dataflow`", self.model.name(end.actor)),
            ))
        };
        match members {
            [None, _] if note.produce.is_some() => refuse("produce", channel.from),
            [_, None] if note.consume.is_some() => refuse("consume", channel.to),
            [_, None] if note.tokens > 0 => refuse("tokens", channel.to),
            [None, _] if note.size.is_some() && note.via.is_none() => {
                Err(Mistake::at(&note.at, "`size` goes with `via`"))
            }
            [None, _] | [_, None] if note.via.is_some() && note.has_capacity => Err(Mistake::at(
                &note.at,
                "a channel with `via` never holds up its sender, so it has no `capacity`; drop one",
            )),
            _ => Ok(()),
        }
    }

    /// Adds a channel to the descriptions of those of its ends that have rates.
    fn describe(&self, members: &mut Members, channel: ChannelSpec, flow: Flow) {
        let ends = [(Side::Send, channel.from), (Side::Recv, channel.to)];
        let is_batched = ends.iter().all(|(_, end)| members.positions.contains_key(&end.actor));
        for (side, end) in ends {
            let Some(&member) = members.positions.get(&end.actor) else { continue };
            let width = members.widths.entry(end).or_default();
            members.ends[member][side].push(Value::table([
                ("port", Value::from(&**self.model.port_name(end.port))),
                ("channel", (*width).into()),
                ("rates", Value::list(flow.rates[side].iter().map(|&rate| rate as i64))),
                ("tokens", (flow.tokens as i64).into()),
                ("size", flow.size.into()),
                ("is_batched", is_batched.into()),
            ]));
            *width += 1;
        }
    }

    /// Makes the channel at this position unbounded, and if it was not, adds the one for its free places.
    fn add_room(
        &mut self,
        members: &mut Members,
        position: usize,
        note: Option<&ChannelNote>,
        at: &Location,
    ) -> Loaded<()> {
        let ChannelSpec { from, to, kind } = self.model.channels[position];
        self.model.channels[position].kind = UNBOUNDED_BUFFER;
        let capacity = match kind {
            ChannelKind::Link { .. } => {
                return Err(Mistake::at(
                    at,
                    "a channel between dataflow actors has no `latency`; put an actor in between",
                ));
            }
            ChannelKind::Rendezvous if note.is_some_and(|note| note.has_capacity) => 0,
            ChannelKind::Rendezvous | ChannelKind::Buffer { capacity: UNBOUNDED } => return Ok(()),
            ChannelKind::Buffer { capacity } => capacity.min(i64::MAX as u64),
        };
        let Flow { rates: [produce, consume], tokens, .. } = Flow::of(note);
        let Some(free) = capacity.checked_sub(tokens) else {
            return Err(Mistake::at(
                at,
                format!("its {tokens} initial `tokens` do not fit its `capacity` of {capacity}"),
            ));
        };
        let [room, freed] = [("(room)", from), ("(freed)", to)].map(|(prefix, end)| {
            let name = format!("{prefix}{}", self.model.port_name(end.port));
            self.port(end.actor, &name)
        });
        let back = ChannelSpec { from: freed, to: room, kind: UNBOUNDED_BUFFER };
        self.describe(members, back, Flow { rates: [consume, produce], tokens: free, size: 0.0 });
        self.add_own_channel(back.from, back.to, back.kind, at)
    }

    /// Adds the meter, and tells each member its part. If the graphs are all that `is_closed` in the model and it has
    /// no stop time, the meter ends the run.
    fn add_meter(&mut self, mut members: Members, components: &[Component], is_closed: bool) -> Loaded<()> {
        let Some(&first) = members.actors.first() else { return Ok(()) };
        let at = self.model.group_of(first).declared.clone();
        // With this many iterations under way, every actor and bus can be at a different one, so the limit slows none.
        let lead = |component: &Component| {
            component.iter().map(|&(member, _)| 1 + members.carried[member]).sum::<u64>() as i64 + 1
        };
        let leads: Vec<_> = components.iter().map(lead).collect();
        let graphs = components.iter().zip(&leads).map(|(component, &lead)| {
            Value::table([
                ("name", Value::from(self.model.name(members.actors[component[0].0]))),
                ("actors", (component.len() as i64).into()),
                ("firings", (component.iter().map(|&(_, firings)| firings).sum::<u64>() as i64).into()),
                ("lead", lead.into()),
            ])
        });
        let stops = is_closed && self.model.stop_time.is_none();
        let params = [(Key::from("graphs"), Value::list(graphs)), (Key::from("stops"), stops.into())];
        let meter = self.add_own_actor("period_meter", "period_meter", params.into_iter().collect(), &at);
        let group = self.model.actor(meter).group;
        self.model.groups[group as usize].stops = stops;
        for (component, lead) in components.iter().zip(leads) {
            for &(member, firings) in component {
                let actor = members.actors[member];
                for [from, to] in [[(actor, TO_METER), (meter, "done")], [(meter, "go"), (actor, FROM_METER)]]
                {
                    let [from, to] = [from, to].map(|(actor, port)| self.port(actor, port));
                    self.add_own_channel(from, to, UNBOUNDED_BUFFER, &at)?;
                }
                let [outputs, inputs] = std::mem::take(&mut members.ends[member]).map(Value::list);
                let part = [
                    ("inputs", inputs),
                    ("outputs", outputs),
                    ("firings", (firings as i64).into()),
                    ("lead", lead.into()),
                    ("to_meter", TO_METER.into()),
                    ("from_meter", FROM_METER.into()),
                ];
                self.add_param(actor, "dataflow", Value::table(part));
            }
        }
        Ok(())
    }
}
