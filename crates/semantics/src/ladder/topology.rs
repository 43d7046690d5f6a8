//! Checks the queued topology changes, one after another, and turns them into edits for the nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tryst_common::mistake;
use tryst_common::model::{
    ActorId, Behaviour, ChannelId, ChannelSpec, DISPATCH, Group, MOST_ACTORS, MOST_CHANNELS, Model, PortRef,
    Side, is_name,
};
use tryst_common::value::Table;
use tryst_common::wire::{Change, Edit};

/// The actors and channels that exist now. The model also keeps those that have been removed.
#[derive(Default)]
pub struct Topology {
    actors: FxHashMap<Arc<str>, ActorId>,
    /// Each group's position in the model, by its name.
    groups: FxHashMap<Arc<str>, u32>,
    /// Whether each port that has ever had a channel sends or receives.
    sides: FxHashMap<PortRef, Side>,
    /// Each channel twice: under its sender and under its receiver.
    channels: BTreeSet<(ActorId, ChannelId)>,
}

/// Looks up the name of an actor or a group: first as a neighbour in the asker's composite, and then as a
/// full name.
fn find(known: &FxHashMap<Arc<str>, u32>, asker: &Group, name: &str) -> Result<u32, String> {
    let found = known.get(&*asker.neighbour(name)).or_else(|| known.get(name));
    found.copied().ok_or_else(|| {
        let mut names: Vec<_> = known.keys().map(|name| &**name).collect();
        names.sort_unstable();
        format!("there is no `{name}`; {}", mistake::hint(name, names))
    })
}

impl Topology {
    pub fn new(model: &Model) -> Self {
        let mut topology = Self {
            actors: (0..model.actors.len() as ActorId)
                .map(|actor| (model.name(actor).into(), actor))
                .collect(),
            groups: model.groups.iter().map(|group| group.name.clone()).zip(0..).collect(),
            ..Self::default()
        };
        for (id, channel) in (0..).zip(&model.channels) {
            topology.add_channel(id, channel);
        }
        topology
    }

    fn add_channel(&mut self, id: ChannelId, channel: &ChannelSpec) {
        for (end, side) in [(&channel.from, Side::Send), (&channel.to, Side::Recv)] {
            self.sides.insert(*end, side);
            self.channels.insert((end.actor, id));
        }
    }

    fn channels_of(&self, actor: ActorId) -> impl Iterator<Item = ChannelId> {
        self.channels.range((actor, 0)..=(actor, ChannelId::MAX)).map(|&(_, channel)| channel)
    }

    /// Applies a change that `asker` has asked for to the model, and gives the edits with which nodes do the
    /// same. The error says what could not be done, and why.
    pub fn apply(
        &mut self,
        model: &mut Model,
        nodes: u32,
        asker: ActorId,
        change: &Change,
    ) -> Result<Vec<Edit>, String> {
        let asker = &model.group_of(asker).clone();
        match change {
            Change::Create { name, params } => self
                .create(model, nodes, asker, name, params)
                .map_err(|why| format!("cannot create `{name}`: {why}")),
            Change::Remove { name } => {
                self.remove(model, asker, name).map_err(|why| format!("cannot remove `{name}`: {why}"))
            }
            Change::Connect { from, to, kind } => {
                let (from, to) = self
                    .ends(model, asker, from, to)
                    .map_err(|why| format!("cannot connect `{from}` to `{to}`: {why}"))?;
                let channel = ChannelSpec { from, to, kind: *kind };
                self.add_channel(model.channels.len() as ChannelId, &channel);
                model.channels.push(channel);
                let ends = [from, to].map(|end| (end.actor, model.port_name(end.port).clone()));
                Ok(vec![Edit::Connect { ends, kind: *kind }])
            }
            Change::Disconnect { from, to } => {
                let refuse = |why| format!("cannot disconnect `{from}` from `{to}`: {why}");
                let (from, to) = self.ends(model, asker, from, to).map_err(refuse)?;
                let joins = |&id: &ChannelId| {
                    model.channels[id as usize].from == from && model.channels[id as usize].to == to
                };
                let channels: Vec<_> = self.channels_of(from.actor).filter(joins).collect();
                if channels.is_empty() {
                    Err(refuse("no channel joins them".to_owned()))
                } else {
                    Ok(self.disconnect(model, channels))
                }
            }
        }
    }

    /// Makes an edit again that was checked before a checkpoint.
    pub fn redo(&mut self, model: &mut Model, edit: &Edit) {
        match edit {
            Edit::Create { group, index, params, .. } => {
                let actor = model.create(*group, *index, params);
                self.actors.insert(model.name(actor).into(), actor);
            }
            Edit::Remove(actor) => _ = self.actors.remove(&*model.name(*actor)),
            Edit::Connect { ends, kind } => {
                let [from, to] = ends
                    .each_ref()
                    .map(|(actor, name)| PortRef { actor: *actor, port: model.intern_port(name) });
                let channel = ChannelSpec { from, to, kind: *kind };
                self.add_channel(model.channels.len() as ChannelId, &channel);
                model.channels.push(channel);
            }
            Edit::Disconnect(id) => _ = self.disconnect(model, vec![*id]),
        }
    }

    fn create(
        &mut self,
        model: &mut Model,
        nodes: u32,
        asker: &Group,
        name: &str,
        params: &Table,
    ) -> Result<Vec<Edit>, String> {
        let indexed = || {
            let (group, index) = name.strip_suffix(']')?.rsplit_once('[')?;
            Some((group, index.parse::<u32>().ok()?))
        };
        let (group, index) = indexed().ok_or("name it as one of a group, such as `stage[7]`")?;
        let group = find(&self.groups, asker, group)?;
        let Group { name, is_counted, template: (defaults, _), .. } = &model.groups[group as usize];
        let params = Arc::new(params.over(defaults));
        let id = model.actors.len() as ActorId;
        if !is_counted {
            return Err(format!("`{name}` needs a `count`, which may be 0"));
        } else if u64::from(id) >= MOST_ACTORS {
            return Err(format!("a run may have at most {MOST_ACTORS} actors"));
        } else if self.actors.insert(format!("{name}[{index}]").into(), id).is_some() {
            return Err("it exists already".to_owned());
        }
        let home = model.home_of_created(group, id, nodes);
        model.create(group, index, &params);
        Ok(vec![Edit::Create { group, index, params, home }])
    }

    fn remove(&mut self, model: &Model, asker: &Group, name: &str) -> Result<Vec<Edit>, String> {
        let actor = self.actor(model, asker, name)?;
        if !matches!(
            model.group_of(actor).behaviour,
            Behaviour::Kind(_) | Behaviour::Script(_) | Behaviour::Python(_)
        ) {
            return Err("it is a composite; remove the actors inside it".to_owned());
        }
        self.actors.remove(&*model.name(actor));
        let mut edits = self.disconnect(model, self.channels_of(actor).collect());
        edits.push(Edit::Remove(actor));
        Ok(edits)
    }

    fn disconnect(&mut self, model: &Model, channels: Vec<ChannelId>) -> Vec<Edit> {
        for &id in &channels {
            let ChannelSpec { from, to, .. } = &model.channels[id as usize];
            self.channels.remove(&(from.actor, id));
            self.channels.remove(&(to.actor, id));
        }
        channels.into_iter().map(Edit::Disconnect).collect()
    }

    /// Finds an actor whose channels may be changed.
    fn actor(&self, model: &Model, asker: &Group, name: &str) -> Result<ActorId, String> {
        let actor = find(&self.actors, asker, name)?;
        let dispatch = model.port_names.get_index_of(DISPATCH);
        match dispatch.and_then(|port| self.sides.get(&PortRef { actor, port: port as u32 })) {
            Some(Side::Recv) => {
                Err(format!("`{}` is on a Ptides platform, whose inside is fixed", model.name(actor)))
            }
            _ => Ok(actor),
        }
    }

    /// Finds the two ports of a channel, and checks that one could join them.
    fn ends(
        &self,
        model: &mut Model,
        asker: &Group,
        from: &str,
        to: &str,
    ) -> Result<(PortRef, PortRef), String> {
        let from = self.port(model, asker, from, Side::Send)?;
        let to = self.port(model, asker, to, Side::Recv)?;
        if from == to {
            Err("a port cannot be both an input and an output".to_owned())
        } else if model.group_of(from.actor).csp_composite != model.group_of(to.actor).csp_composite {
            Err("a channel cannot cross into a composite that has a director; use its ports".to_owned())
        } else if model.channels.len() as u64 >= MOST_CHANNELS {
            Err(format!("a run may have at most {MOST_CHANNELS} channels"))
        } else {
            Ok((from, to))
        }
    }

    /// Finds the port that `text` names as `actor.port`, and checks that it can be this `side` of a channel.
    fn port(&self, model: &mut Model, asker: &Group, text: &str, side: Side) -> Result<PortRef, String> {
        let parts = text.rsplit_once('.').filter(|(_, port)| is_name(port));
        let (actor, port) = parts.ok_or_else(|| format!("write `{text}` as `actor.port`"))?;
        let end = PortRef { actor: self.actor(model, asker, actor)?, port: model.intern_port(port) };
        let sort = if side == Side::Send { "output" } else { "input" };
        if let Some(declared) = &model.group_of(end.actor).ports {
            let fitting = declared.iter().filter(|(_, own)| *own == side).map(|(name, _)| &**name);
            if !fitting.clone().any(|name| name == port) {
                return Err(format!("`{actor}` has no {sort} `{port}`; {}", mistake::hint(port, fitting)));
            }
        }
        if self.sides.get(&end) == Some(&side.other()) {
            Err(format!("`{text}` is not an {sort}"))
        } else {
            Ok(end)
        }
    }
}
