//! The kind `task`: how its jobs are released, what their steps do, and what is counted.

use tryst::Figures;

use super::{assert_close, assert_refused, system};
use crate::support::{run, wires};

/// Burns and Wellings's example of response times, which are 3, 6 and 20.
#[test]
fn rate_monotonic_tasks_have_the_textbook_responses() {
    let run = run(&system(
        420,
        "cpu processor
         a task cpu: period = 7, cost = 3, priority = 3
         b task cpu: period = 12, cost = 3, priority = 2
         c task cpu: period = 20, cost = 5, priority = 1",
    ));
    assert_eq!(run.worst(["a", "b", "c"]), [3.0, 6.0, 20.0]);
    assert_eq!(["a", "b", "c"].map(|task| run.max(&format!("{task}.preemptions"))), [0.0, 1.0, 2.0]);
    assert_eq!(run.sum("c.missed"), 0.0);
    assert_close(run.mean("cpu.utilisation"), 3.0 / 7.0 + 3.0 / 12.0 + 5.0 / 20.0);
}

#[test]
fn jitter_delays_each_release_without_shifting_the_later_ones() {
    let run = run(&system(2000, "a task: period = 10, jitter = 4, offset = 1, count = 100, record = true"));
    let delays: Vec<_> =
        (0..).zip(&run.transcript.records).map(|(job, (time, ..))| time - f64::from(1 + 10 * job)).collect();
    assert_eq!(delays.len(), 100);
    assert!(delays.iter().all(|delay| (0.0..=4.0).contains(delay)), "{delays:?}");
    assert!(delays.iter().any(|&delay| delay < 0.5) && delays.iter().any(|&delay| delay > 3.5));
}

#[test]
fn activations_beyond_the_limit_are_lost_and_count_as_misses() {
    let run = run(&system(
        20,
        "cpu processor
         tick task: period = 1, count = 6, steps = [{ activate = 'slow' }]
         slow task cpu: cost = 2.4, max_pending = 2, deadline = 4.5, record = true",
    ));
    // Those at the times 2 and 4 find two jobs there.
    assert_eq!(run.values(), ["2.4", "3.8", "4.2", "4.6"]);
    assert_eq!([run.sum("slow.lost"), run.sum("slow.missed"), run.sum("cpu.missed")], [2.0, 3.0, 3.0]);
}

#[test]
fn a_script_activates_a_task_and_gets_its_output() {
    let model = system(20, "cpu processor\n work task cpu: cost = 2")
        + "user.code = 'send(\"out\", 1) send(\"out\", 2) for i = 1, 2 do recv(\"in\") print(now()) end'"
        + &wires("user.out work.in, work.out user.in");
    let run = run(&model);
    assert_eq!((run.values(), run.max("work.response")), (vec!["2.0".into(), "4.0".into()], 4.0));
}

#[test]
fn a_mapped_script_has_responses_and_misses_too() {
    let run = run(r#"
        model = { stop_time = 100, mapping = ["user.work cpu time=3 deadline=4 priority=1", "urgent cpu"] }
        actors.cpu.kind = "processor"
        actors.urgent = { kind = "task", params = { period = 100, offset = 1, cost = 2, priority = 2 } }
        actors.user.code = 'propose("work") delay(10) propose("work")'
    "#);
    assert_eq!(
        [run.max("user.response"), run.mean("user.response"), run.sum("user.missed")],
        [5.0, 4.0, 1.0]
    );
}

#[test]
fn a_cost_depends_on_the_type_of_the_processor() {
    let run = run(&system(
        10,
        "p processor: type = 'big'
         q processor: type = 'little'
         r processor: speed = 2
         a task p: period = 10, on = { big = 1, little = 3 }
         b task q: period = 10, on = { big = 1, little = 3 }
         c task r: period = 10, cost = 8, on = { big = 1 }",
    ));
    assert_eq!(run.worst(["a", "b", "c"]), [1.0, 3.0, 4.0]);
}

#[test]
fn a_random_cost_keeps_its_limits_and_its_mean() {
    let responses = |costs: &str| {
        let params = format!("period = 10, cost = {{ bounded = [1, 2, 6] }}, costs = '{costs}'");
        let model = system(10_000, &format!("cpu processor\n a task cpu: {params}"));
        let run = crate::network::in_one_process(&tryst::Loader::text(&model).load().unwrap());
        let Figures::Samples { min, mean, max, .. } = run.outcome.stats["a.response"] else { panic!() };
        [min, mean, max]
    };
    assert_eq!([responses("best"), responses("worst")], [[1.0; 3], [6.0; 3]]);
    let [min, mean, max] = responses("random");
    assert!(min >= 1.0 && (1.9..2.1).contains(&mean) && (3.0..=6.0).contains(&max), "{min} {mean} {max}");
}

#[test]
fn some_jobs_take_other_steps() {
    let run = run(&system(
        4000,
        "a task: period = 10, count = 5, record = true, steps = [{ every = 3, first = 1, steps = [{ compute = 2 }] }]
         b task: period = 10, steps = [{ either = [{ weight = 3, steps = [{ compute = 1 }] }, { steps = [{ compute = 5 }] }] }]",
    ));
    assert_eq!(run.values(), ["0.0", "2.0", "0.0", "0.0", "2.0"]);
    assert!((1.7..2.3).contains(&run.mean("b.response")), "{}", run.mean("b.response"));
}

#[test]
fn an_access_stalls_the_core_for_the_time_at_the_memory() {
    let run = run(&system(
        50,
        "p processor
         q processor
         ram memory: bandwidth = 2
         data label: size = 8, memory = 'ram'
         first task p: period = 50, steps = [{ read = 'data' }]
         second task q: period = 50, offset = 1, priority = 2, steps = [{ write = 'data', stall = 0.5 }]
         behind task q: period = 50, offset = 1, priority = 1, cost = 1",
    ));
    // The memory serves `first` until 4 and `second` until 8, and `q` does nothing else meanwhile.
    assert_eq!(run.worst(["first", "second", "behind"]), [4.0, 7.0, 8.0]);
}

#[test]
fn a_wait_gives_up_the_core_unless_it_spins() {
    let responses = |wait: &str| {
        let lines = format!(
            "cpu processor
             waiter task cpu: period = 50, priority = 2, steps = [{{ compute = 1 }}, {{ wait = {wait} }}, {{ compute = 1 }}]
             other task cpu: period = 50, priority = 1, cost = 2
             setter task: period = 50, steps = [{{ compute = 5 }}, {{ set = 'waiter.x' }}, {{ compute = 2 }}, {{ set = 'waiter.y' }}]"
        );
        // The second period shows that the events have been cleared.
        let run = run(&system(99, &lines));
        [run.mean("waiter.response"), run.mean("other.response")]
    };
    assert_eq!(responses("'x'"), [6.0, 3.0]);
    assert_eq!(responses("['x', 'y']"), [8.0, 3.0]);
    // `y` is set after the first job has ended, so the second need not wait.
    assert_eq!(responses("['x', 'y'], any = true"), [(6.0 + 2.0) / 2.0, (3.0 + 4.0) / 2.0]);
    assert_eq!(responses("'x', spin = true"), [6.0, 8.0]);
}

#[test]
fn offloaded_work_queues_at_the_accelerator_and_frees_the_core() {
    let responses = |spin: bool| {
        let steps = format!(
            "[{{ compute = 1 }}, {{ offload = 'gpu', time = 10, spin = {spin} }}, {{ compute = 1 }}]"
        );
        let lines = format!(
            "cpu processor
             gpu processor
             a task cpu: period = 50, priority = 2, steps = {steps}
             b task cpu: period = 50, priority = 1, steps = {steps}"
        );
        run(&system(49, &lines)).worst(["a", "b"])
    };
    assert_eq!([responses(false), responses(true)], [[12.0, 22.0], [12.0, 24.0]]);
}

#[test]
fn a_preempted_job_moves_to_a_free_core_that_its_affinity_allows() {
    let with = |affinity: &str| {
        let lines = format!(
            "cpu processor: cores = 2
             mover task cpu: period = 20, priority = 1, cost = 6, affinity = {affinity}
             first task cpu: period = 20, priority = 2, cost = 1, affinity = 1
             second task cpu: period = 20, priority = 3, offset = 2, cost = 3, affinity = 0"
        );
        let run = run(&system(20, &lines));
        ["mover.response", "mover.migrations", "cpu.core0.load", "cpu.core1.load"].map(|name| run.mean(name))
    };
    assert_eq!(with("[0, 1]"), [6.0, 1.0, 0.25, 0.25]);
    assert_eq!(with("[0]"), [9.0, 0.0, 0.45, 0.05]);
}

#[test]
fn a_cooperative_task_is_preempted_only_where_it_yields() {
    let with = |setting: &str| {
        let lines = format!(
            "cpu processor
             long task cpu: period = 50, priority = 1, {setting}, steps = [{{ compute = 4 }}, {{ yield = true }}, {{ compute = 4 }}]
             middle task cpu: period = 50, priority = 2, offset = 1, cost = 1
             top task cpu: period = 50, priority = 3, offset = 2, cost = 1"
        );
        let run = run(&system(49, &lines));
        (run.worst(["top", "middle", "long"]), run.max("middle.blocked"))
    };
    assert_eq!(with("cooperative = false"), ([1.0, 1.0, 10.0], 0.0));
    assert_eq!(with("cooperative = true"), ([3.0, 5.0, 10.0], 3.0));
    assert_eq!(with("threshold = 2"), ([1.0, 5.0, 10.0], 3.0));
}

#[test]
fn a_late_job_is_aborted_at_its_deadline_and_releases_its_lock() {
    let run = run(&system(
        39,
        "p processor
         q processor
         shared lock
         late task p: period = 20, deadline = 5, abort = true, steps = [{ lock = 'shared' }, { compute = 9 }, { unlock = 'shared' }]
         next task q: period = 20, offset = 1, steps = [{ lock = 'shared' }, { compute = 1 }, { unlock = 'shared' }]",
    ));
    assert_eq!([run.sum("late.aborted"), run.sum("late.missed"), run.sum("late.response")], [2.0, 2.0, 0.0]);
    assert_eq!([run.max("next.response"), run.max("next.blocked")], [5.0, 4.0]);
    assert_close(run.mean("p.utilisation"), 10.0 / 39.0);
}

#[test]
fn a_task_that_never_runs_misses_every_deadline_that_has_passed() {
    let run = run(&system(
        95,
        "cpu processor
         hog task cpu: period = 5, cost = 5, priority = 2
         starved task cpu: period = 10, cost = 1, priority = 1",
    ));
    let worst = &run.outcome.tasks[0];
    assert_eq!((&*worst.name, worst.worst, worst.missed), ("starved", Some(95.0), 9));
    assert!(matches!(run.outcome.stats["starved.response"], Figures::Samples { count: 0, open: 10, .. }));
}

#[test]
fn mistakes_in_a_task_are_refused_at_its_line() {
    for (params, words) in [
        ("steps = [{ comput = 1 }]", "did you mean `compute`?"),
        ("steps = [{ read = 'dat' }]", "did you mean `data`?"),
        ("steps = [{ read = 'shared' }]", "must be of the kind `label`"),
        ("steps = [{ lock = 'shared' }]", "`shared` is never released"),
        ("steps = [{ unlock = 'shared' }]", "no step before it in its list locks `shared`"),
        ("steps = [{ set = 'ready' }]", "name the task and its event"),
        ("on = { bg = 1 }", "did you mean `big`?"),
        ("cost = 1, steps = []", "give either these or a `cost`"),
        ("cost = { exponential = 1 }, costs = 'worst'", "has no worst case"),
        ("jitter = 1, communication = 'let'", "needs a `period` without jitter"),
        ("max_pending = 0", "it must be 1 or more"),
    ] {
        let lines = format!(
            "cpu processor: type = 'big'\n data label\n shared lock\n a task cpu: period = 5, {params}"
        );
        assert_refused("m.toml", &system(10, &lines), 8, words);
    }
}
