//! Random platforms, whose jobs give the same results on islands as on one ladder, and whether they go straight to a
//! scheduler or through the solvers.

use std::fmt::Write;

use fastrand::Rng;
use tryst::Loader;
use tryst_coordinator::Placement;

use super::model_count;
use crate::network::{across_nodes, check_without_events, in_one_process};

const POLICIES: [&str; 7] = [
    "policy = 'edf'",
    "policy = 'priority'",
    "policy = 'fcfs'",
    "preemptive = false",
    "policy = 'round-robin', quantum = 2",
    "policy = 'edf', switch_cost = 0.5",
    "policy = 'tdma', slots = [3, 4]",
];

fn pick<'a>(random: &mut Rng, options: &[&'a str]) -> &'a str {
    options[random.usize(..options.len())]
}

/// One actor's keys. Periods and costs are small whole numbers, so that many jobs arrive and end together.
fn client(random: &mut Rng) -> String {
    let (period, priority) = (random.u8(2..12), random.u8(..3));
    let cost = pick(random, &["1", "2", "3", "0", "0.3333333333333", "{ empirical = [0, 1, 2] }"]);
    let common =
        format!("priority = {priority}, deadline = {}, offset = {}", random.u8(1..15), random.u8(..3));
    match random.u8(..13) {
        0..4 => format!(
            "kind = 'periodic', params = {{ {common}, period = {period}, cost = {cost}, record = true }}"
        ),
        4 => {
            format!("kind = 'sporadic', params = {{ {common}, min_gap = {period}, gap = 1, cost = {cost} }}")
        }
        5 | 6 => {
            let more = pick(random, &["", ", abort = true", ", max_pending = 1", ", cooperative = true"]);
            format!(
                "kind = 'task', params = {{ {common}, period = {period}, cost = {cost}, record = true{more} }}"
            )
        }
        7 => format!(
            "kind = 'task', params = {{ {common}, period = {period}, steps = [{{ lock = 'lock' }}, {{ compute = {cost} }}, {{ unlock = 'lock' }}, {{ send = 'frame' }}] }}"
        ),
        8 => format!(
            "resumable = true, code = 'function fire() record(\"at\", now()) end function postfire() delay({period}) end'"
        ),
        9 => format!(
            "kind = 'task', params = {{ {common}, period = {period}, steps = [{{ read = 'label' }}, {{ compute = {cost} }}, {{ yield = true }}] }}"
        ),
        10 => format!(
            "kind = 'task', params = {{ {common}, period = {period}, steps = [{{ offload = 'helper', time = 1 }}, {{ activate = 'after' }}] }}"
        ),
        11 => format!(
            "code = 'while true do record(\"got\", propose({{ \"work\", timeout = {priority} }})) delay({period}) end'"
        ),
        _ => format!("kind = 'frame', params = {{ priority = {priority}, period = {period}, size = 2 }}"),
    }
}

/// The tables of a composite that nothing joins to the rest of the model.
fn platform(name: &str, random: &mut Rng) -> String {
    let mut mapping = vec!["frame bus".to_owned(), "after cpu1 slot=0".to_owned()];
    let protocol = pick(random, &["none", "inheritance", "ceiling"]);
    let mut actors = format!(
        "lock = {{ kind = 'lock', params.protocol = '{protocol}' }}
        helper.kind = 'processor'
        memory = {{ kind = 'memory', params.bandwidth = 1 }}
        label = {{ kind = 'label', params = {{ memory = 'memory', size = 1 }} }}
        bus = {{ kind = 'bus', params.bandwidth = 2 }}
        frame = {{ kind = 'frame', params = {{ size = 3, period = 7, to = 'after' }} }}
        after = {{ kind = 'task', params = {{ cost = 1, deadline = 9, record = true }} }}\n"
    );
    for cpu in 0..2 {
        let policy = pick(random, if protocol == "none" { &POLICIES } else { &POLICIES[..2] });
        let cores = random.u8(1..4);
        writeln!(
            actors,
            "cpu{cpu} = {{ kind = 'processor', params = {{ {policy}, cores = {cores}, power = 1 }} }}"
        )
        .unwrap();
    }
    let mut periodic = Vec::new();
    for number in 0..random.u8(2..9) {
        let keys = client(random);
        let resources: &[_] = match random.u8(..8) {
            _ if keys.contains("kind = 'frame'") => &["bus"],
            0 if keys.contains("periodic") => &["cpu0", "cpu1"],
            0..6 => &["cpu0"],
            _ => &["cpu1"],
        };
        let event = if keys.contains("propose") { ".work" } else { "" };
        let time = if keys.contains("code = ") { " time=2" } else { "" };
        mapping.extend(
            resources.iter().map(|resource| format!("t{number}{event} {resource} slot={}{time}", number % 2)),
        );
        periodic.extend(keys.contains("periodic").then_some(number));
        writeln!(actors, "t{number} = {{ {keys} }}").unwrap();
    }
    // These lines have a solver refuse jobs that a scheduler has picked.
    match (random.u8(..4), &periodic[..]) {
        (0, [a, b, ..]) => mapping.push(format!("exclusive: t{a} t{b}")),
        (1, [a, b, ..]) => mapping.push(format!("priority: t{a}.FIRE_BEGIN t{b}.FIRE_BEGIN")),
        _ => {}
    }
    format!(
        "[actors.{name}]\ncomposite = '{name}'\n[composites.{name}]\nmapping = {mapping:?}\n[composites.{name}.actors]\n{actors}"
    )
}

fn two_platforms(seed: u64) -> String {
    let random = &mut Rng::with_seed(seed);
    let end = match random.u8(..6) {
        0 => format!("iterations = {}", random.u8(1..200)),
        1 => format!("[actors.end]\nstops = true\ncode = 'delay({}) stop()'", random.u8(..60)),
        2 => format!("[actors.end]\ncode = 'delay({}) error(\"planned\")'", random.u8(..60)),
        _ => String::new(),
    };
    format!(
        "[model]\nseed = {seed}\nstop_time = 60\n{end}\n{}{}",
        platform("a", random),
        platform("b", random)
    )
}

#[test]
fn random_platforms_give_one_result_on_islands_and_whether_or_not_their_events_are_listed() {
    let (models, mut events) = (model_count() / 4, 0);
    for seed in 0..models {
        let text = two_platforms(seed);
        let model = Loader::text(&text).load().unwrap_or_else(|mistake| panic!("{mistake}\n{text}"));
        let listed = in_one_process(&model);
        let error = listed.outcome.error.as_ref();
        assert!(error.is_none_or(|error| error.contains("planned")), "{error:?}\n{text}");
        assert!(across_nodes(&model, 3, Placement::Auto, seed) == listed, "it differs on islands:\n{text}");
        check_without_events(&model, &listed, 2, seed);
        events += listed.outcome.counts.events;
    }
    assert!(events > 100 * models, "only {events} events");
}
