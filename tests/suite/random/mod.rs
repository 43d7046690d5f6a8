//! The promise, on random models: one process, a seeded network and the reference all agree.

mod build;
mod plan;
mod reference;

use std::collections::BTreeSet;

use tryst::Figures;
use tryst_coordinator::Placement;

use self::plan::{Plan, actor_name};
use self::reference::Reference;
use crate::network::{Run, across_nodes, in_one_process};

/// `TRYST_MODELS` sets another number.
const MODELS: u64 = 2400;

fn check(seed: u64) -> Run {
    let plan = Plan::new(seed);
    let model = build::model(&plan);
    let alone = in_one_process(&model);
    let (outcome, (end, reference)) = (&alone.outcome, Reference::run(&plan));
    assert_eq!(alone.transcript, reference.transcript, "model {seed} differs from the reference");
    let observed =
        if let Some(&Figures::Samples { count, .. }) = outcome.stats.get("seen") { count } else { 0 };
    assert_eq!(
        (outcome.end, outcome.time, outcome.counts.transfers, outcome.counts.iterations, observed),
        (end, reference.now[0] as f64, reference.transfers, reference.iterations, reference.observed),
        "model {seed} ends otherwise than the reference: {:?}",
        outcome.error
    );
    if let Some(&(_, first)) = reference.failures.iter().min() {
        let error = outcome.error.as_ref().unwrap();
        assert!(
            error.starts_with(&format!("`{}`", actor_name(first))) && error.ends_with("planned"),
            "model {seed}: {error}"
        );
    }
    let placements = [Placement::Auto, Placement::RoundRobin, Placement::Random(seed)];
    for (nodes, placement) in
        [(seed % 8 + 1, placements[seed as usize % 3]), (seed % 3 + 2, Placement::Random(!seed))]
    {
        assert_eq!(
            across_nodes(&model, nodes as u32, placement, seed),
            alone,
            "model {seed} differs on {nodes} nodes"
        );
    }
    alone
}

fn check_half(half: u64) {
    let models = std::env::var("TRYST_MODELS").map_or(MODELS, |count| count.parse().unwrap());
    let (mut ends, mut transfers, mut events) = (BTreeSet::new(), 0, 0);
    for seed in half * models / 2..(half + 1) * models / 2 {
        let Run { outcome, .. } = check(seed);
        ends.insert(format!("{:?} {:?}", outcome.end, outcome.deadlock));
        (transfers, events) = (transfers + outcome.counts.transfers, events + outcome.counts.events);
    }
    assert_eq!(ends.len(), 7, "the models do not end in every way: {ends:?}");
    assert!(
        transfers > 5 * models && events > 3 * models,
        "the models do too little: {transfers} transfers, {events} events"
    );
}

#[test]
fn the_first_half_of_the_random_models_agree_everywhere() {
    check_half(0);
}

#[test]
fn the_second_half_of_the_random_models_agree_everywhere() {
    check_half(1);
}
