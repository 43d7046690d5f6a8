//! On random task sets, no simulated response passes its bound, and those reach it that theory says must.

use std::fmt::Write;

use fastrand::Rng;
use tryst::{Loader, Model};
use tryst_coordinator::Placement;
use tryst_runtime::model::ModelInternals;

use super::{bounds_of, system};
use crate::network::{across_nodes, check_without_events, in_one_process};

/// All divide 120, so that a run of twice that has every case of a synchronous set.
const PERIODS: [u32; 8] = [8, 10, 12, 15, 20, 30, 40, 60];
const DURATION: u32 = 241;

/// How many sets each test tries. The variable `TRYST_TASK_SETS` overrides the default.
fn set_count() -> u64 {
    std::env::var("TRYST_TASK_SETS").map_or(1000, |count| count.parse().unwrap())
}

/// The periods and costs of up to six tasks, which together need at most the whole core. Costs are multiples of 1/4,
/// so that ends and releases often fall on one instant.
fn loads(random: &mut Rng) -> Vec<(u32, f64)> {
    loop {
        let count = random.u32(2..=6);
        let load = |_| {
            let period = PERIODS[random.usize(..PERIODS.len())];
            (period, f64::from(random.u32(1..=8 * period / count)) / 4.0)
        };
        let loads: Vec<_> = (0..count).map(load).collect();
        if loads.iter().map(|&(period, cost)| cost * f64::from(120 / period)).sum::<f64>() <= 120.0 {
            return loads;
        }
    }
}

fn load(text: &str) -> Model {
    Loader::text(text).load().unwrap_or_else(|mistake| panic!("{mistake}\n{text}"))
}

/// The steps of a task: its cost in three parts, with locks, yields and labels among them.
fn random_steps(number: usize, cost: f64, has_locks: bool, random: &mut Rng) -> Vec<String> {
    let part = |share: f64, random: &mut Rng| match random.u8(..4) {
        0 => format!("{{ compute = {{ uniform = [{}, {}] }} }}", cost * share / 4.0, cost * share),
        _ => format!("{{ compute = {} }}", cost * share),
    };
    let mut steps = vec![format!("{{ read = 'data{number}' }}")];
    for share in [0.25, 0.5, 0.25] {
        let work = part(share, random);
        steps.push(match random.u8(..8) {
            lock @ 0..2 if has_locks => format!("{{ lock = 'lock{lock}' }}, {work}, {{ unlock = 'lock{lock}' }}"),
            2 if has_locks => {
                format!("{{ lock = 'lock0' }}, {{ lock = 'lock1' }}, {work}, {{ unlock = 'lock1' }}, {{ unlock = 'lock0' }}")
            }
            3 => format!("{work}, {{ yield = true }}"),
            4 => format!("{{ every = 2, steps = [{work}] }}"),
            _ => work,
        });
    }
    steps.push(format!("{{ write = 'data{}' }}", number + 1));
    steps
}

/// A set with any of what the analysis covers: two policies, jitter, blocking, a bus, activations and a chain.
fn random_system(random: &mut Rng) -> String {
    let policy = ["", "", "", "preemptive = false", "policy = 'edf'"][random.usize(..5)];
    let protocol = ["inheritance", "ceiling", ""][if policy.is_empty() { random.usize(..3) } else { 2 }];
    let transit = [0.0, 0.0, 0.25, 9.0][random.usize(..4)];
    let mut lines = format!(
        "p processor: {policy}\n q processor\n bus can: bitrate = 100, transit = {transit}\n data0 label\n"
    );
    for lock in ["lock0", "lock1"].into_iter().filter(|_| !protocol.is_empty()) {
        writeln!(lines, "{lock} lock: protocol = '{protocol}'").unwrap();
    }
    let is_synchronous = random.bool();
    for (number, (period, cost)) in loads(random).into_iter().enumerate() {
        let mut params =
            format!("priority = {}, deadline = {}", random.u8(1..8), random.u32(period / 2..2 * period));
        let quarters = |most: u32, random: &mut Rng| f64::from(random.u32(..4 * most)) / 4.0;
        params += &match random.u8(..8) {
            0 => format!(", period = {period}, jitter = {}", quarters(2 * period, random)),
            1 => format!(", min_gap = {period}, gap = {{ uniform = [0, 3] }}"),
            2 => format!(", period = {period}, communication = 'let'"),
            3 => format!(", period = {period}, communication = 'implicit'"),
            _ => format!(", period = {period}"),
        };
        if !is_synchronous {
            params += &format!(", offset = {}", quarters(period, random));
        }
        params += match random.u8(..12) {
            0 => ", cooperative = true",
            1 if policy.is_empty() => ", threshold = 5",
            2 => ", abort = true",
            3 => ", max_pending = 1",
            _ => "",
        };
        let mut steps = random_steps(number, cost, !protocol.is_empty(), random);
        if random.u8(..3) == 0 {
            let (size, priority, cost) = (random.u8(..=8), random.u8(1..4), quarters(2, random));
            writeln!(
                lines,
                "frame{number} frame bus: id = {}, size = {size}, to = 'next{number}'",
                8 * random.usize(..9) + number
            )
            .unwrap();
            writeln!(lines, "next{number} task q: priority = {priority}, cost = {cost}").unwrap();
            let target = ["frame", "next"][random.usize(..2)];
            steps.insert(random.usize(1..=steps.len()), format!("{{ activate = '{target}{number}' }}"));
            if target == "next" {
                lines = lines.replace(&format!(", to = 'next{number}'"), ", period = 7");
            }
        }
        writeln!(
            lines,
            "data{} label\n task{number} task p: {params}, steps = [{}]",
            number + 1,
            steps.join(", ")
        )
        .unwrap();
    }
    system(DURATION, &lines) + "[chains]\nchain = ['task0', 'task1']\n"
}

#[test]
fn no_response_passes_its_bound() {
    let (mut all, mut bounded, mut reached, mut chains) = (0, 0, 0, 0);
    for seed in 0..set_count() {
        let text = random_system(&mut Rng::with_seed(seed));
        let model = load(&text);
        let run = in_one_process(&model);
        if seed % 10 == 0 {
            assert_eq!(across_nodes(&model, 3, Placement::Random(seed), seed), run, "set {seed}:\n{text}");
            check_without_events(&model, &run, 2, seed);
        }
        let analysis = tryst_analysis::analyse(model.spec(), 10_000_000);
        let check = |statistic: &str, bound: f64| {
            let worst = run.max(statistic);
            assert!(
                worst.is_nan() || worst <= bound,
                "set {seed}: {statistic} is {worst}, above {bound}:\n{text}"
            );
            worst == bound
        };
        for task in &analysis.tasks {
            all += 1;
            if let Ok(bound) = task.response {
                bounded += 1;
                reached += u32::from(check(&format!("{}.response", task.name), bound));
            }
        }
        if let Ok([age, reaction]) = analysis.chains[0].age_and_reaction {
            chains += 1;
            check("chain.age", age);
            check("chain.reaction", reaction);
        }
    }
    println!("{bounded} of {all} tasks and {chains} chains have bounds, and {reached} tasks reach theirs");
    assert!(bounded > all * 3 / 4 && reached > bounded / 50 && chains > set_count() / 3);
}

/// Liu and Layland's critical instant: with preemption and distinct priorities, the worst case follows a release of all.
#[test]
fn a_synchronous_release_reaches_the_bound() {
    for seed in 0..set_count() {
        let mut random = Rng::with_seed(seed);
        let task = |(number, (period, cost))| {
            format!("t{number} task cpu: period = {period}, cost = {cost}, priority = {number}\n")
        };
        let tasks: String = loads(&mut random).into_iter().enumerate().map(task).collect();
        let text = system(DURATION, &format!("cpu processor\n{tasks}"));
        let model = load(&text);
        let run = in_one_process(&model);
        for (task, bound) in bounds_of(&model) {
            assert_eq!(Ok(run.max(&format!("{task}.response"))), bound, "{task} of set {seed}:\n{text}");
        }
    }
}

/// Under EDF, a set meets all its deadlines if and only if it does so after a synchronous release.
#[test]
fn edf_bounds_allow_a_miss_just_where_a_synchronous_release_has_one() {
    let mut with_misses = 0;
    for seed in 0..set_count() {
        let mut random = Rng::with_seed(seed);
        let mut lines = "cpu processor: policy = 'edf'\n".to_owned();
        for (number, (period, cost)) in loads(&mut random).into_iter().enumerate() {
            let deadline = random.u32(period / 3..=period);
            writeln!(lines, "t{number} task cpu: period = {period}, cost = {cost}, deadline = {deadline}")
                .unwrap();
        }
        let model = load(&system(DURATION, &lines));
        let has_missed = in_one_process(&model).sum("cpu.missed") > 0.0;
        let tasks = tryst_analysis::analyse(model.spec(), 10_000_000).tasks;
        let may_miss = tasks.iter().any(|task| Some(task.response.clone().unwrap()) > task.deadline);
        assert_eq!(may_miss, has_missed, "set {seed}:\n{lines}");
        with_misses += u64::from(has_missed);
    }
    assert!((set_count() / 10..set_count() * 9 / 10).contains(&with_misses), "{with_misses}");
}
