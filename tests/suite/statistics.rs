//! Warm-up, histograms, each actor's figures, `finish` and the distributions.

use tryst::{Figures, Loader};

use crate::network::in_one_process;
use crate::support::{assert_has, project, run, run_script, wires};

const COUNTING: &str = "[actors.a]\ncount = 2\ncode = '''for t = 0, 9 do
    observe('x', t * (index + 1)) level('held', 9 - t) spend('energy', 1) delay(1) end '''";

#[test]
fn statistics_begin_at_the_warmup() {
    let stats = run(&format!("model.warmup = 6\n{COUNTING}")).outcome.stats;
    assert!(matches!(stats["x"], Figures::Samples { count: 8, min: 6.0, .. }), "{stats:?}");
    assert!(matches!(stats["held"], Figures::Level { mean: 3.0, max: 6.0, sum: 12.0, .. }), "{stats:?}");
    assert_eq!((stats["energy"].sum(), stats["energy"].mean()), (8.0, 2.0));
    let set_early =
        run("model.warmup = 6\nactors.a.code = 'level(\"x\", 9) delay(1) level(\"x\", 2) delay(9)'");
    assert!(matches!(set_early.outcome.stats["x"], Figures::Level { mean: 2.0, max: 2.0, sum: 8.0, .. }));
    assert_has(
        &run(&format!("model.warmup = 60\n{COUNTING}")).outcome.warnings[0],
        "ended before its `warmup`",
    );
}

#[test]
fn histograms_count_samples_and_time_and_each_actor_has_its_figures() {
    let details = "[statistics.x]\nhistogram = [1, 5, 10]\n[statistics.held]\nhistogram = { to = 9, bins = 3 }\nper_actor = false
        [statistics.'*']\nper_actor = true\n[statistics.enrgy]\n";
    let outcome = run(&format!("{details}{COUNTING}")).outcome;
    assert_eq!(outcome.histograms["x"].weights, [2.0, 6.0, 7.0, 5.0]);
    let held = &outcome.histograms["held"];
    assert_eq!(
        (&held.edges[..], &held.weights[..]),
        (&[0.0, 3.0, 6.0, 9.0][..], &[0.0, 6.0, 6.0, 6.0, 2.0][..])
    );
    assert!(
        outcome.actor_stats["x"]
            .iter()
            .map(|own| (&*own.actor, own.figures.mean()))
            .eq([("a[0]", 4.5), ("a[1]", 9.0)])
    );
    assert!(outcome.actor_stats.keys().eq(["energy", "x"]));
    assert_eq!(outcome.warnings, ["model.toml:8: nothing was observed as `enrgy`; did you mean `energy`?"]);
    for (table, message) in [
        ("x]\nhistogram = [2, 1]", "rising"),
        ("x]\nhistogram = { to = 1, bins = 5000 }", "1000 bins"),
        ("r.wait]", "in quotes"),
    ] {
        assert_has(
            &Loader::text(format!("{COUNTING}\n[statistics.{table}")).load().err().unwrap().message,
            message,
        );
    }
}

#[test]
fn finish_reports_at_an_orderly_end_only() {
    let reporter =
        "code = 'local left = 3 function finish() record(\"left\", left) observe(\"left\", left) end";
    let model = format!(
        "model.stop_time = 5\n[actors.done]\n{reporter}'\n[actors.busy]\n{reporter} while true do delay(2) left = left - 1 end'\n"
    );
    let ran = run(&model);
    assert_eq!((ran.lines(), ran.mean("left")), (vec!["5 done 3".to_owned(), "5 busy 1".to_owned()], 2.0));
    assert_eq!(run(&(model + "[actors.bad]\ncode = 'delay(1) error()'")).transcript.records, []);
    assert_has(run_script("function finish() delay(1) end").error(), "model.toml:2: `delay` cannot wait");
}

#[test]
fn scripts_and_kinds_draw_from_each_distribution() {
    let cases = [
        ("erlang(3, 6)", "erlang = [3, 6]", 6.0),
        ("gamma(2, 3)", "gamma = [2, 3]", 6.0),
        ("lognormal(-1, 0.5)", "lognormal = [-1, 0.5]", (-0.875f64).exp()),
        ("weibull(1, 4)", "weibull = [1, 4]", 4.0),
        ("triangular(0, 1, 8)", "triangular = [0, 1, 8]", 3.0),
        ("poisson(5)", "poisson = 5", 5.0),
        ("pareto(5, 4)", "pareto = [5, 4]", 5.0),
        ("weighted{ [2] = 3, [6] = 1 }", "weighted = [[2, 3], [6, 1]]", 3.0),
        ("empirical{ 1, 2, 6 }", "empirical = [1, 2, 6]", 3.0),
    ];
    for (call, table, mean) in cases {
        let ran = run(&format!(
            "actors.script.code = 'local s = rand.stream(\"s\") for _ = 1, 2000 do observe(\"x\", rand.{call} + s:{call}) end'
            actors.kind = {{ kind = 'source', params = {{ count = 4000, period = {{ {table} }} }} }}\nactors.sink.kind = 'sink'{}",
            wires("kind.out sink.in capacity=inf")
        ));
        for found in [ran.mean("x") / 2.0, ran.outcome.time / 4000.0] {
            assert!((found / mean - 1.0).abs() < 0.06, "{call}: {found}");
        }
    }
}

#[test]
fn a_shared_counter_matches_queueing_theory() {
    let model = Loader::file(project("configs/branch/model.toml")).set("horizon", 60_000).load().unwrap();
    let ran = in_one_process(&model);
    for (statistic, theory) in [
        ("stay", 13.0 / 9.0),
        ("counter.wait", 4.0 / 9.0),
        ("counter.queue", 8.0 / 9.0),
        ("counter.utilisation", 2.0 / 3.0),
    ] {
        assert!((ran.mean(statistic) / theory - 1.0).abs() < 0.08, "{statistic}: {}", ran.mean(statistic));
    }
}
