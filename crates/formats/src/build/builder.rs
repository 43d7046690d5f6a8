//! The state of a model under construction, and the services that every section's reader needs.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tryst_common::mistake::Location;
use tryst_common::model::{
    ActorId, ActorSettings, Behaviour, ChannelKind, ChannelSpec, Group, MOST_CHANNELS, Model, PortRef, Script,
};
use tryst_common::rounding::Exact;
use tryst_common::time::Ticks;
use tryst_common::value::{Key, Table, Value};
use tryst_node::{Interface, Kind, Registry};

use super::hierarchy::{Context, Hierarchy, LevelId, Members, TOP};
use super::notes::ChannelNote;
use super::platforms::Platforms;
use super::scope::{Scope, Variables};
use super::wiring::Wiring;
use crate::document::Item;
use crate::source::{Files, Loaded, Mistake, Source};

pub struct Builder<'a> {
    pub kinds: &'a Registry,
    pub model: Model,
    pub scope: Scope<'a>,
    pub hierarchy: Hierarchy,
    pub wiring: Wiring,
    pub platforms: Platforms,
    pub channel_budget: ChannelBudget,
    pub pending_uses: Vec<PendingUse>,
    /// The actors whose kinds have links, each with the level that it is declared at.
    pub linked: Vec<(ActorId, LevelId)>,
    pub channel_notes: Vec<ChannelNote>,
    /// The script files read so far, by path, so that the instances of a composite share one copy.
    pub scripts: FxHashMap<String, Script>,
    /// The files of composites read so far, by path, so that each is parsed once.
    pub composite_files: FxHashMap<String, Rc<Item>>,
}

/// Counts channels, and what costs as much as a channel, against the most that a model may have.
#[derive(Default)]
pub struct ChannelBudget {
    spent: u64,
}

impl ChannelBudget {
    pub fn has_room_for(&self, channels: u64) -> bool {
        self.spent.saturating_add(channels) <= MOST_CHANNELS
    }

    /// Counts the channels if there is room for them, and returns whether there was.
    #[must_use]
    pub fn spend(&mut self, channels: u64) -> bool {
        let has_room = self.has_room_for(channels);
        if has_room {
            self.spent += channels;
        }
        has_room
    }
}

/// One entry of one actor's `uses`. It waits until all actors are known, since a resource may be declared
/// after its users.
pub struct PendingUse {
    pub level: LevelId,
    pub client: ActorId,
    /// The entry as it is written, such as `"disk[index % 2]"`.
    pub item: Rc<Item>,
    /// The value of the entry's index for this client, if it has an index.
    pub index: Option<i64>,
}

impl<'a> Builder<'a> {
    pub fn new(files: Files<'a>, kinds: &'a Registry) -> Self {
        Self {
            kinds,
            model: Model::default(),
            scope: Scope::new(files),
            hierarchy: Hierarchy::default(),
            wiring: Wiring::default(),
            platforms: Platforms::default(),
            channel_budget: ChannelBudget::default(),
            pending_uses: Vec::new(),
            linked: Vec::new(),
            channel_notes: Vec::new(),
            scripts: FxHashMap::default(),
            composite_files: FxHashMap::default(),
        }
    }

    /// The path that an item gives, made relative to the model's folder.
    pub fn path(&mut self, level: LevelId, item: &Item) -> Loaded<String> {
        let path = self.scope.text(item)?;
        Ok(self.hierarchy[level].context.path_from_model(&path))
    }

    /// Reads the file whose path an item gives.
    pub fn read(&mut self, level: LevelId, item: &Item) -> Loaded<Source> {
        let path = self.path(level, item)?;
        self.scope.files.read(&path, &item.at)
    }

    /// Adds a group that has no actors yet, and returns its position in the model's groups.
    pub fn new_group(
        &mut self,
        context: &Context,
        name: &str,
        behaviour: Behaviour,
        declared: &Location,
    ) -> u32 {
        self.model.groups.push(Group {
            always_proposes: context.always_proposes,
            csp_composite: context.csp_composite,
            shared: context.shared.clone(),
            ..Group::new(name, behaviour, declared.clone())
        });
        self.model.groups.len() as u32 - 1
    }

    /// Adds an actor that the model does not declare. If its name is taken, a number is added to that.
    pub fn add_own_actor(&mut self, name: &str, kind: &str, params: Table, declared: &Location) -> ActorId {
        let taken = &mut self.hierarchy[TOP].members;
        let mut candidates =
            [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
        let name = candidates.find(|name| !taken.contains_key(name)).unwrap_or_default();
        let actor = self.model.actors.len() as ActorId;
        let group = self.model.groups.len() as u32;
        taken.insert(name.clone(), Members::Actors { group, first: actor, count: 1, is_counted: false });
        self.model.groups.push(Group::new(&name, Behaviour::Kind(kind.to_owned()), declared.clone()));
        self.model.add_actor(group, 0, &Arc::new(params), None);
        actor
    }

    /// Gives one actor a parameter that the loader has worked out.
    pub fn add_param(&mut self, actor: ActorId, name: &str, value: Value) {
        let old = self.model.settings_of(actor);
        let params = Arc::new(Table::from_iter([(Key::from(name), value)]).over(&old.params));
        self.model.settings.push(ActorSettings { params, pin: old.pin });
        self.model.actors[actor as usize].settings = self.model.settings.len() as u32 - 1;
    }

    pub fn port(&mut self, actor: ActorId, name: &str) -> PortRef {
        PortRef { actor, port: self.model.intern_port(name) }
    }

    /// Adds a channel that the model does not declare, for what is written `at`.
    pub fn add_own_channel(
        &mut self,
        from: PortRef,
        to: PortRef,
        kind: ChannelKind,
        at: &Location,
    ) -> Loaded<()> {
        if !self.channel_budget.spend(1) {
            return Err(Mistake::at(at, format!("a model may have at most {MOST_CHANNELS} channels")));
        }
        self.model.channels.push(ChannelSpec { from, to, kind });
        Ok(())
    }

    /// What an actor's kind has declared, or `None` if it is a script or a composite.
    pub fn interface_of(&self, actor: ActorId) -> Option<&'a Interface> {
        self.kind_of(self.model.actor(actor).group).map(Kind::interface)
    }

    /// The kind of a group's actors, or `None` if they are scripts or composites.
    pub fn kind_of(&self, group: u32) -> Option<&'a Kind> {
        let Behaviour::Kind(name) = &self.model.groups[group as usize].behaviour else { return None };
        self.kinds.get(name).ok()
    }

    /// Reads a duration in ticks. One that is left out is 0.
    pub fn duration(&mut self, item: Option<&Item>, variables: Variables) -> Loaded<Ticks> {
        let Some(item) = item else { return Ok(0) };
        let duration = self.scope.setting(item, variables, "a duration", Value::as_float)?;
        Ok(self.round_to_ticks(item, duration)?.ticks)
    }

    /// Rounds the duration that an item gives to the model's resolution, with a warning if that changes it
    /// much.
    pub fn round_to_ticks(&mut self, item: &Item, duration: f64) -> Loaded<Exact> {
        let resolution = self.model.resolution;
        let exact = resolution.exact(duration, 0).map_err(|error| item.mistake(error))?;
        if exact.is_distorted() {
            self.model.warnings.insert(format!(
                "{}: `{}` changes by more than 1% when rounded to ticks; set a `resolution` finer than {:?} in [model]",
                item.at,
                item.key,
                resolution.tick()
            ));
        }
        Ok(exact)
    }
}
