//! The kinds that every tryst binary has. They read only their own parameters, so that a model
//! parameter which happens to be called `count` or `delay` does not change them.

mod endpoints;
mod multiway;
mod queueing;
mod routing;

use anyhow::Result;

use crate::{Actor, Distribution, Kind, Port};

pub fn kinds() -> Vec<Kind> {
    let flow = [
        endpoints::source(),
        endpoints::clock(),
        endpoints::sink(),
        queueing::relay(),
        queueing::queue(),
        queueing::server(),
        routing::merge(),
        routing::router(),
        multiway::barrier(),
        multiway::pool(),
    ];
    flow.into_iter().chain(crate::architecture::kinds()).collect()
}

/// The `count` of an actor that has none.
const FOREVER: u64 = u64::MAX;

fn optional_port(actor: &Actor, name: &str) -> Result<Option<Port>> {
    (actor.width(name) > 0).then(|| actor.port(name)).transpose()
}

fn delay_by(actor: &mut Actor, distribution: Distribution) -> impl Future<Output = Result<()>> {
    let duration = distribution.draw(actor.random());
    actor.delay(duration)
}
