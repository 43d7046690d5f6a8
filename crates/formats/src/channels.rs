//! `[[channels]]`.

use std::sync::Arc;

use tryst_common::mistake;
use tryst_common::model::{ActorId, ChannelKind, MOST_CHANNELS, PortId, PortRef, Side, inner_port, is_name};
use tryst_common::rounding::Latency;
use tryst_common::value::Value;

use super::builder::{Builder, LevelId, Members};
use super::document::{Data, Item};
use super::names::Member;
use super::scope::{Variables, given};
use super::source::Loaded;
use super::wiring::{End, Segment};

/// `actor.port`, `actor[expression].port`, or inside a composite one of its own ports.
struct Endpoint<'a> {
    item: &'a Item,
    side: Side,
    actor: Option<&'a str>,
    index: Option<&'a str>,
    port: &'a str,
    /// The group that it has been found sound for, if each of its actors is alike in that.
    known: Option<Known>,
}

#[derive(Clone, Copy)]
struct Known {
    first: ActorId,
    count: u32,
    port: PortId,
    /// Its ports are not declared, so each must be checked against its other uses.
    is_open: bool,
}

impl<'a> Endpoint<'a> {
    fn parse(item: Option<&'a Item>, side: Side, channel: &Item, is_inside: bool) -> Loaded<Self> {
        let item = item.ok_or_else(|| channel.mistake("a channel needs both `from` and `to`"))?;
        let text = item.text()?.trim();
        let parts = || {
            let (actor, port) = text.rsplit_once('.').filter(|(_, port)| is_name(port))?;
            let (actor, index) = match actor.split_once('[') {
                Some((actor, index)) => (actor, Some(index.strip_suffix(']')?)),
                None => (actor, None),
            };
            Some(Self { item, side, actor: Some(actor), index, port, known: None })
        };
        let own = (is_inside && is_name(text)).then_some(Self {
            item,
            side,
            actor: None,
            index: None,
            port: text,
            known: None,
        });
        own.or_else(parts).ok_or_else(|| item.expected("\"actor.port\" or \"actor[index].port\""))
    }
}

impl Builder<'_> {
    pub fn add_channels(&mut self, level: LevelId, table: &Item) -> Loaded<()> {
        let keys = ["from", "to", "capacity", "latency", "each", "when", "delay"];
        let [from, to, capacity, latency, each, when, delay] = table.fields("[[channels]]", keys)?;
        let (mut from, mut to) = (
            Endpoint::parse(from, Side::Send, table, level > 0)?,
            Endpoint::parse(to, Side::Recv, table, level > 0)?,
        );
        match (self.levels[level].context.platform, delay, capacity.or(latency)) {
            (None, Some(delay), _) => {
                return Err(delay.mistake("`delay` is for a Ptides platform; did you mean `latency`?"));
            }
            (Some(_), _, Some(item)) => {
                return Err(item.mistake("on a Ptides platform a channel has only a model `delay`"));
            }
            _ => {}
        }
        let ranges = each.map_or(Ok(Vec::new()), |each| self.ranges(each))?;
        let repetitions = ranges.iter().fold(1, |product: u64, &(_, size)| product.saturating_mul(size));
        // Those that `when` drops count too, since they take time.
        self.repetitions = self.repetitions.saturating_add(repetitions);
        if self.repetitions > MOST_CHANNELS {
            return Err(each
                .unwrap_or(table)
                .mistake(format!("a model may have at most {MOST_CHANNELS} channels; lower `each`")));
        }
        let mut variables: Vec<_> = ranges.iter().map(|&(name, _)| (name, Value::Nil)).collect();
        let (declared, varies) = (
            self.declarations.len() as u32,
            [capacity, latency, delay].into_iter().flatten().any(|item| item.text().is_ok()),
        );
        let mut last = None;
        if level == 0 && when.is_none() {
            // With room to spare for short tables that follow, each of which could otherwise double it.
            self.model.channels.reserve(repetitions as usize + repetitions as usize / 16);
        }
        self.declarations.push(table.at.clone());
        for mut rest in 0..repetitions {
            for ((_, value), (_, size)) in variables.iter_mut().zip(&ranges).rev() {
                (*value, rest) = if rest < *size {
                    (Value::Int(rest as i64), 0)
                } else {
                    (Value::Int((rest % size) as i64), rest / size)
                };
            }
            if when.map_or(Ok(true), |when| {
                self.scope.setting(when, &variables, "true or false", Value::as_bool)
            })? {
                let (kind, delay) = match last {
                    Some(same) if !varies => same,
                    _ => *last.insert((
                        self.channel_kind(capacity, latency, &variables)?,
                        self.duration(delay, &variables)?,
                    )),
                };
                let (from, to) =
                    (self.end(level, &mut from, &variables)?, self.end(level, &mut to, &variables)?);
                self.add_segment(Segment { from, to, kind, delay, declared });
            }
        }
        Ok(())
    }

    /// The variables of an `each`, outermost first, with their numbers of values.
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
        variables: Variables,
    ) -> Loaded<ChannelKind> {
        match (capacity, latency) {
            (None, None) => Ok(ChannelKind::Rendezvous),
            (Some(item), None) => self.scope.setting(item, variables, "a whole number or inf", |value| {
                ChannelKind::holding(value.as_float()?)
            }),
            (None, Some(item)) => {
                let wanted = "above 0 (for none, write `capacity = inf`)";
                let duration = self
                    .scope
                    .setting(item, variables, wanted, |value| value.as_float().filter(|&d| d > 0.0))?;
                let latency = self.exact(item, duration)?;
                if latency.ticks == 0 {
                    return Err(item.mistake("`latency` rounds to zero; set a finer `resolution` in [model]"));
                }
                Ok(ChannelKind::Link { latency: Latency::new(latency) })
            }
            (Some(item), Some(_)) => {
                Err(item.mistake("a channel with `latency` is never full, so it has no `capacity`; drop one"))
            }
        }
    }

    fn end(&mut self, level: LevelId, end: &mut Endpoint, variables: Variables) -> Loaded<End> {
        let item = end.item;
        let refuse = |problem: String| item.mistake(format!("{problem}{}", given(variables)));
        let Some(name) = end.actor else {
            // From inside, a composite's input is where a channel begins.
            check_declared(&self.levels[level].ports, "this composite", end, end.side.other())?;
            return Ok(match self.levels[level].shell {
                Some(actor) => {
                    End::Port(PortRef { actor, port: self.model.intern_port(&inner_port(end.port)) })
                }
                None => End::Through(level as u32, self.model.intern_port(end.port)),
            });
        };
        let index = end.index.map(|expression| {
            let index = self.scope.evaluate(item, expression, variables)?;
            index.as_int().ok_or_else(|| {
                refuse(format!(
                    "an index must be a whole number (`//` divides to one), but `{expression}` is {index}"
                ))
            })
        });
        let index = index.transpose()?;
        if let Some((known, index)) =
            end.known.zip(index).filter(|(known, index)| (0..known.count.into()).contains(index))
        {
            let at = PortRef { actor: known.first + index as ActorId, port: known.port };
            return if known.is_open { self.take_side(at, end) } else { Ok(End::Port(at)) };
        }
        let port = self.model.intern_port(end.port);
        let actor = match self.member(level, name, index).map_err(refuse)? {
            Member::Actor(actor) => actor,
            Member::Composite(inner) => {
                check_declared(&self.levels[inner].ports, &format!("`{name}`"), end, end.side)?;
                let Some(shell) = self.levels[inner].shell else {
                    return Ok(End::Through(inner as u32, port));
                };
                shell
            }
        };
        let ports = &self.model.group_of(actor).ports;
        if let Members::Actors { first, count, .. } = self.levels[level].members[name] {
            end.known = Some(Known { first, count, port, is_open: ports.is_none() });
        }
        match ports {
            Some(ports) => check_declared(ports, &format!("`{}`", self.model.name(actor)), end, end.side)
                .map(|()| End::Port(PortRef { actor, port })),
            None => self.take_side(PortRef { actor, port }, end),
        }
    }

    fn take_side(&mut self, at: PortRef, end: &Endpoint) -> Loaded<End> {
        match *self.sides.entry(at).or_insert(end.side) == end.side {
            true => Ok(End::Port(at)),
            false => Err(end.item.mistake(format!(
                "`{}` is both an input and an output; give each its own name",
                self.model.describe_port(at)
            ))),
        }
    }
}

/// `side` is the end of a channel that the port must be from outside.
fn check_declared(ports: &[(Arc<str>, Side)], owner: &str, end: &Endpoint, side: Side) -> Loaded<()> {
    let (port, sort) = (end.port, if side == Side::Send { "output" } else { "input" });
    let fitting = ports.iter().filter(|(_, own)| *own == side).map(|(name, _)| &**name);
    match ports.iter().find(|(name, _)| **name == *port) {
        Some((_, own)) if *own == side => Ok(()),
        Some(_) => {
            let other_key = if end.side == Side::Send { "to" } else { "from" };
            Err(end.item.mistake(format!(
                "port `{port}` of {owner} is not an {sort}; it belongs under `{other_key}`"
            )))
        }
        None => {
            Err(end.item.mistake(format!("{owner} has no {sort} `{port}`; {}", mistake::hint(port, fitting))))
        }
    }
}
