//! Ways to run a model, shared by the tests.

use tryst::{Kinds, Loader, Mistake, Model};
use tryst_coordinator::Placement;

pub use crate::desk::*;
use crate::network::checkpoints::{Tally, check_checkpoints};
use crate::network::{Run, across_nodes, check_without_events, in_one_process};

/// Runs a model in one process, on several nodes and through checkpoints, and insists on one result.
pub fn everywhere(model: &Model) -> Run {
    let alone = in_one_process(model);
    for (nodes, placement) in
        [(2, Placement::RoundRobin), (3, Placement::Random(1)), (5, Placement::RoundRobin)]
    {
        assert_eq!(across_nodes(model, nodes, placement, 1), alone, "differs on {nodes} nodes");
    }
    check_without_events(model, &alone, 2, 1);
    for seed in 0..2 {
        check_checkpoints(model, &alone, seed, &mut Tally::default());
    }
    alone
}

pub fn run(toml: &str) -> Run {
    everywhere(&Loader::text(toml).load().unwrap())
}

/// A `[[channels]]` table for each `from to [key=value]` of a list that commas separate.
pub fn wires(list: &str) -> String {
    let table = |wire: &str| {
        let words: Vec<_> = wire.split_whitespace().collect();
        format!("\n[[channels]]\nfrom = '{}'\nto = '{}'\n{}\n", words[0], words[1], words[2..].join("\n"))
    };
    list.split(',').map(table).collect()
}

pub fn load_mapped(toml: &str, mapping: &str, kinds: Kinds) -> Result<Model, Mistake> {
    let desk = Desk::new().with("m.toml", toml).with("m.map", mapping);
    desk.loader("m.toml").mapping(desk.path("m.map")).kinds(kinds).load()
}

pub fn run_mapped(toml: &str, mapping: &str) -> Run {
    everywhere(&load_mapped(toml, mapping, Kinds::builtin()).unwrap())
}

/// A model of a script and a second actor that allocates and frees Lua objects. The two share a Lua state
/// only in one process, so any effect of one on the other shows as a difference across nodes.
pub fn beside_a_neighbour(code: &str) -> String {
    let neighbour = "keep = {} for i = 1, 2000 do keep[{}] = 'k' .. i end";
    format!("[actors.a]\ncode = '''{code} '''\n[actors.b]\ncode = '''{neighbour}'''")
}

pub fn run_script(code: &str) -> Run {
    run(&beside_a_neighbour(code))
}

impl Run {
    /// Each record as `time actor value`. The run must not have failed.
    pub fn lines(&self) -> Vec<String> {
        assert_eq!(self.outcome.error, None);
        self.transcript
            .records
            .iter()
            .map(|(time, actor, _, value)| format!("{time} {actor} {value}"))
            .collect()
    }

    /// The values alone, with strings unquoted.
    pub fn values(&self) -> Vec<String> {
        assert_eq!(self.outcome.error, None);
        let values = self.transcript.records.iter().map(|(.., value)| value);
        values.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned)).collect()
    }

    /// Each notified event as `iteration time event`.
    pub fn events(&self) -> Vec<String> {
        assert_eq!(self.outcome.error, None);
        let events = self.transcript.events.iter();
        events.map(|(iteration, time, event)| format!("{iteration} {time} {event}")).collect()
    }

    pub fn error(&self) -> &str {
        self.outcome.error.as_deref().expect("the run should have failed")
    }

    pub fn mean(&self, statistic: &str) -> f64 {
        self.outcome.stats[statistic].mean()
    }
}
