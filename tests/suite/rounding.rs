//! Durations that are not whole ticks keep their exact rate.

use tryst::Loader;

use crate::support::{Desk, assert_has, project, run, wires};

/// A tick is 1, and each model has 300 steps of 4/3.
#[test]
fn rounding_does_not_add_up() {
    let script = |code: &str| format!("actors.a.code = '''local d = 4 / 3 {code} '''\n");
    let repeat = |step: &str| script(&format!("for _ = 1, 300 do {step} end"));
    let crowd =
        |make: &str| format!("local r = {make} for _ = 1, 300 do spawn(function() r:occupy(d) end) end");
    let served = |params: &str, terms: &str| {
        format!(
            "model.mapping = ['a.e r {terms}']\nactors.r = {{ {params} }}\nactors.a = {{ count = 3, code = 'for _ = 1, 100 do propose(\"e\") end' }}"
        )
    };
    for model in [
        repeat("delay(d)"),
        repeat("delay(1 / 3) delay(1 / 7) delay(6 / 7)"),
        repeat("choose{ timeout = d }"),
        repeat("propose{ 'e', after = d }"),
        repeat("propose{ 'e', terms = { time = d } }"),
        repeat("spawn(delay, d):join()"),
        script("spawn(function() for _ = 1, 700 do delay(4 / 7) end end) for _ = 1, 300 do delay(d) end"),
        script(&crowd("resource('r')")),
        script(&crowd("shared('r')")) + "actors.a.uses = ['r']\nactors.r.kind = 'resource'",
        "actors.a = { kind = 'clock', params = { period = '=4 / 3', count = 300 } }".to_owned(),
        "actors.a = { kind = 'periodic', params = { period = '=4 / 3', count = 301 } }".to_owned(),
        "actors.a = { kind = 'source', params.count = 300 }\nactors.b = { kind = 'server', params.service = '=4 / 3' }".to_owned() + &wires("a.out b.in"),
        served("kind = 'processor', params.speed = 3", "time=4"),
        served("kind = 'bus', params.bandwidth = 6", "size=8"),
        served("kind = 'processor', params = { policy = 'fcfs', switch_cost = '=1 / 3' }", "time=1"),
    ] {
        let outcome = run(&format!("model.resolution = 1\n{model}")).outcome;
        assert_eq!((outcome.time, outcome.error), (400.0, None), "{model}");
        assert_has(&outcome.warnings[0], "set a `resolution` finer than 1.0");
    }
}

#[test]
fn a_token_keeps_its_rate_around_a_ring_of_links() {
    for pass in ["recv('in') send('out', 1)", "spawn(function() recv('in') send('out', 1) end):join()"] {
        let code = format!("if index == 0 then send('out', 1) end for _ = 1, 100 do {pass} end");
        let ran = run(&format!(
            "model.resolution = 1\nactors.a = {{ count = 3, code = \"{code}\" }}
            channels = [{{ from = 'a[i].out', to = 'a[(i + 1) % 3].in', each = {{ i = 3 }}, latency = '=4 / 3' }}]"
        ));
        // That is 301 hops.
        assert_eq!((ran.outcome.time, ran.outcome.error), (401.0, None), "{pass}");
    }
}

#[test]
fn a_link_as_long_as_a_clocks_period_delivers_on_its_edges() {
    let model = "actors.a.code = '''for step = 1, 300 do
            send('out', step) delay(1 / 3) assert(available('in') == 1) recv('in')
        end'''";
    let outcome =
        run(&(model.to_owned() + "\nchannels = [{ from = 'a.out', to = 'a.in', latency = '=1 / 3' }]"))
            .outcome;
    assert_eq!((outcome.time, outcome.error), (100.0, None));
}

#[test]
fn a_job_that_exactly_fills_its_deadline_meets_it() {
    let ran = run("model = { stop_time = 100, mapping = ['t cpu'] }\nactors.cpu.kind = 'processor'
        actors.t = { kind = 'periodic', params = { period = '=1 / 3', cost = '=1 / 3' } }");
    assert_eq!((ran.mean("t.missed"), ran.mean("cpu.missed"), ran.mean("cpu.utilisation")), (0.0, 0.0, 1.0));
}

#[test]
fn a_task_keeps_its_rate_from_one_resource_to_the_next() {
    let ran = run("model = { resolution = 1, mapping = ['a.think cpu time=4', 'a.move bus size=4'] }
        actors.cpu = { kind = 'processor', params.speed = 3 }
        actors.bus = { kind = 'bus', params.bandwidth = 3 }
        actors.a.code = 'for _ = 1, 100 do propose(\"think\") propose(\"move\") delay(4 / 3) end'");
    assert_eq!(ran.outcome.time, 400.0);
}

#[test]
fn the_edges_of_two_clocks_meet_where_they_should() {
    let model = "model.stop_time = 1\nactors.fast = { kind = 'clock', params.period = '=1 / 200' }
        actors.slow = { kind = 'periodic', params = { period = '=1 / 60', offset = '=1 / 60' } }
        actors.log = { kind = 'sink', params.record = true }";
    let ran = run(&(model.to_owned() + &wires("fast.out log.in, slow.out log.in")));
    let meetings = ran.transcript.records.windows(2).filter(|pair| pair[0].0 == pair[1].0).count();
    assert_eq!((ran.transcript.records.len(), meetings, ran.outcome.warnings), (260, 20, vec![]));
}

#[test]
fn a_full_load_misses_nothing() {
    for policy in ["edf", "priority"] {
        let ran = run(&format!(
            "model = {{ stop_time = 100, mapping = ['t cpu priority=-index'] }}
            actors.t = {{ kind = 'periodic', count = 3, params = {{ period = '=2 ^ index', cost = '=2 ^ index / 2' }} }}
            actors.cpu = {{ kind = 'processor', params = {{ policy = '{policy}', speed = 1.5 }} }}"
        ));
        assert_eq!((ran.mean("cpu.missed"), ran.mean("cpu.utilisation")), (0.0, 1.0), "{policy}");
    }
}

#[test]
fn a_tdma_frame_does_not_drift() {
    let ran = run("model = { resolution = 1, mapping = ['a.e bus slot=1 time=1'] }
        actors.a.code = 'delay(1000) propose(\"e\")'
        actors.bus = { kind = 'bus', params = { arbitration = 'tdma', slots = ['=10 / 3', '=10 / 3'] } }");
    // The 151st frame begins at 1000, and its second slot at 1003.33.
    assert_eq!(ran.outcome.time, 1004.0);
}

#[test]
fn a_duration_that_changes_by_over_1_percent_is_warned_of() {
    let warnings = |code: &str| run(&format!("actors.a.code = '{code}'")).outcome.warnings;
    assert_has(
        &warnings("for _ = 1, 999 do delay(1) end delay(3.3e-10)")[0],
        "1 of 1000 durations changed by more than 1%",
    );
    assert_eq!(
        warnings("delay(1 / 3) delay(100.5e-10) delay(0.1) delay(now() + 0.1 + 0.2 - 0.3 - now())"),
        [""; 0]
    );
    let link = "actors.a.code = ''\nactors.b.code = ''".to_owned() + &wires("a.out b.in latency=1.5e-10");
    assert_has(
        &Desk::new().with("m.toml", link).tryst("check m.toml").stderr,
        "m.toml:6: `latency` changes by more than 1%",
    );
}

#[test]
fn a_time_is_shown_without_a_stray_tick() {
    let video = Loader::file(project("configs/video/model.toml"))
        .set("platform", "little")
        .set("mapping", "branches");
    assert_eq!(crate::network::in_one_process(&video.load().unwrap()).outcome.time, 2032.005);
    assert_eq!(run("actors.a.code = 'delay(1000) delay(1e-10)'").outcome.time, 1000.0000000001);
}
