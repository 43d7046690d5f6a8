//! Islands, placement, and what users are told of them.

use tryst::{End, Loader, Model};
use tryst_coordinator::Placement;
use tryst_runtime::model::ModelInternals;

use crate::network::{in_one_process, interrupted_across_nodes, with_nudges};
use crate::support::{Desk, assert_has, everywhere, project, wires};

const IDLE: &str = "code = ''";

fn homes(model: &Model, nodes: u32) -> Vec<u32> {
    model.place(Placement::Auto, nodes).placement.to_vec()
}

fn load(toml: &str) -> Model {
    Loader::text(toml).load().unwrap()
}

#[test]
fn auto_cuts_links_before_rendezvous_and_long_links_before_short() {
    let ring = |odd: &str, even: &str| {
        let list = format!("a[2*i].out a[2*i+1].in each=4 {odd}, a[2*i+1].out a[(2*i+2)%8].in each=4 {even}");
        load(&format!("model.resolution = 1\n[actors.a]\ncount = 8\n{IDLE}{}", wires(&list)))
    };
    for (odd, even, lookahead) in
        [("latency=3", "", 3), ("", "latency=3", 3), ("latency=50", "latency=2", 50)]
    {
        for nodes in [2, 4] {
            let setup = ring(odd, even).place(Placement::Auto, nodes);
            assert_eq!(setup.islands.unwrap().lookahead, lookahead);
            let share = |node| setup.placement.iter().filter(|&&home| home == node).count() as u32;
            assert!((0..nodes).all(|node| share(node) == 8 / nodes), "{:?}", setup.placement);
        }
    }
}

#[test]
fn auto_cuts_a_mesh_near_its_waist_and_respects_pins() {
    let mesh = Loader::file(project("configs/bench/noc.toml")).set("n", 16).load().unwrap();
    let placed = homes(&mesh, 4);
    let channels = mesh.spec().channels.iter();
    let cut = channels.filter(|link| placed[link.from.actor as usize] != placed[link.to.actor as usize]);
    // Splitting the mesh into quarters cuts 64 channels, and round-robin cuts 480.
    assert!(cut.count() <= 110);
    assert!((0..4).all(|node| placed.iter().filter(|&&home| home == node).count().abs_diff(64) <= 2));
    let pairs = format!("[actors.a]\ncount = 4\nnode = '3 - index'\n{IDLE}\n[actors.b]\ncount = 4\n{IDLE}");
    assert_eq!(homes(&load(&(pairs + &wires("a[i].out b[i].in each=4"))), 4), [3, 2, 1, 0, 3, 2, 1, 0]);
}

#[test]
fn a_profile_is_saved_and_weighs_the_next_placement() {
    let model = "[actors.a]\ncount = 4\ncode = 'send(\"out\") recv(\"in\")'".to_owned()
        + &wires("a[i].out a[(i+1)%4].in each=4 latency=1");
    let desk = Desk::new().with("m.toml", model);
    let alone = desk.tryst("run m.toml --json --save-profile alone.json").result();
    assert_eq!(desk.tryst("run m.toml --json --nodes 2 --save-profile p.json").result(), alone);
    let [first, mut profile] = ["alone.json", "p.json"]
        .map(|file| serde_json::from_str::<serde_json::Value>(&desk.read(file)).unwrap());
    assert_eq!((&profile["format"], &profile["transfers"]["a[3].out a[0].in"]), (&1.into(), &1.into()));
    assert_eq!(profile["transfers"], first["transfers"]);
    assert!(profile["seconds"]["a[2]"].as_f64().unwrap() > 0.0);

    profile["seconds"] = serde_json::json!({ "a[0]": 1, "a[1]": 1, "a[2]": 3, "a[3]": 1 });
    let weighed = serde_json::from_value(profile.clone()).unwrap();
    let placed = Placement::Auto.homes(desk.loader("m.toml").load().unwrap().spec(), 2, Some(&weighed));
    assert_eq!(placed.iter().filter(|&&home| home == placed[2]).count(), 1, "{placed:?}");
    let desk = desk.with("p.json", format!("\u{feff}{profile}\r\n")).with("bad.json", "{}");
    assert_eq!(desk.tryst("run m.toml --json --nodes 2 --profile p.json").result(), alone);
    let refused = desk.tryst("run m.toml --nodes 2 --profile bad.json");
    assert_eq!(refused.status, Some(2));
    assert_has(&refused.stderr, "--save-profile");
}

#[test]
fn check_and_the_end_of_a_run_name_what_limits_parallel_speed() {
    let actors = format!("[actors.a]\nnode = 0\n{IDLE}\n[actors.b]\nnode = 1\n{IDLE}\n");
    let cases = [
        (wires("a.out b.in"), "the rendezvous from `a.out` to `b.in` joins them; give it a `latency`"),
        (wires("a.out b.in capacity=2"), "the buffer from `a.out` to `b.in`"),
        (
            wires("a.x b.x latency=5, b.y a.y latency=2"),
            "for 3.5 of model time; the shortest link between them, from `b.y` to `a.y`, takes 2",
        ),
        ("[model]\nmapping = 'm.map'".to_owned(), "the mapping of `a.e` to `b.e` (m.map:1)"),
        ("rewires = true".to_owned(), "`b` has `rewires = true` (m.toml:4); declare the whole topology"),
        ("[model]\niterations = 9".to_owned(), "If `iterations` ends the run, it is run a second time"),
        (String::new(), "nothing joins the nodes"),
    ];
    for (more, advice) in cases {
        let desk = Desk::new().with("m.toml", format!("{actors}{more}")).with("m.map", "a.e b.e");
        assert_has(&desk.tryst("check m.toml").stdout, advice);
        assert_has(&desk.tryst("run m.toml --nodes 2").stderr, advice);
        let summary = desk.tryst("run m.toml --nodes 2 --json").summary();
        assert_has(summary["run"]["parallel"].as_str().unwrap(), advice);
    }
}

#[test]
fn a_share_holds_only_its_nodes_channels_and_parameters() {
    let toml = format!("[actors.a]\ncount = 1000\nparams.own = '=index'\n{IDLE}");
    let setup = load(&(toml + &wires("a[i].out a[i+1].in each=999 latency=1"))).place(Placement::Auto, 10);
    for share in (0..10).map(|node| setup.share(node).model) {
        assert!(share.channels.len() <= 103 && share.settings.len() <= 103);
    }
}

#[test]
fn a_failure_ends_the_run_although_another_island_is_stuck_beyond_it() {
    let model =
        "[actors.early]\nnode = 0\ncode = 'for _ = 1, 3e6 do end delay(1) print(1) error(\"planned\")'
        [actors.late]\nnode = 1\ncode = 'delay(1) print(2) delay(1) print(3) while true do end'";
    let desk = Desk::new().with("m.toml", model.to_owned() + &wires("early.out late.in latency=10"));
    let [alone, shared] = ["", "--nodes 2"].map(|flags| desk.tryst(&format!("run m.toml --json {flags}")));
    assert_has(&alone.stderr, "planned");
    assert_eq!((shared.status, shared.result(), shared.stderr), (Some(1), alone.result(), alone.stderr));
}

#[test]
fn a_run_that_moves_to_one_node_gives_each_line_once() {
    let model = "[actors.a]\ncount = 2\ncode = '''for i = 1, 30000 do
        if index == 0 then send('out', i) recv('in') else record('got', recv('in')) send('out') end delay(1) end'''";
    let desk =
        Desk::new().with("m.toml", model.to_owned() + &wires("a[i].out a[1-i].in each=2 latency=0.25"));
    let [alone, shared] =
        ["alone", "shared --nodes 2"].map(|out| desk.tryst(&format!("run m.toml --json --out {out}")));
    assert_eq!(shared.result(), alone.result());
    assert!(desk.read("shared/records.jsonl") == desk.read("alone/records.jsonl"));
    assert_has(shared.summary()["run"]["parallel"].as_str().unwrap(), "the run moved to one node");
}

#[test]
fn setting_scripts_aside_changes_no_result() {
    let code = "local next = coroutine.wrap(function() for i = 1, 1e9 do for _ = 1, 2000 do end coroutine.yield(i) end end)
        for _ = 1, 500 do
          local list = {3, 1, 2} table.sort(list, function(a, b) for _ = 1, 500 do end return a < b end)
          record('got', choose{{send = 'out', value = next()}, {recv = 'in'}, timeout = rand.integer(0, 2)})
        end";
    let model = load(&format!(
        "[actors.a]\ncount = 3\ncode = '''{code}'''{}",
        wires("a[i].out a[(i+1)%3].in each=3")
    ));
    assert_eq!(with_nudges(&model), in_one_process(&model));
}

#[test]
fn an_actor_finds_each_of_many_ports() {
    let ports = (0..40).map(|port| format!("a.p{port} b.q{port}")).collect::<Vec<_>>().join(",");
    let actors = "[actors.a]\ncode = 'for i = 0, 39 do send(\"p\" .. i, i) end'
        [actors.b]\ncode = 'for i = 0, 39 do record(\"got\", recv(\"q\" .. i)) end'";
    let values = everywhere(&load(&(actors.to_owned() + &wires(&ports)))).values();
    assert!(values.into_iter().eq((0..40).map(|value| value.to_string())));
}

#[test]
fn a_lightly_loaded_mesh_takes_a_cycle_for_each_hop() {
    let mesh =
        Loader::file(project("configs/bench/noc.toml")).set("n", 3).set("cycles", 20_000).set("load", 0.02);
    let latency = in_one_process(&mesh.load().unwrap()).outcome.stats["router.latency"];
    // Two places on a line of n are (n² - 1) / 3n apart on average, and a mesh has two dimensions.
    assert!((latency.mean() / (2.0 * 8.0 / 9.0) - 1.0).abs() < 0.04, "{latency:?}");
}

#[test]
fn an_interrupt_hides_what_an_island_did_at_a_time_that_another_has_not_reached() {
    let model = load(
        "actors.ahead.code = 'delay(5) record(\"late\", 1) error(\"too late\")'
        actors.behind.code = 'delay(1) record(\"early\", 1) while true do propose(\"e\") end'",
    );
    assert!(model.place(Placement::Auto, 2).islands.is_some());
    let mut moves = 0..2000;
    let run = interrupted_across_nodes(&model, 2, Placement::Auto, 1, || moves.next().is_none());
    let names: Vec<_> = run.transcript.records.iter().map(|(_, _, name, _)| name.as_str()).collect();
    assert_eq!((run.outcome.end, run.outcome.error, names), (End::Interrupted, None, vec!["early"]));
}
