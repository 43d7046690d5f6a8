//! Actors with token rates, and the period of their graph.

use tryst::{End, Figures};

use super::assert_refused;
use crate::support::{run, wires};

/// A graph of actors with these costs, that runs until its period is steady.
fn graph(costs: &[(&str, &str)], channels: &str) -> String {
    let actor = |(name, cost): &(&str, &str)| {
        format!("actors.{name} = {{ kind = 'dataflow', params.cost = {cost} }}\n")
    };
    costs.iter().map(actor).collect::<String>() + &wires(channels)
}

fn period(model: &str) -> f64 {
    let run = run(model);
    assert_eq!(run.outcome.end, End::Stopped);
    run.mean("period")
}

#[test]
fn without_a_cycle_the_busiest_actor_sets_the_period() {
    // An iteration fires `a` three times and `b` twice.
    assert_eq!(period(&graph(&[("a", "2"), ("b", "5")], "a.x b.x produce=2 consume=3")), 10.0);
    assert_eq!(period(&graph(&[("a", "4"), ("b", "5")], "a.x b.x produce=2 consume=3")), 12.0);
}

/// Reiter (1968): the period is the greatest ratio, over all cycles, of the time to the tokens.
#[test]
fn a_cycle_takes_its_time_divided_by_its_tokens() {
    for (tokens, wanted) in [(1, 9.0), (2, 4.5), (3, 4.0)] {
        let channels = format!("a.x b.x, b.y c.y, c.z a.z tokens={tokens}");
        assert_eq!(period(&graph(&[("a", "2"), ("b", "3"), ("c", "4")], &channels)), wanted);
    }
}

#[test]
fn a_buffer_is_claimed_from_the_start_of_one_firing_to_the_end_of_another() {
    let with = |capacity| graph(&[("a", "2"), ("b", "3")], &format!("a.x b.x capacity={capacity}"));
    assert_eq!([period(&with(1)), period(&with(2))], [5.0, 3.0]);
}

/// The least buffer between the rates p and c is p + c - gcd(p, c).
#[test]
fn too_small_a_buffer_deadlocks_and_has_no_period() {
    let with = |capacity| {
        let channel = format!("a.x b.x produce=2 consume=3 capacity={capacity}");
        run(&(graph(&[("a", "1"), ("b", "1")], &channel) + "[requirements]\nquick = 'period <= 100'"))
    };
    let stuck = with(3).outcome;
    assert_eq!((stuck.end, stuck.requirements[0].met), (End::Deadlock, false));
    assert!(matches!(stuck.stats["period"], Figures::Samples { count: 0, open: 1, .. }));
    assert_eq!(with(4).mean("period"), 5.0);
}

#[test]
fn cyclo_static_phases_have_their_own_rates_and_costs() {
    // `a` gives its token in its first phase, and wants the answer only in its third.
    let model = graph(&[("a", "[1, 4, 2]"), ("b", "6")], "a.x b.x, b.y a.y")
        .replace("to = 'b.x'", "to = 'b.x'\nproduce = [1, 0, 0]")
        .replace("to = 'a.y'", "to = 'a.y'\nconsume = [0, 0, 1]");
    assert_eq!(period(&model), 1.0 + 6.0 + 2.0);
}

#[test]
fn a_mapping_shares_processors_and_sends_tokens_over_the_bus() {
    let mapped = |processor: &str| {
        let platform = format!(
            "model.mapping = ['a p', 'b {processor}']
             actors.p.kind = 'processor'
             actors.q.kind = 'processor'
             actors.link = {{ kind = 'bus', params.bandwidth = 2 }}\n"
        );
        period(&(platform + &graph(&[("a", "2"), ("b", "1")], "a.x b.x produce=4 via='link' size=5")))
    };
    assert_eq!([mapped("p"), mapped("q")], [2.0 + 4.0, 4.0 * 5.0 / 2.0]);
}

#[test]
fn rates_that_cannot_balance_are_refused() {
    let costs = [("a", "1"), ("b", "1")];
    assert_refused("m.toml", &graph(&costs, "a.x b.x produce=2, a.y b.y"), 9, "rates disagree");
    assert_refused("m.toml", &graph(&costs, "a.x b.x tokens=3 capacity=2"), 4, "do not fit its `capacity`");
}
