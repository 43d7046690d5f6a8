//! Tells the user what limits a model's parallel speed, and what would lift that.

use std::cmp::Reverse;

use tryst_common::model::{ASKS, ActorId, Model, NodeId};
use tryst_common::setup::is_on_one_node;
use tryst_common::text::{brief, to_digits};

use super::couplings::{Cause, Coupling, Slack, couplings, global_obstacle, tightest_cut};
use super::islands;

const IN_STEP: &str = "nodes must keep in step at every instant, because";

/// A sentence on what limits the speed of a model whose actors are on the nodes that `homes` gives.
pub fn advise(model: &Model, homes: &[NodeId]) -> String {
    if let Some(obstacle) = global_obstacle(model) {
        return format!("{IN_STEP} {obstacle}");
    }
    if is_on_one_node(homes) {
        // Of the couplings that hold it together, the loosest is the easiest to turn into a link.
        let tight = couplings(model).filter(|coupling| coupling.slack <= Slack::Buffer);
        let is_pinned = (0..homes.len() as ActorId).all(|actor| model.settings_of(actor).pin.is_some());
        return match tight.min_by_key(|coupling| Reverse(coupling.slack)) {
            Some(coupling) if !is_pinned => {
                format!("all actors are on one node, since {}", describe(model, coupling))
            }
            _ => "all actors are on one node; divide the work among more actors, or drop their `node` pins"
                .to_owned(),
        };
    }
    let nodes = homes.iter().max().map_or(1, |last| last + 1);
    let cut = tightest_cut(model, homes);
    let mut advice = match cut {
        Some(coupling) => describe(model, coupling),
        None => "nothing joins the nodes, so only the balance of work limits their speed".to_owned(),
    };
    let Some(islands) = islands::plan(model, nodes, homes) else { return advice };
    if cut.is_some() {
        let lookahead = model.resolution.time(islands.lookahead);
        advice.insert_str(
            0,
            &format!("nodes can run apart for {} of model time; ", brief(to_digits(lookahead, 3))),
        );
    }
    if let Some(cause) = cause_of_second_pass(model, islands.follows_stops) {
        advice += &format!(". If {cause} ends the run, it is run a second time, up to that instant");
    }
    advice
}

fn cause_of_second_pass(model: &Model, follows_stops: bool) -> Option<&'static str> {
    let may_stop = !follows_stops && model.may_stop();
    model.iterations.map(|_| "`iterations`").or(may_stop.then_some("`stop()`"))
}

/// What a coupling means for nodes that it joins, and how to loosen it.
fn describe(model: &Model, Coupling { actors: [outer, _], cause, slack }: Coupling) -> String {
    let channel = |position: usize| {
        let [from, to] =
            [model.channels[position].from, model.channels[position].to].map(|end| model.describe_port(end));
        format!("from `{from}` to `{to}`")
    };
    match (cause, slack) {
        (Cause::Channel(position), Slack::Link(latency)) => format!(
            "the shortest link between them, {}, takes {}; longer links, or more work in that time, make them faster",
            channel(position),
            model.resolution.time(latency)
        ),
        (Cause::Channel(position), _)
            if model.port_name(model.channels[position].to.port).as_ref() == ASKS =>
        {
            let [client, shared] =
                [model.channels[position].from, model.channels[position].to].map(|end| model.name(end.actor));
            format!(
                "{IN_STEP} `{client}` uses `{shared}`; give each part its own resources, and join the parts by links"
            )
        }
        (Cause::Channel(position), Slack::Buffer) => {
            format!(
                "{IN_STEP} the buffer {} joins them; give it a `latency` in place of its `capacity`",
                channel(position)
            )
        }
        (Cause::Channel(position), _) => {
            format!("{IN_STEP} the rendezvous {} joins them; give it a `latency`", channel(position))
        }
        (Cause::Constraint(position), _) => {
            let line = &model.mapping[position];
            let [first, second] = [&line.events[0], &line.events[1]]
                .map(|event| format!("{}.{}", model.name(event.actor), event.event));
            format!(
                "{IN_STEP} the mapping of `{first}` to `{second}` ({}) joins them; give each part its own resources, and join the parts by links",
                line.declared
            )
        }
        (Cause::CspComposite, _) => {
            format!(
                "{IN_STEP} the composite `{}` spans them and has a director; split it, and join the parts by links",
                model.name(outer)
            )
        }
    }
}
