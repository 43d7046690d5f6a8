//! Reads an actor's `uses`, and joins the actor to each resource there by two hidden channels: for requests
//! and for answers.

use std::rc::Rc;

use rustc_hash::FxHashSet;
use tryst_common::model::{
    ANSWERS, ASKS, ActorId, ChannelKind, ChannelSpec, MOST_CHANNELS, PortRef, UNBOUNDED, USED_ANSWERS,
    USED_ASKS,
};

use crate::build::builder::{Builder, PendingUse};
use crate::build::hierarchy::{LevelId, Member, Members, split_index};
use crate::document::Item;
use crate::source::Loaded;

impl Builder<'_> {
    /// Notes each entry of `list` for each of the actors. Indices are evaluated now, while their parameters
    /// are in scope.
    pub fn note_uses(&mut self, level: LevelId, members: &Members, list: &Item) -> Loaded<()> {
        let &Members::Actors { first, count, .. } = members else {
            return Err(list.mistake("`uses` belongs on the actors inside the composite"));
        };
        if self.hierarchy[level].context.platform.is_some() {
            return Err(list.mistake("an actor on a Ptides platform cannot use a shared resource"));
        }
        for item in list.list()?.iter().cloned().map(Rc::new) {
            self.count_uses(&item, count.into())?;
            for client_index in 0..count {
                let index = self.resource_index(&item, client_index)?;
                self.pending_uses.push(PendingUse {
                    level,
                    client: first + client_index,
                    item: item.clone(),
                    index,
                });
            }
        }
        Ok(())
    }

    /// Evaluates the index of an entry such as `"disk[index % 2]"` for one client.
    fn resource_index(&mut self, item: &Item, client_index: u32) -> Loaded<Option<i64>> {
        let (_, Some(expression)) = split_index(item.text()?.trim()) else { return Ok(None) };
        let value = self.scope.evaluate(item, expression, &[("index", client_index.into())])?;
        match value.as_int() {
            Some(index) => Ok(Some(index)),
            None => {
                Err(item.mistake(format!("an index must be a whole number, but `{expression}` is {value}")))
            }
        }
    }

    fn count_uses(&mut self, item: &Item, uses: u64) -> Loaded<()> {
        if self.channel_budget.spend(2 * uses) {
            return Ok(());
        }
        Err(item
            .mistake(format!("a model may have at most {MOST_CHANNELS} channels, and each use takes two")))
    }

    /// Adds the channels for all that [`Self::note_uses`] noted. A resource may be declared at the client's
    /// level or around it.
    pub fn connect_uses(&mut self) -> Loaded<()> {
        let mut connected = FxHashSet::default();
        for PendingUse { level, client, item, index } in std::mem::take(&mut self.pending_uses) {
            let (name, _) = split_index(item.text()?.trim());
            let level = self.hierarchy.level_declaring(level, name).unwrap_or(level);
            let members = self.hierarchy.members(level, name).map_err(|problem| item.mistake(problem))?;
            // Each resource that the entry covers, with the name that the client's code calls it by.
            let resources: Vec<_> = match (members.declared_count(), index) {
                (Some(count), None) => {
                    self.count_uses(&item, count.saturating_sub(1) as u64)?;
                    (0..count as i64).map(|index| (format!("{name}[{index}]"), Some(index))).collect()
                }
                _ => vec![(name.to_owned(), index)],
            };
            for (known_as, index) in resources {
                let server =
                    self.find_resource(level, name, index).map_err(|problem| item.mistake(problem))?;
                let mut end = |actor, port: &str| PortRef { actor, port: self.model.intern_port(port) };
                let requests = [end(client, &format!("{USED_ASKS}{known_as}")), end(server, ASKS)];
                let answers = [end(server, ANSWERS), end(client, &format!("{USED_ANSWERS}{known_as}"))];
                if !connected.insert(requests[0]) {
                    let problem = format!(
                        "`{name}` is listed twice; without an index it stands for all of its `count`"
                    );
                    return Err(item.mistake(problem));
                }
                let kind = ChannelKind::Buffer { capacity: UNBOUNDED };
                self.model.channels.extend([requests, answers].map(|[from, to]| ChannelSpec {
                    from,
                    to,
                    kind,
                }));
            }
        }
        Ok(())
    }

    fn find_resource(&self, level: LevelId, name: &str, index: Option<i64>) -> Result<ActorId, String> {
        let serves_users = |actor| {
            self.kind_of(self.model.actor(actor).group).is_some_and(|kind| kind.interface().serves_users)
        };
        match self.hierarchy.member(level, name, index)? {
            Member::Actor(actor) if serves_users(actor) => Ok(actor),
            _ => Err(format!("`{name}` must be of the kind `resource`, `container` or `store`")),
        }
    }
}
