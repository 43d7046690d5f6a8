//! `[[channels]]`.

use std::sync::Arc;

use tryst_common::mistake;
use tryst_common::model::{ChannelKind, ChannelSpec, PortRef, Side, UNBOUNDED};
use tryst_common::value::Value;

use super::Builder;
use super::actors::is_name;
use super::document::{Data, Item};
use super::scope::{Variables, given};
use super::source::{Loaded, Mistake};

/// Counts every repetition, whether or not `when` keeps it.
const MOST_CHANNELS: u64 = 20_000_000;

/// `actor.port` or `actor[expression].port`.
struct Endpoint<'a> {
    item: &'a Item,
    side: Side,
    actor: &'a str,
    index: Option<&'a str>,
    port: Arc<str>,
}

impl<'a> Endpoint<'a> {
    fn parse(item: Option<&'a Item>, side: Side, channel: &Item) -> Loaded<Self> {
        let item = item.ok_or_else(|| channel.mistake("a channel needs both `from` and `to`"))?;
        let text = item.text()?.trim();
        let parts = || {
            let (actor, port) = text.rsplit_once('.').filter(|(_, port)| is_name(port))?;
            let (actor, index) = match actor.split_once('[') {
                Some((actor, index)) => (actor, Some(index.strip_suffix(']')?)),
                None => (actor, None),
            };
            Some(Self { item, side, actor, index, port: port.into() })
        };
        parts().ok_or_else(|| item.expected("\"actor.port\" or \"actor[index].port\""))
    }
}

impl Builder<'_> {
    pub fn add_channels(&mut self, table: &Item) -> Loaded<()> {
        let keys = ["from", "to", "capacity", "latency", "each", "when"];
        let [from, to, capacity, latency, each, when] = table.fields("[[channels]]", keys)?;
        let (from, to) = (Endpoint::parse(from, Side::Send, table)?, Endpoint::parse(to, Side::Recv, table)?);
        let ranges = each.map_or(Ok(Vec::new()), |each| self.ranges(each))?;
        let repetitions = ranges.iter().fold(1, |product: u64, &(_, size)| product.saturating_mul(size));
        self.repetitions = self.repetitions.saturating_add(repetitions);
        if self.repetitions > MOST_CHANNELS {
            return Err(each
                .unwrap_or(table)
                .mistake(format!("a model may have at most {MOST_CHANNELS} channels; lower `each`")));
        }
        let mut variables: Vec<_> = ranges.iter().map(|&(name, _)| (name, 0)).collect();
        for mut rest in 0..repetitions {
            for ((_, value), (_, size)) in variables.iter_mut().zip(&ranges).rev() {
                (*value, rest) = ((rest % size) as i64, rest / size);
            }
            if when.map_or(Ok(true), |when| {
                self.scope.setting(when, &variables, "true or false", Value::as_bool)
            })? {
                let kind = self.channel_kind(capacity, latency, &variables)?;
                let (from, to) = (self.connect(&from, &variables)?, self.connect(&to, &variables)?);
                self.model.channels.push(ChannelSpec { from, to, kind });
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
            (Some(item), None) => {
                self.scope.setting(item, variables, "a whole number or inf", |value| match value.as_int() {
                    Some(0) => Some(ChannelKind::Rendezvous),
                    Some(capacity) => Some(ChannelKind::Buffer { capacity: capacity.try_into().ok()? }),
                    None => (value.as_float()? == f64::INFINITY)
                        .then_some(ChannelKind::Buffer { capacity: UNBOUNDED }),
                })
            }
            (None, Some(item)) => {
                let wanted = "above 0 (for none, write `capacity = inf`)";
                let duration = self
                    .scope
                    .setting(item, variables, wanted, |value| value.as_float().filter(|&d| d > 0.0))?;
                match self.model.resolution.ticks(duration, 0).map_err(|error| item.mistake(error))? {
                    0 => Err(item.mistake("`latency` rounds to zero; set a finer `resolution` in [model]")),
                    latency => Ok(ChannelKind::Link { latency }),
                }
            }
            (Some(item), Some(_)) => {
                Err(item.mistake("a channel with `latency` is never full, so it has no `capacity`; drop one"))
            }
        }
    }

    fn connect(&mut self, end: &Endpoint, variables: Variables) -> Loaded<PortRef> {
        let refuse = |problem: String| end.item.mistake(format!("{problem}{}", given(variables)));
        let index = end.index.map(|expression| {
            let index = self.scope.evaluate(end.item, expression, variables)?;
            index.as_int().ok_or_else(|| {
                refuse(format!(
                    "an index must be a whole number (`//` divides to one), but `{expression}` is {index}"
                ))
            })
        });
        let actor = self.find_actor(end.actor, index.transpose()?).map_err(refuse)?;
        let (name, port) = (&self.model.actor(actor).name, &*end.port);
        let (sort, other_key) = if end.side == Side::Send { ("output", "to") } else { ("input", "from") };
        if let Some(rules) = self.interface_of(actor).and_then(|interface| interface.ports.as_ref()) {
            let fitting =
                rules.iter().filter(|rule| rule.is_input == (end.side == Side::Recv)).map(|rule| &*rule.name);
            if !fitting.clone().any(|known| known == port) {
                return Err(end.item.mistake(match rules.iter().any(|rule| rule.name == port) {
                    true => format!("`{name}.{port}` is not an {sort}; it belongs under `{other_key}`"),
                    false => format!("`{name}` has no {sort} `{port}`; {}", mistake::hint(port, fitting)),
                }));
            }
        }
        if *self.ports.entry((actor, end.port.clone())).or_insert(end.side) != end.side {
            return Err(end.item.mistake(format!(
                "`{name}.{port}` is already a channel's `{other_key}`; give the {sort} its own name"
            )));
        }
        Ok(PortRef { actor, port: end.port.clone() })
    }

    pub fn check_required_ports(&self) -> Loaded<()> {
        for (id, actor) in (0..).zip(&self.model.actors) {
            let rules =
                self.interface_of(id).into_iter().flat_map(|interface| interface.ports.iter().flatten());
            if let Some(rule) = rules
                .filter(|rule| rule.required)
                .find(|rule| !self.ports.contains_key(&(id, (*rule.name).into())))
            {
                let (port, key) =
                    (format!("{}.{}", actor.name, rule.name), if rule.is_input { "to" } else { "from" });
                let message =
                    format!("`{port}` has no channel; add one to [[channels]] with {key} = \"{port}\"");
                return Err(Mistake::at(&self.model.group_of(id).declared, message));
            }
        }
        Ok(())
    }
}
