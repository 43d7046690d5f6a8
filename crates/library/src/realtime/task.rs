//! The kind `task`: its ports, and its links to the actors that its steps name.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use tryst_node::api::{AFFINITY, FIRE_BEGIN, FIRE_END, FindNeighbour, Kind, Link, Neighbour, Params, Value};

use super::activation::Activation;
use super::body::{Action, Peer, all_actions};
use super::runner;
use super::shared::{LabelSpec, protocol_of};
use super::task_spec::TaskSpec;

pub(crate) fn task() -> Kind {
    Kind::configured_shared("task", |params| TaskSpec::read(&params.own()), runner::run)
        .inputs(&["in?", "events?"])
        .outputs(&["out?"])
        .params(&Activation::PARAMS)
        .params(&["priority", AFFINITY, "cooperative", "threshold", "abort", "communication"])
        .params(&["steps", "cost", "on", "costs", "stalls", "record"])
        .events(&[FIRE_BEGIN, FIRE_END])
        .links(links)
        .joins_chains()
        .saves_state()
        .about("A task of an operating system, whose jobs compute, lock, wait, and read and write labels.")
}

/// Finds an actor that must be of one of these kinds.
pub(super) fn find_kind(find: FindNeighbour, name: &str, kinds: &[&str]) -> Result<Neighbour> {
    let found = find(name)?;
    if !found.kind.as_deref().is_some_and(|kind| kinds.contains(&kind)) {
        bail!("`{name}` must be of the kind `{}`", kinds.join("` or `"));
    }
    Ok(found)
}

fn links(params: &Params, find: FindNeighbour) -> Result<Vec<Link>> {
    let spec = TaskSpec::read(&params.own())?;
    let mut links = vec![Link::TaskRow { deadline: spec.activation.deadline }];
    // Several steps may use one port or event.
    let mut linked = BTreeSet::new();
    for action in all_actions(&spec.body) {
        if let Action::Compute(cost) | Action::Access { stall: Some(cost), .. } = action {
            links.extend(cost.processors().map(|name| Link::ProcessorType(name.to_owned())));
        }
        let peer = match action {
            Action::Access { label: peer, .. } | Action::Offload { to: peer, .. } => peer,
            Action::Lock(peer) | Action::Set(peer, _) | Action::Activate(peer) => peer,
            _ => continue,
        };
        if linked.insert(&peer.handle) {
            links.extend(links_of(action, peer, find)?);
        }
    }
    Ok(links)
}

fn links_of(action: &Action, peer: &Peer, find: FindNeighbour) -> Result<Vec<Link>> {
    let Peer { name, handle } = peer.clone();
    let send = |input, is_buffered| Link::Send { port: handle.clone(), to: name.clone(), input, is_buffered };
    Ok(match action {
        Action::Access { memory_event, is_write, .. } => {
            let LabelSpec { size, memory } = LabelSpec::read(&find_kind(find, &name, &["label"])?.params)?;
            let channel = match is_write {
                true => send("write", false),
                false => Link::Receive { port: handle, from: name, output: "read" },
            };
            let terms = Value::table([("size", size)]);
            let job = memory.map(|resource| Link::Job { event: memory_event.clone(), resource, terms });
            job.into_iter().chain([channel]).collect()
        }
        Action::Lock(_) => {
            let protocol = protocol_of(&find_kind(find, &name, &["lock"])?.params)?;
            let release = Peer::new("unlock", &name).handle;
            vec![Link::Section { lock: name, take: handle, release, protocol }]
        }
        Action::Set(..) => vec![send("events", true)],
        Action::Activate(_) => vec![send("in", true)],
        _ => vec![Link::Job { event: handle, resource: name, terms: Value::Nil }],
    })
}
