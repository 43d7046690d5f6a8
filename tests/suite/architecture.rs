//! Processors, buses, memories and tasks.

use tryst::Loader;

use crate::network::Run;
use crate::support::{assert_has, run_mapped, wires};

/// One job for each `(release, cost, attributes)`, on a processor with these parameters.
fn schedule(processor: &str, jobs: &[(f64, f64, &str)]) -> Run {
    let (mut model, mut mapping) =
        (format!("actors.cpu = {{ kind = 'processor', params = {{ {processor} }} }}\n"), String::new());
    for (job, (offset, cost, attributes)) in jobs.iter().enumerate() {
        model += &format!(
            "actors.t{job} = {{ kind = 'periodic', params = {{ period = 100, count = 1, offset = {offset}, cost = {cost}, record = true }} }}\n"
        );
        mapping += &format!("t{job} cpu {attributes}\n");
    }
    run_mapped(&model, &mapping)
}

/// The time at which each job ends.
fn ends(processor: &str, jobs: &[(f64, f64, &str)]) -> Vec<f64> {
    let ran = schedule(processor, jobs);
    assert_eq!(ran.outcome.error, None);
    (0..jobs.len()).map(|job| jobs[job].0 + ran.mean(&format!("t{job}.response"))).collect()
}

#[test]
fn each_policy_gives_the_schedule_worked_out_by_hand() {
    let jobs = [
        (0.0, 4.0, "priority=1 deadline=20 slot=0"),
        (1.0, 3.0, "priority=2 deadline=5 slot=1"),
        (2.0, 1.0, "priority=3 deadline=9 slot=1"),
    ];
    for (processor, expected) in [
        ("", [8.0, 5.0, 3.0]),
        ("policy = 'fcfs'", [4.0, 7.0, 8.0]),
        ("policy = 'fcfs', speed = 2", [2.0, 3.5, 4.0]),
        ("policy = 'fcfs', cores = 2", [4.0, 4.0, 5.0]),
        ("policy = 'fcfs', switch_cost = 0.5", [4.5, 8.0, 9.5]),
        ("policy = 'round-robin', quantum = 2", [7.0, 8.0, 5.0]),
        ("policy = 'priority'", [8.0, 5.0, 3.0]),
        ("policy = 'priority', cores = 2", [5.0, 4.0, 3.0]),
        ("policy = 'priority', preemptive = false", [4.0, 8.0, 5.0]),
        ("policy = 'edf'", [8.0, 4.0, 5.0]),
        ("policy = 'tdma', slots = [3, 2]", [6.0, 9.0, 10.0]),
    ] {
        assert_eq!(ends(processor, &jobs), expected, "{processor}");
    }
}

#[test]
fn a_processor_reports_utilisation_misses_and_energy() {
    let ran = schedule(
        "cores = 2, power = 3, idle_power = 1",
        &[(0.0, 4.0, "deadline=3 energy=10"), (1.0, 2.0, "")],
    );
    assert_eq!(
        ["cpu.utilisation", "cpu.missed", "cpu.response"].map(|name| ran.mean(name)),
        [0.75, 0.5, 3.0]
    );
    assert_eq!(["cpu.energy", "energy"].map(|name| ran.outcome.stats[name].sum()), [30.0; 2]);
}

#[test]
fn sends_are_put_on_a_bus_or_a_memory_by_the_mapping_alone() {
    let model = r#"
        actors.tx = { count = 2, code = 'delay(index) send("out", { size = 8 })' }
        actors.rx = { count = 2, code = 'recv("in") print("here")' }
        actors.bus = { kind = "bus", params = { bandwidth = 4, latency = 1, energy_per_unit = 0.5 } }
        actors.ram = { kind = "memory", params = { ports = 2, latency = 5 } }"#;
    let model = model.to_owned() + &wires("tx[i].out rx[i].in each=2");
    let arrivals = |ran: &Run| ran.transcript.records.iter().map(|record| record.0).collect::<Vec<_>>();
    assert_eq!(arrivals(&run_mapped(&model, "")), [0.0, 1.0]);
    assert_eq!(arrivals(&run_mapped(&model, "tx.out ram")), [5.0, 6.0]);
    let shared = run_mapped(&model, "tx.out bus");
    assert_eq!((arrivals(&shared), shared.outcome.stats["bus.energy"].sum()), (vec![3.0, 6.0], 8.0));
}

#[test]
fn a_scripts_own_event_can_be_served() {
    let model = "actors.a.code = 'propose{ \"work\", terms = { time = 6 } } print(now())'\nactors.cpu = { kind = 'processor', params = { speed = 3 } }";
    assert_eq!(run_mapped(model, "a.work cpu").values(), ["2.0"]);
    assert_eq!(run_mapped(model, "").values(), ["6.0"]);
}

#[test]
fn a_sporadic_task_keeps_its_least_gap() {
    let actors = r#"
        actors.t = { kind = "sporadic", params = { min_gap = 2, gap = { exponential = 1 }, cost = 1, count = 200 } }
        actors.sink = { kind = "sink", params = { record = true } }"#;
    let ran = run_mapped(&(actors.to_owned() + &wires("t.out sink.in")), "");
    let gaps: Vec<_> = ran.transcript.records.windows(2).map(|pair| pair[1].0 - pair[0].0).collect();
    assert!(
        gaps.iter().all(|&gap| gap > 2.0 - 1e-9) && (2.7..3.3).contains(&(gaps.iter().sum::<f64>() / 199.0))
    );
}

#[test]
fn a_platform_that_cannot_work_says_why() {
    assert_has(schedule("policy = 'tdma', slots = [1]", &[(0.0, 1.0, "")]).error(), "has no `slot`");
    let costless =
        run_mapped("actors.a.code = 'function fire() end'\nactors.cpu.kind = 'processor'", "a cpu");
    assert_has(costless.error(), "`a` has no `time`");
    for (params, problem) in
        [("policy = 'round-robin'", "quantum"), ("cores = 0", "from 1 to"), ("speed = 0", "above 0")]
    {
        let model = format!("actors.cpu = {{ kind = 'processor', params = {{ {params} }} }}");
        assert_has(&Loader::text(model).load().err().unwrap().to_string(), problem);
    }
}
