//! The command's summary, flags and exit statuses.

use serde_json::json;

use crate::support::{Desk, assert_has, wires};

fn desk_with(name: &str, model: &str) -> Desk {
    Desk::new().with(name, model)
}

#[test]
fn the_summary_has_its_keys_and_is_alone_on_standard_output() {
    let desk =
        desk_with("m.toml", "[actors.a]\ncode = 'print(\"hi\") propose(\"e\") delay(2) observe(\"x\", 3)'");
    let ran = desk.tryst("run m.toml --json --out out");
    let summary = ran.summary();
    let keys: Vec<_> = summary.as_object().unwrap().keys().map(String::as_str).collect();
    assert_eq!(
        keys.join(" "),
        "end deadlock time window digest counts processes stats cycle blocked warnings run"
    );
    assert_eq!(
        summary["counts"],
        json!({"actors": 1, "transfers": 0, "choices": 0, "delays": 1, "iterations": 1, "events": 1})
    );
    assert_eq!(
        (&summary["end"], &summary["stats"]["x"]["p50"], &summary["run"]["format"]),
        (&json!("finished"), &json!(3.0), &json!(1))
    );
    assert_eq!((desk.read("out/summary.json"), &*ran.stderr), (ran.stdout, "[0] a: hi\n"));
}

#[test]
fn a_failure_is_status_1_with_a_short_summary_on_any_node_count() {
    let desk = desk_with(
        "m.toml",
        "[actors.a]\ncount = 3\ncode = 'record(\"n\", index) delay(1) assert(index == 0)'",
    );
    let results = ["", "--nodes 3"].map(|flags| {
        let ran = desk.tryst(&format!("run m.toml --json --out out {flags}"));
        assert_eq!(
            (ran.status, &*ran.stderr),
            (Some(1), "error: `a[1]` failed at time 1: m.toml:3: assertion failed!\n")
        );
        assert_eq!(desk.read("out/records.jsonl").lines().count(), 3);
        ran.result()
    });
    assert_eq!(results[0], results[1]);
    assert!(results[0].as_object().unwrap().keys().eq(["end", "error", "time", "digest"]));
}

#[test]
fn only_a_cycle_fails_on_deadlock() {
    let desk = desk_with("cycle.toml", include_str!("../../configs/philosophers.toml"))
        .with("drained.toml", include_str!("../../configs/hello.toml"));
    let statuses = ["cycle.toml", "cycle.toml --fail-on-deadlock", "drained.toml --fail-on-deadlock"];
    assert_eq!(statuses.map(|line| desk.tryst(&format!("run {line}")).status), [0, 3, 0].map(Some));
    let blocked = json!([{
        "actor": "pong", "waits": "recv in", "on": ["ping"], "on_finished": true, "where": "drained.toml:5",
        "idle": false, "since": 3.0, "stuck": true, "in_circle": false,
    }]);
    assert_eq!(desk.tryst("run drained.toml --json").summary()["blocked"], blocked);
}

#[test]
fn bad_arguments_are_status_2() {
    let desk = desk_with("m.toml", "[actors.a]\ncode = ''");
    for (flags, hint) in [
        ("--nodes 0", "1..=128"),
        ("--placement roundrobin", "`round-robin`"),
        ("--set n", "KEY=VALUE"),
        ("--out m.toml", "--out folder"),
    ] {
        let ran = desk.tryst(&format!("run m.toml {flags}"));
        assert_eq!(ran.status, Some(2));
        assert_has(&ran.stderr, hint);
    }
}

#[test]
fn set_and_seed_override_the_model() {
    let desk = desk_with(
        "m.toml",
        "[params]\nn = 1\nword = 'a'\n[actors.a]\ncode = 'print(params.n, params.word .. #params.word, rand.uniform())'",
    );
    assert_has(&desk.tryst("run m.toml --set n=2.5 --set word=007").stdout, "2.5\t0073\t");
    let [default, one, two] =
        ["", "--seed 1", "--seed 2"].map(|flags| desk.tryst(&format!("run m.toml {flags}")).stdout);
    assert!(default == one && one != two);
}

#[test]
fn pins_decide_what_crosses_nodes() {
    let crossing = |pin: &str| {
        let model = format!(
            "[actors.a]\ncount = 2\nnode = '{pin}'\ncode = 'if index == 0 then send(\"p\") else recv(\"p\") end'\n[[channels]]\nfrom = 'a[0].p'\nto = 'a[1].p'"
        );
        desk_with("m.toml", &model).tryst("run m.toml --json --nodes 2").summary()["run"]["remote_transfers"]
            .clone()
    };
    assert_eq!([crossing("2 * index"), crossing("3 * index")], [0, 1]);
}

#[test]
fn the_summary_stays_short_however_large_the_model() {
    let model = "params = { n = 1, step = 1 }
        statistics.total = { histogram = { from = 0, to = 1000, bins = 1000 }, per_actor = true }
        actors.a = { count = 'n', code = '''
          observe('part' .. index .. ('x'):rep(500), params.step) observe('total', index)''' }";
    let desk = desk_with("m.toml", model);
    let [small, large] = [100, 1000].map(|n| desk.tryst(&format!("run m.toml --set n={n}")).stdout);
    assert_eq!(small.lines().count(), large.lines().count());
    assert!(large.lines().count() < 100 && large.lines().all(|line| line.chars().count() < 140), "{large}");
    for part in ["\ntotal  ", "and 961 more statistics, which --json lists", "and 980 more per-actor rows"] {
        assert_has(&large, part);
    }
    let bins = large.lines().filter_map(|line| line.strip_prefix("  from ")?.split_whitespace().nth(1));
    assert_eq!(bins.map(|weight| weight.parse::<u32>().unwrap()).sum::<u32>(), 1000);

    for step in [1, 2] {
        desk.tryst(&format!("run m.toml --set n=1000 --set step={step} --out {step}"));
    }
    assert_has(&desk.tryst("diff 1 2").stdout, "and 2940 more figures");
}

#[test]
fn a_normal_end_counts_the_idle_and_names_those_left_waiting() {
    let model = "actors.feed = { count = 30, code = '' }\nactors.sink = { count = 30, kind = 'sink' }
        actors.gone.code = ''\nactors.late.code = 'recv(\"in\")'";
    let desk =
        desk_with("m.toml", &(model.to_owned() + &wires("feed[i].out sink[i].in each=30, gone.out late.in")));
    let expected = "Drained at time 0: nothing more can happen.
  late waits for gone: recv in at m.toml:4; gone has finished
  30 tasks are idle
62 actors;";
    assert_has(&desk.tryst("run m.toml").stdout, expected);
}
