//! The limit on a channel's backlog, lowered so that small models reach it. A run that passes
//! the limit must fail in the same way on any number of nodes.

use tryst::{Loader, Model};
use tryst_runtime::model::ModelInternals;

use crate::network::Run;
use crate::random::any_model;
use crate::support::{assert_has, everywhere, wires};

fn run_limited(mut model: Model, backlog: u32) -> Run {
    model.spec_mut().backlog = backlog;
    everywhere(&model)
}

fn run_pair(sender: &str, receiver: &str, options: &str) -> Run {
    let actors = format!("actors.a.code = \"{sender}\"\nactors.b.code = \"{receiver}\"");
    run_limited(Loader::text(actors + &wires(&format!("a.out b.in {options}"))).load().unwrap(), 10)
}

#[test]
fn only_what_waits_at_quiescence_counts() {
    let burst = "for _ = 1, 1000 do send('out') end";
    let take = |count| format!("for _ = 1, {count} do recv('in') end");
    assert_eq!(run_pair(burst, &take(990), "capacity=inf").outcome.error, None);
    assert_has(
        run_pair(burst, &take(989), "capacity=inf").error(),
        "more than 10 of its values wait at `b.in`",
    );
    assert_eq!(run_pair(burst, "", "capacity=1000").outcome.error, None);
}

#[test]
fn a_links_values_wait_from_their_arrival() {
    let steady = "for _ = 1, 99 do delay(1) send('out') end";
    assert_has(
        run_pair(steady, "", "latency=5").error(),
        "`a` failed at time 16: model.toml:1: more than 10",
    );
    assert_eq!(run_pair(steady, "while true do recv('in') end", "latency=9").outcome.error, None);
    assert_has(
        run_pair(steady, "", "latency=11").error(),
        "at time 10: model.toml:1: it sent 10 values on `a.out`",
    );
}

#[test]
fn random_models_reach_the_limit_alike_everywhere() {
    let runs = (0..400).map(|seed| run_limited(any_model(seed), 1 + seed as u32 % 3));
    let errors: Vec<_> = runs.filter_map(|run| run.outcome.error).collect();
    for problem in ["values wait at", "before the first could arrive"] {
        let count = errors.iter().filter(|error| error.contains(problem)).count();
        assert!(count > 20, "only {count} have `{problem}`");
    }
}
