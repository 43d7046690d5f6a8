//! What version 0.1 wrote, and a program written for it. Add to `tests/compatibility`, and change nothing
//! there. `tests/cluster/format-1` and `format-2` have what it left on a cluster.

#[path = "../compatibility/api-0.1.rs"]
mod program;

use std::process::Command;

use serde_json::Value as Json;

use crate::support::{Desk, assert_has, project};

fn stored() -> Desk {
    let (desk, files) = (Desk::new(), project("tests/compatibility/format-1/."));
    assert!(Command::new("cp").arg("-R").args([files, desk.path("")]).status().unwrap().success());
    desk
}

#[test]
fn a_program_for_the_first_api_builds_and_passes() {
    program::main().unwrap();
}

#[test]
fn a_result_folder_in_format_1_opens_and_its_run_is_reproduced() {
    let desk = stored();
    desk.succeed("run model.toml --trace --out new");
    for file in ["records.jsonl", "events.jsonl"] {
        assert_eq!(desk.read(&format!("new/{file}")), desk.read(&format!("results/{file}")));
    }
    // The timeline now tells running from ready, the digest covers the processor's operations, and a script has responses.
    let differences = desk.tryst("diff results new").stdout;
    let figures: Vec<_> = differences
        .lines()
        .skip_while(|line| !line.starts_with("figure"))
        .skip(1)
        .filter(|line| !line.starts_with("task.response"))
        .collect();
    assert!(matches!(figures[..], [only] if only.starts_with("digest")), "{differences}");
    for (line, file, wanted) in [
        ("report results", "report.html", "bottleneck is <b>cpu</b>"),
        ("export results --format csv", "stats.csv", "cpu.utilisation"),
        ("export results --format vcd", "waves.vcd", "seen"),
        ("export results --format perfetto", "trace.json", "FIRE_END"),
    ] {
        desk.succeed(line);
        assert_has(&desk.read(&format!("results/{file}")), wanted);
    }
}

#[test]
fn a_profile_in_format_1_opens_and_a_later_one_is_refused() {
    let desk = stored();
    desk.succeed("run model.toml --nodes 2 --profile profile.json");
    let later = desk.read("profile.json").replace("\"format\": 1", "\"format\": 99");
    let refused = desk.with("later.json", later).tryst("run model.toml --nodes 2 --profile later.json");
    assert_has(&refused.stderr, "a later version of tryst");
}

/// A sweep point's key includes a hash of the program, so the stored run's key is replaced by today's.
#[test]
fn a_sweep_in_format_1_goes_on_and_a_later_one_is_refused() {
    let (desk, sweep) = (stored(), "sweep model.toml --seeds 1 --out");
    let key = |journal: &str| {
        serde_json::from_str::<Json>(journal.lines().nth(1).unwrap()).unwrap()["point"].to_string()
    };
    desk.succeed(&format!("{sweep} new"));
    let old = desk.read("sweep/runs.jsonl");
    let journal = old.replace(&key(&old), &key(&desk.read("new/runs.jsonl")));
    let desk = desk.with("sweep/runs.jsonl", &journal).with("later/runs.jsonl", "{\"format\":99}\n");
    desk.succeed(&format!("{sweep} sweep"));
    assert_eq!(desk.read("sweep/runs.jsonl"), journal, "the run was made again");
    // The stored run has no figure for the script's own responses.
    let table = desk.read("new/table.csv");
    let stored_rows = table.lines().filter(|row| !row.starts_with("\"task.response"));
    assert_eq!(Vec::from_iter(desk.read("sweep/table.csv").lines()), Vec::from_iter(stored_rows));
    assert_has(&desk.tryst(&format!("{sweep} later")).stderr, "a later version of tryst");
}

/// As in a sweep, each stored run's key is replaced by today's.
#[test]
fn a_search_in_format_1_goes_on_and_its_designs_run() {
    let (desk, search) =
        (stored(), "search designs.toml --minimise energy --minimise task[1].response --out");
    for (design, response) in [(1, 7.0), (2, 3.5)] {
        let summary = desk.tryst(&format!("run search/front/{design}.toml --json")).summary();
        assert_eq!(summary["stats"]["task[1].response"]["max"], response);
    }
    desk.succeed(&format!("{search} new"));
    let runs =
        |journal: &str| Vec::from_iter(journal.lines().skip(1).map(|line| line.parse::<Json>().unwrap()));
    let (mut journal, today) = (desk.read("search/runs.jsonl"), runs(&desk.read("new/runs.jsonl")));
    for old in runs(&journal) {
        let is_same = |new: &&Json| new["seed"] == old["seed"] && new["Ok"]["values"] == old["Ok"]["values"];
        let key = &today.iter().find(is_same).unwrap()["point"];
        journal = journal.replace(&old["point"].to_string(), &key.to_string());
    }
    let (front, desk) = (desk.read("search/front.csv"), desk.with("search/runs.jsonl", &journal));
    desk.succeed(&format!("{search} search"));
    assert_eq!(desk.read("search/runs.jsonl"), journal, "a run was made again");
    assert_eq!(desk.read("search/front.csv"), front);
}

/// `finished` has the report, the exports and the tables that go with the stored folders.
#[test]
fn every_file_in_format_1_is_known_as_trysts_own_and_replaced() {
    let desk = stored();
    let copied = Command::new("cp").arg("-R").args([desk.path("finished/."), desk.path("")]).status();
    assert!(copied.unwrap().success());
    assert_eq!(desk.path("results").read_dir().unwrap().count(), 10);
    desk.succeed("run model.toml --out results --save-profile profile.json");
    assert_eq!(desk.path("results").read_dir().unwrap().count(), 3);
    let journal = desk.read("sweep/runs.jsonl");
    desk.succeed("sweep model.toml --seeds 1");
    assert!(desk.read("sweep/runs.jsonl").starts_with(&journal));
    assert_has(&desk.read("sweep/table.csv"), "cpu.utilisation");
}

/// Another build wrote its state, so the run is replayed up to there.
#[test]
fn a_checkpoint_in_format_1_is_resumed_and_a_later_one_is_refused() {
    let desk = stored();
    let whole = desk.tryst("run paused.toml --json --out whole");
    std::fs::remove_file(desk.path("paused.toml")).unwrap();
    let resumed = desk.tryst("resume paused --json --trust");
    assert_has(&resumed.stderr, "another build of tryst wrote it");
    assert_eq!(
        (resumed.result(), desk.read("paused/records.jsonl")),
        (whole.result(), desk.read("whole/records.jsonl"))
    );
    let later = Desk::new().with("out/checkpoint", format!("tryst checkpoint 99\n{}", " ".repeat(100)));
    assert_has(&later.tryst("resume out").stderr, "of a later tryst");
}
