//! SDF3's dataflow graphs.

use std::fs;

use tryst::{End, Loader};

use super::{assert_any_saving_runs_alike, assert_import_runs_alike, assert_refused, example, field_file};
use crate::network::in_one_process;
use crate::support::{Desk, assert_has, everywhere, project};

fn scaler() -> String {
    fs::read_to_string(project("configs/realtime/scaler.xml")).unwrap()
}

#[test]
fn a_graph_runs_until_its_period_is_steady() {
    let run = everywhere(&example("scaler.xml").load().unwrap());
    assert_eq!((run.mean("period"), run.outcome.requirements[0].slack), (40.0, Some(10.0)));
    assert_has(&run.values()[0], "the period, 40, is steady after");
    // `camera` can start only when `scale` has freed all four places.
    let narrow = everywhere(&example("scaler.xml").set("lines_capacity", 4).load().unwrap());
    assert_eq!((narrow.mean("period"), narrow.outcome.requirements[0].met), (60.0, false));
}

#[test]
fn a_graph_maps_onto_a_platform() {
    let board = fs::read(project("configs/realtime/parts/board.toml")).unwrap();
    let desk = Desk::new()
        .with("g.xml", scaler())
        .with("b/board.toml", board)
        .with("one.map", "camera arm\nscale arm\ndisplay arm");
    let period = |options: &str| {
        let line = format!("run g.xml --platform b/board.toml --json {options}");
        desk.tryst(&line).summary()["stats"]["period"]["mean"].as_f64().unwrap()
    };
    // The bus carries four lines of 64 bytes and four of 32.
    assert_eq!([period(""), period("--nodes 2 --placement round-robin")], [384.0 / 8.0; 2]);
    assert_eq!(period("--set bandwidth=1000"), 20.0 + 15.0);
    assert_eq!(period("--mapping one.map"), 20.0 + 4.0 * 10.0 + 15.0);
}

#[test]
fn a_cyclo_static_graph_has_phases() {
    let text = scaler()
        .replace("sdfProperties", "csdfProperties")
        .replace("<sdf ", "<csdf ")
        .replace("</sdf>", "</csdf>")
        .replace(r#"type="out" rate="4""#, r#"type="out" rate="2*1,2""#)
        .replace(r#"time="20""#, r#"time="10,20,30""#);
    assert_eq!(
        everywhere(&Desk::new().with("g.xml", text).loader("g.xml").load().unwrap()).mean("period"),
        60.0
    );
}

#[test]
fn it_can_be_imported_and_saved_in_any_way() {
    assert_import_runs_alike(project("configs/realtime/scaler.xml"), "--set lines_capacity=5");
    assert_any_saving_runs_alike("scaler.xml");
}

#[test]
fn mistakes_are_refused_at_their_lines() {
    for (old, new, line, words) in [
        (r#"dstActor="scale""#, r#"dstActor="scal""#, 11, "did you mean `scale`?"),
        (r#"type="out" rate="4""#, r#"type="out" rate="four""#, 5, "`rate` must be a number"),
        (r#"<executionTime time="15"/>"#, "", 10, "`display` has no `<executionTime>`"),
    ] {
        assert_refused("g.xml", &scaler().replace(old, new), line, words);
    }
}

#[test]
#[ignore = "it needs ../shared"]
fn published_graphs_have_their_periods() {
    for (file, period) in [
        ("sdf3-gpl/modem.xml", 16.0),
        ("sdf3-gpl/h263decoder.xml", 332_046.0),
        ("sdf3-gpl/h263encoder.xml", 1_035_507.0),
        ("sdf3-gpl/mp3decoder_granule_parallelism.xml", 1_866_138.0),
        ("sdf3-gpl/mp3playback.xml", 120_000.0),
        ("sdf3-isc/small_cyclic.xml", 85.0),
        ("sdf3-isc/medium_cyclic.xml", 697.0),
        ("sdf3-isc/large_acyclic.xml", 820.0),
    ] {
        assert_eq!(
            in_one_process(&Loader::file(field_file(file)).load().unwrap()).mean("period"),
            period,
            "{file}"
        );
    }
    everywhere(&Loader::file(field_file("sdf3-gpl/modem.xml")).load().unwrap());
    assert_import_runs_alike(field_file("sdf3-isc/medium_cyclic.xml"), "");
}

#[test]
#[ignore = "it needs ../shared"]
fn the_h263_decoder_needs_the_published_buffers() {
    let with = |[first, second, third]: [i64; 3]| {
        let loader = Loader::file(field_file("sdf3-gpl/h263decoder.xml"));
        let loader = loader
            .set("vld2iq_capacity", first)
            .set("iq2idct_capacity", second)
            .set("idct2mc_capacity", third);
        in_one_process(&loader.load().unwrap())
    };
    assert_eq!(
        [[594, 1, 594], [618, 2, 604]].map(|sizes| with(sizes).mean("period")),
        [633_253.0, 332_046.0]
    );
    assert!(with([617, 2, 604]).mean("period") > 332_046.0);
    assert_eq!(with([593, 1, 594]).outcome.end, End::Deadlock);
}
