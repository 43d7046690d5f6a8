//! What the built-in kinds are made of, used from a user's own kinds: rightly, and wrongly.

use std::cell::RefCell;

use tryst::{
    Actor, Discipline, FIRE_BEGIN, FIRE_END, Firings, Kind, Kinds, Loader, OpenAges, ResourceSort,
    ResourceSpec, Result, SamplesHandle, Scheduling, Value,
};

use crate::desk::Desk;
use crate::network::{Run, in_one_process};
use crate::support::*;

fn run_with(kind: Kind, toml: &str, mapping: &str) -> Run {
    everywhere(&load_mapped(toml, mapping, Kinds::builtin().with(kind)).unwrap())
}

fn run_alone<F: Future<Output = Result<()>> + 'static>(
    body: impl Fn(Actor) -> F + Send + Sync + 'static,
) -> Run {
    run_with(Kind::new("own", body), "actors.a.kind = 'own'", "")
}

#[test]
fn a_handle_gives_what_its_name_does() {
    let by_name = run_alone(async |mut actor: Actor| {
        actor.level("load", 4.0)?;
        actor.delay(1.0).await?;
        actor.observe("size", 3.0)
    });
    let by_handle = run_alone(async |mut actor: Actor| {
        let (load, size) = (actor.level_handle("load"), actor.samples_handle("size"));
        actor.set_level(&load, 4.0)?;
        actor.delay(1.0).await?;
        actor.add_sample(&size, 3.0)
    });
    assert_eq!([by_handle.mean("load"), by_handle.mean("size")], [4.0, 3.0]);
    assert_eq!(by_handle.outcome.digest, by_name.outcome.digest);
    let not_finite =
        run_alone(async |mut actor: Actor| actor.add_sample(&actor.samples_handle("size"), f64::NAN));
    assert_has(not_finite.error(), "statistic `size` needs a finite number, not NaN");
}

#[test]
fn another_actors_handle_is_refused() {
    thread_local!(static SMUGGLED: RefCell<Option<SamplesHandle>> = const { RefCell::new(None) });
    let kind = Kind::new("own", async |mut actor: Actor| {
        let first =
            SMUGGLED.with_borrow_mut(|kept| kept.get_or_insert_with(|| actor.samples_handle("size")).clone());
        actor.add_sample(&first, 1.0)
    });
    let model = Loader::text("actors.a = { kind = 'own', count = 2 }").kinds(Kinds::builtin().with(kind));
    assert_has(in_one_process(&model.load().unwrap()).error(), "`size` is another actor's");
}

#[test]
fn a_destructor_adds_unfinished_work_only_at_the_end_of_the_run() {
    struct Backlog(Actor);

    impl Drop for Backlog {
        fn drop(&mut self) {
            let Some(end) = self.0.run_end() else { return };
            let late = self.0.samples_handle("late");
            end.add_repeated(&late, self.0.to_duration(end.tick()), 3);
            end.add_open(&late, OpenAges::aged(1.0));
        }
    }

    let kind = Kind::new("own", async |actor: Actor| {
        let duration = 2.0 + 100.0 * actor.index() as f64;
        Backlog(actor).0.delay(duration).await
    });
    let run = run_with(kind, "model.stop_time = 7\nactors.a = { kind = 'own', count = 2 }", "");
    assert_eq!(run.outcome.stats["late"].sum(), 21.0);
}

#[test]
fn exact_time_rounds_each_release_and_not_each_period() {
    let kind = Kind::new("own", async |mut actor: Actor| {
        let period = actor.to_exact(4.0 / 3.0)?;
        for frame in [1, 2, 300, 2] {
            actor.delay_until(period * frame).await?;
            actor.record("frame", frame as i64).await?;
        }
        Ok(())
    });
    let run = run_with(kind, "model.resolution = 1\nactors.a.kind = 'own'", "");
    assert_eq!(run.lines(), ["1 a 1", "3 a 2", "400 a 300", "400 a 2"]);
}

fn own_processor(change: fn(&mut Scheduling)) -> Kind {
    let serve = move |actor: Actor| {
        let mut scheduling = Scheduling::new(Discipline::Priority);
        scheduling.speed = Some(2.0);
        scheduling.is_preemptive = true;
        change(&mut scheduling);
        actor.serve_jobs(scheduling)
    };
    Kind::new("own", serve).events(&[FIRE_BEGIN, FIRE_END])
}

#[test]
fn a_users_processor_schedules_as_the_built_in_one_does() {
    let model = |cpu: &str| {
        format!(
            "model.stop_time = 60\nactors.cpu = {cpu}
            actors.fast = {{ kind = 'periodic', params = {{ period = 4, cost = 2, priority = 2 }} }}
            actors.slow = {{ kind = 'periodic', params = {{ period = 12, cost = 9, priority = 1 }} }}"
        )
    };
    let mapping = "fast cpu\nslow cpu";
    let built_in = run_mapped(&model("{ kind = 'processor', params = { speed = 2 } }"), mapping);
    let own = run_with(own_processor(|_| {}).serves_jobs(), &model("{ kind = 'own' }"), mapping);
    assert_eq!(own.mean("slow.response"), 6.5);
    assert_eq!(own.outcome.digest, built_in.outcome.digest);
}

#[test]
fn a_misused_scheduler_or_composite_fails_its_actor() {
    let error = |kind| run_with(kind, "actors.a.kind = 'own'", "").error().to_owned();
    assert_has(&error(own_processor(|_| {})), "declared with `serves_jobs()`");
    assert_has(&error(own_processor(|own| own.cores = 0).serves_jobs()), "`cores` must be from 1");
    assert_has(&error(own_processor(|own| own.speed = Some(0.0)).serves_jobs()), "`speed` must be above 0");
    assert_has(&error(own_processor(|own| own.slots = vec![1.0]).serves_jobs()), "`Discipline::Slots`");
    let with_a_task = Kind::new("own", async |mut actor: Actor| {
        actor.spawn(async |mut task| task.delay(1.0).await)?;
        actor.serve_jobs(Scheduling::new(Discipline::FirstCome)).await
    });
    assert_has(&error(with_a_task.serves_jobs()), "cannot have other tasks");
    assert_has(
        run_alone(async |mut actor: Actor| actor.run_inside(&[]).await.map(drop)).error(),
        "only a composite",
    );
}

#[test]
fn an_operation_that_needed_no_wait_must_still_be_awaited() {
    let run = run_alone(async |mut actor: Actor| {
        drop(actor.record("first", 1));
        actor.record("second", 2).await
    });
    assert_has(run.error(), "add `.await`");
}

#[test]
fn firings_that_are_stepped_by_hand_can_be_mapped() {
    let kind = Kind::new("own", async |actor: Actor| {
        let mut firings = Firings::new(actor);
        loop {
            let pair = firings.take_several("in", 2).await?;
            firings.fire().await?;
            firings.actor.record("second", pair[1].clone()).await?;
        }
    });
    let model = "actors.a.kind = 'own'\nactors.cpu.kind = 'processor'
        actors.feed = { kind = 'source', params = { count = 4 } }";
    let run = run_with(kind, &(model.to_owned() + &wires("feed.out a.in")), "a cpu time=3");
    assert_eq!(run.lines(), ["3 a 2", "6 a 4"]);
}

/// A 2 by 2 mesh, with a core at router 0 that runs `sender`, and one at router 3 that runs `receiver`.
fn mesh(load: f64, sender: &str, receiver: &str) -> Run {
    let mut text = format!(
        "model.stop_time = 200
        actors.r = {{ kind = 'mesh_router', count = 4, params = {{ side = 2, depth = 2, load = {load} }} }}
        actors.sender.code = '{sender}'\nactors.receiver.code = '{receiver}'"
    );
    text += &wires("sender.out r[0].in, r[3].out receiver.in");
    for (a, b, there, back) in
        [(0, 1, "east", "west"), (2, 3, "east", "west"), (0, 2, "south", "north"), (1, 3, "south", "north")]
    {
        text += &wires(&format!(
            "r[{a}].to_{there} r[{b}].from_{back} latency=1, r[{b}].to_{back} r[{a}].from_{there} latency=1"
        ));
    }
    run(&text)
}

#[test]
fn a_mesh_carries_a_cores_packets_at_a_cycle_for_each_hop() {
    let run = mesh(
        0.0,
        r#"for n = 1, 2 do send("out", { to = 3, n = n }) end"#,
        r#"while true do record("got", recv("in").n) end"#,
    );
    // Two hops, and a cycle to leave the last router.
    assert_eq!(run.lines(), ["3 receiver 1", "4 receiver 2"]);
    assert_eq!(run.mean("r.latency"), 2.0);
}

#[test]
fn a_slow_core_holds_back_the_sender_and_loses_nothing() {
    let sender = r#"for n = 1, 20 do send("out", { to = 3, n = n }) end observe("sent_by", now())"#;
    let run = mesh(0.3, sender, r#"delay(50) while true do record("got", recv("in").n) end"#);
    assert_eq!(run.values(), (1..=20).map(|n| n.to_string()).collect::<Vec<_>>());
    assert!(run.mean("sent_by") > 50.0);
}

#[test]
fn a_packet_that_cannot_be_delivered_fails_the_run() {
    let sending = |packet| mesh(0.0, &format!(r#"send("out", {packet})"#), r#"recv("in")"#);
    assert_has(sending("{ to = 4 }").error(), "a router's index, from 0 to 3");
    assert_has(sending("{ to = 1 }").error(), "its `out` has no channel");
}

#[test]
fn a_users_kind_can_be_named_in_uses() {
    let read = |params: &_| ResourceSpec::read(ResourceSort::Resource, params);
    let run = run_with(
        Kind::configured("dock", read, Actor::serve_users).serves_users(),
        r#"actors.quay = { kind = "dock", params = { capacity = 2 } }
        actors.ship = { count = 3, uses = ["quay"], code = 'shared("quay"):occupy(5) record("left", now())' }"#,
        "",
    );
    assert_eq!(run.values(), ["5.0", "5.0", "10.0"]);
}

#[test]
fn a_users_kind_can_have_its_file_read() {
    let count = async |mut actor: Actor| {
        let rows = actor.params().require::<Vec<Value>>("rows")?;
        actor.delay(rows.len() as f64).await
    };
    let kinds = Kinds::builtin().with(Kind::new("counter", count).reads_rows());
    let desk = Desk::new()
        .with("m.toml", "actors.a = { kind = 'counter', params = { file = 'rows.csv' } }")
        .with("rows.csv", "time,load\n1,7\n2,8\n4,9\n");
    assert_eq!(everywhere(&desk.loader("m.toml").kinds(kinds).load().unwrap()).outcome.time, 3.0);
}
