//! `[requirements]`: their verdicts, and the status with which a command then ends.

use serde_json::json;

use super::{assert_refused, system};
use crate::support::{Desk, assert_has, run};

/// `b` responds after `cost` + 2, and its deadline is 6.
fn model(requirements: &str) -> String {
    let lines = "cpu processor
         a task cpu: period = 10, cost = 2, priority = 2
         b task cpu: period = 10, cost = '=cost', priority = 1, deadline = 6";
    system(99, lines) + "[params]\ncost = 3\n[requirements]\n" + requirements
}

#[test]
fn each_requirement_has_its_slack() {
    for (condition, met, slack) in [
        ("b.response.max <= 7", true, 2.0),
        ("b.response.max <= 5", true, 0.0),
        ("b.response.max < 5", false, 0.0),
        ("b.response ≤ cost", false, -2.0),
        ("b.response.count >= 12", false, -2.0),
        ("a.response.min == 2", true, 0.0),
    ] {
        let verdict = &run(&model(&format!("r = '{condition}'"))).outcome.requirements[0];
        assert_eq!((verdict.met, verdict.slack), (met, Some(slack)), "{condition}");
    }
}

#[test]
fn a_deadline_gates_a_run_only_if_the_model_says_so() {
    let desk = Desk::new().with("free.toml", model("")).with("gated.toml", model("deadlines = true"));
    for (line, status) in [
        ("run free.toml --set cost=5", 0),
        ("run gated.toml", 0),
        ("run gated.toml --set cost=5", 3),
        ("run gated.toml --set cost=5 --nodes 2 --placement round-robin", 3),
    ] {
        assert_eq!(desk.tryst(line).status, Some(status), "{line}");
    }
    assert_has(&desk.tryst("run gated.toml --set cost=5").stdout, "NOT MET");
    let verdict = &desk.tryst("run gated.toml --set cost=5 --json").summary()["requirements"][0];
    assert_eq!(
        [&verdict["name"], &verdict["met"], &verdict["value"]],
        [&json!("deadlines"), &json!(false), &json!(10.0)]
    );
}

#[test]
fn work_that_is_lost_or_never_ends_meets_no_limit() {
    let hog = "cpu processor\n hog task cpu: period = 99, cost = 99, priority = 2\n";
    for (lines, figure) in [
        (format!("{hog} a task cpu: period = 10, cost = 1"), "max"),
        (format!("{hog} a task cpu: period = 10, cost = 1"), "mean"),
        (format!("{hog} a task cpu: period = 10, cost = 1"), "p99"),
        ("a task: period = 1, cost = 3, max_pending = 1".to_owned(), "max"),
        ("a task: period = 5, cost = { uniform = [1, 9] }, abort = true".to_owned(), "max"),
        ("a task: period = 5, offset = 1000".to_owned(), "max"),
    ] {
        let run = run(&format!("{}[requirements]\nr = 'a.response.{figure} <= 20'", system(90, &lines)));
        assert!(!run.outcome.requirements[0].met, "{lines}: {:?}", run.outcome.requirements);
    }
}

#[test]
fn a_misspelt_figure_is_not_met_and_gets_a_hint() {
    for (condition, words) in
        [("b.respons.max <= 9", "did you mean `b.response`?"), ("b.response.mx <= 9", "`max`")]
    {
        let verdict = &run(&model(&format!("r = '{condition}'"))).outcome.requirements[0];
        assert!(!verdict.met);
        assert_has(verdict.why.as_deref().unwrap(), words);
    }
}

#[test]
fn a_malformed_condition_is_refused() {
    for (condition, words) in [
        ("b.response.max", "a condition such as"),
        ("5 >= b.response.max", "a condition such as"),
        ("b.response.max <= 0,5", "decimal point"),
        ("b.response.max <= cots", "cots"),
    ] {
        assert_refused("m.toml", &model(&format!("r = '{condition}'")), 11, words);
    }
}

#[test]
fn a_sweep_shows_the_slack_at_each_point() {
    let desk = Desk::new().with("m.toml", model("quick = 'b.response.max <= 6'"));
    let ran = desk.tryst("sweep m.toml --vary cost=3,5 --out sweep");
    assert_eq!(ran.status, Some(3), "{ran:?}");
    let table = desk.read("sweep/table.csv");
    let rows = csv::Reader::from_reader(table.as_bytes()).into_records().map(Result::unwrap);
    // The columns are the cost, the figure's value, and how many runs failed a requirement.
    let slacks =
        rows.filter(|row| &row[1] == "quick.slack").map(|row| [0, 3, 9].map(|column| row[column].to_owned()));
    assert_eq!(slacks.collect::<Vec<_>>(), [["3", "1", "0"], ["5", "-1", "10"]]);
    assert_has(&ran.stdout, "quick.slack");
}
