//! The kinds that every tryst binary has. They read only their own parameters, so that a model
//! parameter which happens to be called `count` or `delay` does not change them.

mod endpoints;
mod mesh;
mod multiway;
mod player;
mod queueing;
mod routing;

use anyhow::Result;
use tryst_node::{Actor, Distribution, Kind, Port};

pub fn kinds() -> Vec<Kind> {
    vec![
        endpoints::source(),
        player::player(),
        endpoints::clock(),
        endpoints::sink(),
        queueing::relay(),
        queueing::queue(),
        queueing::server(),
        routing::merge(),
        routing::router(),
        mesh::mesh_router(),
        multiway::barrier(),
        multiway::pool(),
    ]
}

/// The `count` of an actor that has none.
pub const FOREVER: u64 = u64::MAX;

/// The port of this name, if it has a channel.
pub fn optional_port(actor: &Actor, name: &str) -> Result<Option<Port>> {
    (actor.width(name) > 0).then(|| actor.port(name)).transpose()
}

/// Durations for an actor that draws nothing else. Drawn several at a time, they overlap in the processor.
struct Durations {
    distribution: Distribution,
    drawn: [f64; 8],
    next: usize,
}

impl Durations {
    fn new(distribution: Distribution) -> Self {
        Self { distribution, drawn: [0.0; 8], next: usize::MAX }
    }

    #[inline(always)]
    fn next(&mut self, actor: &mut Actor) -> f64 {
        if self.next >= self.drawn.len() {
            let random = actor.random();
            (self.drawn, self.next) = (std::array::from_fn(|_| self.distribution.draw(random)), 0);
        }
        self.next += 1;
        self.drawn[self.next - 1]
    }
}

#[inline(always)]
fn delay_by<'a>(
    actor: &'a mut Actor,
    distribution: &Distribution,
) -> impl Future<Output = Result<()>> + use<'a> {
    let duration = distribution.draw(actor.random());
    actor.delay(duration)
}
