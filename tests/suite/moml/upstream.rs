//! Runs Ptolemy II's own test models and demos, and compares with the results that it gives.

use std::fs;

use super::run_and_import;
use crate::support::{Desk, assert_has, everywhere, project};

pub fn read(path: &str) -> String {
    fs::read_to_string(project("../shared/ptolemy").join(path)).unwrap()
}

struct Listed {
    path: String,
    checks_itself: bool,
    classes: Vec<String>,
}

fn index() -> Vec<Listed> {
    let row = |line: &str| {
        let cells: Vec<_> = line.split('\t').collect();
        let classes = cells[4].split(',').map(str::to_owned).collect();
        Listed { path: cells[0].to_owned(), checks_itself: cells[2] == "yes", classes }
    };
    read("INDEX.tsv").lines().skip(1).map(row).collect()
}

fn self_checking() -> Vec<String> {
    let paths: Vec<_> =
        index().into_iter().filter(|model| model.checks_itself).map(|model| model.path).collect();
    assert_eq!(paths.len(), 22);
    paths
}

/// The model's text, with its first list of correct values changed.
fn altered(path: &str, change: impl Fn(&str) -> String) -> Desk {
    let text = read(path);
    let start = text.find(r#"name="correctValues""#).unwrap();
    let start = start + text[start..].find(r#"value=""#).unwrap() + 7;
    let end = start + text[start..].find('"').unwrap();
    Desk::new().with("m.xml", [&text[..start], &change(&text[start..end]), &text[end..]].concat())
}

#[test]
#[ignore = "it needs ../shared"]
fn the_self_checking_models_pass_in_one_process_and_on_three_nodes() {
    for path in self_checking() {
        let desk = Desk::new().with("m.xml", read(&path));
        let [alone, shared] = ["", "--nodes 3 --placement round-robin"]
            .map(|flags| desk.tryst(&format!("run m.xml --json {flags}")));
        assert_eq!((alone.status, shared.status), (Some(0), Some(0)), "{path}: {alone:?} {shared:?}");
        assert_eq!(alone.result(), shared.result(), "{path}");
        let outcome = run_and_import(&desk, "").outcome;
        assert_eq!(outcome.error, None, "{path}");
        // These do deadlock: a fork feeds a merge on two paths, and a loop passes an output that never sends.
        let has_circle = path.ends_with("/MultiwayRendezvous.xml") || path.ends_with("/CSPSRtest2.xml");
        assert_eq!(!outcome.cycle.is_empty(), has_circle, "{path}");
    }
}

#[test]
#[ignore = "it needs ../shared"]
fn each_fails_once_its_correct_values_are_wrong() {
    for path in self_checking() {
        let desk = altered(&path, |values| format!("{values} + 1"));
        let ran = desk.tryst("run m.xml");
        assert_eq!(ran.status, Some(1), "{path}: {ran:?}");
        assert_has(&ran.stderr, "value 1");
        assert_has(everywhere(&desk.loader("m.xml").load().unwrap()).error(), ", but should be ");
    }
}

#[test]
#[ignore = "it needs ../shared"]
fn a_test_that_gets_too_few_values_fails_the_run() {
    let desk = altered("models/csp/test/Buffer.xml", |values| values.replace('}', ", 10}"));
    for flags in ["", "--nodes 3 --placement round-robin"] {
        let ran = desk.tryst(&format!("run m.xml {flags}"));
        assert_eq!(ran.status, Some(1));
        assert_has(&ran.stderr, "it got only 10 of its 11 values");
    }
}

#[test]
#[ignore = "it needs ../shared"]
fn a_fork_deadlocks_after_13_outputs_under_csp_and_8_under_rendezvous() {
    for (domain, count) in [("csp", 13), ("rendezvous", 8)] {
        let text = read(&format!("models/{domain}/test/MultiwayRendezvous.xml"));
        let desk = Desk::new().with("m.xml", text.replace("lib.Test\"", "lib.Recorder\""));
        assert_eq!(run_and_import(&desk, "").values().len(), count);
    }
}

#[test]
#[ignore = "it needs ../shared"]
fn the_pool_models_rely_on_their_sleeps_as_they_do_upstream() {
    for domain in ["csp", "rendezvous"] {
        let desk = Desk::new().with("m.xml", read(&format!("models/{domain}/test/ResourcePool3.xml")));
        assert_has(&desk.tryst("run m.xml --set Sleep.sleepTime=1000L").stderr, ", but should be ");
    }
}

#[test]
#[ignore = "it needs ../shared"]
fn the_demos_of_the_rendezvous_domains_run() {
    let is_demo = |model: &Listed| !model.checks_itself && !model.path.contains("metroII");
    let demos: Vec<_> = index().into_iter().filter(is_demo).collect();
    assert_eq!(demos.len(), 7);
    for Listed { path, .. } in demos {
        let run = run_and_import(&Desk::new().with("m.xml", read(&path)), "--set stopTime=5");
        assert!(run.values().len() > 4 && run.outcome.cycle.is_empty(), "{path}");
    }
}

#[test]
#[ignore = "it needs ../shared"]
fn a_model_is_refused_with_the_line_of_each_class_that_only_a_solver_or_python_could_run() {
    let mut refused = 0;
    for Listed { path, classes, .. } in index() {
        let is_lacking = |class: &&String| class.contains(".continuous.") || class.contains(".python.");
        let lacking: Vec<_> = classes.iter().filter(is_lacking).collect();
        if lacking.is_empty() {
            continue;
        }
        let text = read(&path);
        let refusal = Desk::new().with("m.xml", &text).tryst("run m.xml");
        assert_eq!((refusal.status, &*refusal.stdout), (Some(2), ""), "{path}");
        for class in lacking {
            let row = refusal.stderr.lines().find(|row| row.contains(&format!("`{class}`")));
            let row = row.unwrap_or_else(|| panic!("{path}: {class} is not in {}", refusal.stderr));
            let line: usize = row.split("m.xml:").nth(1).unwrap().split(':').next().unwrap().parse().unwrap();
            assert_has(text.lines().nth(line - 1).unwrap(), class);
        }
        refused += 1;
    }
    assert_eq!(refused, 7);
}

/// Each of these models has a comment at its top that says what Ptolemy II records.
#[test]
#[ignore = "it needs ../shared"]
fn small_models_record_what_they_do_upstream() {
    let mut count = 0;
    for file in fs::read_dir(project("../shared/faults/moml")).unwrap() {
        let text = fs::read_to_string(file.unwrap().path()).unwrap();
        let Some((_, rest)) = text.split_once("R records ") else { continue };
        let recorded = rest.split_once(". -->").unwrap().0.replace(',', "");
        assert_eq!(run_and_import(&Desk::new().with("m.xml", &text), "").shown("R"), recorded, "{text}");
        count += 1;
    }
    assert!(count >= 11);
}
