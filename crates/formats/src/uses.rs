//! `uses`: the hidden channels between actors and the resources that they share.

use std::rc::Rc;

use rustc_hash::FxHashSet;
use tryst_common::model::{
    ANSWERS, ASKS, ActorId, ChannelKind, ChannelSpec, MOST_CHANNELS, PortRef, UNBOUNDED, USED_ANSWERS,
    USED_ASKS,
};

use super::builder::{Builder, LevelId, Members};
use super::document::Item;
use super::names::Member;
use super::source::Loaded;

const SHAREABLE: [&str; 3] = ["resource", "container", "store"];

/// It is looked up last, since a resource may be declared after its users.
pub struct Use {
    level: LevelId,
    client: ActorId,
    item: Rc<Item>,
    index: Option<i64>,
}

fn split(item: &Item) -> Loaded<(&str, Option<&str>)> {
    let text = item.text()?.trim();
    Ok(text
        .strip_suffix(']')
        .and_then(|text| text.split_once('['))
        .map_or((text, None), |(name, index)| (name, Some(index))))
}

impl Builder<'_> {
    pub fn note_uses(&mut self, level: LevelId, members: &Members, list: &Item) -> Loaded<()> {
        let &Members::Actors { first, count, .. } = members else {
            return Err(list.mistake("`uses` belongs on the actors inside the composite"));
        };
        if self.levels[level].context.platform.is_some() {
            return Err(list.mistake("an actor on a Ptides platform cannot use a shared resource"));
        }
        for item in list.list()?.iter().cloned().map(Rc::new) {
            self.count_channels(&item, count.into())?;
            for own in 0..count {
                let index = split(&item)?.1.map(|expression| {
                    let index = self.scope.evaluate(&item, expression, &[("index", own.into())])?;
                    index.as_int().ok_or_else(|| {
                        item.mistake(format!(
                            "an index must be a whole number, but `{expression}` is {index}"
                        ))
                    })
                });
                self.uses.push(Use {
                    level,
                    client: first + own,
                    item: item.clone(),
                    index: index.transpose()?,
                });
            }
        }
        Ok(())
    }

    fn count_channels(&mut self, item: &Item, uses: u64) -> Loaded<()> {
        self.repetitions += 2 * uses;
        match self.repetitions <= MOST_CHANNELS {
            true => Ok(()),
            false => Err(item.mistake(format!(
                "a model may have at most {MOST_CHANNELS} channels, and each use takes two"
            ))),
        }
    }

    pub fn connect_uses(&mut self) -> Loaded<()> {
        let mut taken = FxHashSet::default();
        for Use { level, client, item, index } in std::mem::take(&mut self.uses) {
            let name = split(&item)?.0;
            let mut levels = std::iter::successors(Some(level), |&level| self.levels[level].outer);
            let level = levels.find(|&level| self.levels[level].members.contains_key(name)).unwrap_or(level);
            let wanted: Vec<_> =
                match (self.members(level, name).map_err(|problem| item.mistake(problem))?.1, index) {
                    (Some(count), None) => {
                        self.count_channels(&item, count.saturating_sub(1) as u64)?;
                        (0..count as i64).map(|index| (format!("{name}[{index}]"), Some(index))).collect()
                    }
                    _ => vec![(name.to_owned(), index)],
                };
            for (known_as, index) in wanted {
                let is_shareable = |actor| self.model.group_of(actor).is_of_kind(&SHAREABLE);
                let server = match self.member(level, name, index).map_err(|problem| item.mistake(problem))? {
                    Member::Actor(actor) if is_shareable(actor) => actor,
                    _ => {
                        return Err(item.mistake(format!(
                            "`{name}` must be of the kind `resource`, `container` or `store`"
                        )));
                    }
                };
                let mut end = |actor, port: &str| PortRef { actor, port: self.model.intern_port(port) };
                let there = [end(client, &format!("{USED_ASKS}{known_as}")), end(server, ASKS)];
                let back = [end(server, ANSWERS), end(client, &format!("{USED_ANSWERS}{known_as}"))];
                if !taken.insert(there[0]) {
                    return Err(item.mistake(format!(
                        "`{name}` is listed twice; without an index it stands for all of its `count`"
                    )));
                }
                let kind = ChannelKind::Buffer { capacity: UNBOUNDED };
                self.model.channels.extend([there, back].map(|[from, to]| ChannelSpec { from, to, kind }));
            }
        }
        Ok(())
    }
}
