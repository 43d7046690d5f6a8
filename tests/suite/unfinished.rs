//! Work that has not ended when a run does, the window of the statistics, and levels that actors share.

use tryst::{Figures, Loader};

use crate::network::Run;
use crate::support::{Desk, assert_has, everywhere, project, run, wires};

/// A statistic's count and sum, the number of its waits that are still open, and the age of the oldest.
fn samples(ran: &Run, name: &str) -> (u64, f64, u64, f64) {
    let Figures::Samples { count, sum, open, oldest, .. } = ran.outcome.stats[name] else {
        panic!("`{name}` is a level")
    };
    (count, sum, open, oldest)
}

/// A statistic's minimum, mean and maximum.
fn level(ran: &Run, name: &str) -> [f64; 3] {
    let Figures::Level { min, mean, max, .. } = ran.outcome.stats[name] else {
        panic!("`{name}` is no level")
    };
    [min, mean, max]
}

fn starved(task: &str) -> String {
    format!(
        "model = {{ stop_time = 100, mapping = ['hog cpu', 'low cpu'] }}\nactors.cpu.kind = 'processor'
        actors.hog = {{ kind = 'periodic', params = {{ period = 2, cost = 2, priority = 1 }} }}\nactors.low = {task}"
    )
}

#[test]
fn a_task_that_never_runs_misses_each_deadline_that_has_come() {
    for (task, missed, open) in [
        ("{ kind = 'periodic', params = { period = 10, cost = 1 } }", 10, 10),
        ("{ kind = 'periodic', params = { period = 10, cost = 1, deadline = 25, offset = 1 } }", 8, 10),
        ("{ kind = 'periodic', params = { period = 10, cost = 1, count = 3 } }", 3, 3),
        ("{ kind = 'periodic', params = { period = 1e-8, cost = 1 } }", 10_000_000_000, 10_000_000_000),
        ("{ kind = 'sporadic', params = { min_gap = 10, gap = 5, cost = 1 } }", 6, 7),
        ("{ kind = 'periodic', params = { period = 500, cost = 1 } }", 0, 1),
    ] {
        let ran = run(&starved(task));
        assert_eq!(samples(&ran, "low.missed"), (missed, missed as f64, 0, 0.0), "{task}");
        assert_eq!((samples(&ran, "low.response").0, samples(&ran, "low.response").2), (0, open), "{task}");
        assert_eq!(samples(&ran, "cpu.missed"), (50 + missed, missed as f64, 0, 0.0), "{task}");
        assert_eq!(samples(&ran, "cpu.response").2, open, "{task}");
    }
}

#[test]
fn open_work_is_shown_wherever_its_figure_is() {
    let desk =
        Desk::new().with("m.toml", starved("{ kind = 'periodic', params = { period = 10, cost = 1 } }"));
    let text = desk.tryst("run m.toml --report").stdout;
    let row = text.lines().find(|line| line.starts_with("low.response")).unwrap();
    assert!(row.split_whitespace().eq("low.response 0 - - 100 0 - - 10 100".split(' ')), "{row}");
    assert_has(&desk.read("out/report.html"), "<td>100</td><td>10</td><td>100</td>");
    desk.tryst("export out --format csv");
    assert_has(&desk.read("out/stats.csv"), ",10,100.0\n");
    let response = &desk.tryst("run m.toml --json").summary()["stats"]["low.response"];
    assert_eq!(
        (&response["mean"], &response["open"], &response["oldest"]),
        (&().into(), &10.into(), &100.0.into())
    );
}

#[test]
fn waits_that_are_open_have_their_number_and_the_oldest() {
    let jobs = "for _ = 1, 5 do spawn(function() r:occupy(4) end) delay(1) end";
    let own = format!("actors.a.code = '''local r = resource('r') {jobs} '''");
    let shared = format!(
        "actors.r.kind = 'resource'\nactors.a = {{ uses = ['r'], code = '''local r = shared('r') {jobs} ''' }}"
    );
    let queue = "actors.a = { kind = 'source', params = { start = 0, period = 1, count = 5 } }\nactors.r.kind = 'queue'
        actors.b = { kind = 'server', params.service = 4 }".to_owned() + &wires("a.out r.in, r.out b.in");
    for model in [own, shared, queue] {
        let ran = run(&format!("model.stop_time = 7\n{model}"));
        assert_eq!(
            (samples(&ran, "r.wait"), ran.outcome.stats["r.wait"].max()),
            ((2, 3.0, 3, 5.0), 5.0),
            "{model}"
        );
    }
    let scripted = run("actors.a.code = 'delay(3) function finish() observe_open(\"stay\", now()) end'");
    assert_eq!(samples(&scripted, "stay"), (0, 0.0, 1, 3.0));
}

#[test]
fn the_jobs_of_an_actors_tasks_all_count() {
    let ran = run(
        "model = { stop_time = 5, mapping = ['a.work cpu time=2 deadline=3'] }\nactors.cpu.kind = 'processor'
        actors.a.code = 'for _ = 1, 6 do spawn(propose, \"work\") end'",
    );
    assert_eq!(
        (samples(&ran, "cpu.response"), samples(&ran, "cpu.missed")),
        ((2, 6.0, 4, 5.0), (6, 5.0, 0, 0.0))
    );
}

#[test]
fn a_ptides_platform_that_is_starved_has_misses() {
    let text = std::fs::read_to_string(project("configs/ptides/model.toml")).unwrap();
    let desk = Desk::new()
        .with("m.toml", text.replace("[model]", "[model]\nstop_time = 100"))
        .with("tasks.map", std::fs::read(project("configs/ptides/tasks.map")).unwrap());
    let ran = everywhere(&desk.loader("m.toml").set("work", 1000).load().unwrap());
    // Four readings of the speed, and two of the target.
    assert_eq!(samples(&ran, "controller.missed"), (6, 6.0, 0, 0.0));
}

#[test]
fn levels_are_averaged_up_to_the_stop_time_unless_an_actor_stops_the_run() {
    let shop = |warmup, last| {
        run(&format!(
            "model = {{ stop_time = 100, warmup = {warmup} }}
            actors.a = {{ stops = true, code = 'resource(\"m\"):occupy(30) {last}' }}"
        ))
    };
    for (ran, window, utilisation) in [
        (shop(0, ""), (0.0, 100.0), 0.3),
        (shop(10, ""), (10.0, 100.0), 20.0 / 90.0),
        (shop(0, "signal():wait()"), (0.0, 100.0), 0.3),
        (shop(0, "stop()"), (0.0, 30.0), 1.0),
    ] {
        assert_eq!((ran.outcome.time, (ran.outcome.window.from, ran.outcome.window.to)), (30.0, window));
        assert_eq!(ran.mean("m.utilisation"), utilisation);
    }
}

#[test]
fn utilisations_pool_by_capacity_and_other_levels_have_the_extremes_of_their_sum() {
    let ran = run("model.stop_time = 12\nactors.a = { count = 3, code = '''
        local bed = resource('bed', { capacity = index + 1 })
        level('power', 0.1) delay(2 * index) level('power', 1) bed:occupy(3) level('power', 0.1)''' }");
    assert_eq!(level(&ran, "bed.utilisation"), [0.0, 9.0 / 72.0, 1.0]);
    // Two of the three are on together at most.
    let [least, mean, greatest] = level(&ran, "power");
    assert!(
        [least - 0.3, mean - 0.975, greatest - 2.1].iter().all(|error| error.abs() < 1e-12),
        "{least} {mean} {greatest}"
    );
}

#[test]
fn no_mean_lies_outside_its_extremes() {
    let video = |mapping| Loader::file(project("configs/video/model.toml")).set("mapping", mapping);
    let tenths = Loader::text(
        "actors.a.code = 'for _ = 1, 3 do observe(\"x\", 0.1) level(\"y\", 0.1) delay(0.7) spend(\"z\", 1) end'",
    );
    for loader in [video("single"), video("stages"), tenths] {
        for (name, figures) in everywhere(&loader.load().unwrap()).outcome.stats {
            let (Figures::Samples { min, mean, max, .. } | Figures::Level { min, mean, max, .. }) = figures
            else {
                panic!()
            };
            assert!(
                min <= mean && mean <= max && (max <= 1.0 || !name.ends_with("utilisation")),
                "{name}: {figures:?}"
            );
        }
    }
}
