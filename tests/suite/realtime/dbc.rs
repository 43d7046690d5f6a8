//! CAN matrices in DBC files.

use std::fs;

use tryst::Loader;
use tryst_coordinator::Placement;

use super::{
    assert_any_saving_runs_alike, assert_close, assert_import_runs_alike, assert_refused, bounds_of, example,
    field_file,
};
use crate::network::{across_nodes, in_one_process};
use crate::support::{Desk, assert_has, everywhere, project};

fn powertrain() -> String {
    fs::read_to_string(project("configs/realtime/powertrain.dbc")).unwrap()
}

#[test]
fn a_matrix_runs_for_a_hyperperiod_at_its_own_bit_rate() {
    let run = everywhere(&example("powertrain.dbc").load().unwrap());
    assert_eq!(run.outcome.time, 0.1);
    assert_has(&run.outcome.about, "one hyperperiod, 100 ms");
    for (frame, bits) in
        [("EngineSpeed", 135.0), ("WheelSpeeds", 270.0), ("Torque", 365.0), ("Temperatures", 480.0)]
    {
        assert_close(run.worst([frame])[0], bits / 125_000.0);
    }
    assert_has(
        &run.outcome.warnings.join("\n"),
        "powertrain.dbc:19: a frame without a cycle time is not sent",
    );
    let faster = in_one_process(&example("powertrain.dbc").set("bitrate", 500_000).load().unwrap());
    assert_close(faster.max("EngineSpeed.response"), 135.0 / 500_000.0);
}

#[test]
fn a_frame_of_can_fd_switches_its_rate() {
    let text = powertrain() + "BA_ \"VFrameFormat\" BO_ 256 1;\n";
    let text = text.replace(
        "BA_DEF_ \"B",
        "BA_DEF_ BO_ \"VFrameFormat\" ENUM \"StandardCAN\",\"StandardCAN_FD\";\nBA_DEF_ \"B",
    );
    let desk = Desk::new().with("fd.dbc", text);
    let response = |name, value: &str| {
        in_one_process(&desk.loader("fd.dbc").set(name, value).load().unwrap()).max("EngineSpeed.response")
    };
    assert_close(response("data_bitrate", "1000000"), 33.0 / 125_000.0 + 114.0 / 1e6);
    assert_close(response("fd", "false"), 135.0 / 125_000.0);
}

#[test]
fn it_can_be_imported_and_saved_in_any_way() {
    assert_import_runs_alike(project("configs/realtime/powertrain.dbc"), "--set event_period=50ms");
    assert_any_saving_runs_alike("powertrain.dbc");
    let in_windows_1252: Vec<_> =
        powertrain().replace("rpm", "\0C").bytes().map(|byte| if byte == 0 { 0xb0 } else { byte }).collect();
    Desk::new().with("m.dbc", in_windows_1252).succeed("check m.dbc");
}

#[test]
fn what_cannot_be_sent_is_refused_at_its_line() {
    for (old, new, words) in [
        ("512 Torque: 4", "512 Torque: 100", "more than the 64 bytes"),
        ("512 Torque", "288 Torque", "the same identifier as `WheelSpeeds`"),
        ("512 Torque: 4", "512 Torque 4", "DBC has no such line"),
    ] {
        assert_refused("m.dbc", &powertrain().replace(old, new), 15, words);
    }
    let mistake = example("powertrain.dbc").set("bitrat", 1).load().err().unwrap();
    assert_has(&mistake.message, "did you mean `bitrate`?");
}

#[test]
#[ignore = "it needs ../shared"]
fn a_cars_matrix_has_the_bounds_of_pycpa() {
    let loader =
        || Loader::file(field_file("dbc/ford_lincoln_base_pt.dbc")).set("fd", false).set("bitrate", 500_000);
    let model = loader().set("duration", 3).load().unwrap();
    let (bounds, run) = (bounds_of(&model), in_one_process(&model));
    let mut table = csv::Reader::from_path(field_file("dbc/ford-classic-500k-bounds.csv")).unwrap();
    let mut late = 0;
    for row in table.records().map(Result::unwrap) {
        let [period, bound] = [2, 3].map(|column| row[column].parse::<f64>().unwrap() / 1000.0);
        assert_close(bounds[&row[0]].clone().unwrap(), bound);
        assert!(run.worst([&row[0]])[0] <= bound * (1.0 + 1e-12));
        late += u32::from(bound > period);
    }
    assert_eq!((bounds.len(), late), (150, 12));
    assert!((run.mean("bus.utilisation") - 0.7425).abs() < 1e-3);

    let short = loader().set("duration", 0.2).load().unwrap();
    assert_eq!(across_nodes(&short, 3, Placement::RoundRobin, 1), in_one_process(&short));
    assert_import_runs_alike(field_file("dbc/ford_lincoln_base_pt.dbc"), "--set duration=0.2");
}
