//! The built-in kinds, and kinds of a user's own.

use tryst::{Actor, Kind, Kinds, Loader, Result};

use crate::network::Run;
use crate::support::{assert_has, everywhere, run, wires};

/// `actors` are `name = { ... }` lines; `channels` are `from>to` words.
fn model(actors: &str, channels: &str) -> String {
    let channels = channels.split_whitespace().filter_map(|channel| channel.split_once('>'));
    let channels: String =
        channels.map(|(from, to)| format!("{{ from = '{from}.out', to = '{to}.in' }},")).collect();
    format!("channels = [{channels}]\n[actors]\n{actors}")
}

fn through(source: &str, middle: &str) -> Run {
    let actors = format!(
        "a = {{ kind = 'source', params = {{ {source} }} }}\nb = {{ {middle} }}\nc = {{ kind = 'sink', params.record = true }}"
    );
    run(&model(&actors, "a>b b>c"))
}

#[test]
fn a_source_keeps_its_schedule_and_a_relay_its_delay() {
    assert_eq!(through("count = 2, period = 2", "kind = 'relay'").lines(), ["2 c 1", "4 c 2"]);
    assert_eq!(
        through("count = 2, period = 2, start = 0, send = 'time'", "kind = 'relay'").lines(),
        ["0 c 0.0", "2 c 2.0"]
    );
    let relay = "kind = 'relay', params = { delay = 3, initial = [9], count = 2 }";
    assert_eq!(through("values = [5, 6, 7]", relay).lines(), ["0 c 9", "3 c 5", "6 c 6"]);
}

#[test]
fn a_server_reports_how_busy_it_is() {
    assert_eq!(through("count = 2, period = 3", "kind = 'server', params.service = 2").mean("b.busy"), 0.5);
}

#[test]
fn a_full_queue_blocks_or_drops() {
    let queue = |full: &str| {
        let actors = format!(
            "a = {{ kind = 'clock', params = {{ count = 4, period = 1 }} }}
             q = {{ kind = 'queue', params = {{ capacity = 1, full = '{full}' }} }}
             s = {{ kind = 'server', params.service = 10 }}
             c = {{ kind = 'sink', params = {{ record = true, observe = 'age' }} }}"
        );
        run(&model(&actors, "a>q q>s s>c"))
    };
    assert_eq!(queue("block").lines(), ["11 c 1.0", "21 c 2.0", "31 c 3.0", "41 c 12.0"]);
    let dropping = queue("drop");
    assert_eq!(dropping.lines(), ["11 c 1.0", "21 c 2.0"]);
    assert_eq!(["q.dropped", "q.wait", "c"].map(|name| dropping.mean(name)), [0.5, 4.5, 14.5]);
}

#[test]
fn a_merge_takes_turns_or_keeps_priorities() {
    let merged = |policy: &str| {
        let actors = format!(
            "a = {{ kind = 'source', count = 2, params = {{ values = ['=index', '=index'], start = '=index' }} }}
             m = {{ kind = 'merge', params.policy = '{policy}' }}
             c = {{ code = 'for i = 1, 4 do delay(5) print((recv(\"in\"))) end' }}"
        );
        run(&model(&actors, "a[1]>m a[0]>m m>c")).values().concat()
    };
    assert_eq!([merged("fair"), merged("priority")], ["0011", "0110"]);
}

#[test]
fn a_router_follows_its_rule() {
    let routed = |values: &str, params: &str| {
        let actors = format!(
            "a = {{ kind = 'source', params = {{ period = 1, {values} }} }}\nr = {{ kind = 'router', params = {{ {params} }} }}
             c = {{ count = 2, code = 'while true do recv(\"in\") print(index) end' }}"
        );
        run(&model(&actors, "a>r r>c[0] r>c[1]")).values().concat()
    };
    assert_eq!(routed("count = 4", ""), "0101");
    assert_eq!(routed("values = [{k = 3}, {k = 5}, {k = 2}]", "route = 'value', field = 'k'"), "110");
    let ones = routed("count = 1000", "route = 'random', weights = [1, 3]").matches('1').count();
    assert!((700..800).contains(&ones), "{ones}");
}

#[test]
fn a_rust_actor_that_panics_or_awaits_a_stranger_fails_in_order() {
    async fn panics(mut actor: Actor) -> Result<()> {
        actor.delay(1.0).await?;
        panic!("boom")
    }
    let kinds = Kinds::builtin()
        .with(Kind::new("panics", panics))
        .with(Kind::new("strays", |_| std::future::pending()));
    let run = |kind| {
        everywhere(&Loader::text(format!("[actors.a]\nkind = '{kind}'")).kinds(kinds.clone()).load().unwrap())
    };
    assert_eq!(run("panics").error(), "`a` failed at time 1: model.toml:1: it panicked: boom");
    assert_has(run("strays").error(), "not one of tryst's operations");
}

#[test]
fn an_operation_that_is_not_awaited_is_an_error_whoever_runs_first() {
    for goes_on in [false, true] {
        let hasty = Kind::new("hasty", move |mut actor| async move {
            drop(actor.send("out", 1));
            if goes_on { actor.delay(1.0).await } else { Ok(()) }
        });
        let actors = "[actors.a]\nkind = 'hasty'\n[actors.b]\ncode = 'recv(\"in\")'";
        let model =
            Loader::text(actors.to_owned() + &wires("a.out b.in")).kinds(Kinds::builtin().with(hasty));
        assert_has(everywhere(&model.load().unwrap()).error(), "add `.await`");
    }
}
