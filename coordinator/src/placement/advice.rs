//! Tells the user what limits a model's parallel speed, and what would lift that.

use tryst_common::model::{ASKS, Model, NodeId};

use super::couplings::{Cause, Coupling, Slack, global_obstacle, tightest_cut};

/// A sentence on what limits the speed of a model whose actors are on the nodes that `homes` gives.
pub fn advise(model: &Model, homes: &[NodeId]) -> String {
    const IN_STEP: &str = "nodes must keep in step at every instant, because";
    if let Some(obstacle) = global_obstacle(model, true) {
        return format!("{IN_STEP} {obstacle}");
    }
    let Some(Coupling { actors: [outer, _], cause, slack }) = tightest_cut(model, homes) else {
        let advice = if homes.iter().any(|&home| home != homes[0]) {
            "nothing joins the nodes, so only the balance of work limits their speed"
        } else {
            "all actors are on one node; divide the work among more actors, or drop their `node` pins"
        };
        return advice.to_owned();
    };
    let channel = |position: usize| {
        let [from, to] =
            [model.channels[position].from, model.channels[position].to].map(|end| model.describe_port(end));
        format!("from `{from}` to `{to}`")
    };
    match (cause, slack) {
        (Cause::Channel(position), Slack::Link(latency)) => format!(
            "nodes can run apart for {} of model time, the latency of the link {}; a longer one, or more work in that time, makes them faster",
            model.resolution.time(latency),
            channel(position)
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
