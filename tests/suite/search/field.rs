//! Searches on files from the field, as they are.

use super::{front, search, sheet};
use crate::realtime::field_file;
use crate::support::{Desk, project};

/// The two ends are those of SDF3's own analysis of this graph.
#[test]
#[ignore = "it needs ../shared"]
fn the_decoders_buffers_run_from_the_least_that_work_to_full_speed() {
    let graph = field_file("sdf3-gpl/h263decoder.xml");
    let line = format!("{} --capacities *=1..1024 --minimise total_capacity", graph.display());
    let desk = Desk::new();
    assert_eq!(
        front(&search(&desk, &format!("{line} --minimise period --budget 20")))[0],
        [1189.0, 633_253.0]
    );
    assert_eq!(front(&search(&desk, &format!("{line} --require period<=332046 --budget 300"))), [[1224.0]]);
}

#[test]
#[ignore = "it needs ../shared"]
fn a_graph_on_four_cores_comes_close_to_a_quarter_of_its_work() {
    let [graph, platform] = [
        field_file("sdf3-gpl/mp3decoder_granule_parallelism.xml"),
        project("configs/realtime/parts/quad.toml"),
    ];
    let line =
        format!("{} --platform {} --place *=core --minimise period", graph.display(), platform.display());
    let desk = Desk::new();
    // One core is too slow for the file's own requirement.
    let work = search(&desk, &format!("{line} --only-on *=core[0]"))["nearest"]["figures"]["period"]
        .as_f64()
        .unwrap();
    let period = front(&search(&desk, &format!("{line} --budget 20")))[0][0];
    assert!(period >= work / 4.0 && period < 1.1 * work / 4.0, "{period} of {work}");
    // The seed breaks ties, and the search gives the mean over several.
    let alone =
        desk.tryst("run search/front/1.toml --json").summary()["stats"]["period"]["mean"].as_f64().unwrap();
    assert!((alone / period - 1.0).abs() < 1e-3, "{alone} and {period}");
}

/// The bounds are pyCPA's.
#[test]
#[ignore = "it needs ../shared"]
fn offsets_bring_a_frames_response_close_to_its_bound() {
    let matrix = field_file("dbc/ford_lincoln_base_pt.dbc");
    let desk = Desk::new()
        .with("bounds.csv", std::fs::read(field_file("dbc/ford-classic-500k-bounds.csv")).unwrap());
    desk.succeed(&format!(
        "import {} --set fd=false --set bitrate=500000 --set duration=100ms --out m.toml",
        matrix.display()
    ));
    for row in sheet(&desk, "bounds.csv").iter().step_by(70) {
        let summary = search(
            &desk,
            &format!("m.toml --offsets * --maximise {}.response.max --budget 12", row["frame"]),
        );
        let share = front(&summary)[0][0] * 1e3 / row["bound_ms"].parse::<f64>().unwrap();
        assert!((0.95..1.0 + 1e-9).contains(&share), "{share} of {row:?}");
    }
}

#[test]
#[ignore = "it needs ../shared"]
fn waters_gets_fewer_misses_than_its_published_mapping() {
    let line = format!("{} --set duration=1.2", field_file("amalthea/waters2019-mapped.amxmi").display());
    let desk = Desk::new();
    let summary =
        search(&desk, &format!("{line} --place *=* --priorities * --minimise missed_deadlines --budget 150"));
    let misses = |line: &str| {
        desk.tryst(&format!("run {line} --json")).summary()["missed_deadlines"].as_f64().unwrap()
    };
    // The planner takes longer than its deadline on any core.
    assert_eq!(summary["nearest"]["figures"]["missed_deadlines"], misses("search/nearest.toml"));
    assert!(misses("search/nearest.toml") < misses(&line), "{summary}");
}
