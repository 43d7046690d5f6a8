//! Gathers the graph of each Ptides platform.
//!
//! Actors on a platform do not send to one another. The platform's director holds their events, and hands
//! each actor its inputs when that is safe. So a channel on a platform becomes an edge of the director's
//! graph, not a channel of the model.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tryst_common::model::{
    ActorId, Behaviour, ChannelKind, ChannelSpec, DISPATCH, DONE, Model, PortRef, UNBOUNDED, inner_port,
};
use tryst_common::ptides::{Edge, MOST_VERTICES, Platform};
use tryst_common::time::Ticks;

use crate::source::{Loaded, Mistake};

#[derive(Default)]
pub struct Platforms {
    /// The platforms under construction, by their director actors.
    by_director: FxHashMap<ActorId, Platform>,
    /// For each actor on a platform: the platform's director actor, and the actor's vertex in its graph.
    vertices: FxHashMap<ActorId, (ActorId, usize)>,
}

impl Platforms {
    pub fn add(&mut self, director: ActorId, platform: Platform) {
        self.by_director.insert(director, platform);
    }

    pub fn has_actor(&self, actor: ActorId) -> bool {
        self.vertices.contains_key(&actor)
    }

    /// Puts an actor on a platform, with a hidden channel to the director and one from it.
    pub fn add_actor(&mut self, model: &mut Model, director: ActorId, actor: ActorId) -> Result<(), String> {
        let platform = self.by_director.get_mut(&director).expect("a platform is added before its actors");
        let vertex = platform.first_actor() + platform.actors.len();
        if vertex >= MOST_VERTICES {
            return Err(format!("a Ptides platform may have at most {MOST_VERTICES} actors and ports"));
        }
        platform.actors.push(model.name(actor).into());
        self.vertices.insert(actor, (director, vertex));
        for (name, from, to) in [(DISPATCH, director, actor), (DONE, actor, director)] {
            let port = model.intern_port(name);
            model.channels.push(ChannelSpec {
                from: PortRef { actor: from, port },
                to: PortRef { actor: to, port },
                kind: ChannelKind::Buffer { capacity: UNBOUNDED },
            });
        }
        Ok(())
    }

    /// Adds a channel as an edge if both its ends are inside a platform, and returns whether they are.
    pub fn try_add_edge(&mut self, model: &Model, from: PortRef, to: PortRef, delay: Ticks) -> bool {
        if self.by_director.is_empty() {
            return false;
        }
        let (Some((director, from)), Some((_, to))) = (self.edge_end(model, from), self.edge_end(model, to))
        else {
            return false;
        };
        self.by_director.entry(director).or_default().edges.push(Edge { from, to, delay });
        true
    }

    /// For a channel's end that is inside a platform: the director actor, and the end as a vertex and a
    /// port's name.
    fn edge_end(&self, model: &Model, end: PortRef) -> Option<(ActorId, (usize, Arc<str>))> {
        let port = model.port_name(end.port);
        if let Some(&(director, vertex)) = self.vertices.get(&end.actor) {
            return Some((director, (vertex, port.clone())));
        }
        // The platform's own ports are its first vertices.
        let platform = self.by_director.get(&end.actor)?;
        let mut devices = platform.inputs.iter().chain(&platform.outputs).enumerate();
        let (vertex, device) = devices.find(|(_, device)| *inner_port(&device.port) == **port)?;
        Some((end.actor, (vertex, device.port.clone())))
    }

    /// Checks each platform's graph, and makes it the behaviour of its director actor.
    pub fn finish(&mut self, model: &mut Model) -> Loaded<()> {
        let mut platforms: Vec<_> = self.by_director.drain().collect();
        platforms.sort_by_key(|&(director, _)| director);
        for (director, platform) in platforms {
            let group = model.actor(director).group;
            let group = &mut model.groups[group as usize];
            check_graph(&platform).map_err(|problem| Mistake::at(&group.declared, problem))?;
            group.behaviour = Behaviour::Platform(Arc::new(platform));
        }
        Ok(())
    }
}

fn check_graph(platform: &Platform) -> Result<(), String> {
    if platform.actors.is_empty() {
        return Err("a Ptides platform needs an actor".to_owned());
    }
    let least_delays = platform.least_delays();
    for (vertex, name) in (platform.first_actor()..).zip(&platform.actors) {
        if least_delays[vertex][vertex] == Some(0) {
            return Err(format!(
                "`{name}` is on a loop without a model delay; give one of its channels a `delay`"
            ));
        }
        if (0..platform.inputs.len()).all(|input| least_delays[input][vertex].is_none()) {
            return Err(format!("no event can reach `{name}`; connect it to one of the platform's inputs"));
        }
    }
    Ok(())
}
