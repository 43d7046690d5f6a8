//! The actors that stand for composites with a director of their own.
//!
//! The actors inside a composite are ordinary processes, on any node. Channels join them to these actors, on ports
//! that a model cannot name.

mod csp;
mod dataflow;
mod ptides;

use std::pin::Pin;

use anyhow::Result;
use tryst_common::model::Behaviour;
use tryst_node::api::Actor;

/// Makes the body of a composite with a director of its own.
///
/// # Panics
/// If the behaviour is a kind or a script.
pub fn start_composite(behaviour: &Behaviour, actor: Actor) -> Pin<Box<dyn Future<Output = Result<()>>>> {
    match behaviour {
        Behaviour::CspComposite(outputs) => Box::pin(csp::run(actor, outputs.clone())),
        Behaviour::Dataflow(dataflow) => Box::pin(dataflow::run(actor, dataflow.clone())),
        Behaviour::Platform(platform) => Box::pin(ptides::run(actor, platform.clone())),
        Behaviour::Kind(_) | Behaviour::Script(_) | Behaviour::Python(_) => {
            panic!("a kind or a script is not a composite")
        }
    }
}
