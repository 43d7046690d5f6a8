//! The promise, on random models: one process, a seeded network and the reference all agree.

mod build;
mod deadlock;
mod features;
mod plan;
mod reference;
mod schedules;
mod tasks;
mod whole_jobs;

use std::collections::{BTreeMap, BTreeSet};

use tryst::{End, Figures, Model, Schedule};
use tryst_common::model::{ChannelKind, TraceScope};
use tryst_common::rounding::Latency;
use tryst_coordinator::Placement;
use tryst_runtime::model::ModelInternals;

use self::plan::{Plan, actor_name};
use self::reference::Reference;
use crate::network::checkpoints::{Tally, check_checkpoints};
use crate::network::{
    Run, across_nodes, check_without_events, in_one_process, interrupted_across_nodes, on_threads,
};

/// How many models to try. The variable `TRYST_MODELS` overrides the default.
const MODELS: u64 = 1600;

/// The four families of models take turns.
pub fn any_model(seed: u64) -> Model {
    match seed % 4 {
        0 => build::model(&Plan::new(seed)),
        1 => build::model(&Plan::with_islands(seed)),
        2 => features::model(seed),
        _ => tasks::model(seed),
    }
}

pub fn with_timeline(mut model: Model) -> Model {
    model.spec_mut().trace =
        Some(TraceScope { actors: Vec::new(), from: 0, until: u64::MAX, has_timeline: true });
    model
}

fn check_across_nodes(model: &Model, alone: &Run, seed: u64) {
    let placements = [Placement::Auto, Placement::RoundRobin, Placement::Random(seed)];
    for (nodes, placement) in
        [(seed % 8 + 1, placements[seed as usize % 3]), (seed % 3 + 2, Placement::Random(!seed))]
    {
        assert_eq!(
            &across_nodes(model, nodes as u32, placement, seed),
            alone,
            "model {seed} differs on {nodes} nodes"
        );
    }
    check_without_events(model, alone, seed as u32 % 3 + 2, seed);
    let mut tally = Tally::default();
    check_checkpoints(model, alone, seed / 4, &mut tally);
    let may_refuse = model.spec().schedule.is_some();
    assert!(may_refuse || tally.refusals.is_empty(), "model {seed}: {:?}", tally.refusals);
    if seed.is_multiple_of(5) {
        assert_eq!(
            &on_threads(model, 2, placements[seed as usize % 3]),
            alone,
            "model {seed} differs on threads"
        );
    }
}

#[test]
fn timelines_and_schedules_of_random_models_agree_everywhere() {
    let (mut lines, mut reordered) = (0, 0);
    for seed in 0..model_count() / 6 {
        let plain = any_model(seed);
        let (usual, mut model) = (in_one_process(&plain), with_timeline(plain));
        let mut traced = in_one_process(&model);
        check_across_nodes(&model, &traced, seed);
        lines += std::mem::take(&mut traced.transcript.timeline).len() as u64;
        assert_eq!(traced, usual, "tracing changes model {seed}");

        // Every fork has at least two steps, so these picks always fit.
        let picks = (0..500).filter(|fork| (fork + seed) % 3 == 0).map(|fork| (fork, 1)).collect();
        model.spec_mut().schedule = Some(Schedule { picks, ..Schedule::default() });
        let steered = in_one_process(&model);
        assert!(
            steered.outcome.error.as_ref().is_none_or(|error| error.contains("planned")),
            "model {seed}: {:?}",
            steered.outcome.error
        );
        check_across_nodes(&model, &steered, seed);
        reordered += u64::from(steered.outcome.digest != usual.outcome.digest);
    }
    assert!(
        lines > 10 * model_count() && reordered > model_count() / 24,
        "{lines} lines, {reordered} reordered"
    );
}

#[test]
fn random_models_whose_latencies_are_not_whole_ticks_agree_everywhere() {
    let mut changed = 0;
    for seed in 0..model_count() / 6 {
        let mut model = with_timeline(any_model(seed));
        let usual = in_one_process(&model);
        let spec = model.spec_mut();
        for (channel, fraction) in spec.channels.iter_mut().zip([1.0 / 3.0, 0.7, 0.45].into_iter().cycle()) {
            if let ChannelKind::Link { latency, .. } = &mut channel.kind {
                *latency =
                    Latency::new(spec.resolution.exact(latency.exact().ticks as f64 + fraction, 0).unwrap());
            }
        }
        let alone = in_one_process(&model);
        check_across_nodes(&model, &alone, seed);
        changed += u64::from(alone.outcome.digest != usual.outcome.digest);
    }
    assert!(changed > model_count() / 24, "only {changed} changed");
}

fn check(plan: &Plan) -> Run {
    let (seed, model) = (plan.seed, build::model(plan));
    if plan.islands.is_some() {
        assert!(model.place(Placement::Auto, 3).islands.is_some(), "model {seed} has no islands");
    }
    let alone = in_one_process(&model);
    let (outcome, (end, reference)) = (&alone.outcome, Reference::run(plan));
    assert_eq!(alone.transcript, reference.transcript, "model {seed} differs from the reference");
    let observed =
        if let Some(&Figures::Samples { count, .. }) = outcome.stats.get("seen") { count } else { 0 };
    assert_eq!(
        (outcome.end, outcome.time),
        (end, reference.now[0] as f64),
        "model {seed}: {:?}",
        outcome.error
    );
    if outcome.error.is_none() {
        let expected = (reference.transfers, reference.iterations, reference.observed);
        assert_eq!((outcome.counts.transfers, outcome.counts.iterations, observed), expected, "model {seed}");
    }
    if let Some(&(_, first)) = reference.failures.iter().min() {
        let error = outcome.error.as_ref().unwrap();
        assert!(
            error.starts_with(&format!("`{}`", actor_name(first))) && error.ends_with("planned"),
            "model {seed}: {error}"
        );
    }
    check_across_nodes(&model, &alone, seed);
    alone
}

pub fn model_count() -> u64 {
    std::env::var("TRYST_MODELS").map_or(MODELS, |count| count.parse().unwrap())
}

fn check_half(half: u64) {
    let models = model_count();
    let (mut ends, mut transfers, mut events) = (BTreeSet::new(), 0, 0);
    for seed in half * models / 2..(half + 1) * models / 2 {
        let Run { outcome, .. } = check(&Plan::new(seed));
        ends.insert(format!("{:?} {:?}", outcome.end, outcome.deadlock));
        (transfers, events) = (transfers + outcome.counts.transfers, events + outcome.counts.events);
    }
    assert_eq!(ends.len(), 10, "the models do not end in every way: {ends:?}");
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

#[test]
fn random_models_with_islands_agree_everywhere() {
    let (models, mut ends) = (model_count() / 2, BTreeMap::<_, u64>::new());
    for seed in 0..models {
        *ends.entry(format!("{:?}", check(&Plan::with_islands(seed)).outcome.end)).or_default() += 1;
    }
    for end in ["Deadlock", "Error", "Finished", "Iterations", "StopTime", "Stopped"] {
        assert!(ends.get(end).is_some_and(|&count| count > models / 50), "too little `{end}` in {ends:?}");
    }
}

#[test]
fn random_models_with_both_directors_features_agree_everywhere() {
    let (models, mut seen) = (model_count() / 3, BTreeMap::<_, u64>::new());
    for seed in 0..models {
        let model = features::model(seed);
        let alone = in_one_process(&model);
        check_across_nodes(&model, &alone, seed);
        let Run { outcome, transcript } = alone;
        assert!(
            outcome.error.as_ref().is_none_or(|error| error.contains("planned")),
            "model {seed}: {outcome:?}"
        );
        let names = transcript.records.into_iter().map(|(_, _, name, _)| name);
        for name in names.chain(outcome.stats.into_keys()).collect::<BTreeSet<_>>() {
            *seen.entry(name).or_default() += 1;
        }
    }
    for sign in features::SIGNS {
        assert!(seen.get(sign).is_some_and(|&count| count > models / 25), "too little `{sign}` in {seen:?}");
    }
}

/// Only the last instant may be incomplete.
fn assert_begins<T: PartialEq + std::fmt::Debug>(whole: &[T], part: &[T], time: fn(&T) -> f64, seed: u64) {
    let complete = part.partition_point(|line| time(line) < time(&part[part.len() - 1]));
    assert_eq!(part[..complete], whole[..complete.min(whole.len())], "model {seed}");
    assert!(part[complete..].iter().all(|line| whole[complete..].contains(line)), "model {seed}");
}

#[test]
fn an_interrupted_run_gives_a_beginning_of_the_output_and_no_other_end() {
    let (models, mut cut_short) = (model_count() / 6, 0);
    for seed in 0..models {
        let model = if seed % 3 == 0 { any_model(seed) } else { build::model(&Plan::with_islands(seed)) };
        let mut moves = 0;
        let whole = interrupted_across_nodes(&model, 3, Placement::Auto, seed, || {
            moves += 1;
            false
        });
        let mut due = (0..moves).rev().skip(fastrand::Rng::with_seed(seed).usize(..moves));
        let part = interrupted_across_nodes(&model, 3, Placement::Auto, seed, || due.next() == Some(0));
        if part.outcome.end == End::Interrupted {
            cut_short += 1;
            assert_begins(&whole.transcript.records, &part.transcript.records, |record| record.0, seed);
            assert_begins(&whole.transcript.events, &part.transcript.events, |event| event.1, seed);
        } else {
            assert_eq!(part, whole, "model {seed}");
        }
    }
    assert!(cut_short > models / 2, "only {cut_short} were cut short");
}
