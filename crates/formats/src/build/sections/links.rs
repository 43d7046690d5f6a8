//! Adds the channels and mapping lines that kinds ask for. See [`tryst_node::Kind::links`].

use std::collections::BTreeSet;

use anyhow::Error;
use indexmap::IndexMap;
use tryst_common::mapping::{Attributes, Constraint, EventRef, Rule};
use tryst_common::mistake;
use tryst_common::model::{ActorId, Behaviour, ChannelKind, PortRef, Side, UNBOUNDED};
use tryst_common::timing::DeclaredTask;
use tryst_common::value::Value;
use tryst_node::{Link, Neighbour, Params};

use crate::build::builder::Builder;
use crate::build::hierarchy::LevelId;
use crate::source::{Loaded, Mistake};

/// The `exclusive:` line of each lock, by the actor that stands for it.
type Locks = IndexMap<ActorId, Constraint>;

fn as_terms(table: Value) -> Attributes {
    if let Value::Table(terms) = table { Some(terms) } else { None }
}

impl Builder<'_> {
    pub fn add_links(&mut self) -> Loaded<()> {
        let resources = self.model.groups.iter().filter(|group| group.schedules);
        let processor_types: BTreeSet<_> = resources.map(|group| group.processor_type().to_owned()).collect();
        let mut locks = Locks::new();
        for (actor, level) in std::mem::take(&mut self.linked) {
            let added = self.links_of(actor, level).and_then(|links| {
                links
                    .into_iter()
                    .try_for_each(|link| self.add_link(actor, level, link, &processor_types, &mut locks))
            });
            let declared = &self.model.group_of(actor).declared;
            added.map_err(|problem| {
                Mistake::at(declared, format!("`{}`: {problem}", self.model.name(actor)))
            })?;
        }
        for line in locks.into_values() {
            let at = line.declared.clone();
            self.add_constraint(line).map_err(|problem| Mistake::at(&at, problem))?;
        }
        Ok(())
    }

    pub(super) fn params_of(&self, actor: ActorId) -> Params {
        Params::new(self.model.settings_of(actor).params.clone(), self.model.group_of(actor).shared.clone())
    }

    fn links_of(&self, actor: ActorId, level: LevelId) -> Result<Vec<Link>, String> {
        let Some(list) = self.interface_of(actor).and_then(|interface| interface.links) else {
            return Ok(Vec::new());
        };
        let find = |name: &str| {
            let found = self.find_actor(level, name).map_err(Error::msg)?;
            let kind = if let Behaviour::Kind(kind) = &self.model.group_of(found).behaviour {
                Some(kind.clone())
            } else {
                None
            };
            Ok(Neighbour::new(kind, self.params_of(found).own()))
        };
        list(&self.params_of(actor), &find).map_err(|error| format!("{error:#}"))
    }

    fn add_link(
        &mut self,
        actor: ActorId,
        level: LevelId,
        link: Link,
        processor_types: &BTreeSet<String>,
        locks: &mut Locks,
    ) -> Result<(), String> {
        let at = self.model.group_of(actor).declared.clone();
        let (from, to, kind) = match link {
            Link::Send { port, to, input, is_buffered } => {
                let kind = if is_buffered {
                    ChannelKind::Buffer { capacity: UNBOUNDED }
                } else {
                    ChannelKind::Rendezvous
                };
                (self.port(actor, &port), self.port_of_neighbour(level, &to, input, Side::Recv)?, kind)
            }
            Link::Receive { port, from, output } => (
                self.port_of_neighbour(level, &from, output, Side::Send)?,
                self.port(actor, &port),
                ChannelKind::Rendezvous,
            ),
            Link::Job { event, resource, terms } => {
                let resource = self.find_actor(level, &resource)?;
                return self.add_job(actor, &event, resource, as_terms(terms), &at);
            }
            Link::Section { lock, take, release, protocol } => {
                let lock = self.find_actor(level, &lock)?;
                let declared = self.model.group_of(lock).declared.clone();
                let line = Constraint {
                    rule: Rule::Exclusive,
                    events: Vec::new(),
                    terms: as_terms(protocol),
                    declared,
                };
                locks
                    .entry(lock)
                    .or_insert(line)
                    .events
                    .extend([take, release].map(|event| EventRef { actor, event: event.into() }));
                return Ok(());
            }
            // A misspelt type would silently give a task its cost for other processors.
            Link::ProcessorType(name) if !processor_types.contains(&name) => {
                let hint = mistake::hint(&name, processor_types.iter().map(String::as_str));
                return Err(format!("`on` names `{name}`, and no processor has that `type` or name; {hint}"));
            }
            Link::TaskRow { deadline } => {
                self.model.tasks.push(DeclaredTask { actor, deadline });
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.add_own_channel(from, to, kind, &at).map_err(|mistake| mistake.message)
    }

    fn port_of_neighbour(
        &mut self,
        level: LevelId,
        name: &str,
        port: &str,
        side: Side,
    ) -> Result<PortRef, String> {
        let actor = self.find_actor(level, name)?;
        let end = self.port(actor, port);
        let fits = match &self.model.group_of(actor).ports {
            Some(ports) => ports.contains(&(port.into(), side)),
            None => self.wiring.infer_side(end, side),
        };
        let direction = if side == Side::Send { "output" } else { "input" };
        if fits {
            Ok(end)
        } else {
            Err(format!("`{name}` has no {direction} `{port}`; is it of the right kind?"))
        }
    }
}
