//! Actors and channels that come and go while a model runs.

use tryst::{Actor, Connection, End, Kind, Kinds, Loader, Result, Value};

use crate::support::{assert_has, everywhere, run, run_mapped, wires};

const WORKERS: &str = r#"
    [actors.worker]
    count = 0
    params = { factor = 1 }
    code = 'while true do record("got", recv("in") * params.factor + index) end'
"#;

fn boss(code: &str) -> String {
    format!("{WORKERS}[actors.boss]\nrewires = true\ncode = '''{code} '''\n")
}

#[test]
fn a_change_waits_for_a_deadlock_and_comes_before_time_advances() {
    let code = "delay(1) create('worker[5]', {factor = 10}) connect('boss.out', 'worker[5].in')
        print(width('out')) wait_for_deadlock() print(width('out')) send('out', 2)";
    let ran = run(&(boss(code) + "[actors.late]\ncode = 'delay(2) print(\"late\")'"));
    assert_eq!(ran.lines(), ["1 boss \"0\"", "1 boss \"1\"", "1 worker[5] 25", "2 late \"late\""]);
    assert_eq!(ran.outcome.counts.actors, 3);
}

#[test]
fn a_change_can_remove_a_real_deadlock() {
    let code =
        "disconnect('sender.out', 'deaf.in') create('worker[0]') connect('sender.out', 'worker[0].in')";
    let others = "[actors.sender]\ncode = 'send(\"out\", 7) print(\"sent\")'\n[actors.deaf]\ncode = ''";
    assert_eq!(run(&(boss(code) + others + &wires("sender.out deaf.in"))).values(), ["sent", "7"]);
}

#[test]
fn a_new_channel_can_be_a_buffer_or_a_link() {
    let code = "create('worker[0]') connect('boss.slow', 'worker[0].in', {latency = 3})
        connect('boss.note', 'boss.back', {capacity = 1}) wait_for_deadlock()
        send('slow', 4) send('note', 'kept') print((recv('back')))";
    assert_eq!(run(&boss(code)).lines(), ["0 boss \"kept\"", "3 worker[0] 4"]);
}

#[test]
fn a_removed_actor_is_unwound_and_its_timers_go_with_it() {
    let victim = r#"[actors.victim]
        code = 'local _ <close> = setmetatable({}, {__close = function() print("closed") end}) delay(9)'"#;
    let ran = run(&(boss("delay(2) remove('victim')") + victim));
    assert_eq!(
        (ran.lines(), ran.outcome.end, ran.outcome.time),
        (vec!["2 victim \"closed\"".into()], End::Finished, 2.0)
    );
}

#[test]
fn a_mapping_line_for_a_group_covers_the_actors_created_in_it() {
    let model = r#"
        actors.boss = { rewires = true, code = 'create("job[0]") create("job[1]")' }
        actors.job = { count = 0, code = 'function fire() end function postfire() print("done") return false end' }
        actors.cpu = { kind = "processor" }"#;
    let times: Vec<_> =
        run_mapped(model, "job cpu time=2").transcript.records.iter().map(|record| record.0).collect();
    assert_eq!(times, [2.0, 4.0]);
}

#[test]
fn a_change_that_cannot_apply_names_who_asked_and_where() {
    for (code, problem) in [
        ("create('worker[0]') create('worker[0]')", "cannot create `worker[0]`: it exists already"),
        ("create('wroker[0]')", "did you mean `worker`?"),
        ("create('boss[1]')", "needs a `count`"),
        ("remove('worker[3]')", "cannot remove `worker[3]`"),
        ("connect('boss.a', 'nobody.b')", "there is no `nobody`"),
        ("connect('boss', 'boss.b')", "as `actor.port`"),
        ("connect('boss.a', 'boss.b') connect('boss.b', 'boss.c')", "`boss.b` is not an output"),
        ("disconnect('boss.a', 'boss.b')", "no channel joins them"),
        ("connect('boss.a', 'boss.b', {capacity = -1})", "capacity"),
    ] {
        let ran = run(&boss(code));
        assert_has(ran.error(), "`boss` failed at time 0: model.toml:8");
        assert_has(ran.error(), problem);
    }
    assert_has(run("actors.a.code = 'remove(\"a\")'").error(), "`rewires = true`");
}

#[test]
fn rust_changes_the_topology_as_a_script_does() {
    async fn rewire(mut actor: Actor) -> Result<()> {
        actor.create("worker[1]", Value::table([("factor", 3)])).await?;
        actor.connect("boss.out", "worker[1].in", Connection::default()).await?;
        actor.wait_for_deadlock().await?;
        actor.send("out", 2).await?;
        actor.disconnect("boss.out", "worker[1].in").await?;
        actor.remove("worker[1]").await
    }
    let text = format!("{WORKERS}[actors.boss]\nrewires = true\nkind = 'boss'");
    let ran = everywhere(
        &Loader::text(text).kinds(Kinds::builtin().with(Kind::new("boss", rewire))).load().unwrap(),
    );
    assert_eq!((ran.values(), ran.outcome.end), (vec!["7".to_owned()], End::Finished));
}
