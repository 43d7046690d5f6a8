//! Random task sets, overloaded ones too, against a scheduler that goes tick by tick.

use std::collections::VecDeque;

use fastrand::Rng;
use tryst::{Figures, Loader};
use tryst_coordinator::Placement;

use super::{check_across_nodes, model_count, with_timeline};
use crate::network::{across_nodes, check_without_events, in_one_process};

const END: u64 = 60;

#[derive(Default)]
struct Task {
    period: u64,
    cost: u64,
    offset: u64,
    deadline: u64,
    /// Its unfinished jobs, each with its release and the work that is left.
    jobs: VecDeque<(u64, u64)>,
    responses: Vec<u64>,
    /// The ticks in which it runs.
    ticks: Vec<u64>,
}

/// The first task is the most urgent.
fn reference(tasks: &mut [Task], cores: usize, is_preemptive: bool) {
    for now in 0..END {
        for task in
            tasks.iter_mut().filter(|task| now >= task.offset && (now - task.offset) % task.period == 0)
        {
            task.jobs.push_back((now, task.cost));
        }
        let mut ready: Vec<_> = tasks.iter_mut().filter(|task| !task.jobs.is_empty()).collect();
        ready.sort_by_key(|task| is_preemptive || task.jobs[0].1 == task.cost);
        for task in ready.into_iter().take(cores) {
            task.ticks.push(now);
            task.jobs[0].1 -= 1;
            if let Some((released, _)) = task.jobs.pop_front_if(|job| job.1 == 0) {
                task.responses.push(now + 1 - released);
            }
        }
    }
}

/// The count, the sum, and the number that are open.
fn totals(figures: Figures) -> (u64, u64, u64) {
    let Figures::Samples { count, sum, open, .. } = figures else { panic!("{figures:?}") };
    (count, sum as u64, open)
}

/// The ticks of those of an actor's `running` spans whose text has this part.
fn running(timeline: &[String], actor: &str, part: &str) -> Vec<u64> {
    let spans = timeline.iter().filter_map(|line| line.split_once(&format!(" {actor} span ")));
    let spans = spans
        .filter(|(_, span)| span.contains(part))
        .map(|(_, span)| serde_json::from_str::<serde_json::Value>(span).unwrap());
    let ticks =
        |span: serde_json::Value| span["from"].as_f64().unwrap() as u64..span["to"].as_f64().unwrap() as u64;
    let mut all: Vec<_> = spans.filter(|span| span["state"] == "running").flat_map(ticks).collect();
    all.sort_unstable();
    all
}

#[test]
fn fixed_priorities_give_the_figures_and_the_timeline_of_the_reference() {
    let (models, mut overloaded) = (model_count() / 8, 0);
    for seed in 0..models {
        let random = &mut Rng::with_seed(seed);
        let (cores, is_preemptive) = (random.usize(1..4), random.bool());
        let task = |_| Task {
            period: random.u64(3..16),
            cost: random.u64(1..6),
            offset: random.u64(..5),
            deadline: random.u64(2..20),
            ..Task::default()
        };
        let mut tasks: Vec<_> = (0..2 + seed % 11).map(task).collect();
        let list: Vec<_> =
            tasks.iter().map(|task| [task.period, task.cost, task.offset, task.deadline]).collect();
        // Nothing joins the second platform to the first, so the two can be islands.
        let text = format!(
            "model = {{ seed = {seed}, stop_time = {END}, mapping = ['t cpu priority=-index', 'u twin'] }}\nparams.list = {list:?}
            actors.cpu = {{ kind = 'processor', params = {{ cores = {cores}, preemptive = {is_preemptive}, power = 1 }} }}
            actors.twin = {{ kind = 'processor', params = {{ policy = 'round-robin', quantum = 2, power = 0.1 }} }}
            actors.u = {{ kind = 'sporadic', count = 3, params = {{ min_gap = 4, gap = {{ empirical = [0, 1, 5] }}, cost = 2 }} }}
            [actors.t]\nkind = 'periodic'\ncount = '#list'
            params = {{ period = '=list[index + 1][1]', cost = '=list[index + 1][2]', offset = '=list[index + 1][3]', deadline = '=list[index + 1][4]' }}"
        );
        let untraced = Loader::text(text).load().unwrap();
        check_without_events(&untraced, &in_one_process(&untraced), 2, seed);
        let model = with_timeline(untraced);
        let ran = in_one_process(&model);
        check_across_nodes(&model, &ran, seed);
        assert_eq!(across_nodes(&model, 2, Placement::Auto, seed), ran, "model {seed} differs on islands");

        reference(&mut tasks, cores, is_preemptive);
        let mut all_missed = 0;
        for (index, task) in tasks.iter().enumerate() {
            let (name, stats) = (format!("t[{index}]"), &ran.outcome.stats);
            let expected = (task.responses.len() as u64, task.responses.iter().sum(), task.jobs.len() as u64);
            assert_eq!(totals(stats[&format!("{name}.response")]), expected, "model {seed}, {name}");
            let late = task.responses.iter().filter(|&&response| response > task.deadline).count();
            let missed = late + task.jobs.iter().filter(|job| job.0 + task.deadline <= END).count();
            assert_eq!(totals(stats[&format!("{name}.missed")]).1, missed as u64, "model {seed}, {name}");
            assert_eq!(running(&ran.transcript.timeline, &name, ""), task.ticks, "model {seed}, {name}");
            assert_eq!(
                running(&ran.transcript.timeline, "cpu", &format!("\"{name}\"")),
                task.ticks,
                "model {seed}, {name}"
            );
            all_missed += missed as u64;
        }
        assert_eq!(totals(ran.outcome.stats["cpu.missed"]).1, all_missed, "model {seed}");
        overloaded += u64::from(tasks.iter().any(|task| task.jobs.len() > 2));
    }
    assert!((models / 5..models * 4 / 5).contains(&overloaded), "{overloaded} of {models} were overloaded");
}
