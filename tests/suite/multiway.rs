//! Rendezvous of more than two.

use tryst::{Actor, Deadlock, Kind, Kinds, Loader, Result};

use crate::support::{everywhere, run, wires};

/// Each actor is ready one unit of time later than the one before.
const SENDERS: &str =
    "actors.tx = { count = 2, code = 'delay(index + 1) send(\"out\", index + 10) print(\"sent\")' }\n";
const RECEIVERS: &str =
    "actors.rx = { count = 2, code = 'delay(index + 3) record(\"got\", (recv(\"in\")))' }\n";

fn times(model: &str) -> Vec<f64> {
    run(model).transcript.records.iter().map(|record| record.0).collect()
}

#[test]
fn a_send_to_all_needs_every_receiver_at_once() {
    let model =
        |call| format!("{RECEIVERS}actors.a.code = '{call}(\"out\", 1)'{}", wires("a.out rx[i].in each=2"));
    assert_eq!((times(&model("send")), times(&model("send_all"))), (vec![3.0, 4.0], vec![4.0, 4.0]));
}

#[test]
fn a_receive_from_all_gives_a_list_in_lua_and_in_rust() {
    async fn relay(mut actor: Actor) -> Result<()> {
        let values = actor.recv_all("in").await?;
        actor.send_all("out", values).await
    }
    for body in ["kind = 'all'", "code = 'send_all(\"out\", recv_all(\"in\"))'"] {
        let text = format!(
            "{SENDERS}{RECEIVERS}actors.a.{body}{}",
            wires("tx[i].out a.in each=2, a.out rx[i].in each=2")
        );
        let ran = everywhere(
            &Loader::text(text).kinds(Kinds::builtin().with(Kind::new("all", relay))).load().unwrap(),
        );
        assert_eq!(
            ran.lines(),
            ["2 tx[0] \"sent\"", "2 tx[1] \"sent\"", "4 rx[0] [10,11]", "4 rx[1] [10,11]"]
        );
    }
}

#[test]
fn a_multiway_branch_that_times_out_has_taken_nothing() {
    let code =
        "print(choose{ {recv = \"in\", all = true}, timeout = 1.5 }) record(\"all\", recv_all(\"in\"))";
    let ran = run(&format!("{SENDERS}actors.a.code = '{code}'{}", wires("tx[i].out a.in each=2")));
    assert_eq!(ran.values(), ["nil", "sent", "sent", "[10,11]"]);
}

#[test]
fn a_barrier_takes_together_and_then_sends_together() {
    let model = format!(
        "{SENDERS}{RECEIVERS}actors.b.kind = 'barrier'{}",
        wires("tx[i].out b.in each=2, b.out rx[i].in each=2")
    );
    assert_eq!(run(&model).lines(), ["2 tx[0] \"sent\"", "2 tx[1] \"sent\"", "4 rx[0] 10", "4 rx[1] 11"]);
}

#[test]
fn a_step_grows_through_senders_to_all_and_barriers() {
    let actors = r#"
        actors.a = { count = 2, code = 'delay(5 * index) send_all("out", index) print("sent")' }
        actors.b.kind = "barrier"
        actors.seen.code = 'recv("in") print("seen")'"#;
    assert_eq!(times(&format!("{actors}{}", wires("a[i].out b.in each=2, a[0].out seen.in"))), [5.0; 3]);
}

const MERGE: &str = "{ kind = 'merge', params = { atomic = true } }";

#[test]
fn an_atomic_merge_stores_nothing() {
    let model = |merge| {
        let joined = wires("tx[i].out m.in each=2, m.out n.in, n.out rx[i].in each=2");
        format!("{SENDERS}{RECEIVERS}actors.m = {merge}\nactors.n = {merge}{joined}")
    };
    assert_eq!(times(&model("{ kind = 'merge' }")), [1.0, 2.0, 3.0, 4.0]);
    let atomic = run(&model(MERGE));
    assert!(atomic.lines().iter().all(|line| line.starts_with("4 ")), "{:?}", atomic.lines());
    assert_eq!(atomic.values().iter().filter(|value| *value == "10").count(), 2);
    assert_eq!(atomic.values().len(), 3);
}

#[test]
fn a_merge_that_feeds_itself_passes_nothing() {
    let joined = wires("tx[i].out m.in each=2, m.out m.in, m.out rx[0].in, m.out rx[1].in");
    let ran = run(&format!("{SENDERS}{RECEIVERS}actors.m = {MERGE}{joined}"));
    assert_eq!((ran.values().len(), ran.outcome.counts.transfers), (0, 0));
}

#[test]
fn a_pool_grants_its_oldest_resource_to_whoever_waited_longest() {
    let actors = r#"
        actors.pool = { kind = "pool", params = { initial = ["x", "y"] } }
        actors.user = { count = 4, code = 'delay(index) local r = recv("grant") print(r) delay(5) send("release", r)' }"#;
    let ran = run(&format!(
        "{actors}{}",
        wires("pool.grant user[i].grant each=4, user[i].release pool.release each=4")
    ));
    assert_eq!(ran.lines(), ["0 user[0] \"x\"", "1 user[1] \"y\"", "5 user[2] \"x\"", "6 user[3] \"y\""]);
    assert_eq!((ran.outcome.deadlock, ran.outcome.stats["pool.free"].sum()), (Some(Deadlock::Drained), 2.0));
}
