//! Reads `[[channels]]`. A table makes one segment of wiring for each value of its `each`.

use std::sync::Arc;

use tryst_common::mistake;
use tryst_common::model::{ActorId, ChannelKind, MOST_CHANNELS, PortId, PortRef, Side, inner_port, is_name};
use tryst_common::value::Value;

use super::channel_notes::Written;
use crate::build::builder::Builder;
use crate::build::hierarchy::{LevelId, Member, Members, TOP};
use crate::build::scope::{Variables, describe_variables};
use crate::build::wiring::{Segment, SegmentEnd};
use crate::document::{Data, Item};
use crate::source::Loaded;

/// A channel's `from` or `to`: `actor.port`, `actor[expression].port`, or inside a composite one of its own
/// ports.
struct Endpoint<'a> {
    item: &'a Item,
    side: Side,
    /// `None` if the port is the surrounding composite's.
    actor: Option<&'a str>,
    /// The expression in brackets.
    index: Option<&'a str>,
    port: &'a str,
    /// What the first repetition found out. A table may repeat millions of times, so later ones skip the
    /// look-ups.
    checked: Option<CheckedGroup>,
}

/// The group that an endpoint names, once the port has been checked for one of its actors. The others have
/// the same ports.
#[derive(Clone, Copy)]
struct CheckedGroup {
    first: ActorId,
    count: u32,
    port: PortId,
    /// If the group does not declare its ports, each actor's side of the port must still be inferred.
    declares_ports: bool,
}

impl<'a> Endpoint<'a> {
    fn parse(item: Option<&'a Item>, side: Side, channel: &Item, level: LevelId) -> Loaded<Self> {
        let item = item.ok_or_else(|| channel.mistake("a channel needs both `from` and `to`"))?;
        let text = item.text()?.trim();
        if level != TOP && is_name(text) {
            return Ok(Self { item, side, actor: None, index: None, port: text, checked: None });
        }
        let malformed = || item.expected("\"actor.port\" or \"actor[index].port\"");
        let (actor, port) = text.rsplit_once('.').filter(|(_, port)| is_name(port)).ok_or_else(malformed)?;
        let (actor, index) = match actor.split_once('[') {
            Some((actor, rest)) => (actor, Some(rest.strip_suffix(']').ok_or_else(malformed)?)),
            None => (actor, None),
        };
        Ok(Self { item, side, actor: Some(actor), index, port, checked: None })
    }

    /// Checks that the port is among the `ports` that its `owner` declares, and that it is declared as
    /// `side`.
    fn check_declared(&self, ports: &[(Arc<str>, Side)], owner: &str, side: Side) -> Loaded<()> {
        let port = self.port;
        let direction = if side == Side::Send { "output" } else { "input" };
        let problem = match ports.iter().find(|(name, _)| **name == *port) {
            Some((_, declared)) if *declared == side => return Ok(()),
            Some(_) => {
                let other_key = if self.side == Side::Send { "to" } else { "from" };
                format!("port `{port}` of {owner} is not an {direction}; it belongs under `{other_key}`")
            }
            None => {
                let fitting = ports.iter().filter(|(_, declared)| *declared == side).map(|(name, _)| &**name);
                format!("{owner} has no {direction} `{port}`; {}", mistake::hint(port, fitting))
            }
        };
        Err(self.item.mistake(problem))
    }
}

impl Builder<'_> {
    pub fn add_channels(&mut self, level: LevelId, table: &Item) -> Loaded<()> {
        let keys = [
            "from",
            "to",
            "capacity",
            "latency",
            "each",
            "when",
            "delay",
            "loss",
            "duplicate",
            "reorder",
            "produce",
            "consume",
            "tokens",
            "size",
            "via",
            "frame",
        ];
        let [from, to, capacity, latency, each, when, delay, loss, duplicate, reorder, noted @ ..] =
            table.fields("[[channels]]", keys)?;
        let mut from = Endpoint::parse(from, Side::Send, table, level)?;
        let mut to = Endpoint::parse(to, Side::Recv, table, level)?;
        let is_on_platform = self.hierarchy[level].context.platform.is_some();
        if !is_on_platform && let Some(delay) = delay {
            return Err(delay.mistake("`delay` is for a Ptides platform; did you mean `latency`?"));
        }
        if is_on_platform && let Some(stray) = capacity.or(latency) {
            return Err(stray.mistake("on a Ptides platform a channel has only a model `delay`"));
        }

        let chances = [loss, duplicate, reorder];
        if let Some(stray) = chances.into_iter().flatten().next().filter(|_| latency.is_none()) {
            return Err(stray.mistake(format!("`{}` is for a link; give the channel a `latency`", stray.key)));
        }

        let ranges = each.map_or(Ok(Vec::new()), |each| self.ranges(each))?;
        let repetitions = ranges.iter().fold(1, |product: u64, &(_, size)| product.saturating_mul(size));
        // Repetitions that `when` drops count too, since they take time to load.
        if !self.channel_budget.spend(repetitions) {
            let problem = format!("a model may have at most {MOST_CHANNELS} channels; lower `each`");
            return Err(each.unwrap_or(table).mistake(problem));
        }
        if level == TOP && when.is_none() {
            // The spare room is for short tables that follow, any of which would otherwise double the
            // allocation.
            self.model.channels.reserve(repetitions as usize + repetitions as usize / 16);
        }

        let declared = table;
        let table = self.wiring.declare_table(&table.at);
        let has_expressions = [capacity, latency, delay, loss, duplicate, reorder]
            .into_iter()
            .flatten()
            .any(|item| item.plain().is_none_or(|value| value.as_str().is_some()));
        let mut variables: Vec<_> = ranges.iter().map(|&(name, _)| (name, Value::Nil)).collect();
        let mut previous = None;
        for repetition in 0..repetitions {
            set_variables(&mut variables, &ranges, repetition);
            if let Some(when) = when
                && !self.scope.setting(when, &variables, "true or false", Value::as_bool)?
            {
                continue;
            }
            let (kind, delay) = match previous {
                Some(same) if !has_expressions => same,
                _ => {
                    let kind = self.channel_kind(capacity, latency, chances, &variables)?;
                    *previous.insert((kind, self.duration(delay, &variables)?))
                }
            };
            let from = self.resolve_endpoint(level, &mut from, &variables)?;
            let to = self.resolve_endpoint(level, &mut to, &variables)?;
            if noted.iter().any(Option::is_some)
                || self.has_rates_at(from)
                || kind == ChannelKind::Rendezvous && capacity.is_some()
            {
                let written = Written { table: declared, keys: noted, has_capacity: capacity.is_some() };
                self.note_channel(level, [from, to], written, &variables)?;
            }
            self.wiring.add_segment(
                &mut self.model,
                &self.hierarchy,
                Segment { from, to, kind, delay, table },
            );
        }
        Ok(())
    }

    /// The variables of an `each`, outermost first, with the number of values that each takes.
    fn ranges<'a>(&mut self, each: &'a Item) -> Loaded<Vec<(&'a str, u64)>> {
        match &each.data {
            Data::Table(sizes) => {
                sizes.iter().map(|size| Ok((&*size.key, self.scope.whole(size, &[])?))).collect()
            }
            _ => Ok(vec![("i", self.scope.whole(each, &[])?)]),
        }
    }

    fn channel_kind(
        &mut self,
        capacity: Option<&Item>,
        latency: Option<&Item>,
        chances: [Option<&Item>; 3],
        variables: Variables,
    ) -> Loaded<ChannelKind> {
        match (capacity, latency) {
            (None, None) => Ok(ChannelKind::Rendezvous),
            (Some(item), None) => self.scope.setting(item, variables, "a whole number or inf", |value| {
                ChannelKind::holding(value.as_float()?)
            }),
            (None, Some(item)) => self.link(item, chances, variables),
            (Some(item), Some(_)) => {
                Err(item.mistake("a channel with `latency` is never full, so it has no `capacity`; drop one"))
            }
        }
    }

    /// The port that an endpoint stands for in one repetition.
    fn resolve_endpoint(
        &mut self,
        level: LevelId,
        end: &mut Endpoint,
        variables: Variables,
    ) -> Loaded<SegmentEnd> {
        let Some(name) = end.actor else { return self.resolve_own_port(level, end) };
        let item = end.item;
        let refuse = |problem: String| item.mistake(format!("{problem}{}", describe_variables(variables)));
        let mut index = None;
        if let Some(expression) = end.index {
            let value = self.scope.evaluate(item, expression, variables)?;
            let Some(whole) = value.as_int() else {
                let rule = "an index must be a whole number (`//` divides to one)";
                return Err(refuse(format!("{rule}, but `{expression}` is {value}")));
            };
            if let Some(group) = end.checked
                && (0..group.count.into()).contains(&whole)
            {
                let at = PortRef { actor: group.first + whole as ActorId, port: group.port };
                return if group.declares_ports {
                    Ok(SegmentEnd::Actor(at))
                } else {
                    self.undeclared_port(at, end)
                };
            }
            index = Some(whole);
        }

        let port = self.model.intern_port(end.port);
        let actor = match self.hierarchy.member(level, name, index).map_err(refuse)? {
            Member::Actor(actor) => actor,
            Member::Composite(inner) => {
                end.check_declared(&self.hierarchy[inner].ports, &format!("`{name}`"), end.side)?;
                match self.hierarchy[inner].director_actor {
                    Some(actor) => actor,
                    None => return Ok(SegmentEnd::Composite { level: inner as u32, port }),
                }
            }
        };
        let ports = &self.model.group_of(actor).ports;
        if let Members::Actors { first, count, .. } = self.hierarchy[level].members[name] {
            end.checked = Some(CheckedGroup { first, count, port, declares_ports: ports.is_some() });
        }
        let at = PortRef { actor, port };
        let Some(ports) = ports else { return self.undeclared_port(at, end) };
        end.check_declared(ports, &format!("`{}`", self.model.name(actor)), end.side)?;
        Ok(SegmentEnd::Actor(at))
    }

    /// Resolves an endpoint inside a composite that names one of the composite's own ports.
    fn resolve_own_port(&mut self, level: LevelId, end: &Endpoint) -> Loaded<SegmentEnd> {
        // Seen from inside, the sides are swapped: a channel begins at the composite's input.
        end.check_declared(&self.hierarchy[level].ports, "this composite", end.side.other())?;
        Ok(match self.hierarchy[level].director_actor {
            Some(actor) => {
                SegmentEnd::Actor(PortRef { actor, port: self.model.intern_port(&inner_port(end.port)) })
            }
            None => SegmentEnd::Composite { level: level as u32, port: self.model.intern_port(end.port) },
        })
    }

    /// A script does not declare its ports. Any name will do, so long as all channels agree on its direction.
    fn undeclared_port(&mut self, at: PortRef, end: &Endpoint) -> Loaded<SegmentEnd> {
        if self.wiring.infer_side(at, end.side) {
            return Ok(SegmentEnd::Actor(at));
        }
        let port = self.model.describe_port(at);
        Err(end.item.mistake(format!("`{port}` is both an input and an output; give each its own name")))
    }
}

/// Gives the variables of an `each` their values in one repetition. The last variable changes fastest.
fn set_variables(variables: &mut [(&str, Value)], ranges: &[(&str, u64)], repetition: u64) {
    let mut rest = repetition;
    for ((_, value), &(_, size)) in variables.iter_mut().zip(ranges).rev() {
        // Most tables have one variable, and this branch spares them the division.
        if rest < size {
            *value = Value::Int(rest as i64);
            rest = 0;
        } else {
            *value = Value::Int((rest % size) as i64);
            rest /= size;
        }
    }
}
