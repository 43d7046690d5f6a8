//! CAN, frames, and channels that take a bus by themselves.

use tryst::Loader;
use tryst_coordinator::Placement;
use tryst_runtime::model::ModelInternals;

use super::{assert_close, assert_refused, bounds_of, system};
use crate::support::{assert_has, run, wires};

#[test]
fn the_lowest_identifier_wins_but_does_not_interrupt() {
    let run = run(&system(
        1000,
        "bus can: bitrate = 1
         early frame bus: id = 0x700, size = 8, period = 1000
         second frame bus: id = 0x200, size = 0, period = 1000, offset = 1
         first frame bus: id = 0x100, size = 2, period = 1000, offset = 2",
    ));
    // They have 135, 55 and 75 bits.
    assert_eq!(
        run.worst(["early", "first", "second"]),
        [135.0, 135.0 + 75.0 - 2.0, 135.0 + 75.0 + 55.0 - 1.0]
    );
}

#[test]
fn a_frame_takes_as_long_as_its_bits() {
    let duration = |bus: &str, frame: &str| {
        let lines = format!(
            "bus can: bitrate = 1, data_bitrate = 4{bus}\n f frame bus: id = 1, period = 5000, {frame}"
        );
        run(&system(4000, &lines)).max("f.response")
    };
    assert_eq!(duration(", stuffing = 'none'", "size = 8"), 111.0);
    assert_eq!(duration("", "size = 8, extended = true"), 160.0);
    assert_eq!(duration("", "size = 60, fd = true"), 33.0 + 679.0 / 4.0);
    assert_eq!(duration("", "size = 60, fd = true, brs = false"), 33.0 + 679.0);
}

#[test]
fn a_send_does_not_hold_up_its_task() {
    let run = run(&system(
        1000,
        "cpu processor
         bus can: bitrate = 1
         sender task cpu: period = 1000, steps = [{ send = 'f' }, { compute = 5 }, { send = 'f' }]
         f frame bus: id = 1, size = 8, to = 'receiver'
         receiver task: record = true",
    ));
    assert_eq!(run.worst(["sender", "f"]), [5.0, 265.0]);
    assert_eq!(run.lines(), ["135 receiver 0.0", "270 receiver 0.0"]);
}

#[test]
fn a_channel_takes_the_bus_only_between_processors() {
    let arrival = |processor: &str| {
        let lines = format!(
            "p processor\n q processor\n link bus: bandwidth = 2
             a task p: period = 100, cost = 1\n b task {processor}: cost = 1, record = true"
        );
        let run = run(&(system(99, &lines) + &wires("a.out b.in via='link' size=16")));
        (run.lines(), run.max("a.response"))
    };
    assert_eq!(arrival("p"), (vec!["2 b 1.0".to_owned()], 1.0));
    assert_eq!(arrival("q"), (vec!["10 b 1.0".to_owned()], 1.0));
}

#[test]
fn a_frame_takes_the_transit_to_its_bus_and_again_from_it() {
    let text = system(
        990,
        "p processor\n q processor\n link bus: bandwidth = 2, transit = 3
         a task p: period = 100, steps = [{ compute = 1 }, { send = 'f' }]
         f frame link: size = 16, to = 'b'
         b task q: cost = 2, record = true",
    ) + "[chains]\nway = ['a', 'b']";
    let run = run(&text);
    let whole_way = 1.0 + 3.0 + 8.0 + 3.0 + 2.0;
    assert_eq!((run.lines()[0].as_str(), run.max("way.age")), ("17 b 2.0", whole_way));
    assert_eq!(run.worst(["a", "f", "b"]), [1.0, 8.0, 2.0]);

    let model = Loader::text(text).load().unwrap();
    let chains = tryst_analysis::analyse(model.spec(), 1_000_000).chains;
    assert_eq!(chains[0].age_and_reaction, Ok([whole_way, 100.0 + whole_way]));
    let setup = model.place(Placement::Auto, 3);
    assert!(setup.is_spread() && setup.islands.is_some());
}

#[test]
fn a_transit_that_cannot_be_carried_out_is_refused() {
    let refuse = |lines: &str, line, words| assert_refused("m.toml", &system(9, lines), line, words);
    refuse("link bus: transit = 3\n a periodic link: period = 5, cost = 1", 3, "carries only frames");
    refuse("x bus: transit = 3\n y bus\n f frame x y: period = 5", 3, "different `transit`");
    refuse("link bus: transit = 1e-30\n f frame link: period = 5", 5, "rounds to zero");
    refuse("link bus: transit = -1\n f frame link: period = 5", 5, "`transit`");
}

/// The example of Davis, Burns, Bril and Lukkien (2007), in which the second frame of `c` is the worst, at 3.5.
#[test]
fn a_frame_can_be_delayed_through_its_own_predecessor() {
    let model = system(
        0.035,
        "bus can: bitrate = 135000
         a frame bus: id = 1, size = 8, period = 0.0025
         b frame bus: id = 2, size = 8, period = 0.0035, deadline = 0.00325
         c frame bus: id = 3, size = 8, period = 0.0035, deadline = 0.00325",
    );
    assert_close(run(&model).max("c.response"), 0.0035);
    let bounds = bounds_of(&Loader::text(&model).load().unwrap());
    for (frame, bound) in [("a", 0.002), ("b", 0.003), ("c", 0.0035)] {
        assert_close(bounds[frame].clone().unwrap(), bound);
    }
}

#[test]
fn a_frame_that_can_cannot_carry_is_an_error() {
    for (params, words) in [
        ("size = 8", "needs an `id`"),
        ("id = 0x800", "unless `extended` is true"),
        ("id = 1, size = 9", "unless `fd` is true"),
    ] {
        let model = system(10, &format!("bus can: bitrate = 1000\n f frame bus: period = 5, {params}"));
        assert_has(run(&model).error(), words);
    }
}
