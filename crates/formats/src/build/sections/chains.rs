//! Reads `[chains]`. It finds the way that each chain's data takes, and tells each task on it its stage.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use tryst_common::model::{ActorId, HIDDEN, is_name};
use tryst_common::timing::Chain;
use tryst_common::value::Value;

use crate::build::builder::Builder;
use crate::build::hierarchy::TOP;
use crate::document::Item;
use crate::source::Loaded;

/// The actors that each actor sends data to.
type Successors = FxHashMap<ActorId, Vec<ActorId>>;

impl Builder<'_> {
    pub fn add_chains(&mut self, chains: &[Item]) -> Loaded<()> {
        if chains.is_empty() {
            return Ok(());
        }
        let mut successors = Successors::default();
        for channel in &self.model.channels {
            let input = self.model.port_name(channel.to.port);
            // An event carries no data.
            if !input.starts_with(HIDDEN) && &**input != "events" {
                successors.entry(channel.from.actor).or_default().push(channel.to.actor);
            }
        }
        let mut stages = BTreeMap::<_, Vec<_>>::new();
        for chain in chains {
            for (actor, stage) in self.add_chain(chain, &successors)? {
                stages.entry(actor).or_default().push(stage);
            }
        }
        for (actor, stages) in stages {
            self.add_param(actor, "chains", Value::list(stages));
        }
        Ok(())
    }

    fn is_stage(&self, actor: ActorId) -> bool {
        self.interface_of(actor).is_some_and(|interface| interface.joins_chains)
    }

    /// Adds a chain to the model, and gives each of its tasks with the description of its stage.
    fn add_chain(&mut self, chain: &Item, successors: &Successors) -> Loaded<Vec<(ActorId, Value)>> {
        let name = &chain.key;
        if !is_name(name) {
            return Err(
                chain.mistake(format!("`{name}` cannot name a chain; use letters, digits, `_` and `-`"))
            );
        }
        let mut named = Vec::new();
        for item in chain.list()? {
            named.push((self.find_actor(TOP, item.text()?).map_err(|problem| item.mistake(problem))?, item));
        }
        if ![named.first(), named.last()]
            .iter()
            .all(|end| end.is_some_and(|&(actor, _)| self.is_stage(actor)))
        {
            return Err(chain.mistake("a chain must begin and end with an actor of the kind `task`"));
        }
        let mut path = vec![named[0].0];
        for pair in named.windows(2) {
            let [(from, _), (to, item)] = *pair else { continue };
            path.extend(self.way_between(from, to, successors).ok_or_else(|| {
                let [from, to] = [from, to].map(|actor| self.model.name(actor));
                item.mistake(format!("no data goes from `{from}` to `{to}`; have one write a label that the other reads, or activate it"))
            })?);
        }
        self.model.chains.push(Chain { name: name.clone(), path, declared: chain.at.clone() });

        let mut stages = Vec::new();
        for (position, &(actor, _)) in
            named.iter().enumerate().filter(|(_, (actor, _))| self.is_stage(*actor))
        {
            let before = position.checked_sub(1).map(|before| named[before].0);
            // A task's steps name a label as the composite around the task does.
            let prefix = self.model.group_of(actor).neighbour("");
            let through =
                before.filter(|&label| self.model.group_of(label).is_of_kind(&["label"])).map(|label| {
                    let label = self.model.name(label);
                    Value::from(label.strip_prefix(&prefix).unwrap_or(&label))
                });
            let fields = [
                ("name", Value::from(&**name)),
                ("stage", (stages.len() as i64).into()),
                ("is_last", (position + 1 == named.len()).into()),
                ("through", through.unwrap_or_default()),
            ];
            stages.push((actor, Value::table(fields)));
        }
        Ok(stages)
    }

    /// The shortest way from one actor to another that passes no task, without its first actor.
    fn way_between(&self, from: ActorId, to: ActorId, successors: &Successors) -> Option<Vec<ActorId>> {
        let mut came_from = FxHashMap::default();
        let mut frontier = VecDeque::from([from]);
        while let Some(actor) = frontier.pop_front() {
            for &next in successors.get(&actor).into_iter().flatten() {
                if next == to {
                    let back = std::iter::successors(Some(actor), |actor| came_from.get(actor).copied());
                    let mut way: Vec<_> =
                        [to].into_iter().chain(back.take_while(|&actor| actor != from)).collect();
                    way.reverse();
                    return Some(way);
                }
                if next != from && !self.is_stage(next) && !came_from.contains_key(&next) {
                    came_from.insert(next, actor);
                    frontier.push_back(next);
                }
            }
        }
        None
    }
}
