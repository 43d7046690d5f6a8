//! Random platforms, whose jobs give the same results whether they go straight to a scheduler or through the solvers.

use std::fmt::Write;

use fastrand::Rng;
use tryst::Loader;

use super::model_count;
use crate::network::{check_without_events, in_one_process};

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
    let common = format!("priority = {priority}, deadline = {}, offset = {}", random.u8(1..15), random.u8(..3));
    match random.u8(..10) {
        0..4 => format!("kind = 'periodic', params = {{ {common}, period = {period}, cost = {cost}, record = true }}"),
        4 => format!("kind = 'sporadic', params = {{ {common}, min_gap = {period}, gap = 1, cost = {cost} }}"),
        5 | 6 => {
            let more = pick(random, &["", ", abort = true", ", max_pending = 1", ", cooperative = true"]);
            format!("kind = 'task', params = {{ {common}, period = {period}, cost = {cost}, record = true{more} }}")
        }
        7 => format!(
            "kind = 'task', params = {{ {common}, period = {period}, steps = [{{ lock = 'lock' }}, {{ compute = {cost} }}, {{ unlock = 'lock' }}, {{ send = 'frame' }}] }}"
        ),
        8 => format!("code = 'function fire() record(\"at\", now()) end function postfire() delay({period}) end'"),
        _ => format!("kind = 'frame', params = {{ priority = {priority}, period = {period}, size = 2 }}"),
    }
}

fn platform(seed: u64) -> String {
    let random = &mut Rng::with_seed(seed);
    let mut mapping = vec!["frame bus".to_owned(), "after cpu1 slot=0".to_owned()];
    let mut actors = "lock.kind = 'lock'\nbus = { kind = 'bus', params = { bandwidth = 2 } }
        frame = { kind = 'frame', params = { size = 3, period = 7, to = 'after' } }
        after = { kind = 'task', params = { cost = 1, deadline = 9, record = true } }\n"
        .to_owned();
    for cpu in 0..2 {
        let (policy, cores) = (pick(random, &POLICIES), random.u8(1..4));
        writeln!(actors, "cpu{cpu} = {{ kind = 'processor', params = {{ {policy}, cores = {cores}, power = 1 }} }}").unwrap();
    }
    for number in 0..random.u8(2..9) {
        let keys = client(random);
        let resources: &[_] = match random.u8(..8) {
            _ if keys.contains("kind = 'frame'") => &["bus"],
            0 if keys.contains("periodic") => &["cpu0", "cpu1"],
            0..6 => &["cpu0"],
            _ => &["cpu1"],
        };
        let time = if keys.starts_with("code") { " time=2" } else { "" };
        mapping.extend(resources.iter().map(|resource| format!("t{number} {resource} slot={}{time}", number % 2)));
        writeln!(actors, "t{number} = {{ {keys} }}").unwrap();
    }
    let mut limits = format!("seed = {seed}, stop_time = 80");
    match random.u8(..6) {
        0 => write!(limits, ", iterations = {}", random.u8(1..100)).unwrap(),
        1 => writeln!(actors, "end = {{ stops = true, code = 'delay({}) stop()' }}", random.u8(..60)).unwrap(),
        2 => writeln!(actors, "end.code = 'delay({}) error(\"planned\")'", random.u8(..60)).unwrap(),
        _ => {}
    }
    format!("model = {{ {limits}, mapping = {mapping:?} }}\n[actors]\n{actors}")
}

#[test]
fn random_platforms_give_one_result_whether_or_not_their_events_are_listed() {
    let (models, mut events) = (model_count() / 4, 0);
    for seed in 0..models {
        let text = platform(seed);
        let model = Loader::text(&text).load().unwrap_or_else(|mistake| panic!("{mistake}\n{text}"));
        let listed = in_one_process(&model);
        let error = listed.outcome.error.as_ref();
        assert!(error.is_none_or(|error| error.contains("planned")), "{error:?}\n{text}");
        check_without_events(&model, &listed, 2, seed);
        events += listed.outcome.counts.events;
    }
    assert!(events > 100 * models, "only {events} events");
}
