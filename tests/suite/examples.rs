//! The models in `configs/`, against answers known from elsewhere and on real worker processes.

use std::path::{Path, PathBuf};

use tryst::{Deadlock, End, Figures, Loader};

use crate::network::{Run, in_one_process};
use crate::support::{Desk, Ran, assert_has, everywhere, project};

fn example(name: &str) -> Loader {
    Loader::file(project("configs").join(name))
}

fn run(loader: Loader) -> Run {
    everywhere(&loader.load().unwrap())
}

/// The mean over seeds must be within four standard errors of the theory, and the error must be small.
fn assert_matches_theory(name: &str, theory: &[(&[&str], f64)]) {
    const SEEDS: u32 = 16;
    let runs: Vec<_> =
        (1..=SEEDS).map(|seed| in_one_process(&example(name).seed(seed.into()).load().unwrap())).collect();
    for &(statistics, expected) in theory {
        let figures: Vec<f64> =
            runs.iter().map(|run| statistics.iter().map(|name| run.mean(name)).sum()).collect();
        let n = f64::from(SEEDS);
        let mean = figures.iter().sum::<f64>() / n;
        let error =
            (figures.iter().map(|figure| (figure - mean).powi(2)).sum::<f64>() / (n - 1.0) / n).sqrt();
        assert!(
            (mean - expected).abs() < 4.0 * error && error < 0.025 * expected,
            "{statistics:?}: {mean} ± {error}"
        );
    }
}

#[test]
fn the_queues_match_queueing_theory() {
    assert_matches_theory("mm1.toml", &[(&["time_in_system"], 4.0), (&["queue.length", "server.busy"], 3.0)]);
    assert_matches_theory("mm3.toml", &[(&["had_to_wait"], 4.0 / 9.0), (&["time_in_system"], 13.0 / 9.0)]);
}

#[test]
fn the_cars_leave_when_they_do_in_simpy() {
    assert_eq!(run(example("charging-station.toml")).values(), ["5.0", "7.0", "10.0", "12.0"]);
}

#[test]
fn the_philosophers_deadlock_in_a_circle_through_all_unless_cured() {
    let stuck = run(example("philosophers.toml").set("n", 7)).outcome;
    let circle = (0..7).flat_map(|i| [format!("philosopher[{i}]"), format!("fork[{}]", (i + 1) % 7)]);
    assert_eq!((stuck.deadlock, stuck.cycle), (Some(Deadlock::Cycle), circle.collect()));
    let cured = run(example("philosophers-cured.toml"));
    assert_eq!((cured.outcome.deadlock, cured.values()), (Some(Deadlock::Drained), vec!["20".to_owned(); 5]));
}

#[test]
fn the_preemptive_processor_gives_the_textbook_response_times() {
    for (tasks, worst) in
        [("[[3,7],[3,12],[5,20]]", [3.0, 6.0, 20.0]), ("[[5,20],[10,40],[40,80]]", [5.0, 15.0, 80.0])]
    {
        let stats = run(example("preemptive/model.toml").set("tasks", tasks)).outcome.stats;
        for (task, worst) in worst.into_iter().enumerate() {
            assert!(
                matches!(stats[&format!("task[{task}].response")], Figures::Samples { max, .. } if max == worst)
            );
        }
    }
}

#[test]
fn a_second_processor_lets_producer_and_consumer_overlap() {
    let time = |name| run(example(&format!("producer-consumer/{name}.toml"))).outcome.time;
    assert_eq!((time("one-processor"), time("two-processors")), (50.0, 32.0));
}

#[test]
fn the_token_is_always_on_a_link_or_with_a_sender() {
    let ring = run(example("token-ring.toml"));
    assert_eq!(ring.outcome.end, End::StopTime);
    assert!(ring.transcript.records.len() > 50);
    for (frames, (time, .., sent)) in (1..).zip(&ring.transcript.records) {
        let hops = sent.get("hops").unwrap().as_float().unwrap();
        assert!((time - (hops + 1.0) * 0.1 - f64::from(frames)).abs() < 1e-9);
    }
}

#[test]
fn the_sieve_grows_a_stage_for_each_prime() {
    let primes = in_one_process(&example("sieve.toml").load().unwrap()).values();
    assert_eq!((primes.len(), &*primes[9591]), (9592, "99991"));
}

#[test]
fn the_library_gives_the_textbook_response_times() {
    for (tasks, worst) in
        [("[[3,7],[3,12],[5,20]]", [3.0, 6.0, 20.0]), ("[[5,20],[10,40],[40,80]]", [5.0, 15.0, 80.0])]
    {
        let stats = run(example("scheduling/priority.toml").set("tasks", tasks)).outcome.stats;
        assert_eq!([0, 1, 2].map(|task| stats[&format!("task[{task}].response")].max()), worst);
    }
    assert_eq!(run(example("scheduling/can.toml")).values(), ["3.0", "3.5", "3.0", "2.5", "3.0"]);
}

#[test]
fn the_video_pipeline_has_the_figures_that_its_page_shows() {
    let page = std::fs::read_to_string(project("docs/video-pipeline.md")).unwrap();
    for platform in ["big", "little"] {
        for mapping in ["single", "stages", "branches"] {
            let ran = run(example("video/model.toml").set("platform", platform).set("mapping", mapping));
            let [first, second, bus] = ["core[0]", "core[1]", "bus"]
                .map(|part| 100.0 * ran.mean(&format!("chip.{part}.utilisation")));
            let (latency, energy) = (ran.outcome.stats["latency"], ran.outcome.stats["energy"].sum());
            let (mean, worst) = (latency.mean(), latency.max());
            let row = format!(
                "| `{platform}` | `{mapping}` | {mean:.1} | {worst:.1} | {first:.0}% | {second:.0}% | {bus:.0}% | {energy:.0} |"
            );
            assert_has(&page, &row);
        }
    }
}

/// It passes over folders named `parts`, which hold composites, and `cluster`, which hold configs.
fn models_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let is_model = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "toml");
    entries
        .flat_map(|path| {
            if path.is_dir() && !path.ends_with("parts") && !path.ends_with("cluster") {
                models_in(&path)
            } else {
                vec![path]
            }
        })
        .filter(is_model)
        .collect()
}

fn assert_same_on_workers(nodes: u32) {
    let (desk, models) = (Desk::new(), models_in(&project("configs")));
    assert!(models.len() >= 10);
    for model in models {
        // Shortened, since each of their instants is a round trip between processes.
        let text = desk.read(model.to_str().unwrap());
        let sizes = [
            ("jobs", 300),
            ("limit", 300),
            ("operations", 300),
            ("cycles", 50),
            ("duration", 2),
            ("horizon", 60),
            ("n", 6),
            ("milliseconds", 30),
            ("units", 4),
        ];
        let is_size = |name| ["", "params."].iter().any(|table| text.contains(&format!("\n{table}{name} =")));
        let shorter: String = sizes
            .iter()
            .filter(|(name, _)| is_size(*name))
            .map(|(name, size)| format!("--set {name}={size} "))
            .collect();
        let run = |flags: &str| {
            let line = format!("run --json --trace --out out {shorter} {flags}");
            let ran = Ran::from(desk.command(&line).arg(&model).output().unwrap());
            // These fail their requirements as they stand.
            let status = if ["inversion.toml", "stages.toml"].iter().any(|name| model.ends_with(name)) {
                3
            } else {
                0
            };
            assert_eq!(ran.status, Some(status), "{model:?}: {ran:?}");
            (
                ran.result(),
                desk.read("out/records.jsonl"),
                desk.read("out/events.jsonl"),
                desk.read("out/timeline.jsonl"),
            )
        };
        let alone = run("");
        assert_eq!(alone.0["deadlock"] == "cycle", model.ends_with("philosophers.toml"), "{model:?}");
        for placement in ["auto", "round-robin", "random:3"] {
            assert_eq!(
                run(&format!("--nodes {nodes} --placement {placement}")),
                alone,
                "{model:?}, {placement}"
            );
        }
    }
}

#[test]
fn every_example_is_the_same_on_two_workers() {
    assert_same_on_workers(2);
}

#[test]
fn every_example_is_the_same_on_three_workers() {
    assert_same_on_workers(3);
}
