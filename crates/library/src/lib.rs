//! tryst's built-in kinds, and the actors that stand for composites.
//!
//! Everything here is written on [`tryst_node::api`], the API that the `tryst` crate gives to a user's own kinds.
//! So each kind is also an example. Start with `relay` in `flow/queueing.rs`.
//!
//! | module | holds |
//! |---|---|
//! | `flow` | sources, sinks, queues, servers, routers, barriers and pools |
//! | `mesh` | a router of a network-on-chip |
//! | `architecture` | processors, buses and memories, and periodic and sporadic tasks to load them |
//! | [`realtime`] | the tasks of an operating system, with their labels, locks and frames |
//! | `dataflow` | actors that fire at fixed token rates, and the meter of their period |
//! | `shared_resources` | resources, containers and stores that several actors use |
//! | `composite` | the directors of CSP, dataflow and Ptides composites |
//!
//! A built-in kind reads only its own parameters, so a model's parameter that happens to be called `count` or
//! `delay` does not change it.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod architecture;
mod composite;
mod dataflow;
mod flow;
mod mesh;
mod numbers;
pub mod realtime;
mod shared_resources;

use tryst_node::api::Kind;

pub use self::architecture::servers::scheduling_of;
pub use self::composite::start_composite;

/// Every kind in this library, in the order in which `tryst kinds` lists them.
pub fn kinds() -> Vec<Kind> {
    vec![
        flow::endpoints::source(),
        flow::player::player(),
        flow::endpoints::clock(),
        flow::endpoints::sink(),
        flow::queueing::relay(),
        flow::queueing::queue(),
        flow::queueing::server(),
        flow::routing::merge(),
        flow::routing::router(),
        mesh::mesh_router(),
        flow::multiway::barrier(),
        flow::multiway::pool(),
        architecture::servers::processor(),
        architecture::servers::bus(),
        architecture::servers::memory(),
        architecture::servers::can(),
        architecture::tasks::periodic(),
        architecture::tasks::sporadic(),
        realtime::task::task(),
        realtime::frame::frame(),
        realtime::shared::label(),
        realtime::shared::lock(),
        dataflow::firings::dataflow(),
        dataflow::meter::period_meter(),
        shared_resources::resource(),
        shared_resources::container(),
        shared_resources::store(),
    ]
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    /// Users cannot reach the rest of `tryst-node` or `tryst-common`. Composites may read their own description in
    /// the model, and suggest names as its loader does.
    #[test]
    fn the_library_uses_only_the_api_that_users_have() {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let mut unread = vec![source.clone()];
        let mut imports = 0;
        while let Some(path) = unread.pop() {
            if path.is_dir() {
                unread.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
                continue;
            }
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]").next().unwrap();
            for import in code.split("tryst_").skip(1) {
                let is_description = ["common::model", "common::ptides", "common::mistake"]
                    .iter()
                    .any(|module| import.starts_with(module) && path.starts_with(source.join("composite")));
                let line = import.lines().next().unwrap();
                assert!(import.starts_with("node::api") || is_description, "{path:?} uses tryst_{line}");
                imports += 1;
            }
        }
        assert!(imports > 10);
    }
}
