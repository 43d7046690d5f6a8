//! Amalthea models.

use std::fs;

use tryst::{Loader, Model};
use tryst_coordinator::Placement;

use super::{
    assert_any_saving_runs_alike, assert_close, assert_import_runs_alike, assert_refused, bounds_of, example,
    field_file,
};
use crate::network::{across_nodes, in_one_process};
use crate::support::{Desk, assert_has, everywhere, project};

const CALL: &str = r#"<items xsi:type="am:RunnableCall" runnable="Regulate?type=Runnable"/>"#;

fn cruise() -> String {
    fs::read_to_string(project("configs/realtime/cruise.amxmi")).unwrap()
}

/// The example with one change, and without the time of its accesses.
fn changed(old: &str, new: &str) -> Model {
    assert_has(&cruise(), old);
    Desk::new()
        .with("m.amxmi", cruise().replace(old, new))
        .loader("m.amxmi")
        .set("memory", false)
        .load()
        .unwrap()
}

#[test]
fn the_settings_choose_what_is_counted() {
    let worst = |loader: Loader| everywhere(&loader.load().unwrap()).max("Control.response");
    // `Sense` takes 1 ms in every 5, and `Control` from 3 to 9 ms.
    assert_close(worst(example("cruise.amxmi").set("memory", false)), 0.012);
    assert_close(worst(example("cruise.amxmi").set("memory", false).set("ticks", "best")), 0.004);
    // The label has ten cache lines. `Sense` writes them three times at 2 µs each, and `Control` reads them at 1 µs.
    assert_close(worst(example("cruise.amxmi")), 0.012 + 3.0 * 20e-6 + 10e-6);
    let random = worst(example("cruise.amxmi").set("ticks", "random").set("duration", 1));
    assert!((0.005..0.012).contains(&random), "{random}");
}

#[test]
fn a_requirement_of_the_file_is_judged() {
    let verdict = |limit: &str| {
        in_one_process(&changed(r#"limitValue value="15""#, limit)).outcome.requirements.remove(0)
    };
    let (met, unmet) = (verdict(r#"limitValue value="13""#), verdict(r#"limitValue value="11""#));
    assert_eq!((&*met.name, met.met, unmet.met), ("InTime", true, false));
    assert_close(met.slack.unwrap(), 0.001);
}

#[test]
fn a_task_that_may_not_be_preempted_blocks_the_other() {
    let model = changed(
        r#"20ms?type=PeriodicStimulus" preemption="preemptive""#,
        r#"20ms?type=PeriodicStimulus" preemption="non_preemptive""#,
    );
    let [control, sense] = everywhere(&model).worst(["Control", "Sense"]);
    assert_close(control, 0.010);
    assert_close(sense, 0.006);
}

#[test]
fn a_switch_on_a_mode_is_listed_and_bounded_by_its_longest_branch() {
    let switch = format!(
        r#"<items xsi:type="am:Switch"><entries name="off"/><defaultEntry>{CALL}</defaultEntry></items>"#
    );
    let model = changed(CALL, &switch);
    assert_has(&in_one_process(&model).outcome.warnings.join("\n"), "m.amxmi:9: modes are not followed");
    assert_close(bounds_of(&model)["Control"].clone().unwrap(), 0.012);
}

#[test]
fn nothing_is_dropped_in_silence() {
    let model = changed(
        "<operatingSystems name=\"OS\">",
        "<osOverheads name=\"slow\"/><operatingSystems name=\"OS\">",
    );
    assert_has(
        &in_one_process(&model).outcome.warnings.join("\n"),
        "m.amxmi:42: `<osOverheads>` in `<osModel>` is not read",
    );
    for (old, new, line, words) in [
        (CALL, r#"<items xsi:type="am:WhileLoop"/>"#, 9, "a `WhileLoop` is not supported"),
        ("Regulate?type", "Regulat?type", 9, "Regulat"),
        (
            r#"PeriodicStimulus" name="Every5ms""#,
            r#"ArrivalCurveStimulus" name="Every5ms""#,
            49,
            "is not supported",
        ),
        (
            r#"<items xsi:type="am:LabelAccess" data="Speeds?type=Label" access="read"/>"#,
            CALL,
            19,
            "call itself?",
        ),
        ("amalthea/3.0.0", "amalthea/0.8.1", 2, "0.9"),
    ] {
        assert_refused("m.amxmi", &cruise().replace(old, new), line, words);
    }
}

#[test]
fn it_can_be_imported_and_saved_in_any_way() {
    assert_import_runs_alike(project("configs/realtime/cruise.amxmi"), "");
    assert_any_saving_runs_alike("cruise.amxmi");
}

#[test]
#[ignore = "it needs ../shared"]
fn the_waters_challenge_has_the_computed_responses() {
    let file = field_file("amalthea/waters2019-mapped.amxmi");
    let model = Loader::file(&file).set("memory", false).load().unwrap();
    let (run, bounds) = (in_one_process(&model), bounds_of(&model));
    let computed = [
        ("DASM", 1.859995),
        ("CANbus_polling", 0.59968),
        ("EKF", 5.35935),
        ("OS_Overhead", 79.75992),
        ("Lidar_Grabber", 13.66),
    ];
    for (task, milliseconds) in computed {
        assert_close(run.worst([task])[0], milliseconds / 1000.0);
        assert_close(bounds[task].clone().unwrap(), milliseconds / 1000.0);
    }
    assert_eq!(run.mean("PRE_Localization_gpu_POST.missed"), 1.0);

    // The data set's own bounds allow for the time at the memory.
    let with_memory = Loader::file(&file).set("duration", 0.5).load().unwrap();
    let slower = in_one_process(&with_memory);
    for (task, bound) in [("DASM", 0.0019), ("EKF", 0.0054), ("Lidar_Grabber", 0.0257)] {
        assert!(
            (run.worst([task])[0]..=bound).contains(&slower.worst([task])[0]),
            "{task}: {:?}",
            slower.worst([task])
        );
    }
    assert_eq!(across_nodes(&with_memory, 3, Placement::RoundRobin, 1), slower);
    assert_import_runs_alike(file, "--set duration=0.5");
}

#[test]
#[ignore = "it needs ../shared"]
fn a_model_of_format_0_9_runs_and_shows_its_overload() {
    let run = everywhere(&Loader::file(field_file("amalthea/democar.amxmi")).load().unwrap());
    assert_eq!((run.mean("Core_1.utilisation"), run.outcome.tasks.len()), (1.0, 3));
    assert_eq!(
        run.outcome.requirements.iter().map(|verdict| verdict.met).collect::<Vec<_>>(),
        [false, false, true]
    );
}
